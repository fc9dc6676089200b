package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// A rival is a live worker with another kind of manager. The kinds do not respect each other's leases, so each would
// serve every partition. A worker therefore refuses to start beside a rival, and stops if it finds one later.

var errRival = errors.New("all workers of a hub must use the same partition manager")

// Admit readies a hub for a worker with this kind of manager, unless another kind is live.
func Admit(ctx context.Context, hub *storage.Hub, kind Kind) error {
	rows, err := hub.Leases.List(ctx)
	if err != nil {
		return err
	}
	if err := newObserver(hub).refuseRival(ctx, rows, kind); err != nil {
		return err
	}
	return hub.TimedLeases.Prepare(ctx, kind != Table)
}

// refuseRival fails with errRival if a manager of any other kind holds a partition.
func (o observer) refuseRival(ctx context.Context, rows []storage.Lease, kind Kind) error {
	live, states, err := o.findLive(ctx, rows, kind)
	if err != nil || live == "" {
		return err
	}
	rival := states[slices.IndexFunc(states, State.isOwned)].Owner
	return fmt.Errorf("%w, and worker %.100q uses %s, not %s; "+
		"use %[3]s too, or first stop the workers that do and let their leases end",
		errRival, rival, live, kind)
}

// rivalCheck looks for a rival of one worker. A look may cost a request, so it is made only at these times:
//
//   - Both before and after the worker takes its first lease, so that of two workers that start together at least one
//     sees the other. Renewing a lease that has lapsed counts as taking a first.
//   - When the worker has a blob manager, and sees leases in the table being kept up. With a fast clock it may have
//     taken those for expired at first.
type rivalCheck struct {
	observer observer
	kind     Kind
	duration time.Duration

	// lookAgain says that the next check must look, whatever else is the case.
	lookAgain bool
	// lastCheck is when check was last called. After a long gap, the worker's leases have lapsed.
	lastCheck time.Time
	// tableClearAt is when the lease table last showed no rival.
	tableClearAt time.Time
}

// check is called in each pass, before the moves are made. It fails with errRival if it finds one.
func (r *rivalCheck) check(ctx context.Context, rows []storage.Lease, leases []State, moves []move) error {
	now := time.Now()
	if r.kind == Table || !anyOwned(r.observer.table.observe(rows)) {
		r.tableClearAt = now
	}
	tableKeptUp := now.Sub(r.tableClearAt) > 2*r.duration

	takesFirstLease := !anyMine(leases) && anyTakes(moves)
	leasesLapsed := anyMine(leases) && now.Sub(r.lastCheck) > usable(r.duration)
	beginsToHold := takesFirstLease || leasesLapsed
	r.lastCheck = now

	if !beginsToHold && !r.lookAgain && !tableKeptUp {
		return nil
	}
	err := r.observer.refuseRival(ctx, rows, r.kind)
	r.lookAgain = beginsToHold || err != nil
	return err
}
