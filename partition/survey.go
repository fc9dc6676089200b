package partition

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// observer reads leases and holds none. At first sight it must judge the table's leases by their writers' clocks. From
// then on it times them by its own.
type observer struct {
	hub   *storage.Hub
	table *table
}

func newObserver(hub *storage.Hub) observer { return observer{hub, newTable(Config{Hub: hub})} }

// Survey returns the kind of manager that is live on a hub, if any, and the state of each partition.
func Survey(ctx context.Context, hub *storage.Hub) (Kind, []State, error) {
	return newObserver(hub).survey(ctx)
}

func (o observer) survey(ctx context.Context) (Kind, []State, error) {
	rows, err := o.hub.Leases.List(ctx)
	if err != nil {
		return "", nil, err
	}
	return o.findLive(ctx, rows, "")
}

// findLive returns a kind of manager that holds a partition, other than except, and the states of its leases. If there
// is no such kind, the states are those of the table.
func (o observer) findLive(ctx context.Context, rows []storage.Lease, except Kind) (Kind, []State, error) {
	tableStates := o.table.observe(rows)
	if except != Table && anyOwned(tableStates) {
		return Table, tableStates, nil
	}
	// A read that has failed halfway can still show a live manager, so the error counts only if it shows none.
	timedLeases, err := o.hub.TimedLeases.Partitions(ctx)
	for _, kind := range []Kind{Blob, LegacyBlob} {
		states := newBlobs(Config{Hub: o.hub, Kind: kind}).observe(timedLeases)
		if kind != except && anyOwned(states) {
			return kind, states, nil
		}
	}
	return "", tableStates, err
}

// EarlierWorkers names the live workers that hold a partition and do not know the latest format version.
func EarlierWorkers(ctx context.Context, hub *storage.Hub) (names []string, _ error) {
	_, leases, err := Survey(ctx, hub)
	for _, l := range leases {
		if l.isOwned() && l.Format < storage.LatestFormat {
			names = append(names, l.Owner)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// AwaitBalance returns how many partitions each worker holds, once no partition is free, moving or due to move, or none
// is held at all. Meanwhile it tells progress how many partitions are where they can stay.
func AwaitBalance(ctx context.Context, hub *storage.Hub, progress func(settled int)) (map[string]int, error) {
	lease := hub.Traits.LeaseDuration
	// Each move takes a pass of two workers, and a drain.
	patience := time.Minute + time.Duration(hub.Partitions)*lease
	watcher := newObserver(hub)
	began := time.Now()
	for {
		_, leases, err := watcher.survey(ctx)
		if err != nil {
			return nil, err
		}
		shares := sharesOf(leases)
		settled := countSettled(leases, shares)
		progress(settled)

		noWorkers := len(shares) == 0 && time.Since(began) > lease
		if settled == len(leases) || noWorkers {
			return shares, nil
		}
		if time.Since(began) > patience {
			return shares, fmt.Errorf("the shares have not evened out within %v; "+
				"look for a worker that is slow to drain, or two with one ID", patience)
		}
		if err := poll.Sleep(ctx, lease/8); err != nil {
			return shares, err
		}
	}
}

// sharesOf returns how many of the partitions each worker holds.
func sharesOf(leases []State) map[string]int {
	shares := map[string]int{}
	for _, l := range leases {
		if l.isOwned() {
			shares[l.Owner]++
		}
	}
	return shares
}

// countSettled counts the partitions that are held and not moving. Of each worker's partitions it counts at most one
// more than the smallest share, since the rest are due to move.
func countSettled(leases []State, shares map[string]int) int {
	smallest := len(leases)
	for _, share := range shares {
		smallest = min(smallest, share)
	}
	settled := 0
	counted := map[string]int{}
	for _, l := range leases {
		counted[l.Owner]++
		stays := l.isOwned() && l.NextOwner == "" && !l.draining
		if stays && counted[l.Owner] <= smallest+1 {
			settled++
		}
	}
	return settled
}
