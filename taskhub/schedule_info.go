package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// ScheduleInfo is a schedule, with what it has done and what it will do.
type ScheduleInfo struct {
	Name          string
	Orchestration string
	Schedule      task.Schedule
	RunOptions    RunOptions
	// Input is left out of a listing.
	Input history.Payload

	// Declared says that the schedule is from code. Retired says that no live worker declares it any more.
	Declared, Retired bool
	Paused            bool
	// Stalled says why the schedule cannot be read or run. It is empty while all is well.
	Stalled   string
	CreatedAt time.Time

	// Next holds the next five times, in the schedule's zone. It is empty while the schedule is paused or retired.
	Next []time.Time
	// Overdue is the earliest time that has come due and waits for a worker, or zero.
	Overdue time.Time
	// These count times since the schedule was made. A time that was skipped and then backfilled counts in both.
	Started, Skipped int
	// Waiting counts the times that wait for earlier runs to end.
	Waiting int
	// Runs holds the live runs and the latest 20 others, newest first. A listing has only the newest.
	Runs []ScheduleRun
	// Skips holds the latest 500 series of skipped times, newest first. A listing has none.
	Skips []ScheduleSkip
}

// ScheduleRun is a run that a schedule has started. The schedule remembers it even once it has been purged.
type ScheduleRun struct {
	ID string
	// At is the time that the run stands for.
	At time.Time
	// Cause says why the run was started.
	Cause RunCause
	// Status is empty for a run whose instance is gone, and whose end the schedule has not heard of. Beyond the
	// newest 50 runs, any live one is shown as Running.
	Status history.Status
	// Stalled is as in [tracking.Instance].
	Stalled string
}

// RunCause says why a schedule has started a run.
type RunCause string

// The causes.
const (
	// RunDue says that the run was started when its time came.
	RunDue = RunCause(schedule.CauseDue)
	// RunCatchUp says that the run stands for a time that had been missed.
	RunCatchUp = RunCause(schedule.CauseCatchUp)
	// RunBackfill and RunTrigger say that somebody asked for the run.
	RunBackfill = RunCause(schedule.CauseBackfill)
	RunTrigger  = RunCause(schedule.CauseTrigger)
	// RunRevived says that a restart or a rewind has made the run live after the schedule had forgotten it.
	RunRevived = RunCause(schedule.CauseRevived)
)

// SkipReason says why a schedule has not started a time.
type SkipReason string

// The reasons.
const (
	// SkippedForOverlap says that an earlier run was live, or that an earlier time was waiting already.
	SkippedForOverlap = SkipReason(schedule.ReasonOverlap)
	// SkippedAsReplaced says that a later time came while this one waited for a canceled run to end.
	SkippedAsReplaced = SkipReason(schedule.ReasonReplaced)
	// SkippedAsMissed says that no worker got to the time soon enough for the schedule's CatchUp.
	SkippedAsMissed = SkipReason(schedule.ReasonMissed)
	// SkippedAsPaused and SkippedAsRetired say that the schedule was paused, or had left the code.
	SkippedAsPaused  = SkipReason(schedule.ReasonPaused)
	SkippedAsRetired = SkipReason(schedule.ReasonRetired)
	// SkippedForTakenID says that an instance had the run's ID already.
	SkippedForTakenID = SkipReason(schedule.ReasonIDTaken)
)

// ScheduleSkip is a series of times that a schedule has skipped for one reason. The series has all the schedule's times
// from First to Last.
type ScheduleSkip struct {
	First, Last time.Time
	Count       int
	Reason      SkipReason
	// Backfilled says that a backfill has started all of the times since.
	Backfilled bool
}

// GetScheduleOptions configures [Hub.GetSchedule]. It has no fields yet.
type GetScheduleOptions struct{ _ growing }

// GetSchedule reads one schedule. It fails with [ErrNotFound].
func (h *Hub) GetSchedule(ctx context.Context, name string, _ *GetScheduleOptions) (ScheduleInfo, error) {
	info, err := h.getSchedule(codec.WithPlaceholders(ctx), name)
	if err != nil {
		return ScheduleInfo{}, fmt.Errorf("get schedule %.60q: %w", name, err)
	}
	return info, nil
}

