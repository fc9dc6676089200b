package follow

import (
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/tracking"
)

// Wait has the poller serve a client that waits for a status. Such a client reads the status itself, and gets the news
// of workers and notices from elsewhere.
type Wait struct {
	// Changed is given when the status is worth reading again.
	Changed poll.Signal

	followers *Followers
	polled    *polled
}

// NewWait returns a wait that began at a time, which the caller must close. IsForEnd says that it is for the end of the
// instance, which is the only status that the store's notices tell of.
func (fs *Followers) NewWait(id string, began time.Time, isForEnd bool) *Wait {
	w := &Wait{Changed: poll.NewSignal(), followers: fs}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	w.polled = fs.addPolled(id, w.Changed.Give)
	w.polled.isWait = true
	w.polled.hasNotices = isForEnd
	w.polled.activeAt = began
	return w
}

// FirstPause returns how long after its beginning the wait is first worth a read.
func (w *Wait) FirstPause() time.Duration {
	w.followers.mu.Lock()
	defer w.followers.mu.Unlock()
	return w.followers.conditionsOf(w.polled, w.polled.activeAt).pause()
}

// PollFrom has Changed given once the instance may have another revision than the one that the client has just read.
func (w *Wait) PollFrom(revision tracking.Revision) {
	w.followers.mu.Lock()
	defer w.followers.mu.Unlock()
	select {
	case <-w.Changed: // An earlier poll has given this during the client's read.
	default:
	}
	w.polled.revision = revision
	w.followers.schedulePoll(w.polled)
}

// Close ends the polls.
func (w *Wait) Close() {
	w.followers.mu.Lock()
	defer w.followers.mu.Unlock()
	w.followers.removePolled(w.polled)
}
