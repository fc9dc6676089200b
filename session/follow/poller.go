package follow

import (
	"math/bits"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/tracking"
)

const (
	// shortestPause is the least time between two polls of an instance.
	shortestPause = 5 * time.Millisecond
	// Where one cheap read polls many instances, the pause grows only to idlePause, or to pausePerInstance for each
	// followed instance if that is more. So the polls take a small share of a core, however many there are.
	idlePause        = 1 << 26 // This is 67 ms.
	pausePerInstance = 150 * time.Microsecond
	// headsAtOnce bounds the reads of a poll where each instance takes one.
	headsAtOnce = 16
)

// pollConditions is what decides the pause before the next poll of an instance.
type pollConditions struct {
	// idle is how long the instance has not changed, and longest is the hub's longest poll interval.
	idle, longest time.Duration
	// isTold says that news of the instance comes without a poll, unless something fails.
	isTold bool
	// isCheap says that one read polls all the instances.
	isCheap   bool
	instances int
}

// pause returns a power of two of nanoseconds, so that the polls of many instances fall together.
func (c pollConditions) pause() time.Duration {
	shortest, longest := max(shortestPause, c.longest/128), c.longest
	switch {
	case c.isTold:
		shortest = c.longest / 4
	case c.isCheap:
		longest = min(longest, max(idlePause, time.Duration(c.instances)*pausePerInstance))
	}
	pause := max(min(c.idle/4, longest), shortest, 1)
	return 1 << (bits.Len64(uint64(pause)) - 1)
}

// schedulePoll needs fs.mu.
func (fs *Followers) schedulePoll(in *followed) {
	now := time.Now()
	pause := pollConditions{
		idle:      now.Sub(in.activeAt),
		longest:   fs.store.Hub.Traits.MaxPollInterval,
		isTold:    fs.listening || controlqueue.IsReadHere(fs.store.Queues, in.id),
		isCheap:   fs.store.Hub.CommitsAtomically(),
		instances: len(fs.byDigest),
	}.pause()
	in.pollAt = fs.created.Add(now.Sub(fs.created).Truncate(pause) + pause)

	switch {
	case !fs.polling && fs.open.Err() == nil:
		fs.polling = true
		fs.poller.Go(fs.pollWhileFollowed)
	case in.pollAt.Before(fs.wakeAt):
		fs.wakeAt = in.pollAt
		fs.scheduled.Give()
	}
}

func (fs *Followers) pollWhileFollowed() {
	for {
		due, wakeAt := fs.takeDue()
		if len(due) > 0 {
			fs.poll(due)
			continue
		}
		if wakeAt.IsZero() {
			return
		}
		select {
		case <-time.After(time.Until(wakeAt)):
		case <-fs.scheduled:
		case <-fs.open.Done():
			return
		}
	}
}

// takeDue returns the instances to poll now, and when to look again. If it returns neither, the poller must end.
func (fs *Followers) takeDue() (due []*followed, wakeAt time.Time) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	now := time.Now()
	for _, some := range fs.byDigest {
		for _, in := range some {
			switch {
			case !in.isRead || fs.open.Err() != nil:
			case !in.pollAt.After(now):
				due = append(due, in)
			case wakeAt.IsZero() || in.pollAt.Before(wakeAt):
				wakeAt = in.pollAt
			}
		}
	}
	fs.wakeAt = wakeAt
	fs.polling = len(due) > 0 || !wakeAt.IsZero()
	return due, wakeAt
}

// poll has the followers read again if the poll fails. Each then rides out the fault, or reports it.
func (fs *Followers) poll(due []*followed) {
	revisions, err := fs.readRevisions(due)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for i, in := range due {
		if err != nil || revisions[i] != in.revision {
			in.announce()
		} else {
			fs.schedulePoll(in)
		}
	}
}

func (fs *Followers) readRevisions(due []*followed) ([]tracking.Revision, error) {
	hub := fs.store.Hub
	ids := make([]string, len(due))
	for i, in := range due {
		ids[i] = in.id
	}
	if hub.CommitsAtomically() {
		return hub.Atomic.Revisions(fs.open, ids)
	}
	revisions := make([]tracking.Revision, len(ids))
	var reads errgroup.Group
	reads.SetLimit(headsAtOnce)
	for i, id := range ids {
		reads.Go(func() error {
			head, err := hub.Instances().Head(fs.open, id)
			revisions[i] = head.Revision
			return err
		})
	}
	return revisions, reads.Wait()
}
