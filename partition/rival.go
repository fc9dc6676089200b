package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// Admit readies a hub for a worker with this kind of manager, unless another kind is live.
func Admit(ctx context.Context, hub *storage.Hub, kind Kind) error {
	rows, err := hub.Leases.List(ctx)
	if err == nil {
		err = newObserver(hub).refuseRival(ctx, rows, kind)
	}
	if err != nil {
		return err
	}
	return hub.TimedLeases.Prepare(ctx, kind != Table)
}

var errRival = errors.New("all workers of a hub must use the same partition manager")

// refuseRival matters because the kinds do not see each other's leases: each would serve every partition.
func (o observer) refuseRival(ctx context.Context, rows []storage.Lease, kind Kind) error {
	live, states, err := o.find(ctx, rows, kind)
	if live == "" {
		return err
	}
	return fmt.Errorf("%w, and worker %.100q uses %s, not %s; use %[3]s too, or first stop the workers that do and let their leases end",
		errRival, states[slices.IndexFunc(states, owned)].Owner, live, kind)
}

// vetting is one worker's watch for another kind of manager.
type vetting struct {
	observer
	kind     Kind
	duration time.Duration

	owed   bool      // it has to look again
	passed time.Time // when it was last let through
	clear  time.Time // when it last saw no rival in the table
}

// vet looks both before the worker takes a first lease and after, so that of two
// that start together at least one sees the other. Renewing after a lapse counts
// as a first. A blob manager with a fast clock can miss the table's leases then,
// so it also gives way to any that it sees being kept up.
func (v *vetting) vet(ctx context.Context, rows []storage.Lease, leases []State, moves []move) (err error) {
	began := time.Now()
	if v.kind == Table || !slices.ContainsFunc(v.table.states(rows), owned) {
		v.clear = began
	}
	holds := slices.ContainsFunc(leases, mine)
	first := (holds && began.Sub(v.passed) > usable(v.duration)) || (!holds && slices.ContainsFunc(moves, move.takes))
	if first || v.owed || began.Sub(v.clear) > 2*v.duration {
		err = v.refuseRival(ctx, rows, v.kind)
	}
	v.owed, v.passed = first || err != nil, began
	return err
}
