package words

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
)

const day = 24 * time.Hour

// TimeParser is a way to read a time.
type TimeParser struct {
	// Ahead makes a distance count forwards from now, and not backwards.
	Ahead bool
	// EndOfDay makes a date mean its last instant, and not its first. So too for a time: it then covers all of the
	// minute, the second or the fraction that it is written in.
	EndOfDay bool
	// Zone is that of a date or a time that has none. The default is UTC.
	Zone *time.Location
}

// Parse takes a date, a time, the word now, or a distance from now. It takes each in every form that a page shows.
func (w TimeParser) Parse(text string, now time.Time) (time.Time, error) {
	zone := cmp.Or(w.Zone, time.UTC)
	first, last, isTime := parseTimeIn(text, zone, now)
	if isTime && w.EndOfDay {
		return last, nil
	}
	if isTime {
		return first, nil
	}
	distance, ok := w.parseDistance(strings.TrimSpace(text))
	if !ok {
		const forms = "use a date (2030-01-31), a time (2030-01-31T09:00:00Z; %s if no zone is given), " +
			"a length of time (90m, 36h, 7d) or now"
		return time.Time{}, limit.Refuse(fmt.Sprintf(forms, zone))
	}
	return now.Add(distance), nil
}

// shownLength matches a length of time as a page shows it, such as "5 min" or "1,200 d".
var shownLength = regexp.MustCompile(`^\d+(,\d{3})*(\.\d+)? (d|h|min|s|ms)$`)

// parseDistance returns a negative distance for the past. The words "in" and "ago" count over [TimeParser.Ahead].
func (w TimeParser) parseDistance(text string) (time.Duration, bool) {
	isAhead := w.Ahead
	if length, found := strings.CutSuffix(text, " ago"); found {
		text, isAhead = length, false
	} else if length, found := strings.CutPrefix(text, "in "); found {
		text, isAhead = length, true
	}
	if shownLength.MatchString(text) {
		text = strings.NewReplacer(",", "", " ", "", "min", "m").Replace(text)
	}
	distance, ok := ParseAge(text)
	if !isAhead {
		distance = -distance
	}
	return distance, ok
}

// layouts has the forms of a time, each with its smallest unit. Seconds may also have a fraction.
var layouts = []struct {
	layout string
	unit   time.Duration
}{
	{time.RFC3339, time.Second},
	{"2006-01-02T15:04:05", time.Second},
	{"2006-01-02T15:04:05Z0700", time.Second},
	{"2006-01-02T15:04Z07:00", time.Minute},
	{"2006-01-02T15:04", time.Minute},
}

var (
	leadingWeekday = regexp.MustCompile(`^(Mon|Tue|Wed|Thu|Fri|Sat|Sun) `)
	fractionDigits = regexp.MustCompile(`[.,](\d+)`)
)

// ParseTime takes the word now, or a date or a time, which without a zone is UTC.
func ParseTime(text string, now time.Time) (time.Time, bool) {
	first, _, ok := parseTimeIn(text, time.UTC, now)
	return first, ok
}

// parseTimeIn returns the first and the last microsecond that a text stands for.
func parseTimeIn(text string, zone *time.Location, now time.Time) (first, last time.Time, ok bool) {
	text = leadingWeekday.ReplaceAllString(strings.TrimSpace(text), "")
	if strings.EqualFold(text, "now") || strings.EqualFold(text, "just now") {
		return now, now, true
	}
	if date, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil {
		return date, date.AddDate(0, 0, 1).Add(-time.Microsecond), true
	}
	// A space may stand for the T between the date and the time.
	if n := len(time.DateOnly); len(text) > n && text[n] == ' ' {
		text = text[:n] + "T" + text[n+1:]
	}
	// In a URL the + of an offset arrives as a space unless it was escaped.
	text = strings.ReplaceAll(text, " ", "+")
	for _, form := range layouts {
		t, err := time.ParseInLocation(form.layout, text, zone)
		if err == nil {
			return t, t.Add(smallestUnit(text, form.unit) - time.Microsecond), true
		}
	}
	return time.Time{}, time.Time{}, false
}

// smallestUnit returns what the last digit of a time counts, given its layout's unit. That is at least a microsecond.
func smallestUnit(text string, unit time.Duration) time.Duration {
	if fraction := fractionDigits.FindStringSubmatch(text); fraction != nil {
		for range fraction[1] {
			unit /= 10
		}
	}
	return max(unit, time.Microsecond)
}

// ParseAge is [time.ParseDuration] with whole days in front, as in 7d or 1d12h. It refuses a negative age.
func ParseAge(text string) (time.Duration, bool) {
	var days time.Duration
	if digits, rest, hasDays := strings.Cut(text, "d"); hasDays {
		count, err := strconv.ParseUint(digits, 10, 64)
		if err != nil || count > uint64(math.MaxInt64/day) {
			return 0, false
		}
		days = time.Duration(count) * day
		text = "0s" + rest // With this prefix an empty rest parses, and a rest with a sign does not.
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > math.MaxInt64-days {
		return 0, false
	}
	return days + d, true
}

// Age is the inverse of [ParseAge].
func Age(d time.Duration) string {
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
