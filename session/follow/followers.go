package follow

import (
	"context"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
)

// Followers keeps track of the instances that the clients in this process follow.
type Followers struct {
	store *commit.Store
	// open ends with Close.
	open   context.Context
	end    context.CancelFunc
	poller sync.WaitGroup
	// created is the time from which polls are spaced.
	created time.Time
	// scheduled tells the poller of a poll that is due sooner than it knows.
	scheduled poll.Signal

	mu       sync.Mutex
	byDigest map[storage.Digest][]*followed
	// instances counts what is polled for followers and for waits.
	instances int
	schedule  pollSchedule
	// reliedOn has the control queues whose instances are polled seldom because this process reads those queues.
	reliedOn map[storage.Queue]bool
	// listening says that the store tells of the commits of other processes.
	listening bool
	// polling says that the poller runs, and wakeAt is when it will next look.
	polling bool
	wakeAt  time.Time
}

// followed is an instance that has followers. Followers.mu guards its fields.
type followed struct {
	// Every head since the last news has had the revision in polled, as long as that is being polled. Its idle time
	// begins when the instance changes or gets a follower.
	*polled
	followers int
	// news is closed, and replaced, when the instance may have changed.
	news chan struct{}
	// documents came with the last news. They spare a client that waits for one of them its reads.
	documents []commit.Document
	// read is the read of the head that has begun since the last news, or nil.
	read *headRead
}

// headRead is one read of a head. Its other fields are set before done is closed, and are only read after that.
type headRead struct {
	done chan struct{}
	head *commit.Loaded
	err  error
}

// New returns the followers of a hub.
func New(store *commit.Store) *Followers {
	open, end := context.WithCancel(context.Background())
	return &Followers{store: store, open: open, end: end, created: time.Now(), scheduled: poll.NewSignal()}
}

// Close has every wait fail with storage.ErrClosed.
func (fs *Followers) Close() {
	fs.mu.Lock()
	fs.end()
	fs.mu.Unlock()
	fs.poller.Wait()
}

// Notify has the followers of an instance read it again. The documents are those that a commit has just stored.
func (fs *Followers) Notify(instance storage.Digest, documents []commit.Document) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, in := range fs.byDigest[instance] {
		in.documents = documents
		fs.reportChange(in.polled)
	}
}

// SetListening says whether notices arrive from now on. Any may have been lost, so all followers read again.
func (fs *Followers) SetListening(listening bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.listening = listening
	for _, some := range fs.byDigest {
		for _, in := range some {
			fs.reportChange(in.polled)
		}
	}
}

func (in *followed) announce() {
	close(in.news)
	in.news = make(chan struct{})
	in.read = nil
}
