package follow

import (
	"container/heap"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/tracking"
)

// headsAtOnce bounds the reads of a poll where each instance takes one.
const headsAtOnce = 16

func (fs *Followers) pollWhileScheduled() {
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
func (fs *Followers) takeDue() (due []*polled, wakeAt time.Time) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.open.Err() != nil {
		return nil, time.Time{}
	}
	now := time.Now()
	fs.hurryAfterLostPartitions(now)
	for len(fs.schedule) > 0 && !fs.schedule[0].pollAt.After(now) {
		p := heap.Pop(&fs.schedule).(*polled)
		if fs.isWorthComparing(p) {
			due = append(due, p)
		} else {
			fs.reportChange(p)
		}
	}
	if len(fs.schedule) > 0 {
		// The poller looks at least once in each poll interval, so as to notice a lost partition.
		wakeAt = now.Add(min(fs.schedule[0].pollAt.Sub(now), fs.store.Hub.Traits.MaxPollInterval))
	}
	fs.wakeAt = wakeAt
	fs.polling = len(due) > 0 || !wakeAt.IsZero()
	return due, wakeAt
}

// isWorthComparing is false if the client's own read costs no more than that of the revision.
func (fs *Followers) isWorthComparing(p *polled) bool {
	return !p.isWait || fs.store.Hub.CommitsAtomically()
}

// poll has the clients read again if the poll fails. Each then rides out the fault, or reports it.
func (fs *Followers) poll(due []*polled) {
	revisions, err := fs.readRevisions(due)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for i, p := range due {
		switch {
		case !p.isPolled || p.position != unscheduled: // The client has left, or has had news during the poll.
		case err != nil || revisions[i] != p.revision:
			fs.reportChange(p)
		default:
			fs.schedulePoll(p)
		}
	}
}

// reportChange needs fs.mu.
func (fs *Followers) reportChange(p *polled) {
	fs.stopPolls(p)
	p.onChange()
}

func (fs *Followers) readRevisions(due []*polled) ([]tracking.Revision, error) {
	hub := fs.store.Hub
	ids := make([]string, len(due))
	for i, p := range due {
		ids[i] = p.id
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
