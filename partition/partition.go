// Package partition shares a hub's control queues among the workers of the app
// that holds its app lease.
//
// Each worker runs one loop, the [Manager]: read the leases, plan, write. The kinds
// of manager differ only in their scheme, which is how a lease is kept and stolen.
//
// A lease makes the hub efficient, not safe: a checkpoint's version check is what
// keeps two workers from both advancing an instance. Still, a worker that cannot
// renew a lease stops reading before it ends, by its own monotonic clock.
//
// It is part of the engine. Programs do not use it directly.
package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// Kind is a kind of manager.
type Kind string

// The kinds of manager.
const (
	Table      Kind = "table"
	Blob       Kind = "blob"
	LegacyBlob Kind = "legacy-blob"
)

// scheme is one worker's access to the leases of one kind.
type scheme interface {
	// read returns the state of each partition. It is given the lease table, which
	// every pass reads, since that is what shows that the hub still exists.
	read(ctx context.Context, table []storage.Lease) ([]State, error)
	// write makes moves on what was last read, and reports on each by position.
	write(ctx context.Context, moves []move) []error
}

// State is who holds a partition. A lease that has run out does not show.
type State struct {
	Owner string
	Since time.Time
	// NextOwner has asked for it, or has been left it.
	NextOwner string

	// mine and promised say that Owner and NextOwner are this process, not a namesake.
	mine, promised bool
	draining       bool
	// recheck, if set, is how soon another's lease may have run out.
	recheck time.Duration
}

func (s State) free() bool { return s.Owner == "" && s.NextOwner == "" }

func owned(s State) bool { return s.Owner != "" }

// Survey returns the kind of manager that is live on a hub, if any, and the state of each partition.
func Survey(ctx context.Context, hub *storage.Hub) (Kind, []State, error) {
	rows, err := hub.Leases.List(ctx)
	if err != nil {
		return "", nil, err
	}
	return survey(ctx, hub, rows, "")
}

// survey passes over the leases of one kind.
func survey(ctx context.Context, hub *storage.Hub, rows []storage.Lease, except Kind) (Kind, []State, error) {
	states := newTable(hub, "", 0).states(rows)
	if except != Table && slices.ContainsFunc(states, owned) {
		return Table, states, nil
	}
	seats, err := hub.Seats.Partitions(ctx)
	for _, kind := range []Kind{Blob, LegacyBlob} {
		if states := newBlobs(hub, kind, "", 0).states(seats); kind != except && slices.ContainsFunc(states, owned) {
			return kind, states, nil
		}
	}
	return "", states, err
}

// Admit readies a hub for a worker with this kind of manager, unless another kind is live.
func Admit(ctx context.Context, hub *storage.Hub, kind Kind) error {
	rows, err := hub.Leases.List(ctx)
	if err == nil {
		err = refuseRival(ctx, hub, rows, kind)
	}
	if err != nil {
		return err
	}
	return hub.Seats.Prepare(ctx, kind != Table)
}

var errRival = errors.New("all workers of a hub must use the same partition manager")

// refuseRival matters because the kinds do not see each other's leases: each would serve every partition.
func refuseRival(ctx context.Context, hub *storage.Hub, rows []storage.Lease, kind Kind) error {
	live, states, err := survey(ctx, hub, rows, kind)
	if live == "" {
		return err
	}
	return fmt.Errorf("%w, and worker %.100q uses %s, not %s; use %[3]s too, or first stop the workers that do and let their leases end",
		errRival, states[slices.IndexFunc(states, owned)].Owner, live, kind)
}
