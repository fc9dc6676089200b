package schedule

import (
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
)

// Timing says which times a schedule is due at. It has either Cron or Every.
//
//json:label stored/schedule-timing
type Timing struct {
	Cron  string        `json:"cron,omitzero"`
	Zone  string        `json:"zone,omitzero"`
	Every time.Duration `json:"every,omitzero"`
}

// longestPeriod bounds an interval, a jitter and a window for catching up.
const longestPeriod = 10 * 366 * 24 * time.Hour

// Rule is a timing that has been parsed. All its times are whole seconds, in UTC.
type Rule interface {
	// Next returns the first time after this one.
	Next(after time.Time) time.Time
	// Count counts the times in a period, and returns the last of them, if any.
	Count(Period) (count int, last time.Time)
	// Location is the zone in which people read the times.
	Location() *time.Location
}

// Parse returns the rule of a timing, or an error that has an example of a good timing.
func (t Timing) Parse() (Rule, error) {
	switch {
	case t.Cron == "" && t.Every == 0:
		return nil, limit.Refuse(`it has no times; give a cron expression such as "30 2 * * *", or an interval`)
	case t.Cron != "" && t.Every != 0:
		return nil, limit.Refuse("it has both a cron expression and an interval; give one of them")
	case t.Cron != "":
		return parseCron(t.Cron, t.Zone)
	case t.Zone != "":
		return nil, limit.Refuse(
			`an interval has no zone; for a time of day, give a cron expression such as "30 2 * * *"`)
	case t.Every < time.Second || t.Every > longestPeriod || t.Every%time.Second != 0:
		return nil, limit.Refuse(fmt.Sprintf(
			"the interval is %v; use whole seconds, from a second to ten years, as in 90s or 6h", t.Every))
	default:
		return intervalRule{seconds: int64(t.Every / time.Second)}, nil
	}
}

// intervalRule counts from the start of 1970 in UTC, so its times do not depend on when the schedule was made.
type intervalRule struct{ seconds int64 }

func (r intervalRule) Location() *time.Location { return time.UTC }

func (r intervalRule) timeOf(number int64) time.Time { return time.Unix(number*r.seconds, 0).UTC() }

// numberAt returns the number of the last time that is not after t.
func (r intervalRule) numberAt(t time.Time) int64 {
	if t.Unix() < 0 {
		return (t.Unix() - r.seconds + 1) / r.seconds
	}
	return t.Unix() / r.seconds
}

func (r intervalRule) Next(after time.Time) time.Time { return r.timeOf(r.numberAt(after) + 1) }

func (r intervalRule) Count(p Period) (count int, last time.Time) {
	count = int(r.numberAt(p.Last) - r.numberAt(p.After))
	if count <= 0 {
		return 0, time.Time{}
	}
	return count, r.timeOf(r.numberAt(p.Last))
}
