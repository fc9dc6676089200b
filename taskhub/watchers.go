package taskhub

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// watchers tells waiting clients of the instances that advance in this process, and of those that end in another.
type watchers struct {
	mu       sync.Mutex
	byDigest map[storage.Digest][]*watcher
	// ends counts the instances that are known to have finished. Many IDs share each count.
	ends [1024]uint32
}

type watcher struct {
	id     string
	enough func(history.Status) bool
	// news gets a status that is enough, or the zero Instance if the status is worth reading now.
	news chan tracking.Instance
}

func (w *watcher) tell(in tracking.Instance) {
	select {
	case w.news <- in:
	default:
	}
}

func (w *watchers) watch(id string, enough func(history.Status) bool) (news <-chan tracking.Instance, stop func()) {
	one := &watcher{id: id, enough: enough, news: make(chan tracking.Instance, 1)}
	digest := storage.DigestOf(id)
	w.mu.Lock()
	defer w.mu.Unlock()
	lazy.Put(&w.byDigest, digest, append(w.byDigest[digest], one))
	return one.news, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.byDigest[digest] = slices.DeleteFunc(w.byDigest[digest], func(x *watcher) bool { return x == one })
		if len(w.byDigest[digest]) == 0 {
			delete(w.byDigest, digest)
		}
	}
}

// notify passes on a status that this process has committed, and reports whether a client was waiting for it.
func (w *watchers) notify(in tracking.Instance) (awaited bool) {
	digest := storage.DigestOf(in.ID)
	w.mu.Lock()
	defer w.mu.Unlock()
	if in.Status.Finished() {
		*w.endsOf(digest)++
	}
	for _, one := range w.byDigest[digest] {
		if one.id == in.ID && one.enough(in.Status) {
			one.tell(deepCopy(in))
			awaited = true
		}
	}
	return awaited
}

func (w *watchers) notifyEndElsewhere(digest storage.Digest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*w.endsOf(digest)++
	for _, one := range w.byDigest[digest] {
		one.tell(tracking.Instance{})
	}
}

// notifyAll acts as if every instance had ended elsewhere, for when the notice of any may have been lost.
func (w *watchers) notifyAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.ends {
		w.ends[i]++
	}
	for _, some := range w.byDigest {
		for _, one := range some {
			one.tell(tracking.Instance{})
		}
	}
}

func (w *watchers) endsOf(digest storage.Digest) *uint32 {
	return &w.ends[digest%storage.Digest(len(w.ends))]
}

// endMark lets a client that begins to watch later tell whether an instance has finished meanwhile.
type endMark struct {
	at   time.Time
	ends uint32
}

func (w *watchers) mark(id string) endMark {
	digest := storage.DigestOf(id)
	w.mu.Lock()
	defer w.mu.Unlock()
	return endMark{time.Now(), *w.endsOf(digest)}
}

// noEndSince is false if this process knows that the instance has finished, and now and then also if it has not, since
// IDs share their counts.
func (w *watchers) noEndSince(id string, m endMark) bool {
	return !m.at.IsZero() && w.mark(id).ends == m.ends
}

// deepCopy copies what an instance points at, so that a user who changes it does not change the worker's record.
func deepCopy(in tracking.Instance) tracking.Instance {
	in.Tags = maps.Clone(in.Tags)
	in.Failure = cloneFailure(in.Failure)
	in.Unread = maps.Clone(in.Unread)
	if in.TimeLimit != nil {
		in.TimeLimit = new(*in.TimeLimit)
	}
	if in.Origin != nil {
		in.Origin = new(*in.Origin)
	}
	if in.Scheduled != nil {
		in.Scheduled = new(*in.Scheduled)
	}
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
