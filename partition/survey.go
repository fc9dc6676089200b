package partition

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/internal/storage"
)

// observer reads leases and holds none. At first sight it must judge the table's
// by their writers' clocks; from then on it times them by its own.
type observer struct {
	hub   *storage.Hub
	table *table
}

func newObserver(hub *storage.Hub) observer { return observer{hub, newTable(hub, "", "", 0)} }

// Survey returns the kind of manager that is live on a hub, if any, and the state of each partition.
func Survey(ctx context.Context, hub *storage.Hub) (Kind, []State, error) {
	return newObserver(hub).survey(ctx)
}

func (o observer) survey(ctx context.Context) (Kind, []State, error) {
	rows, err := o.hub.Leases.List(ctx)
	if err != nil {
		return "", nil, err
	}
	return o.find(ctx, rows, "")
}

// find passes over the leases of one kind.
func (o observer) find(ctx context.Context, rows []storage.Lease, except Kind) (Kind, []State, error) {
	states := o.table.states(rows)
	if except != Table && slices.ContainsFunc(states, owned) {
		return Table, states, nil
	}
	seats, err := o.hub.Seats.Partitions(ctx)
	for _, kind := range []Kind{Blob, LegacyBlob} {
		if states := newBlobs(o.hub, kind, "", "", 0).states(seats); kind != except && slices.ContainsFunc(states, owned) {
			return kind, states, nil
		}
	}
	return "", states, err
}
