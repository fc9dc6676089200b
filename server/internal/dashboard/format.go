package dashboard

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/internal/words"
)

// functions holds the functions that the templates call. None returns markup.
var functions = template.FuncMap{
	"asset":  assetLink,
	"assets": assetLinksAfter,
	"link":   link,
	"text":   words.Printable,
	"lines":  words.PrintableLines,
	"brief":  func(n int, text string) string { return words.Printable(words.Shorten(text, n)) },
	"lower":  strings.ToLower,
	"title":  title,
	"past":   func(t time.Time) bool { return t.Before(time.Now()) },
	"add":    func(a, b int) int { return a + b },
	"count":  count,
	"plural": plural,
	"clock":  words.FormatTime,
	"local":  words.FormatLocalTime,
	"exact":  exact,
	"span":   span,
	"age":    words.Age,
	"ago":    func(t time.Time) string { return ago(t, time.Now()) },
}

// title capitalises the first letter.
func title(text string) string {
	_, n := utf8.DecodeRuneInString(text)
	return strings.ToUpper(text[:n]) + text[n:]
}

// count writes a number with commas between the thousands.
func count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// plural is [words.Plural] with commas in the number.
func plural(n int, noun string) string {
	return count(n) + strings.TrimPrefix(words.Plural(n, noun), strconv.Itoa(n))
}

func size(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	case bytes >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	default:
		return plural(bytes, "byte")
	}
}

func exact(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000Z") }

const day = 24 * time.Hour

type unit struct {
	length time.Duration
	name   string
}

var units = []unit{
	{day, "d"},
	{time.Hour, "h"},
	{time.Minute, "min"},
	{time.Second, "s"},
	{time.Millisecond, "ms"},
}

// unitOf returns the largest unit that d fills.
func unitOf(d time.Duration) unit {
	for _, u := range units {
		if d >= u.length {
			return u
		}
	}
	return units[len(units)-1]
}

// span gives a length of time in one unit. Below 100 units it gives tenths too.
func span(d time.Duration) string {
	u := unitOf(d)
	n := float64(max(d, 0)) / float64(u.length)
	if n >= 100 {
		return count(int(n)) + " " + u.name
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0") + " " + u.name
}

// ago says how far a time is from now, in one whole unit.
func ago(t, now time.Time) string {
	d := now.Sub(t).Abs()
	switch {
	case d < time.Second:
		return "just now"
	case t.After(now):
		return "in " + span(d.Round(unitOf(d).length))
	default:
		return span(d.Truncate(unitOf(d).length)) + " ago"
	}
}
