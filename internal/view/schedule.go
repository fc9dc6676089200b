package view

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// ScheduleDefinition is what a user says of a schedule. The HTTP API also takes this form.
//
//json:label output/schedule-definition
type ScheduleDefinition struct {
	Orchestration string          `json:"orchestration"`
	Input         json.RawMessage `json:"input,omitzero"`

	Cron    string       `json:"cron,omitzero"`
	Zone    string       `json:"zone,omitzero"`
	Every   float64      `json:"everySeconds,omitzero"`
	Overlap task.Overlap `json:"overlap,omitzero"`
	// CatchUp is -1 for a schedule that starts no missed time.
	CatchUp float64 `json:"catchUpSeconds,omitzero"`
	Jitter  float64 `json:"jitterSeconds,omitzero"`

	Tags      map[string]string `json:"tags,omitzero"`
	Version   task.Version      `json:"version,omitzero"`
	Queue     task.Queue        `json:"queue,omitzero"`
	Priority  int               `json:"priority,omitzero"`
	Limit     history.LimitKey  `json:"limit,omitzero"`
	TimeLimit float64           `json:"timeLimitSeconds,omitzero"`
	Grace     float64           `json:"graceSeconds,omitzero"`

	Paused bool `json:"paused"`
}

// noCatchUp is the CatchUp of a [ScheduleDefinition] that stands for [task.NoCatchUp].
const noCatchUp = -1

// ForHub returns the definition as a hub takes it.
func (d ScheduleDefinition) ForHub() (task.Schedule, taskhub.SetScheduleOptions) {
	s := task.Schedule{
		Cron:    d.Cron,
		Zone:    d.Zone,
		Every:   durationOf(d.Every),
		Overlap: d.Overlap,
		CatchUp: durationOf(d.CatchUp),
		Jitter:  durationOf(d.Jitter),
	}
	if d.CatchUp == noCatchUp {
		s.CatchUp = task.NoCatchUp
	}
	runs := taskhub.RunOptions{
		Tags:     d.Tags,
		Version:  d.Version,
		Queue:    d.Queue,
		Priority: d.Priority,
		Limit:    task.Limit(d.Limit.Name).Key(d.Limit.Key),
		Timeout:  durationOf(d.TimeLimit),
		Grace:    durationOf(d.Grace),
	}
	return s, taskhub.SetScheduleOptions{RunOptions: runs, Paused: d.Paused}
}

func definitionOf(info taskhub.ScheduleInfo) ScheduleDefinition {
	s, runs := info.Schedule, info.RunOptions
	d := ScheduleDefinition{
		Orchestration: info.Orchestration,
		Input:         replay.Embed(info.Input),
		Cron:          s.Cron,
		Zone:          s.Zone,
		Every:         s.Every.Seconds(),
		Overlap:       s.Overlap,
		CatchUp:       s.CatchUp.Seconds(),
		Jitter:        s.Jitter.Seconds(),
		Tags:          runs.Tags,
		Version:       runs.Version,
		Queue:         runs.Queue,
		Priority:      runs.Priority,
		Limit:         history.LimitKey{Name: string(runs.Limit.Limit), Key: runs.Limit.Key},
		TimeLimit:     runs.Timeout.Seconds(),
		Grace:         runs.Grace.Seconds(),
		Paused:        info.Paused,
	}
	if s.CatchUp == task.NoCatchUp {
		d.CatchUp = noCatchUp
	}
	return d
}

// Schedule is a schedule with what it has done and will do. Its times have the offset of its zone.
//
//json:label output/schedule
type Schedule struct {
	Name string `json:"name"`
	ScheduleDefinition
	Declared    bool           `json:"declared"`
	Retired     bool           `json:"retired"`
	Stalled     string         `json:"stalled,omitzero"`
	CreatedTime time.Time      `json:"createdTime,omitzero"`
	Next        []time.Time    `json:"next"`
	Overdue     time.Time      `json:"overdue,omitzero"`
	Started     int            `json:"started"`
	Skipped     int            `json:"skipped"`
	Waiting     int            `json:"waiting"`
	Runs        []ScheduleRun  `json:"runs"`
	Skips       []ScheduleSkip `json:"skips,omitzero"`
	// Warning is for the caller to fill in.
	Warning string `json:"warning,omitzero"`
}

// ScheduleRun is a run of a schedule.
//
//json:label output/schedule-run
type ScheduleRun struct {
	ID      string           `json:"instanceId"`
	At      time.Time        `json:"at"`
	Cause   taskhub.RunCause `json:"cause"`
	Status  history.Status   `json:"runtimeStatus"`
	Stalled string           `json:"stalled,omitzero"`
}

// ScheduleSkip is a series of skipped times.
//
//json:label output/schedule-skip
type ScheduleSkip struct {
	First      time.Time          `json:"first"`
	Last       time.Time          `json:"last"`
	Count      int                `json:"count"`
	Reason     taskhub.SkipReason `json:"reason"`
	Backfilled bool               `json:"backfilled"`
}

// Backfill is the outcome of a backfill, or of a dry run.
//
//json:label output/backfill
type Backfill struct {
	ToStart int  `json:"toStart"`
	LeftOut int  `json:"leftOut"`
	DryRun  bool `json:"dryRun"`
}

// OfBackfill returns the view of a backfill.
func OfBackfill(b taskhub.Backfill, dryRun bool) Backfill {
	return Backfill{b.ToStart, b.LeftOut, dryRun}
}

// Triggered is the outcome of a trigger.
//
//json:label output/triggered
type Triggered struct {
	InstanceID string `json:"instanceId"`
}

// OfSchedule returns the view of a schedule.
func OfSchedule(info taskhub.ScheduleInfo) Schedule {
	v := Schedule{
		Name:               info.Name,
		ScheduleDefinition: definitionOf(info),
		Declared:           info.Declared,
		Retired:            info.Retired,
		Stalled:            info.Stalled,
		CreatedTime:        info.CreatedAt,
		Next:               append([]time.Time{}, info.Next...),
		Overdue:            info.Overdue,
		Started:            info.Started,
		Skipped:            info.Skipped,
		Waiting:            info.Waiting,
		Runs:               []ScheduleRun{},
	}
	for _, run := range info.Runs {
		v.Runs = append(v.Runs, ScheduleRun(run))
	}
	for _, skip := range info.Skips {
		v.Skips = append(v.Skips, ScheduleSkip(skip))
	}
	return v
}

// RuleOf returns the rule by which a schedule is due, or what is wrong with its expression, its zone or its interval.
func RuleOf(s task.Schedule) (schedule.Rule, error) {
	return schedule.Settings[task.Overlap](s).Timing().Parse()
}

// ParseRange reads the ends of a backfill as a person writes them. A date or a time without a zone is in that of the
// schedule. An end that is empty, or in the future, is now.
func ParseRange(s task.Schedule, from, to string) (first, last time.Time, _ error) {
	rule, err := RuleOf(s)
	if err != nil {
		return first, last, err
	}
	now := time.Now()
	parse := func(what, text string, endOfDay bool) (time.Time, error) {
		t, err := words.TimeParser{Zone: rule.Location(), EndOfDay: endOfDay}.Parse(text, now)
		if err != nil {
			return t, limit.Refuse(fmt.Sprintf("the %s of the range is %.40q; %v", what, text, err))
		}
		return t.In(rule.Location()), nil
	}
	first, firstErr := parse("start", from, false)
	last, lastErr := parse("end", cmp.Or(to, "0s"), true)
	if last.After(now) && !first.After(now) {
		last = now.In(rule.Location())
	}
	return first, last, errors.Join(firstErr, lastErr)
}
