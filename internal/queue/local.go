package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
)

// localReaders lists the readers in this process, so that a sender can reach them without waiting for a poll.
type localReaders struct {
	mu sync.RWMutex
	// The slices in byQueue are never changed in place, so they can be read without mu.
	byQueue map[storage.Queue][]*reader
}

func (l *localReaders) of(q storage.Queue) []*reader {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byQueue[q]
}

func (l *localReaders) add(r *reader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lazy.Put(&l.byQueue, r.queue, append(slices.Clip(l.byQueue[r.queue]), r))
}

func (l *localReaders) remove(r *reader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isRemoved := func(other *reader) bool { return other == r }
	l.byQueue[r.queue] = slices.DeleteFunc(slices.Clone(l.byQueue[r.queue]), isRemoved)
}

// Reads reports whether this process reads a queue.
func (c *Client) Reads(q storage.Queue) bool { return len(c.readers.of(q)) > 0 }

// reserve finds a reader in this process that can take a message directly, and takes room in its budget. It returns nil
// if the message has to wait in the queue. Every short cut past the queue goes through here.
func (c *Client) reserve(m Routed, size int) *reader {
	if !m.Route.Overtakes || m.Route.Delay > 0 || size > c.Hub.Traits.MessageBytes {
		return nil
	}
	for _, r := range c.readers.of(m.Route.Queue) {
		if r.wants(m.Event.Name) && r.budget.TryTake(size) {
			return r
		}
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

// Reveal ends the delays of the messages that were released for later, in the queues that this process reads.
func (c *Client) Reveal(ctx context.Context) {
	for q := storage.WorkItems; int(q) < c.Hub.Partitions; q++ {
		if c.Reads(q) {
			c.reveal(ctx, q)
			c.wake(q, 0)
		}
	}
}

func (c *Client) reveal(ctx context.Context, q storage.Queue) {
	if err := c.Hub.Queues.Reveal(ctx, q); err != nil {
		c.warn(ctx, "cannot bring forward the messages that were put back", err)
	}
}
