package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/worker"
)

// This file has the calls that change schedules. Each has taken effect when it returns, and needs no worker to be
// running. The calls that read schedules are in schedule_info.go.

// RunOptions is what a schedule gives each of its runs. The fields are as in [StartOptions].
type RunOptions struct {
	// Tags label the run and its children.
	Tags map[string]string
	// Version is that of the code to run. The default is that of the worker that first runs it.
	Version task.Version
	// Queue is where the run's activities go, unless they name a queue themselves.
	Queue task.Queue
	// Priority has the run and its steps go ahead of those of a lower priority.
	Priority int
	// Limit keeps the run Pending until it has a place under this key of a limit.
	Limit task.LimitKey
	// Timeout is the run's time limit, and Grace is how long it then has to clean up.
	Timeout, Grace time.Duration

	_ growing
}

// SetScheduleOptions configures [SetSchedule].
type SetScheduleOptions struct {
	// RunOptions applies to each run.
	RunOptions RunOptions
	// Paused pauses the schedule in the same step. Without it, a schedule that is paused stays so.
	Paused bool
	// OnWarning is called if raw JSON could not be checked against the orchestration's code. The text is for a person.
	OnWarning func(text string)

	_ growing
}

// SetSchedule makes a schedule that starts an orchestration with this input, or gives the schedule of this name a new
// definition. That keeps its pause and its memory of what has run. It refuses a schedule that is declared in code.
// See [task.Orchestration.Schedule] for the runs.
//
// If the input is a [json.RawMessage], SetSchedule asks a live worker whether its Go code can read that.
func SetSchedule[In, Out any](
	ctx context.Context, h *Hub, name string, o task.Orchestration[In, Out], s task.Schedule, in In,
	options *SetScheduleOptions,
) error {
	opts := orZero(options)
	input, err := payload.Encode("the input", in)
	if err == nil {
		start := opts.RunOptions.startOptions().startEvent(string(o), input, !payload.IsRaw[In](), time.Time{})
		err = h.setSchedule(ctx, name, schedule.Settings[task.Overlap](s).Definition(start), opts)
	}
	if err != nil {
		return fmt.Errorf("set schedule %.60q: %w", name, err)
	}
	return nil
}

func (o RunOptions) startOptions() StartOptions {
	return StartOptions{
		ID:       "any",
		Tags:     o.Tags,
		Version:  o.Version,
		Queue:    o.Queue,
		Priority: o.Priority,
		Limit:    o.Limit,
		Timeout:  o.Timeout,
		Grace:    o.Grace,
	}
}

func (h *Hub) setSchedule(ctx context.Context, name string, d schedule.Definition, o SetScheduleOptions) error {
	defined, err := schedule.Define(name, d)
	if err := errors.Join(err, o.RunOptions.startOptions().check(d.Start.Name), h.usable()); err != nil {
		return err
	}
	warning := ""
	if !d.Start.Typed {
		warning, err = h.checkRawInput(ctx, name, defined)
		if err != nil {
			return err
		}
	}
	if err := control.SetSchedule(ctx, h.instances, name, defined, o.Paused); err != nil {
		return err
	}
	if warning != "" && o.OnWarning != nil {
		o.OnWarning(warning)
	}
	return nil
}

// checkRawInput refuses an input that a worker cannot read. It returns a warning if no worker can tell.
func (h *Hub) checkRawInput(ctx context.Context, name string, d schedule.Defined) (warning string, _ error) {
	isServed, err := h.hasOrchestratingWorker(ctx)
	var answer *schedule.InputCheck
	if isServed {
		answer, err = control.OfferInput(ctx, h.instances, name, d)
	}
	switch {
	case err != nil:
		return "", err
	case answer == nil:
		return "no worker has answered, so nothing has checked the orchestration's name and input", nil
	case answer.Lacking:
		lacking := fmt.Sprintf("orchestration %.60q", d.Start.Name)
		if d.Start.Version != "" {
			lacking = fmt.Sprintf("version %.60q of %s", d.Start.Version, lacking)
		}
		return "the worker that was asked does not have " + lacking + "; a run is stalled until a worker does", nil
	case answer.Problem != "":
		return "", limit.Refuse(answer.Problem)
	default:
		return "", nil
	}
}

// hasOrchestratingWorker also counts a worker in this process that has only just started, and holds no partition yet.
func (h *Hub) hasOrchestratingWorker(ctx context.Context) (found bool, _ error) {
	h.eachWorker(func(w *worker.Worker) { found = found || (w.Orchestrates() && !w.Stopping()) })
	if found {
		return true, nil
	}
	_, leases, err := partition.Survey(ctx, h.store)
	return slices.ContainsFunc(leases, func(l partition.State) bool { return l.Owner != "" }), err
}

