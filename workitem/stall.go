package workitem

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/tracking"
)

// An activity that this worker cannot run is left for other workers. Once those have had some chances at it, a
// TaskStalled message has the status of its instance name the problem. A read or a send that fails here is made up for
// on the next try.

const (
	// An activity that no worker can run, and whose execution has ended, becomes a dead letter at this age.
	orphanAge = 2 * time.Minute
	// orphanTries keeps an activity that is old already from being given up at its first worker.
	orphanTries = 16
	// clearStallAfter is how long an activity runs before its instance is told that it is no longer stalled. The
	// outcome of a quicker one says so itself.
	clearStallAfter = time.Second
)

func (it *Item) othersHadChances() bool {
	return it.unserved || (it.delivery.Tries >= 2 && it.age().Abs() >= UnservedAfter(it.client().Hub))
}

// hasBusyWorker is also true if the board cannot be read, so that no healthy activity is given up.
func (it *Item) hasBusyWorker() bool {
	hub := it.client().Hub
	board, err := maintenance.Read(it.cleanup, hub)
	return err != nil || board.Busy.Has(it.queue, it.Message.Event.Name, hub.Now())
}

// readStatus needs no key, and so leaves the payloads and texts of the status encoded.
func (it *Item) readStatus(ctx context.Context) (tracking.Instance, error) {
	head, err := it.client().Hub.AsStored().Instances().Head(ctx, it.Message.To.InstanceID)
	return head.Instance, err
}

// isAwaitedBy reports whether the execution that has called the activity is still live.
func (it *Item) isAwaitedBy(in tracking.Instance) bool {
	return in.Status.Live() && in.ExecutionID == it.Message.To.ExecutionID
}

func (it *Item) reportStall(problem string) error {
	e := it.Message.Event
	text := history.TextPayload(fmt.Sprintf("activity %s (step %d) %s", e.Name, e.Step, problem))
	return it.client().Send(it.cleanup, it.reply(history.Event{Kind: history.TaskStalled, Payload: text}))
}

// Stall gives back an activity that this worker has the code for, and cannot run until something is repaired.
func (it *Item) Stall(problem string) {
	if it.othersHadChances() {
		in, err := it.readStatus(it.cleanup)
		if err == nil && it.isAwaitedBy(in) && in.Stalled == "" {
			_ = it.reportStall(problem)
		}
	}
	it.RetryLater()
}

// ClearStallSoon takes back what the status may say of an activity that has now begun. The caller calls stop when the
// activity returns.
func (it *Item) ClearStallSoon(ctx context.Context) (stop func()) {
	if it.delivery.Tries == 0 {
		return func() {}
	}
	timer := time.AfterFunc(clearStallAfter, func() {
		in, err := it.readStatus(ctx)
		if err == nil && in.Stalled != "" {
			_ = it.client().Send(ctx, it.reply(history.Event{Kind: history.TaskStalled})) // The outcome does it too.
		}
	})
	return func() { timer.Stop() }
}

func (it *Item) leaveAsNotRegistered() {
	problem := fmt.Sprintf("is not registered on worker %s; start a worker that has it", it.cfg.WorkerID)
	if !slices.Contains(it.cfg.Code.Queues(), it.queue.Name) {
		problem = NoWorkerServes(it.queue)
	}
	if it.leaveForOtherCode(problem, it.hasBusyWorker) {
		it.cfg.Log.Warn("activity is not registered; leaving it for another worker", it.LogFields()...)
	}
}

func (it *Item) leaveAsUnreadable(reason string) {
	problem := fmt.Sprintf("cannot run on worker %s: %s; deploy code that can read it", it.cfg.WorkerID, reason)
	// A busy worker that has the activity may be as unable to read the input.
	if it.leaveForOtherCode(problem, func() bool { return false }) {
		fields := append(it.LogFields(), zap.String("reason", reason))
		it.cfg.Log.Warn("activity cannot read its input; leaving it for another worker", fields...)
	}
}

// leaveAsTooLarge gives back an activity that no connected worker accepts.
func (it *Item) leaveAsTooLarge(problem string) {
	it.replacesStall = true // The status may still say that no worker has the activity.
	if it.leaveForOtherCode(problem, func() bool { return false }) {
		it.cfg.Log.Warn("activity is too large for the SDK workers; leaving it for another worker", it.LogFields()...)
	}
}

// leaveForKey gives back an activity whose input cannot be decoded. It never becomes a dead letter for that.
func (it *Item) leaveForKey(cause error) {
	problem := fmt.Sprintf("cannot run on worker %s: %v", it.cfg.WorkerID, cause)
	if it.leaveForOtherCode(problem, func() bool { return false }) {
		fields := append(it.LogFields(), zap.Error(cause))
		it.cfg.Log.Warn("activity cannot decode its input; leaving it for another worker", fields...)
	}
}

// leaveForOtherCode gives back an activity that this worker's code cannot run, and reports whether the status has just
// been told. If the execution has ended, no status can name the problem, so the activity soon becomes a dead letter.
// If the instance was purged, the activity is dropped. HasOtherCode reports whether another worker is known to be able
// to run the activity.
func (it *Item) leaveForOtherCode(problem string, hasOtherCode func() bool) (reported bool) {
	if !it.othersHadChances() {
		it.RetryLater()
		return false
	}
	in, err := it.readStatus(it.cleanup)
	incarnation := it.Message.To.Incarnation
	switch {
	case err != nil:
	case in.Status == "" || (incarnation != "" && in.Incarnation != incarnation):
		it.client().Discarded(it.Message, "unknown activity of a purged instance")
		it.client().Answer(it.cleanup, it.delivery, it.answer(history.Event{Kind: history.Wake})...)
		return false
	case !it.isAwaitedBy(in):
		isOrphan := it.delivery.Tries >= orphanTries && it.age() >= orphanAge && !hasOtherCode()
		if isOrphan && it.delivery.Undecoded == nil && it.setAsideAsOrphan() == nil {
			return false
		}
	case in.Stalled == "" && !hasOtherCode():
		reported = it.reportStall(problem) == nil
	case it.replacesStall:
		_ = it.reportStall(problem) // The instance drops a report that is no news.
	}
	it.RetryLater()
	return reported
}

func (it *Item) setAsideAsOrphan() error {
	if err := it.client().Send(it.cleanup, it.reply(history.Event{Kind: history.Wake})); err != nil {
		return err
	}
	return it.setAside("no worker has the activity, and its execution has ended")
}

// setAside makes a dead letter of the item. A dead letter holds no place under a limit.
func (it *Item) setAside(reason string) error {
	if it.Message.Event.Place != nil {
		if err := it.client().Send(it.cleanup, releaseOf(it.client(), it.Message, it.lastBegan())); err != nil {
			return err
		}
	}
	return it.client().DeadLetter(it.cleanup, it.delivery, reason)
}

// setAsideAsPoison makes a dead letter of an activity that keeps killing workers, and has the status say so.
func (it *Item) setAsideAsPoison() {
	reason := fmt.Sprintf("was running each of the last %d times that a worker died", queue.MaxCrashes)
	err := it.reportStall(reason + ", and is now a dead letter; fix it and retry the dead letter")
	if err == nil {
		err = it.setAside("the activity " + reason)
	}
	if err != nil {
		it.RetryLater()
	}
}
