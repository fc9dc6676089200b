package worker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/tracking"
)

const (
	// young is the age up to which a running activity is not looked into, so that quick ones cost no read.
	young = time.Second
	// sightings bounds the instances whose state a lookout remembers.
	sightings = 4096
)

// lookout ends the contexts of activities whose instances have been canceled or
// terminated. It hears at once of what its own process does, and reads for the rest.
type lookout struct {
	ledger *session.Ledger
	every  time.Duration
	now    func() time.Time

	mu      sync.Mutex
	running map[run]map[*watch]bool
	seen    *simplelru.LRU[run, sighting]
}

// run is an incarnation.
type run struct{ id, incarnation string }

type watch struct {
	scheduled time.Time
	shielded  bool
	halt      context.CancelCauseFunc
}

type sighting struct {
	canceling, terminated bool
}

// verdict returns why an activity is to stop, or nil.
func (s sighting) verdict(w *watch) *history.Failure {
	switch {
	case s.terminated:
		return executor.Termination("")
	case s.canceling && !w.shielded:
		return executor.Cancellation("")
	default:
		return nil
	}
}

func newLookout(ledger *session.Ledger, poll time.Duration, now func() time.Time) *lookout {
	seen, _ := simplelru.NewLRU[run, sighting](sightings, nil) // the size is valid
	return &lookout{ledger: ledger, every: max(poll, young), now: now, running: map[run]map[*watch]bool{}, seen: seen}
}

// watch returns the context for an activity. Its cause is a *history.Failure if
// the lookout ends it, which it may have done already.
func (l *lookout) watch(ctx context.Context, m history.Message) (_ context.Context, forget func()) {
	ctx, halt := context.WithCancelCause(ctx)
	r, w := run{m.To.InstanceID, m.To.Incarnation}, &watch{m.Event.Time, m.Event.Shielded, halt}
	l.mu.Lock()
	if l.running[r] == nil {
		l.running[r] = map[*watch]bool{}
	}
	l.running[r][w] = true
	last, _ := l.seen.Get(r)
	l.mu.Unlock()

	if why := last.verdict(w); why != nil {
		halt(why)
	}
	return ctx, func() {
		halt(nil)
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.running[r], w); len(l.running[r]) == 0 {
			delete(l.running, r)
		}
	}
}

// run looks into the instances of the activities that are running, until ctx ends.
func (l *lookout) run(ctx context.Context) {
	for poll.Sleep(ctx, l.every) == nil {
		l.mu.Lock()
		due, now := slices.Collect(maps.Keys(l.running)), l.now()
		due = slices.DeleteFunc(due, func(r run) bool {
			for w := range l.running[r] {
				if now.Sub(w.scheduled) >= young {
					return false
				}
			}
			return true
		})
		l.mu.Unlock()
		for _, r := range due {
			l.look(ctx, r)
		}
	}
}

// look reads an instance. One that is gone counts as terminated, since a purge may
// follow that sooner than a look. If the read fails, the activity just goes on.
func (l *lookout) look(ctx context.Context, r run) {
	if in, err := l.ledger.Status(ctx, r.id, false); err == nil {
		gone := in.Status == "" || (r.incarnation != "" && in.Incarnation != r.incarnation)
		l.note(r, gone || in.Status == history.Terminated, in.CancelRequested)
	}
}

// noteCaller takes in what was read of an activity's instance before the activity began.
func (l *lookout) noteCaller(a history.Address, caller session.Caller) {
	terminated, canceling := caller.Interrupts(a)
	if terminated || canceling {
		l.note(run{a.InstanceID, a.Incarnation}, terminated, canceling)
	}
}

func (l *lookout) observe(in tracking.Instance) {
	l.note(run{in.ID, in.Incarnation}, in.Status == history.Terminated, in.CancelRequested)
}

// note never takes back what it has seen: both states are for good, and a slow read may be older.
func (l *lookout) note(r run, terminated, canceling bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last, _ := l.seen.Get(r)
	s := sighting{canceling || last.canceling, terminated || last.terminated}
	l.seen.Add(r, s)
	for w := range l.running[r] {
		if why := s.verdict(w); why != nil {
			w.halt(why)
		}
	}
}
