package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/workitem"
)

// Go cannot end a goroutine. So when an activity goes on after its context has ended, the worker
// abandons it: the activity runs on, and its slot goes to other work. A worker that has too many
// abandoned activities begins no new one, and says so, until some of them return.
const (
	// timeoutGrace is how long an activity has to notice that its time is up, and report its real outcome.
	timeoutGrace = time.Second
	// cancelGrace is how long an activity keeps its slot after its context has ended for any other reason.
	cancelGrace = 10 * time.Second

	// The bound on abandoned activities is abandonedPerSlot times MaxActivities, and at least minAbandoned.
	// Their inputs are bounded by activityBytes.
	abandonedPerSlot = 4
	minAbandoned     = 32
)

var errTooManyAbandoned = errors.New("too many activities still run after their timeout or cancel")

const abandonedRemedy = "restart the worker, and have those activities return when their context ends"

// abandonedActivities counts the activities of a worker that are abandoned and have not returned.
type abandonedActivities struct {
	limit int
	log   *zap.Logger
	// onRoom is called when an activity has returned that may have kept others waiting.
	onRoom func()
	// full says that a bound is reached. It is written under mu.
	full atomic.Bool

	mu           sync.Mutex
	count, bytes int
	byName       map[string]int
}

func newAbandonedActivities(cfg Config, onRoom func()) *abandonedActivities {
	return &abandonedActivities{
		limit: max(abandonedPerSlot*cfg.MaxActivities, minAbandoned), log: cfg.Log, onRoom: onRoom,
		byName: map[string]int{},
	}
}

// add counts an activity in if n is 1, and out if n is -1.
func (a *abandonedActivities) add(name string, inputBytes, n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count += n
	a.bytes += n * inputBytes
	a.byName[name] += n
	if a.byName[name] == 0 {
		delete(a.byName, name)
	}
	full := a.count >= a.limit || a.bytes >= activityBytes
	wasFull := a.full.Swap(full)
	switch {
	case full && !wasFull:
		a.log.Error(errTooManyAbandoned.Error()+", so this worker begins no more; "+abandonedRemedy,
			zap.Int("count", a.count), zap.String("activity", name))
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

// refuseForAbandoned puts an activity back for other workers, and has its instance's status say why.
func (w *Worker) refuseForAbandoned(d *mail.Delivery) {
	problem := fmt.Sprintf("cannot begin on worker %s, where %v; %s", w.cfg.ID, errTooManyAbandoned, abandonedRemedy)
	workitem.Refuse(w.cleanup, w.cfg.Office, d, problem)
}

// putBackAtLimit puts back an activity that ActivityLimits holds back. Abandoned activities still count
// towards that limit, since it protects what they call. If they take all of it, the status says so.
func (w *Worker) putBackAtLimit(d *mail.Delivery) {
	limit, limited := w.cfg.ActivityLimits[d.Event.Name]
	if limited && w.abandoned.countOf(d.Event.Name) >= min(limit, w.cfg.MaxActivities) {
		w.refuseForAbandoned(d)
		return
	}
	workitem.PutBack(w.cleanup, w.cfg.Office, d)
}

// deadlines abandons one running activity if it outlasts its context.
type deadlines struct {
	w        *Worker
	delivery *mail.Delivery
	message  history.Message
	// fail answers for the activity.
	fail func(*history.Failure)
	// stopWatching keeps the end of the context from starting a timer.
	stopWatching func() bool

	mu                  sync.Mutex
	timers              []*time.Timer
	returned, abandoned bool
}

// watchDeadlines begins to watch an activity whose context is ctx. The caller calls stop when the activity returns.
// Late is the failure of an activity that passes its timeout, or nil if it has none.
func (w *Worker) watchDeadlines(
	ctx context.Context, d *mail.Delivery, late *history.Failure, fail func(*history.Failure),
) *deadlines {
	dl := &deadlines{w: w, delivery: d, message: d.Message, fail: fail}
	if late != nil {
		limit := d.Event.Timeout
		dl.abandonAfter(max(limit, limit+timeoutGrace), late) // the sum can overflow
	}
	dl.stopWatching = context.AfterFunc(ctx, func() {
		// After a cancel the orchestration still needs the real outcome, to know what it must undo.
		// After a terminate nobody does.
		why, _ := errors.AsType[*history.Failure](context.Cause(ctx))
		if !executor.IsEngines(why, executor.Terminated) {
			why = nil
		}
		dl.abandonAfter(cancelGrace, why)
	})
	return dl
}

// abandonAfter abandons the activity unless it returns within the grace. It then answers with failure, if that is set.
func (dl *deadlines) abandonAfter(grace time.Duration, failure *history.Failure) {
	dl.mu.Lock()
	defer dl.mu.Unlock()
	if dl.returned {
		return
	}
	dl.timers = append(dl.timers, time.AfterFunc(grace, func() {
		stillRuns := dl.abandon()
		if !stillRuns {
			return
		}
		dl.delivery.LeaveBudget()
		if failure != nil {
			dl.fail(failure)
		}
	}))
}

// abandon counts the activity as abandoned, once, and reports false if it has returned.
func (dl *deadlines) abandon() bool {
	dl.mu.Lock()
	defer dl.mu.Unlock()
	if !dl.returned && !dl.abandoned {
		dl.abandoned = true
		dl.w.cfg.Log.Warn("an activity runs on after its timeout or cancel; its slot goes to other work",
			activityFields(dl.message)...)
		dl.count(1)
	}
	return !dl.returned
}

// stop notes that the activity has returned. It can be called again.
func (dl *deadlines) stop() {
	dl.stopWatching()
	dl.mu.Lock()
	defer dl.mu.Unlock()
	for _, timer := range dl.timers {
		timer.Stop()
	}
	if dl.abandoned {
		dl.count(-1)
	}
	dl.returned, dl.abandoned = true, false
}

func (dl *deadlines) count(n int) {
	e := &dl.message.Event
	dl.w.abandoned.add(e.Name, len(e.Payload.Text()), n)
}

// Trouble says why the worker refuses work that it should run, or returns nil. A restart ends any such trouble.
// The text names no instance and no code, so anybody may read it.
func (w *Worker) Trouble() error {
	if w.abandoned.full.Load() {
		return fmt.Errorf("%w; %s", errTooManyAbandoned, abandonedRemedy)
	}
	return w.sessions.Trouble()
}
