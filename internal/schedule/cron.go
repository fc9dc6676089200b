package schedule

import (
	"fmt"
	"math/bits"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A container often has no zone data of its own.

	cron "github.com/netresearch/go-cron"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
)

// The library parses an expression, and finds its readings of a wall clock that never changes. This file turns each
// reading into instants, so the rules for daylight saving are all here:
//
//   - A reading that the clocks jump over comes later by the length of the jump.
//   - A reading that comes twice counts only the first time, unless the expression keeps its rhythm.
//   - Readings that fall on one instant are one time.
//
// A reading is held as a time in UTC.

// As in classic cron, a day matches by its date or by its weekday, unless one of those fields starts with a star.
// The search goes on for long enough to find a 29 February on any weekday.
var cronParser = cron.MustNewParser(
	cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
		cron.Extended | cron.DowOrDom | cron.StepWildcard,
).WithMaxSearchYears(50)

const cronExample = `write the minute, hour, day of the month, month and day of the week, ` +
	`as in "30 2 * * *" or "0 9 * * mon-fri", or else a word such as @daily`

// The bits of all minutes and of all hours in a cron.SpecSchedule.
const (
	allMinutes = 1<<60 - 1
	allHours   = 1<<24 - 1
)

type cronRule struct {
	readings *cron.SpecSchedule
	zone     *time.Location
	// keepsRhythm says that the expression is for every hour, or for every few minutes.
	keepsRhythm bool
}

func parseCron(expression, zoneName string) (Rule, error) {
	refuse := func(problem string) error {
		return limit.Refuse(fmt.Sprintf("the cron expression %.80q %s", expression, problem))
	}
	text := normalized(expression)
	if strings.Contains(text, "tz=") {
		return nil, refuse(`names a zone; give only the five fields, as in "30 2 * * *", and the zone by itself`)
	}
	if len(strings.Fields(text)) > 5 {
		return nil, refuse("has more than 5 fields, and there are none for seconds or years; " + cronExample)
	}
	parsed, err := cronParser.Parse(text)
	if err != nil {
		problem, _, _ := strings.Cut(err.Error(), ": strconv.")
		return nil, refuse(fmt.Sprintf("cannot be read: %.200s; %s", words.Printable(problem), cronExample))
	}
	readings, hasReadings := parsed.(*cron.SpecSchedule)
	if !hasReadings {
		return nil, refuse("is not cron; for an interval use Every or --every, or else " + cronExample)
	}
	readings.Location = time.UTC
	if readings.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, refuse(`names a date that never comes; for the last day of each month, write "0 0 L * *"`)
	}
	zone, err := loadZone(zoneName)
	if err != nil {
		return nil, err
	}
	keepsRhythm := readings.Hour&allHours == allHours || strings.HasPrefix(text, "*")
	return cronRule{readings, zone, keepsRhythm}, nil
}

// shortNames cuts the names of days and months to the three letters that the library knows.
var shortNames = sync.OnceValue(func() *strings.Replacer {
	var pairs []string
	add := func(name string) { pairs = append(pairs, strings.ToLower(name), strings.ToLower(name[:3])) }
	for day := time.Sunday; day <= time.Saturday; day++ {
		add(day.String())
	}
	for month := time.January; month <= time.December; month++ {
		add(month.String())
	}
	pairs = append(pairs, "tues", "tue", "thurs", "thu", "thur", "thu", "sept", "sep")
	return strings.NewReplacer(pairs...)
})

// normalized rewrites what classic cron accepts and the library does not.
func normalized(expression string) string {
	fields := strings.Fields(shortNames().Replace(strings.ToLower(expression)))
	// A step of a whole minute, hour or month field selects only that field's first value.
	for i, whole := range map[int]struct{ step, first string }{0: {"*/60", "0"}, 1: {"*/24", "0"}, 3: {"*/12", "1"}} {
		if i < len(fields) && fields[i] == whole.step {
			fields[i] = whole.first
		}
	}
	return strings.Join(fields, " ")
}

// zoneForm leaves out the names that only some machines know, such as localtime and europe/berlin.
var zoneForm = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)

// zones holds the zones that have been loaded, by name, since each load reads a file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	if known, found := zones.Load(name); found {
		return known.(*time.Location), nil
	}
	if name != "Local" && zoneForm.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, limit.Refuse(fmt.Sprintf(
		"the zone %.60q is unknown; use an IANA name with its capitals, such as Europe/Berlin or UTC", name))
}

func (r cronRule) Location() *time.Location { return r.zone }

func (r cronRule) offsetAt(instant time.Time) time.Duration {
	_, seconds := instant.In(r.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// offsetsAround returns the zone's offsets two days before and after an instant or a reading. They differ if the
// clocks change in between.
func (r cronRule) offsetsAround(t time.Time) (before, after time.Duration) {
	const margin = 48 * time.Hour
	return r.offsetAt(t.Add(-margin)), r.offsetAt(t.Add(margin))
}

// instantsOf returns the times at which a reading is due. Before and after are the offsets around it.
func (r cronRule) instantsOf(reading time.Time, before, after time.Duration) []time.Time {
	byOldClock, byNewClock := reading.Add(-before), reading.Add(-after)
	isOnOldClock := r.offsetAt(byOldClock) == before
	isOnNewClock := r.offsetAt(byNewClock) == after
	switch {
	case isOnOldClock && isOnNewClock && r.keepsRhythm:
		return []time.Time{byOldClock, byNewClock}
	case isOnNewClock && !isOnOldClock:
		return []time.Time{byNewClock}
	default:
		return []time.Time{byOldClock}
	}
}

// Next must look at several readings near a change of the clocks, since their order is then not that of their instants.
func (r cronRule) Next(after time.Time) time.Time {
	next := ids.Never
	oldOffset, newOffset := r.offsetsAround(after)
	reading := after.UTC().Add(min(oldOffset, newOffset))
	for {
		reading = r.readings.Next(reading)
		if reading.IsZero() {
			return next
		}
		oldOffset, newOffset = r.offsetsAround(reading)
		for _, instant := range r.instantsOf(reading, oldOffset, newOffset) {
			if instant.After(after) && instant.Before(next) {
				next = instant
			}
		}
		// No later reading can come before this.
		if earliest := reading.Add(-max(oldOffset, newOffset)); !earliest.Before(next) {
			return next
		}
	}
}

// Count takes whole days at once where it can, so that a long pause is quick to account for.
func (r cronRule) Count(p Period) (count int, last time.Time) {
	minutes, hours := r.readings.Minute&allMinutes, r.readings.Hour&allHours
	firstOfDay := timeOfDay(bits.TrailingZeros64(hours), bits.TrailingZeros64(minutes))
	lastOfDay := timeOfDay(bits.Len64(hours)-1, bits.Len64(minutes)-1)
	for t := r.Next(p.After); !t.After(p.Last); t = r.Next(last) {
		local := t.In(r.zone)
		isFirstOfDay := timeOfDay(local.Hour(), local.Minute()) == firstOfDay
		endOfDay := t.Add(lastOfDay - firstOfDay)
		before, after := r.offsetsAround(t)
		if isFirstOfDay && before == after && !endOfDay.After(p.Last) {
			count += bits.OnesCount64(hours) * bits.OnesCount64(minutes)
			last = endOfDay
		} else {
			count++
			last = t
		}
	}
	return count, last
}

func timeOfDay(hour, minute int) time.Duration {
	return time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute
}
