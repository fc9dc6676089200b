package partition

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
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
	seats, err := o.hub.TimedLeases.Partitions(ctx)
	for _, kind := range []Kind{Blob, LegacyBlob} {
		if states := newBlobs(o.hub, kind, "", "", 0).states(seats); kind != except && slices.ContainsFunc(states, owned) {
			return kind, states, nil
		}
	}
	return "", states, err
}

// sharesOf returns how many of the partitions each worker holds.
func sharesOf(leases []State) map[string]int {
	shares := map[string]int{}
	for _, l := range leases {
		if owned(l) {
			shares[l.Owner]++
		}
	}
	return shares
}

// AwaitBalance returns the shares once no partition is free, moving or due to move, or
// none is held at all. Meanwhile it tells progress how many are where they can stay.
func AwaitBalance(ctx context.Context, hub *storage.Hub, progress func(settled int)) (map[string]int, error) {
	lease, watcher := hub.Traits.LeaseDuration, newObserver(hub)
	// Each move takes a pass of two workers, and a drain.
	patience := time.Minute + time.Duration(hub.Partitions)*lease
	for began := time.Now(); ; {
		_, leases, err := watcher.survey(ctx)
		if err != nil {
			return nil, err
		}
		shares := sharesOf(leases)
		n := settled(leases, shares)
		progress(n)
		switch {
		case n == len(leases), len(shares) == 0 && time.Since(began) > lease:
			return shares, nil
		case time.Since(began) > patience:
			return shares, fmt.Errorf("the shares have not evened out within %v; look for a worker that is slow to drain, or two with one ID", patience)
		}
		if err := poll.Sleep(ctx, lease/8); err != nil {
			return shares, err
		}
	}
}

// settled counts the partitions that are held, not asked for, and within one of the smallest share.
func settled(leases []State, shares map[string]int) (n int) {
	least, counted := len(leases), map[string]int{}
	for _, share := range shares {
		least = min(least, share)
	}
	for _, l := range leases {
		counted[l.Owner]++
		if owned(l) && l.NextOwner == "" && !l.draining && counted[l.Owner] <= least+1 {
			n++
		}
	}
	return n
}
