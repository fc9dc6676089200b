package workitem

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// These bound the back-off of an activity that this worker cannot run. It starts short, since another worker most
// likely can run the activity, and finds it only while it is not hidden.
const (
	firstDelay   = 10 * time.Millisecond
	longestDelay = 15 * time.Second
)

// Item is an activity that this worker has received.
type Item struct {
	// Message holds the TaskScheduled event. It is a copy, since the delivery may become the activity's answer.
	Message history.Message

	cfg      *Config
	delivery *queue.Delivery
	// queue is the one that the item came from.
	queue   storage.Queue
	cleanup context.Context
	// unserved says that the item has waited for long, and that no worker which has its activity is busy.
	unserved bool
	// replacesStall says that the item's problem is reported even if the status names one already.
	replacesStall bool
	// undoBegin is set by Begin.
	undoBegin      func()
	failOnlyIfHeld atomic.Bool
	reports        reports
}

func (it *Item) client() *queue.Client { return it.cfg.Keeper.Client }

// LogFields names the activity and its instance in a log.
func (it *Item) LogFields() []zap.Field {
	return []zap.Field{zap.String("instance", it.Message.To.InstanceID), zap.String("activity", it.Message.Event.Name)}
}

// MayHaveBegun reports whether the activity's code may have run, on this delivery or an earlier one.
func (it *Item) MayHaveBegun() bool { return it.delivery.MayHaveBegun() }

// WithLock returns a context that also ends if another worker takes the item.
func (it *Item) WithLock(ctx context.Context) (context.Context, context.CancelFunc) {
	return it.delivery.WithLock(ctx)
}

// Stored returns the item as its queue knows it.
func (it *Item) Stored() storage.Item { return it.delivery.Item() }

// FreeSlot lets the worker receive another item while this one stays held. The caller bounds the number of such items.
func (it *Item) FreeSlot() { it.delivery.LeaveBudget() }

// AdmitAfterWait reads the activity's instance, and reports whether the activity may go on. If it may not, the item has
// been answered or given back.
func (it *Item) AdmitAfterWait() bool { return it.admit(true) }

func (it *Item) admit(hasWaited bool) bool {
	instead, ok := it.check(hasWaited, it.MayHaveBegun())
	if !ok {
		it.Finish(instead)
	}
	return ok
}

// check reports whether the activity may begin, and otherwise returns its result. An activity that may have begun
// before is never refused, because its orchestration needs the real outcome.
func (it *Item) check(hasWaited, mayHaveBegun bool) (instead executor.ActivityResult, ok bool) {
	calledOff := false
	if hasWaited {
		var err error
		calledOff, err = it.cfg.Runner.IsCalledOff(it.Message)
		if err != nil {
			return executor.ActivityResult{Kind: executor.Declined}, false
		}
	}
	refusal := executor.Refusal(calledOff, it.Message.Event.BeginBy, it.client().Hub.Now())
	if refusal == nil || mayHaveBegun {
		return executor.ActivityResult{}, true
	}
	return executor.FailedWith(refusal), false
}

// Begin notes that the activity's code is about to run. It returns the check for an executor that makes the activity
// wait once more.
func (it *Item) Begin() executor.BeginCheck {
	begunBefore := it.MayHaveBegun()
	it.undoBegin = it.delivery.Begin(it.client().Hub.Now())
	return func() (executor.ActivityResult, bool) { return it.check(true, begunBefore) }
}

// Finish sends an activity's outcome to its orchestration, or gives the item back if the result is no outcome.
// It tries until the worker has stopped.
func (it *Item) Finish(result executor.ActivityResult) {
	reported := it.reports.close(result)
	switch result.Kind {
	case executor.Completed:
		it.sendOutcome(history.Event{Kind: history.TaskCompleted, Payload: result.Value, Typed: result.Typed}, reported)
	case executor.Failed:
		failed := history.Event{Kind: history.TaskFailed, Failure: result.Failure, Began: it.delivery.Began()}
		it.sendOutcome(failed, reported)
	case executor.Declined:
		it.noteNotBegun()
		it.RetryLater()
	case executor.NotRegistered:
		it.noteNotBegun()
		it.leaveAsNotRegistered()
	case executor.InputUnreadable:
		it.noteNotBegun()
		it.leaveAsUnreadable(result.Problem)
	case executor.TooLarge:
		it.noteNotBegun()
		it.leaveAsTooLarge(result.Problem)
	case executor.Interrupted:
		it.Release()
	case executor.WorkerLost:
		it.client().ReleaseCrashed(it.cleanup, it.delivery)
	}
}

