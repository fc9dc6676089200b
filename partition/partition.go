// Package partition shares a hub's control queues among the workers of the app that holds the hub's app lease.
//
// Each worker runs one loop, the [Manager]. A pass of that loop reads the leases, plans its moves without I/O (plan.go
// and balance.go), and writes them. The kinds of manager differ only in their scheme, which is how a lease is stored
// and handed over (table.go and blobs.go). Two kinds cannot share a hub (rival.go).
//
// A lease makes the hub efficient, not safe: a checkpoint's revision check is what keeps two workers from both
// advancing an instance. Still, a worker that cannot renew a lease stops reading before the lease ends, by its own
// monotonic clock. A crash leaves only leases behind. They run out, or a worker that has noticed the crash gives them
// up (vacate.go), and other workers then claim the partitions.
//
// The package is part of the engine. Programs do not use it directly.
package partition

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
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
	// read returns the state of each partition. It is given the rows of the lease table, which every pass reads anyway
	// to learn whether the hub can still be used.
	read(ctx context.Context, rows []storage.Lease) ([]State, error)
	// write makes moves on the leases as they were last read, and reports on each move by position.
	write(ctx context.Context, moves []move) []error
}

// State is who holds a partition. A lease that has run out does not show.
type State struct {
	Owner string
	Since time.Time
	// NextOwner is the worker that has asked for the partition, or to which its owner has released it.
	NextOwner string
	// Format is the latest format version that the owner knows, or 0 if the owner does not say.
	Format int

	// app is the owner's app, if that is known.
	app string
	// mine says that Owner is this process, and not another with the same worker ID.
	mine bool
	// promised says that NextOwner is this worker.
	promised bool
	// draining says that the owner is finishing its work in order to release the partition.
	draining bool
	// recheck, if set, is how soon another worker's lease may have run out.
	recheck time.Duration
}

func (s State) isFree() bool { return s.Owner == "" && s.NextOwner == "" }

func (s State) isOwned() bool { return s.Owner != "" }

func anyOwned(leases []State) bool { return slices.ContainsFunc(leases, State.isOwned) }

func anyMine(leases []State) bool {
	return slices.ContainsFunc(leases, func(l State) bool { return l.mine })
}

// usable returns the part of a lease that its holder relies on, by its own clock.
func usable(lease time.Duration) time.Duration { return lease * 9 / 10 }

// renewalInterval is the longest that a holder waits between two passes.
func renewalInterval(lease time.Duration) time.Duration { return lease / 3 }

// isFresh reports whether a lease was written so recently that it needs no renewal yet.
func isFresh(written time.Time, lease time.Duration) bool { return time.Since(written) < lease/5 }

func isConflict(err error) bool { return errors.Is(err, tracking.ErrConflict) }
