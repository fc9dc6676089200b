package taskhub

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// Info describes a hub at one moment.
type Info struct {
	Name string
	// Location says where the hub is kept. It holds no secret.
	Location   string
	CreatedAt  time.Time
	Partitions []Partition
	// WorkItems counts the activities that are waiting or running.
	WorkItems int
	// DeadLetters counts the messages that were set aside.
	DeadLetters int
}

// Partition is one control queue and its lease.
type Partition struct {
	Number int
	// Owner is the ID of the worker that holds the lease, since OwnedSince, or "" if none does.
	Owner      string
	OwnedSince time.Time
	// NextOwner is the worker that it is being handed to, if any.
	NextOwner string
	// Messages counts what is in the queue, timers that are not due included.
	Messages int
}

// InfoOptions configures [Hub.Info]. It has no fields yet.
type InfoOptions struct{}

// Info returns the hub's layout, leases and queue lengths.
func (h *Hub) Info(ctx context.Context, _ *InfoOptions) (Info, error) {
	info, err := h.info(ctx)
	if err != nil {
		return Info{}, fmt.Errorf("describe hub %s: %w", h.store.Name, err)
	}
	return info, nil
}

func (h *Hub) info(ctx context.Context) (Info, error) {
	info := Info{Name: h.store.Name, Location: h.store.Location, CreatedAt: h.store.CreatedAt}
	leases, err := h.store.Leases.List(ctx)
	if err != nil {
		return Info{}, err
	}
	now := time.Now()
	for _, l := range leases {
		p := Partition{Number: l.Partition}
		if l.Held(now) {
			p.Owner, p.OwnedSince = l.Owner, l.Since
		}
		if now.Before(l.Expires) {
			p.NextOwner = l.NextOwner
		}
		if p.Messages, err = h.store.Queues.Count(ctx, storage.Queue(l.Partition)); err != nil {
			return Info{}, err
		}
		info.Partitions = append(info.Partitions, p)
	}
	if info.DeadLetters, err = h.office.CountDead(ctx); err != nil {
		return Info{}, err
	}
	info.WorkItems, err = h.store.Queues.Count(ctx, storage.WorkItems)
	return info, err
}

// Discards returns how many messages the workers started on h have dropped, by
// reason: duplicates, for one, or events for an instance that had just finished.
func (h *Hub) Discards() map[string]int { return h.office.Discards() }