func (h *Hub) getSchedule(ctx context.Context, name string) (ScheduleInfo, error) {
	if err := cmp.Or(schedule.CheckName(name), h.usable()); err != nil {
		return ScheduleInfo{}, err
	}
	record, state, err := control.ReadSchedule(ctx, h.instances, name)
	if err != nil {
		return ScheduleInfo{}, err
	}
	info := describeSchedule(record, state, h.store.Now())
	info.Input = record.Input
	return info, h.readLiveRuns(ctx, info.Runs)
}

// maxRunReads bounds the runs whose own status is read for one schedule.
const maxRunReads = 50

// readLiveRuns reads the statuses of the newest live runs, since a schedule hears only of their ends.
func (h *Hub) readLiveRuns(ctx context.Context, runs []ScheduleRun) error {
	for i := range runs {
		run := &runs[i]
		if !run.Status.Live() {
			continue
		}
		if i >= maxRunReads {
			run.Status = history.Running
			continue
		}
		in, err := h.instances.StoredStatus(ctx, run.ID)
		if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
			return err
		}
		run.Status = cmp.Or(in.Status, run.Status)
		run.Stalled = in.Stalled
	}
	return nil
}

// describeSchedule leaves out the input.
func describeSchedule(record tracking.Instance, state *schedule.State, now time.Time) ScheduleInfo {
	d := state.Definition
	info := ScheduleInfo{
		Name:          schedule.NameOf(record.ID),
		Orchestration: record.Name,
		Schedule: task.Schedule{
			Cron:    d.Cron,
			Zone:    d.Zone,
			Every:   d.Every,
			Overlap: task.Overlap(d.Overlap),
			CatchUp: d.CatchUp,
			Jitter:  d.Jitter,
		},
		RunOptions: runOptionsOf(d.Start),
		Declared:   state.Declared,
		Retired:    state.Retired,
		Paused:     state.Paused,
		Stalled:    record.Stalled,
		CreatedAt:  record.CreatedAt,
		Started:    state.Started,
		Skipped:    state.Skipped,
		Waiting:    state.Waiting,
	}
	rule, err := d.Parse()
	if err != nil {
		info.Stalled = cmp.Or(info.Stalled, "this process cannot read it: "+err.Error())
		return info
	}
	info.addTimes(state, rule, now)
	return info
}

// addTimes adds the fields that have times, and gives those in the schedule's zone.
func (info *ScheduleInfo) addTimes(state *schedule.State, rule schedule.Rule, now time.Time) {
	zone := rule.Location()
	outlook := state.Outlook(info.Name, rule, now, limit.NextTimes)
	for _, t := range outlook.Next {
		info.Next = append(info.Next, t.In(zone))
	}
	if !outlook.Overdue.IsZero() {
		info.Overdue = outlook.Overdue.In(zone)
	}
	for _, run := range slices.Backward(state.Runs) {
		shown := ScheduleRun{ID: run.ID, At: run.At.In(zone), Cause: RunCause(run.Cause), Status: run.Status}
		info.Runs = append(info.Runs, shown)
	}
	info.Skipped += outlook.Passed.Count
	for _, skip := range slices.Backward(schedule.WithSkip(state.Skips, outlook.Passed, rule)) {
		info.Skips = append(info.Skips, ScheduleSkip{
			First:      skip.First.In(zone),
			Last:       skip.Last.In(zone),
			Count:      skip.Count,
			Reason:     SkipReason(skip.Reason),
			Backfilled: state.HasStarted(skip),
		})
	}
}

func runOptionsOf(start history.Event) RunOptions {
	o := RunOptions{
		Tags:     start.Tags,
		Version:  task.Version(start.Version),
		Queue:    task.Queue(start.Queue),
		Priority: flow.PriorityOf(&start),
		Timeout:  start.Timeout,
		Grace:    start.Grace,
	}
	if start.Limit != nil {
		o.Limit = task.Limit(start.Limit.Name).Key(start.Limit.Key)
	}
	return o
}
