package follow

import (
	"container/heap"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// polled is an instance whose revision the poller compares. Followers.mu guards its fields.
type polled struct {
	id string
	// queue is the instance's control queue.
	queue storage.Queue
	seed  uint32
	// isWait is as in pollConditions. HasNotices says that the store's notices tell of what the client waits for.
	isWait, hasNotices bool
	// onChange is called under Followers.mu when the instance may have changed. The polls have then stopped.
	onChange func()

	// revision is the one that the client has read last.
	revision tracking.Revision
	// activeAt is when the client's idle time began.
	activeAt time.Time
	// isPolled is set from schedulePoll until stopPolls.
	isPolled bool
	pollAt   time.Time
	// position is that in Followers.schedule, or unscheduled. An instance is also unscheduled during its poll.
	position int
}

const unscheduled = -1

// addPolled counts an instance until removePolled. Both need fs.mu.
func (fs *Followers) addPolled(id string, onChange func()) *polled {
	fs.instances++
	return &polled{
		id:         id,
		queue:      controlqueue.For(fs.store.Hub, id),
		seed:       rand.Uint32(),
		hasNotices: true,
		onChange:   onChange,
		position:   unscheduled,
	}
}

func (fs *Followers) removePolled(p *polled) {
	fs.instances--
	fs.stopPolls(p)
}

// conditionsOf needs fs.mu.
func (fs *Followers) conditionsOf(p *polled, now time.Time) pollConditions {
	return pollConditions{
		idle:      now.Sub(p.activeAt),
		longest:   fs.store.Hub.Traits.MaxPollInterval,
		isWait:    p.isWait,
		isTold:    fs.hearsOf(p) || fs.store.Queues.Reads(p.queue),
		isCheap:   fs.store.Hub.CommitsAtomically(),
		instances: fs.instances,
	}
}

func (fs *Followers) hearsOf(p *polled) bool { return fs.listening && p.hasNotices }

// schedulePoll needs fs.mu.
func (fs *Followers) schedulePoll(p *polled) {
	now := time.Now()
	conditions := fs.conditionsOf(p, now)
	if conditions.turns() > 1 && !fs.hearsOf(p) {
		lazy.Put(&fs.reliedOn, p.queue, true)
	}
	fs.stopPolls(p)
	p.isPolled = true
	p.pollAt = fs.created.Add(conditions.next(now.Sub(fs.created), p.seed))
	heap.Push(&fs.schedule, p)

	switch {
	case !fs.polling && fs.open.Err() == nil:
		fs.polling = true
		fs.poller.Go(fs.pollWhileScheduled)
	case p.pollAt.Before(fs.wakeAt):
		fs.wakeAt = p.pollAt
		fs.scheduled.Give()
	}
}

// stopPolls needs fs.mu.
func (fs *Followers) stopPolls(p *polled) {
	p.isPolled = false
	if p.position != unscheduled {
		heap.Remove(&fs.schedule, p.position)
	}
}

// hurryAfterLostPartitions brings forward the polls that were put off because a worker in this process would tell of
// their instances, if that worker has lost their partition. It needs fs.mu.
func (fs *Followers) hurryAfterLostPartitions(now time.Time) {
	for queue := range fs.reliedOn {
		if fs.store.Queues.Reads(queue) {
			continue
		}
		delete(fs.reliedOn, queue)
		for _, p := range fs.schedule {
			if p.queue == queue {
				p.pollAt = fs.created.Add(fs.conditionsOf(p, now).next(now.Sub(fs.created), p.seed))
			}
		}
		heap.Init(&fs.schedule)
	}
}

// pollSchedule is a heap with the next poll first. So a poll costs no more for the instances that are not due.
type pollSchedule []*polled

func (s pollSchedule) Len() int { return len(s) }

func (s pollSchedule) Less(i, j int) bool { return s[i].pollAt.Before(s[j].pollAt) }

func (s pollSchedule) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].position = i
	s[j].position = j
}

func (s *pollSchedule) Push(added any) {
	p := added.(*polled)
	p.position = len(*s)
	*s = append(*s, p)
}

func (s *pollSchedule) Pop() any {
	last := len(*s) - 1
	p := (*s)[last]
	(*s)[last] = nil
	*s = (*s)[:last]
	p.position = unscheduled
	return p
}
