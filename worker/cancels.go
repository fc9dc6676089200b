package worker

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

const (
	// firstCheckAge is the age from which the instance of a running activity is read, so that quick ones cost no read.
	firstCheckAge = time.Second
	// rememberedInstances bounds the executions whose stop requests a cancelWatcher remembers.
	rememberedInstances = 4096
)

// cancelWatcher ends the contexts of activities whose instances have been canceled or terminated. It hears at once of
// what its own process does, and polls for the rest.
//
// The watcher keeps what it knows by execution, since a reset lets a canceled or terminated instance go on under a new
// one.
type cancelWatcher struct {
	store    *commit.Store
	interval time.Duration

	mu      sync.Mutex
	running map[history.Address]map[*watchedActivity]bool
	known   *simplelru.LRU[history.Address, stopRequests]
}

type watchedActivity struct {
	scheduled time.Time
	shielded  bool
	stop      context.CancelCauseFunc
}

// stopRequests is what an instance has been asked to do. Neither request is ever taken back within an execution.
type stopRequests struct {
	canceling, terminated bool
}

// applyTo ends the context of an activity that the requests reach.
func (s stopRequests) applyTo(a *watchedActivity) {
	switch {
	case s.terminated:
		a.stop(executor.Termination(""))
	case s.canceling && !a.shielded:
		a.stop(executor.Cancellation(""))
	}
}

func newCancelWatcher(store *commit.Store, pollInterval time.Duration) *cancelWatcher {
	known, _ := simplelru.NewLRU[history.Address, stopRequests](rememberedInstances, nil) // The size is valid.
	return &cancelWatcher{
		store:    store,
		interval: max(pollInterval, firstCheckAge),
		running:  map[history.Address]map[*watchedActivity]bool{},
		known:    known,
	}
}

// watch returns the context for an activity. If the watcher ends that context, which it may have done already, the
// cause is a *history.Failure.
func (w *cancelWatcher) watch(ctx context.Context, m *history.Message) (_ context.Context, stopWatching func()) {
	ctx, stop := context.WithCancelCause(ctx)
	key := m.To
	activity := &watchedActivity{scheduled: m.Event.Time, shielded: m.Event.Shielded, stop: stop}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running[key] == nil {
		w.running[key] = map[*watchedActivity]bool{}
	}
	w.running[key][activity] = true
	requests, _ := w.known.Get(key)
	requests.applyTo(activity)
	return ctx, func() {
		stop(nil)
		w.forget(key, activity)
	}
}

func (w *cancelWatcher) forget(key history.Address, activity *watchedActivity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.running[key], activity)
	if len(w.running[key]) == 0 {
		delete(w.running, key)
	}
}

// run reads the instances of the activities that are running, until ctx ends.
func (w *cancelWatcher) run(ctx context.Context) {
	for poll.Sleep(ctx, w.interval) == nil {
		for _, key := range w.dueForCheck() {
			w.check(ctx, key)
		}
	}
}

func (w *cancelWatcher) dueForCheck() []history.Address {
	return w.scheduledBy(w.store.Hub.Now().Add(-firstCheckAge), func(history.Address) bool { return true })
}

// scheduledBy returns those of the selected executions that have a running activity which was scheduled by a time.
func (w *cancelWatcher) scheduledBy(latest time.Time, selects func(history.Address) bool) (found []history.Address) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, activities := range w.running {
		if !selects(key) {
			continue
		}
		for activity := range activities {
			if !activity.scheduled.After(latest) {
				found = append(found, key)
				break
			}
		}
	}
	return found
}

// check reads an instance. An instance that is gone counts as terminated, since it may have been terminated and purged
// between two checks. If the read fails, its activities just go on.
func (w *cancelWatcher) check(ctx context.Context, key history.Address) {
	in, err := w.store.StoredStatus(ctx, key.InstanceID)
	if err != nil {
		return
	}
	gone := in.Status == "" || (key.Incarnation != "" && in.Incarnation != key.Incarnation)
	w.note(key, stopRequests{terminated: gone || in.Status == history.Terminated, canceling: in.CancelRequested})
}

func (w *cancelWatcher) observe(in tracking.Instance) {
	requests := stopRequests{terminated: in.Status == history.Terminated, canceling: in.CancelRequested}
	if requests == (stopRequests{}) {
		return
	}
	w.note(history.Address{InstanceID: in.ID, Incarnation: in.Incarnation, ExecutionID: in.ExecutionID}, requests)
	for _, earlier := range w.runningFromBefore(in) {
		w.note(earlier, requests)
	}
}

// runningFromBefore returns the executions of an instance that have activities running from before a status.
func (w *cancelWatcher) runningFromBefore(in tracking.Instance) []history.Address {
	return w.scheduledBy(in.UpdatedAt, func(key history.Address) bool {
		return key.InstanceID == in.ID && key.Incarnation == in.Incarnation
	})
}

// note adds requests to those that are known, and never removes one, since a slow read may show an older state.
func (w *cancelWatcher) note(key history.Address, requests stopRequests) {
	w.mu.Lock()
	defer w.mu.Unlock()
	earlier, _ := w.known.Get(key)
	requests.canceling = requests.canceling || earlier.canceling
	requests.terminated = requests.terminated || earlier.terminated
	w.known.Add(key, requests)
	for activity := range w.running[key] {
		requests.applyTo(activity)
	}
}