// changeSchedule makes a change to a schedule that must exist. The verb names the change in an error.
func (h *Hub) changeSchedule(
	ctx context.Context, verb, name string, dryRun bool, change func(*schedule.Turn) error,
) error {
	err := cmp.Or(schedule.CheckName(name), h.usable())
	if err == nil {
		err = control.ChangeSchedule(ctx, h.instances, name, dryRun, change)
	}
	if err != nil {
		return fmt.Errorf("%s schedule %.60q: %w", verb, name, err)
	}
	return nil
}

// PauseScheduleOptions configures [Hub.PauseSchedule]. It has no fields yet.
type PauseScheduleOptions struct{ _ growing }

// PauseSchedule has a schedule skip its times until [Hub.ResumeSchedule]. It also skips the times that wait to start,
// and so stops a backfill. Live runs go on. It fails with [ErrNotFound].
func (h *Hub) PauseSchedule(ctx context.Context, name string, _ *PauseScheduleOptions) error {
	return h.changeSchedule(ctx, "pause", name, false, func(t *schedule.Turn) error {
		t.Pause()
		return nil
	})
}

// ResumeScheduleOptions configures [Hub.ResumeSchedule]. It has no fields yet.
type ResumeScheduleOptions struct{ _ growing }

// ResumeSchedule has a paused schedule go on from its next time. It starts none of the times in between, as
// [Hub.BackfillSchedule] can. It fails with [ErrNotFound].
func (h *Hub) ResumeSchedule(ctx context.Context, name string, _ *ResumeScheduleOptions) error {
	return h.changeSchedule(ctx, "resume", name, false, (*schedule.Turn).Resume)
}

// DeleteScheduleOptions configures [Hub.DeleteSchedule]. It has no fields yet.
type DeleteScheduleOptions struct{ _ growing }

// DeleteSchedule removes a schedule, and leaves its runs alone. It refuses one that is still declared in code, and
// fails with [ErrNotFound]. It needs no key.
func (h *Hub) DeleteSchedule(ctx context.Context, name string, _ *DeleteScheduleOptions) error {
	return h.orWithoutKey(func(h *Hub) error { return h.deleteSchedule(ctx, name) })
}

func (h *Hub) deleteSchedule(ctx context.Context, name string) error {
	err := h.changeSchedule(ctx, "delete", name, false, (*schedule.Turn).Delete)
	if !errors.Is(err, tracking.ErrCorrupt) {
		return err
	}
	if err := control.ClearSchedule(ctx, h.instances, name); err != nil {
		return fmt.Errorf("delete schedule %.60q, which cannot be read: %w", name, err)
	}
	return nil
}

// TriggerScheduleOptions configures [Hub.TriggerSchedule].
type TriggerScheduleOptions struct {
	// Force starts the run even beside a live one.
	Force bool
	// Key makes a call that is repeated count once, for as long as the schedule lists the run.
	Key string

	_ growing
}

// TriggerSchedule starts one more run now, even if the schedule is paused, and returns its ID. The run stands for the
// present moment. Its instance exists once a worker has taken it in, and the call waits for that if a worker is live.
//
// It fails with [ErrNotFound]. While an earlier run is live it fails with [ErrLive], unless the schedule allows an
// overlap.
func (h *Hub) TriggerSchedule(ctx context.Context, name string, options *TriggerScheduleOptions) (id string, _ error) {
	o := orZero(options)
	key := cmp.Or(o.Key, ids.New()) // A commit that is tried again must not start a second run.
	err := h.changeSchedule(ctx, "trigger", name, false, func(t *schedule.Turn) (err error) {
		id, err = t.Trigger(key, o.Force)
		return err
	})
	if err != nil {
		return "", err
	}
	if isServed, _ := h.hasOrchestratingWorker(ctx); isServed { // The run stands even if this look fails.
		control.AwaitRun(ctx, h.instances, id)
	}
	return id, nil
}

// BackfillScheduleOptions configures [Hub.BackfillSchedule].
type BackfillScheduleOptions struct {
	// DryRun only counts.
	DryRun bool

	_ growing
}

// Backfill counts the times in the range of a backfill.
type Backfill struct {
	// ToStart counts those that the backfill starts.
	ToStart int
	// LeftOut counts those in the periods for which the schedule has started runs, or is about to.
	LeftOut int
}

// BackfillSchedule starts the times from one instant to another, both included, that the schedule has not started. It
// repeats no time, even if its run has been purged. The times may be from before the schedule was made.
//
// The call returns once the times wait to start. They go in order and one at a time, or 100 at a time if the schedule
// allows an overlap. It fails with [ErrNotFound].
func (h *Hub) BackfillSchedule(
	ctx context.Context, name string, from, to time.Time, options *BackfillScheduleOptions,
) (Backfill, error) {
	var counts schedule.BackfillCounts
	err := h.changeSchedule(ctx, "backfill", name, orZero(options).DryRun, func(t *schedule.Turn) (err error) {
		counts, err = t.Backfill(from, to)
		return err
	})
	if err != nil {
		return Backfill{}, err
	}
	return Backfill(counts), nil
}
