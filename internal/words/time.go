package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
)

// When is a way to read a time.
type When struct {
	// Ahead makes a distance count forwards, and EndOfDay makes a date mean its last instant.
	Ahead, EndOfDay bool
}

// Parse takes a date, a time, or a distance from now.
func (w When) Parse(text string, now time.Time) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, text); err == nil && w.EndOfDay {
		return day.AddDate(0, 0, 1).Add(-time.Microsecond), nil
	} else if t, ok := ParseTime(text); ok {
		return t, nil
	}
	d, ok := ParseAge(text)
	if !ok {
		return time.Time{}, limit.Refuse("use a date (2030-01-31), a time (2030-01-31T09:00:00Z; UTC if no zone is given) or a length of time (90m, 36h, 7d)")
	}
	if !w.Ahead {
		d = -d
	}
	return now.Add(d), nil
}

var layouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly}

// ParseTime takes a date or a time, which without a zone is UTC.
func ParseTime(text string) (time.Time, bool) {
	if n := len(time.DateOnly); len(text) > n && text[n] == ' ' {
		text = text[:n] + "T" + text[n+1:]
	}
	// In a URL the + of an offset arrives as a space unless it was escaped.
	text = strings.ReplaceAll(text, " ", "+")
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// ParseAge is time.ParseDuration with days.
func ParseAge(text string) (time.Duration, bool) {
	var total time.Duration
	if count, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, err := strconv.ParseUint(count, 10, 64)
		if err != nil || days > uint64(math.MaxInt64/(24*time.Hour)) {
			return 0, false
		}
		total, text = time.Duration(days)*24*time.Hour, "0s"+rest
	}
	d, err := time.ParseDuration(text)
	return total + d, err == nil && d >= 0 && total+d >= 0
}

// Age is the inverse of [ParseAge].
func Age(d time.Duration) string {
	const day = 24 * time.Hour
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
