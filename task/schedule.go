package task

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/internal/storage"
)

// Schedule says when an orchestration is started. It needs either Cron or Every.
type Schedule struct {
	// Cron has the five fields of classic cron, as in "30 2 * * *" or "0 9 * * mon-fri", or is a word such as @daily.
	Cron string
	// Zone is the IANA name of the zone in which Cron is read, such as "Europe/Berlin". The default is UTC. A time that
	// the clocks jump over comes later by the length of the jump, and a time that comes twice counts once.
	Zone string
	// Every is an interval of whole seconds. Its times count from midnight UTC on 1 January 1970, so an hourly
	// schedule is due on the hour.
	Every time.Duration

	// Overlap says what becomes of a time that comes while an earlier run is live. The default is [OverlapSkip].
	Overlap Overlap
	// CatchUp says which of the times that were missed in downtime are started afterwards. By default only the latest
	// is. With a duration, so are all that are less than that old. With [NoCatchUp], none is.
	CatchUp time.Duration
	// Jitter delays each start by up to this long. The delay always ends before the next due time, and changes
	// neither the run's ID nor its [Context.ScheduledAt].
	Jitter time.Duration
}

// Overlap is a choice for [Schedule].
type Overlap string

// The choices.
const (
	// OverlapSkip skips the time.
	OverlapSkip Overlap = schedule.OverlapSkip
	// OverlapQueue has the time wait until the earlier run has ended. While one time waits, further ones are skipped.
	OverlapQueue Overlap = schedule.OverlapQueue
	// OverlapAllow starts a run beside the earlier one.
	OverlapAllow Overlap = schedule.OverlapAllow
	// OverlapReplace cancels the earlier run, and starts the new one once that has ended.
	OverlapReplace Overlap = schedule.OverlapReplace
)

// NoCatchUp is the CatchUp of a [Schedule] that skips any time which it cannot start within a minute.
const NoCatchUp = schedule.NoCatchUp

// ScheduleOption is an option of [Orchestration.Schedule]: [Tags], a [Version], a [Queue], a [Priority], a [LimitKey],
// a [Timeout] or [Grace]. It applies to each run.
type ScheduleOption interface{ applyToSchedule(*call) }

func (t Tags) applyToSchedule(c *call)     { t.applyToStart(c) }
func (v Version) applyToSchedule(c *call)  { v.applyToStart(c) }
func (q Queue) applyToSchedule(c *call)    { q.applyToActivity(c) }
func (p Priority) applyToSchedule(c *call) { p.applyToStart(c) }
func (k LimitKey) applyToSchedule(c *call) { k.applyToStart(c) }
func (t Timeout) applyToSchedule(c *call)  { t.applyToStart(c) }
func (g Grace) applyToSchedule(c *call)    { g.applyToStart(c) }

// Schedule declares a schedule that starts the orchestration with this input. Each due time is started at most once,
// however many workers have the registry. The ID of a run is the name, a hyphen and the time in UTC, as in
// nightly-2030-01-31T01:30:00Z.
//
// A worker stores the schedule in the hub as it starts. That keeps an operator's pause, and the hub's memory of what
// has run. A schedule that no live worker declares any more is retired, and starts nothing.
//
// Schedule panics if the name is invalid or taken, or if the schedule, the input or an option is invalid.
func (o Orchestration[In, Out]) Schedule(reg *Registry, name string, s Schedule, in In, opts ...ScheduleOption) {
	c := call{step: history.Event{Kind: history.ExecutionStarted, Name: string(o)}}
	for _, opt := range opts {
		opt.applyToSchedule(&c)
	}
	startErr := setInput(&c, sendRules{strict: true}, in)
	c.step.Queue = storage.Named(c.step.Queue).Name
	defined, err := schedule.Define(name, schedule.Settings[Overlap](s).Definition(c.step))
	if err := cmp.Or(startErr, err); err != nil {
		must(fmt.Errorf("schedule %.60q: %w", name, err))
	}
	added, count := reg.table().AddSchedule(name, defined)
	if !added {
		panic(fmt.Sprintf("task: schedule %q is declared twice; give each schedule its own name", name))
	}
	if count > limit.DeclaredSchedules {
		panic(fmt.Sprintf("task: a registry can declare %d schedules; make further ones with taskhub.SetSchedule",
			limit.DeclaredSchedules))
	}
}

// ScheduledAt returns the time, in UTC, that a run of a schedule stands for. That time does not change with jitter, a
// late start, a continue-as-new or a restart. It is zero for any other instance, and so for the run's children.
func (c *Context) ScheduledAt() time.Time {
	if c.x.start.Scheduled == nil {
		return time.Time{}
	}
	return c.x.start.Scheduled.At
}

// checkInput returns an error, which quotes no value, if an input from a person does not fit the type In.
func checkInput[In any](input history.Payload) error {
	if _, err := payload.Decode[In]("the input", input); err != nil {
		return limit.Refuse(payload.Reason(err) + "; " + exampleOf[In]())
	}
	if payload.MissesEveryField[In](input) {
		var zero In
		return limit.Refuse(fmt.Sprintf(
			"the input has none of the fields of the Go type %T; %s", zero, exampleOf[In]()))
	}
	return nil
}

func exampleOf[In any]() string {
	var zero In
	example, _ := payload.EncodeLoosely("the input", zero) // Register has checked the type.
	return fmt.Sprintf("give JSON of the form %.300s", example.Text())
}
