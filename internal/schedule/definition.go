package schedule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// RecordPrefix starts the ID of the record of every schedule.
const RecordPrefix = ids.HubPrefix + "schedule@"

// RecordID returns the ID of a schedule's record.
func RecordID(name string) string { return RecordPrefix + name }

// NameOf is the inverse of [RecordID].
func NameOf(recordID string) string { return strings.TrimPrefix(recordID, RecordPrefix) }

// IsRecord reports whether an ID is that of a schedule's record.
func IsRecord(id string) bool { return strings.HasPrefix(id, RecordPrefix) }

// CheckName checks the name of a schedule, with which the ID of each of its runs starts.
func CheckName(name string) error {
	if n := utf8.RuneCountInString(name); n > limit.ScheduleChars {
		return limit.Refuse(fmt.Sprintf(
			"schedule name %.40q… has %d characters; use at most %d", name, n, limit.ScheduleChars))
	}
	if ids.IsEntity(name) {
		return limit.Refuse(fmt.Sprintf("schedule name %.40q starts with @; start it with another character", name))
	}
	return limit.CheckName("schedule name", name)
}

// The choices for a time that comes while an earlier run is live.
const (
	OverlapSkip    = "skip"
	OverlapQueue   = "queue"
	OverlapAllow   = "allow"
	OverlapReplace = "replace"
)

// NoCatchUp is the CatchUp of a schedule that skips every time that is late.
const NoCatchUp time.Duration = -1

// lateAfter is how long after its planned start a time counts as late.
const lateAfter = time.Minute

// Definition is what a user says of a schedule, but for the input.
//
//json:label stored/schedule-definition
type Definition struct {
	Timing
	Overlap string        `json:"overlap"`
	CatchUp time.Duration `json:"catchUp,omitzero"`
	Jitter  time.Duration `json:"jitter,omitzero"`
	// Start is the ExecutionStarted event of each run, without its times, its target and its payload.
	Start history.Event `json:"start"`
}

// Settings has the fields of the type that users know, task.Schedule, so that one converts to the other.
type Settings[Overlap ~string] struct {
	Cron, Zone      string
	Every           time.Duration
	Overlap         Overlap
	CatchUp, Jitter time.Duration
}

// Timing returns the part of the settings that says which times are due.
func (s Settings[Overlap]) Timing() Timing { return Timing{Cron: s.Cron, Zone: s.Zone, Every: s.Every} }

// Definition returns the settings together with the start of each run.
func (s Settings[Overlap]) Definition(start history.Event) Definition {
	overlap := string(s.Overlap)
	return Definition{Timing: s.Timing(), Overlap: overlap, CatchUp: s.CatchUp, Jitter: s.Jitter, Start: start}
}

// Defined is a definition with its input.
type Defined struct {
	Definition
	Input history.Payload
	// Digest is the same for two schedules only if they are defined alike.
	Digest string
}

// Define takes a definition whose start still has its payload. It fills in the defaults, and checks all but the options
// of the start.
func Define(name string, d Definition) (Defined, error) {
	input := d.Start.Payload
	d.Start.Payload = history.Payload{}
	d.Overlap = cmp.Or(d.Overlap, OverlapSkip)
	_, timingErr := d.Parse()
	sizeErr := limit.CheckSmall("the input", len(input.Text()), limit.ScheduleInputBytes)
	text, _ := json.Marshal(d) // A definition can always be encoded.
	defined := Defined{Definition: d, Input: input, Digest: ids.Derive(string(text), input.Text())}
	return defined, errors.Join(CheckName(name), timingErr, CheckOverlap(d.Overlap), d.checkDurations(), sizeErr)
}

// CheckOverlap checks a choice for an overlap, which may be empty.
func CheckOverlap(choice string) error {
	if slices.Contains([]string{"", OverlapSkip, OverlapQueue, OverlapAllow, OverlapReplace}, choice) {
		return nil
	}
	return limit.Refuse(fmt.Sprintf("the overlap is %.40q; use skip, queue, allow or replace", choice))
}

func (d Definition) checkDurations() error {
	var problem string
	switch {
	case d.CatchUp < NoCatchUp || d.CatchUp > longestPeriod:
		problem = fmt.Sprintf("the window for catching up is %v; use one of up to ten years, such as 6h", d.CatchUp)
	case d.Jitter < 0 || d.Jitter > longestPeriod:
		problem = fmt.Sprintf("the jitter is %v; use one of up to ten years, such as 5m", d.Jitter)
	default:
		return nil
	}
	return limit.Refuse(problem)
}
