package taskhub

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
)

// Info describes a hub at one moment.
type Info struct {
	Name string
	// Location says where the hub is kept. It holds no secret.
	Location  string
	CreatedAt time.Time
	// Format is the version of the stored format. Release 1.0 opens only a hub of format 1.
	Format int
	// Encrypted says that the hub has been written with a codec, and so refuses payloads from a process without one.
	Encrypted bool
	// App holds the app lease, or is "" if none does. NextApp is the one that a swap is waiting for.
	App, NextApp string
	// PartitionManager is that of the workers that hold partitions, or "" if none does.
	PartitionManager PartitionManager
	Partitions       []Partition
	// WorkItems counts the activities that are waiting or running, in all queues. It leaves out those that wait for a
	// limit.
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
	// Backlog counts the messages that are due, and that no worker has taken yet.
	// Azure counts up to 32 of them.
	Backlog int
	// Messages counts all that is in the queue, timers that are not due included.
	Messages int
}

// InfoOptions configures [Hub.Info]. It has no fields yet.
type InfoOptions struct{ _ growing }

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
	var err error
	info.Format, err = h.formatVersion(ctx)
	if err != nil {
		return Info{}, err
	}
	info.Encrypted, err = codec.IsEncrypted(ctx, h.store)
	if err != nil {
		return Info{}, err
	}
	kind, leases, err := partition.Survey(ctx, h.store)
	if err != nil {
		return Info{}, err
	}
	info.PartitionManager = PartitionManager(kind)
	appLease, err := h.store.TimedLeases.App(ctx)
	if err != nil {
		return Info{}, err
	}
	info.NextApp = appLease.Wanted
	if appLease.Held {
		info.App = appLease.Holder
	}
	for number, lease := range leases {
		p := Partition{Number: number, Owner: lease.Owner, NextOwner: lease.NextOwner}
		if lease.Owner != "" {
			p.OwnedSince = lease.Since
		}
		p.Messages, p.Backlog, err = h.countMessages(ctx, storage.Control(number))
		if err != nil {
			return Info{}, err
		}
		info.Partitions = append(info.Partitions, p)
	}
	info.DeadLetters, err = h.queues.DeadLetters.Count(ctx)
	if err != nil {
		return Info{}, err
	}
	info.WorkItems, err = h.countWorkItems(ctx)
	return info, err
}

func (h *Hub) formatVersion(ctx context.Context) (int, error) {
	if h.store.Format == nil {
		return storage.LatestFormat, nil
	}
	return h.store.Format.Version(ctx)
}

func (h *Hub) countWorkItems(ctx context.Context) (total int, _ error) {
	queues, err := h.store.WorkItemQueues(ctx)
	if err != nil {
		return 0, err
	}
	for _, q := range queues {
		n, err := h.store.Queues.Count(ctx, q)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

func (h *Hub) countMessages(ctx context.Context, q storage.Queue) (all, due int, _ error) {
	all, err := h.store.Queues.Count(ctx, q)
	if err != nil || all == 0 {
		return 0, 0, err
	}
	gauge, err := h.store.Queues.Gauge(ctx, q)
	return all, gauge.Due, err
}
