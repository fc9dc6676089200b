package test

import (
	"context"
	"slices"
	"sync"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
)

// tap records the control messages that are sent, so that a test can deliver them again.
type tap struct {
	mu   sync.Mutex
	sent []storage.Outgoing
}

type tappedQueues struct {
	storage.Queues
	*tap
}

func (t *tap) on(store storage.Store) storage.Store {
	return faulty.Altered(store, func(hub *storage.Hub) { hub.Queues = tappedQueues{hub.Queues, t} })
}

func (q tappedQueues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	q.mu.Lock()
	for _, o := range out {
		if o.Queue != storage.WorkItems {
			q.sent = append(q.sent, storage.Outgoing{Queue: o.Queue, Body: o.Body})
		}
	}
	q.mu.Unlock()
	return q.Queues.Send(ctx, out)
}

// repeat sends everything again, last first, and waits for it to be dealt with.
func (t *tap) repeat(w *world, p *process) {
	t.mu.Lock()
	copies := slices.Clone(t.sent)
	t.mu.Unlock()
	slices.Reverse(copies)
	_, err := w.raw().Queues.Send(w.ctx(), copies)
	w.ok(err)
	p.quiet()
}
