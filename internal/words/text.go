// Package words writes text and times for a person, and reads the times that one writes.
// The command line and the dashboard share it.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Printable escapes what a terminal or a browser would act on rather than show.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// PrintableLines is like Printable, but keeps line ends, and indents with spaces.
func PrintableLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// Shorten cuts text to n characters, and marks a cut with an ellipsis.
func Shorten(text string, n int) string {
	if short := fmt.Sprintf("%.*s", n, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

// FormatTime returns a time in UTC, or "" for the zero time.
func FormatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05Z")
}

// FormatLocalTime returns a time in its own zone, after its weekday.
func FormatLocalTime(t time.Time) string { return t.Format("Mon 2006-01-02 15:04:05Z07:00") }

// Plural returns a number with its noun.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
