package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// localReaders lists the readers in this process, so that a sender can reach them without waiting for a poll.
type localReaders struct {
	mu sync.RWMutex
	// The keys of byQueue are the numbers of queues. Its slices are never changed in place, so they can be read without
	// mu.
	byQueue map[int64][]*reader
}

func (l *localReaders) of(q storage.Queue) []*reader { return l.ofNumber(q.Number) }

func (l *localReaders) ofNumber(number int64) []*reader {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byQueue[number]
}

// queues returns the queues that have a reader.
func (l *localReaders) queues() (all []storage.Queue) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, readers := range l.byQueue {
		if len(readers) > 0 {
			all = append(all, readers[0].queue)
		}
	}
	return all
}

func (l *localReaders) add(r *reader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lazy.Put(&l.byQueue, r.queue.Number, append(slices.Clip(l.byQueue[r.queue.Number]), r))
}

func (l *localReaders) remove(r *reader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isRemoved := func(other *reader) bool { return other == r }
	l.byQueue[r.queue.Number] = slices.DeleteFunc(slices.Clone(l.byQueue[r.queue.Number]), isRemoved)
}

// Reads reports whether this process reads a queue.
func (c *Client) Reads(q storage.Queue) bool { return len(c.readers.of(q)) > 0 }

// reservation is room that a message has been given with a reader, in one of that reader's budgets.
type reservation struct {
	reader *reader
	budget *poll.Budget
}

// reserve finds a reader in this process that can take a message directly, and takes room with it. It returns the zero
// reservation if the message has to wait in the queue. Every short cut past the queue goes through here.
func (c *Client) reserve(m *Routed, size int) reservation {
	if !m.Route.Overtakes || m.Route.Delay > 0 || size > c.Hub.Traits.MessageBytes {
		return reservation{}
	}
	for _, r := range c.readers.of(m.Route.Queue) {
		if budget := r.takeRoomFor(m, size); budget != nil {
			return reservation{r, budget}
		}
	}
	return reservation{}
}

// takeRoomFor returns the budget in which it has taken room for a message that is to be handed over, or nil.
func (r *reader) takeRoomFor(m *Routed, size int) *poll.Budget {
	if lines := r.receiver.WorkItems; lines != nil {
		isOutranked := int64(m.Route.Priority) < r.backlogPriority.Load()
		if isOutranked || !lines.TakesDirectly(m.Event.Name) {
			return nil
		}
	}
	if r.budget.TryTake(size) {
		return r.budget
	}
	if fair := r.receiver.Control; fair != nil && !fair.IsCrowded(m.To.InstanceID) && fair.Spare.TryTake(size) {
		return fair.Spare
	}
	return nil
}

// isWantedHere reports whether a reader in this process would keep a message that it found in the queue.
func (c *Client) isWantedHere(m Routed) bool {
	return slices.ContainsFunc(c.readers.of(m.Route.Queue), func(r *reader) bool { return r.wants(m.Event.Name) })
}

// wake has the readers of a queue in this process poll it after a delay.
func (c *Client) wake(q storage.Queue, delay time.Duration) {
	for _, r := range c.readers.of(q) {
		r.loop.WakeIn(c.Hub.Traits.Round(delay))
	}
}

// Nudge has the readers of a queue in this process poll it once, now.
func (c *Client) Nudge(q storage.Queue) { c.Hear(storage.QueueNotice{Queue: q.Number}) }

// NudgeAll has every reader in this process poll once, now.
func (c *Client) NudgeAll() {
	for _, q := range c.readers.queues() {
		c.Nudge(q)
	}
}

// Reveal ends the delays of the messages that were released for later, in the queues that this process reads.
func (c *Client) Reveal(ctx context.Context) {
	for _, q := range c.readers.queues() {
		c.reveal(ctx, q)
		c.wake(q, 0)
	}
}

func (c *Client) reveal(ctx context.Context, q storage.Queue) {
	if err := c.Hub.Queues.Reveal(ctx, q); err != nil {
		c.warn(ctx, "cannot bring forward the messages that were put back", err)
	}
}
