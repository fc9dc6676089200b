package words

import (
	"cmp"
	"fmt"
	"math"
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
	// EndOfDay makes a date mean its last instant, and not its first.
	EndOfDay bool
	// Zone is that of a date or a time that has none. The default is UTC.
	Zone *time.Location
}

// Parse takes a date, a time, or a distance from now.
func (w TimeParser) Parse(text string, now time.Time) (time.Time, error) {
	zone := cmp.Or(w.Zone, time.UTC)
	if date, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil && w.EndOfDay {
		return date.AddDate(0, 0, 1).Add(-time.Microsecond), nil
	}
	if t, ok := parseTimeIn(text, zone); ok {
		return t, nil
	}
	d, ok := ParseAge(text)
	if !ok {
		const forms = "use a date (2030-01-31), a time (2030-01-31T09:00:00Z; %s if no zone is given) " +
			"or a length of time (90m, 36h, 7d)"
		return time.Time{}, limit.Refuse(fmt.Sprintf(forms, zone))
	}
	if !w.Ahead {
		d = -d
	}
	return now.Add(d), nil
}

var layouts = []string{
	time.RFC3339,
	"2006-01-02T15:04:05",
	"2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04Z07:00",
	"2006-01-02T15:04",
	time.DateOnly,
}

// ParseTime takes a date or a time, which without a zone is UTC.
func ParseTime(text string) (time.Time, bool) { return parseTimeIn(text, time.UTC) }

func parseTimeIn(text string, zone *time.Location) (time.Time, bool) {
	// A space may stand for the T between the date and the time.
	if n := len(time.DateOnly); len(text) > n && text[n] == ' ' {
		text = text[:n] + "T" + text[n+1:]
	}
	// In a URL the + of an offset arrives as a space unless it was escaped.
	text = strings.ReplaceAll(text, " ", "+")
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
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
