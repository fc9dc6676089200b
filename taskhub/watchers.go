package taskhub

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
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
	if w.byID == nil {
		w.byID = map[string][]*watcher{}
	}
	w.byID[id] = append(w.byID[id], one)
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
		case one.news <- detach(in):
		default:
		}
	}
}

var seed = maphash.MakeSeed()

func (w *watchers) endsOf(id string) *uint32 {
	return &w.ends[maphash.String(seed, id)%uint64(len(w.ends))]
}

// moment lets one who begins to watch later tell whether an instance has finished meanwhile.
type moment struct {
	at   time.Time
	ends uint32
}

func (w *watchers) now(id string) moment {
	w.mu.Lock()
	defer w.mu.Unlock()
	return moment{time.Now(), *w.endsOf(id)}
}

// noEndSince is false if this process has seen the instance finish, and now and then if it has not.
func (w *watchers) noEndSince(id string, m moment) bool {
	return !m.at.IsZero() && w.now(id).ends == m.ends
}

// detach copies what an instance points at, so that a user can change it.
func detach(in tracking.Instance) tracking.Instance {
	in.Tags, in.Failure = maps.Clone(in.Tags), cloneFailure(in.Failure)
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
	c.Codes, c.Cause = slices.Clone(f.Codes), cloneFailure(f.Cause)
	return &c
}
