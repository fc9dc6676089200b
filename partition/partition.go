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

	// app is the owner's, if that is known.
	app string
	// mine and promised say that Owner and NextOwner are this process, not a namesake.
	mine, promised bool
	draining       bool
	// recheck, if set, is how soon another's lease may have run out.
	recheck time.Duration
}

func (s State) free() bool { return s.Owner == "" && s.NextOwner == "" }

func owned(s State) bool { return s.Owner != "" }

func mine(s State) bool { return s.mine }

// usable returns the part of a lease that its holder relies on, by its own clock.
func usable(lease time.Duration) time.Duration { return lease * 9 / 10 }