func (it *Item) noteNotBegun() {
	if it.undoBegin != nil {
		it.undoBegin()
	}
}

// FailOnlyIfHeld is for an activity whose failure says that it has had no effect. That failure is then dropped if
// another worker has received the item.
func (it *Item) FailOnlyIfHeld() { it.failOnlyIfHeld.Store(true) }

func (it *Item) sendOutcome(outcome history.Event, reported reported) {
	hasWritten := reported.batch != nil
	// An outcome without its items would leave the stream without them for good, so the activity runs again.
	if reported.hasLostItems || (hasWritten && it.mayBeShutOut()) {
		it.Release()
		return
	}
	answer := it.answer(outcome)
	answer[0].Batch = reported.batch
	// The outcome goes through the queue if it has to follow its items, or has to be durable before the progress is
	// deleted.
	if hasWritten || reported.spentProgress {
		answer[0].Route.Overtakes = false
	}
	// Another worker that has received the item may run it, and its items would then replace these.
	if hasWritten || it.saysNoEffect(outcome.Failure) {
		it.client().AnswerIfHeld(it.cleanup, it.delivery, answer...)
	} else {
		it.client().Answer(it.cleanup, it.delivery, answer...)
	}
	if reported.spentProgress {
		_ = it.client().Hub.Blobs.Delete(it.cleanup, it.progressName()) // A blob that stays is collected later.
	}
}

// mayBeShutOut reports whether a later delivery may have replaced the items of this one, in a way that AnswerIfHeld
// would not notice. The activity must then run again, so that its outcome and its items are from one run.
func (it *Item) mayBeShutOut() bool {
	storeChecksLock := it.client().Hub.CommitsAtomically()
	return it.delivery.WasShared() || (!storeChecksLock && !it.delivery.IsSurelyHeld())
}

// saysNoEffect reports whether a failure, which may be nil, says that the activity has had no effect.
func (it *Item) saysNoEffect(failure *history.Failure) bool {
	return failure != nil && (it.failOnlyIfHeld.Load() || executor.IsEngineFailure(failure, executor.NotBegun))
}

// readLeftOutTags gives the activity the tags of its instance, if they were too many to send. It reports false, and
// gives the item back, if it cannot.
func (it *Item) readLeftOutTags() bool {
	m := &it.Message
	if !m.Event.TagsLeftOut {
		return true
	}
	in, err := it.readStatus(it.cleanup)
	if err != nil {
		it.RetryLater()
		return false
	}
	if in.Incarnation == m.To.Incarnation {
		tags := maps.Clone(in.Tags)
		maps.Copy(tags, m.Event.Tags)
		m.Event.Tags = tags
	}
	return true
}

func (it *Item) reply(e history.Event) queue.Routed { return replyTo(it.client(), it.Message, e) }

// answer returns the messages that take the item's place.
func (it *Item) answer(e history.Event) []queue.Routed {
	return answerTo(it.client(), it.Message, e, it.lastBegan())
}

// Release gives the item back for any worker to receive at once.
func (it *Item) Release() { it.client().Release(it.cleanup, it.delivery) }

// RetryLater leaves the item for later, or for another worker. It stays hidden for at most a quarter of its age.
func (it *Item) RetryLater() {
	backOff := func(d *queue.Delivery) time.Duration {
		longest := min(poll.Doubled(firstDelay, d.Tries, longestDelay), max(it.age().Abs()/4, firstDelay))
		return longest - rand.N(longest/2) // The delays are spread, so that many items do not come back together.
	}
	it.client().RetryLater(it.cleanup, backOff, it.delivery)
}

// age is negative if the clock of the sender is ahead.
func (it *Item) age() time.Duration { return it.client().Hub.Now().Sub(it.Message.Event.Time) }
