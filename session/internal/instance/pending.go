package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/progress"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// PendingStep is a step that an orchestration has taken, and whose reply it still wants.
type PendingStep struct {
	history.Event
	// AwaitedEntity is, for a LockRequested step, the entity that has been asked and has not answered.
	AwaitedEntity string
	// Waiting says that the step has not been sent yet, because it waits for a catch-up or for its section's locks.
	Waiting bool
	// Stalled says that the status of the orchestration knows why the step is not running.
	Stalled bool
}

// PendingWork returns the pending steps in the order of their taking. It needs a record that has just been loaded.
func (r *Record) PendingWork() (pending []PendingStep) {
	waiting := map[int]bool{}
	for _, u := range r.state.WaitingSteps {
		waiting[u.Step.Step] = true
	}
	for _, e := range r.past {
		if !e.Kind.IsStep() || r.offTimers[e.Step] {
			continue
		}
		step := PendingStep{Event: e, Waiting: waiting[e.Step], Stalled: r.state.StalledSteps[e.Step] != ""}
		isPending := r.IsOpen(e.Step)
		if e.Kind == history.LockRequested {
			// After a rewind, a section may wait for a lock that its history has as granted.
			step.AwaitedEntity = r.state.Locks[e.Section].awaited()
			isPending = step.AwaitedEntity != ""
		}
		if isPending {
			pending = append(pending, step)
		}
	}
	return pending
}

// Wait is something that a record waits for, with what it takes to find out more.
type Wait struct {
	tracking.Wait
	// Step is that of an activity.
	Step int
	// ProgressName is that of the blob which would hold the progress of an activity, or of one that is to be retried.
	ProgressName string
	// PlaceID and LimitKey are set for an activity or an instance that has a limit.
	PlaceID  string
	LimitKey *history.LimitKey
}

// Waits says for a person what a record is waiting for. It needs a record that has just been loaded.
func (r *Record) Waits(now time.Time) (waits []Wait) {
	add := func(w tracking.Wait) { waits = append(waits, Wait{Wait: w}) }
	if holder, locked := r.LockHolder(); locked && r.IsLive() {
		add(tracking.Wait{For: tracking.ForUnlock, Holder: holder.InstanceID})
		return waits
	}
	if !r.IsLive() || r.IsEntity() || ids.IsHubRecord(r.id) {
		return nil
	}
	if r.instance.Status == history.Suspended {
		add(tracking.Wait{For: tracking.ForResume})
	}
	switch {
	case r.IsWaitingForPlace():
		// The instance waits for a worker unless its limit's record turns out to have it waiting.
		forWorker := tracking.Wait{For: tracking.ForWorker}
		waits = append(waits, Wait{Wait: forWorker, PlaceID: r.state.Place.ID, LimitKey: r.instance.Limit})
	case r.IsUntouched() && r.instance.StartAt.After(now):
		add(tracking.Wait{For: tracking.ForStart, Until: r.instance.StartAt})
	case !r.HasStarted(), r.state.Held > 0 && !r.IsDormant():
		add(tracking.Wait{For: tracking.ForWorker})
	}
	awaits := r.stillAwaited()
	lastErrors := r.lastErrors()
	for _, step := range r.PendingWork() {
		if wait, shown := r.waitFor(step, awaits); shown {
			call := executor.FirstStep(step.Event)
			wait.LastError = lastErrors[call]
			if first := r.steps[call]; first.kind == history.TaskScheduled {
				wait.ProgressName = progress.BlobName(r.Address(), r.activityKey(first))
			}
			waits = append(waits, wait)
		}
	}
	if awaits != nil {
		for _, name := range awaits.Events {
			add(tracking.Wait{For: tracking.ForEvent, Name: name})
		}
		for _, name := range awaits.Requests {
			add(tracking.Wait{For: tracking.ForRequest, Name: name})
		}
	}
	return waits
}

// ProgressNames returns the names of the blobs that would hold the progress of the current execution's activities.
func (r *Record) ProgressNames() map[string]bool {
	names := map[string]bool{}
	for _, s := range r.steps {
		if s.kind == history.TaskScheduled {
			names[progress.BlobName(r.Address(), r.activityKey(s))] = true
		}
	}
	return names
}

// lastErrors returns the text of the latest failure of each call, by its first step.
func (r *Record) lastErrors() (texts map[int]string) {
	for i := range r.past {
		if e := &r.past[i]; e.Kind.Answers() != "" && e.Failure != nil {
			lazy.Put(&texts, r.steps[e.Step].firstStep, words.Shorten(e.Failure.Message, shownErrorChars))
		}
	}
	return texts
}

// shownErrorChars bounds the text of an error in a wait, since a fan-out can have many thousands of waits.
const shownErrorChars = 1000

// waitFor describes a pending step. A timer that the code is not blocked on is not shown.
func (r *Record) waitFor(step PendingStep, awaits *executor.Awaits) (_ Wait, shown bool) {
	wait := Wait{Wait: tracking.Wait{Name: step.Name, InstanceID: step.Target.InstanceID, Since: step.Time}}
	switch {
	case step.Kind == history.TaskScheduled:
		wait.For = tracking.ForActivity
		wait.Queue = step.Queue
		wait.Step = step.Step
		if step.Limit != nil {
			wait.PlaceID = flow.ActivityPlace(r.instance.ExecutionID, step.Step)
			wait.LimitKey = step.Limit
		}
		wait.Attempt = max(step.Attempt, 1)
	case step.Kind == history.ChildCreated:
		wait.For = tracking.ForChild
		wait.Attempt = max(step.Attempt, 1)
	case step.Kind == history.EntityCalled:
		wait.For = tracking.ForOperation
	case step.Kind == history.LockRequested:
		wait.For = tracking.ForLock
		wait.InstanceID = step.AwaitedEntity
	case step.Attempt > 1: // Only timers are left.
		wait.For = tracking.ForRetry
		wait.Attempt = step.Attempt
		wait.Until = step.FireAt
	case awaits == nil || slices.Contains(awaits.Timers, step.Step):
		wait.For = tracking.ForTimer
		wait.Until = step.FireAt
	default:
		return Wait{}, false
	}
	return wait, true
}

// StatusByHistory returns the status that the history of an orchestration implies. That is the stored status, unless
// the record is damaged. It needs a record that has just been loaded.
func (r *Record) StatusByHistory() history.Status {
	for i := range r.past {
		if r.past[i].Kind == history.ExecutionCompleted {
			return r.past[i].Status
		}
	}
	status := r.instance.Status
	if status.Finished() || (status == history.Pending && r.HasStarted()) {
		return history.Running
	}
	return status
}
