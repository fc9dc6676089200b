package taskhub

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/tracking"
)

// watchers tells waiting clients of the instances that advance in this process.
type watchers struct {
	mu   sync.Mutex
	byID map[string][]*watcher
	// ends counts the instances that have finished, by a hash of their IDs.
	ends [1024]uint32
}

type watcher struct {
	news   chan tracking.Instance
	enough func(history.Status) bool
}

func (w *watchers) watch(id string, enough func(history.Status) bool) (news <-chan tracking.Instance, stop func()) {
	one := &watcher{make(chan tracking.Instance, 1), enough}
	w.mu.Lock()
	defer w.mu.Unlock()
	lazy.Put(&w.byID, id, append(w.byID[id], one))
	return one.news, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.byID[id] = slices.DeleteFunc(w.byID[id], func(x *watcher) bool { return x == one })
		if len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *watchers) notify(in tracking.Instance) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if in.Status.Finished() {
		*w.endsOf(in.ID)++
	}
	for _, one := range w.byID[in.ID] {
		if !one.enough(in.Status) {
			continue
		}
		select {
		case one.news <- deepCopy(in):
		default:
		}
	}
}

var hashSeed = maphash.MakeSeed()

func (w *watchers) endsOf(id string) *uint32 {
	return &w.ends[maphash.String(hashSeed, id)%uint64(len(w.ends))]
}

// endMark lets a client that begins to watch later tell whether an instance has finished meanwhile.
type endMark struct {
	at   time.Time
	ends uint32
}

func (w *watchers) mark(id string) endMark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return endMark{time.Now(), *w.endsOf(id)}
}

// noEndSince is false if this process has seen the instance finish, and now and then also if it has not, since
// IDs share their counts.
func (w *watchers) noEndSince(id string, m endMark) bool {
	return !m.at.IsZero() && w.mark(id).ends == m.ends
}

// deepCopy copies what an instance points at, so that a user who changes it does not change the worker's record.
func deepCopy(in tracking.Instance) tracking.Instance {
	in.Tags = maps.Clone(in.Tags)
	in.Failure = cloneFailure(in.Failure)
	in.Unread = maps.Clone(in.Unread)
	if in.Parent != nil {
		in.Parent = new(*in.Parent)
	}
	return in
}

func cloneFailure(f *history.Failure) *history.Failure {
	if f == nil {
		return nil
	}
	c := *f
	c.Codes = slices.Clone(f.Codes)
	c.Cause = cloneFailure(f.Cause)
	return &c
}
