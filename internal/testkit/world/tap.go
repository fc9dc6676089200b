package world

import (
	"context"
	"slices"
	"sync"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
)

// Tap records the control messages that are sent, so that a test can deliver them again.
type Tap struct {
	mu sync.Mutex
	// Sent holds the messages in order. A test may use it while no process of this tap is sending.
	Sent []storage.Outgoing
}

// Wrap is a value for World.Wrap.
func (t *Tap) Wrap(store storage.Store) storage.Store {
	return faulty.Altered(store, func(hub *storage.Hub) { hub.Queues = tappedQueues{hub.Queues, t} })
}

// Repeat sends every recorded message again, last first, and waits until the queues are empty.
func (t *Tap) Repeat(w *World, p *Process) {
	t.mu.Lock()
	copies := slices.Clone(t.Sent)
	t.mu.Unlock()
	slices.Reverse(copies)
	_, err := w.RawHub().Queues.Send(w.Ctx(), copies)
	w.OK(err)
	p.UntilQuiet()
}

func (t *Tap) record(out []storage.Outgoing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range out {
		if o.Queue.IsControl() {
			t.Sent = append(t.Sent, storage.Outgoing{Queue: o.Queue, Body: o.Body})
		}
	}
}

type tappedQueues struct {
	storage.Queues
	tap *Tap
}

func (q tappedQueues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	q.tap.record(out)
	return q.Queues.Send(ctx, out)
}
