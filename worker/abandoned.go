package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/workitem"
)

// Go cannot end a goroutine. So when an activity goes on after its context has ended, the worker abandons it: the
// activity runs on, and its slot goes to other work. A worker that has too many abandoned activities begins no new one,
// and says so, until some of them return.
const (
	// timeoutGrace is how long an activity has to notice that its time is up, and report its real outcome.
	timeoutGrace = time.Second
	// cancelGrace is how long an activity keeps its slot after its context has ended for any other reason.
	cancelGrace = 10 * time.Second

	// The bound on abandoned activities is abandonedPerSlot times MaxActivities, and at least minAbandoned.
	// Their inputs are bounded by workitem.InputBytes.
	abandonedPerSlot = 4
	minAbandoned     = 32
)

var errTooManyAbandoned = errors.New("too many activities still run after their timeout or cancel")

const abandonedRemedy = "restart the worker, and have those activities return when their context ends"

// abandonedActivities counts the activities of a worker that are abandoned and have not returned.
type abandonedActivities struct {
	limit int
	log   *zap.Logger
	// onRoom is called when the worker can begin activities again.
	onRoom func()
	// full says that a bound is reached. It is written under mu.
	full atomic.Bool

	mu           sync.Mutex
	count, bytes int
	byName       map[string]int
}

func newAbandonedActivities(cfg Config, onRoom func()) *abandonedActivities {
	return &abandonedActivities{
		limit:  max(abandonedPerSlot*cfg.MaxActivities, minAbandoned),
		log:    cfg.Log,
		onRoom: onRoom,
		byName: map[string]int{},
	}
}

func (a *abandonedActivities) isFull() bool { return a.full.Load() }

func (a *abandonedActivities) add(activity *history.Event)    { a.change(activity, 1) }
func (a *abandonedActivities) remove(activity *history.Event) { a.change(activity, -1) }

func (a *abandonedActivities) change(activity *history.Event, by int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count += by
	a.bytes += by * len(activity.Payload.Text())
	a.byName[activity.Name] += by
	if a.byName[activity.Name] == 0 {
		delete(a.byName, activity.Name)
	}
	full := a.count >= a.limit || a.bytes >= workitem.InputBytes
	wasFull := a.full.Swap(full)
	switch {
	case full && !wasFull:
		a.log.Error(errTooManyAbandoned.Error()+", so this worker begins no more; "+abandonedRemedy,
			zap.Int("count", a.count), zap.String("activity", activity.Name))
	case wasFull && !full:
		a.log.Info("abandoned activities have returned, so this worker begins activities again")
		a.onRoom()
	}
}

func (a *abandonedActivities) countOf(name string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.byName[name]
}

// abandonment abandons one running activity if that outlasts its context.
type abandonment struct {
	attempt *attempt
	// stopWatching keeps the end of the context from starting a timer.
	stopWatching func() bool

	mu                  sync.Mutex
	timers              []*time.Timer
	returned, abandoned bool
	// mustWait says that the activity is committing writes of its own, so that only its real outcome may count.
	mustWait bool
}

func (w *abandonment) setAbandonable(abandonable bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mustWait = !abandonable
}

// watchForAbandonment begins to watch the attempt. The caller calls stop when the activity returns.
// TimedOut is the failure of an activity that passes its timeout, or nil if it has no timeout.
func (a *attempt) watchForAbandonment(timedOut *history.Failure) *abandonment {
	watch := &abandonment{attempt: a}
	if timedOut != nil {
		timeout := a.item.Message.Event.Timeout
		watch.abandonAfter(max(timeout, timeout+timeoutGrace), timedOut) // The sum can overflow.
	}
	watch.stopWatching = context.AfterFunc(a.ctx, func() {
		// After a cancel the orchestration still needs the real outcome, to know what it must undo.
		// After a terminate nobody needs it.
		var outcome *history.Failure
		if why := stopReason(a.ctx); executor.IsEngineFailure(why, executor.Terminated) {
			outcome = why
		}
		watch.abandonAfter(cancelGrace, outcome)
	})
	return watch
}

// abandonAfter abandons the activity unless it returns within the grace. The activity then fails with outcome, unless
// that is nil.
func (w *abandonment) abandonAfter(grace time.Duration, outcome *history.Failure) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.returned {
		return
	}
	timer := time.AfterFunc(grace, func() {
		abandoned := w.abandon()
		if !abandoned {
			w.abandonAfter(timeoutGrace, outcome) // This does nothing if the activity has returned.
			return
		}
		w.attempt.item.FreeSlot()
		if outcome != nil {
			w.attempt.finish(executor.FailedWith(outcome))
		}
	})
	w.timers = append(w.timers, timer)
}

// abandon counts the activity as abandoned, once. It reports false if the activity has returned, or must be waited for.
func (w *abandonment) abandon() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.returned || w.mustWait {
		return false
	}
	if !w.abandoned {
		w.abandoned = true
		runner, item := w.attempt.runner, w.attempt.item
		runner.log.Warn("an activity runs on after its timeout or cancel; its slot goes to other work",
			item.LogFields()...)
		runner.abandoned.add(&item.Message.Event)
	}
	return true
}

// stop notes that the activity has returned. It can be called again.
func (w *abandonment) stop() {
	w.stopWatching()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, timer := range w.timers {
		timer.Stop()
	}
	if w.abandoned {
		w.attempt.runner.abandoned.remove(&w.attempt.item.Message.Event)
	}
	w.returned = true
	w.abandoned = false
}
