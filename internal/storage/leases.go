package storage

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/tracking"
)

// Leases keeps one row for each partition. The times in a row are its writer's.
type Leases interface {
	// List returns every row, in partition order. Every worker calls it several times a lease, so it also tells a
	// worker to stop: with ErrNoHub if the hub was deleted, and with a *FormatError if a later release has raised the
	// format version.
	List(ctx context.Context) ([]Lease, error)
	// Swap replaces all of the rows, or none. It fails with tracking.ErrConflict
	// unless each Revision is the stored one.
	Swap(ctx context.Context, rows ...Lease) error
}

// Lease is the state of one partition.
//
//json:label stored/lease
type Lease struct {
	Partition int               `json:"-"`
	Revision  tracking.Revision `json:"-"`
	Owner     string            `json:"owner,omitzero"`
	App       string            `json:"app,omitzero"` // the owner's
	// Format is the latest format version that the owner knows. A release that knows only version 1 drops the field.
	Format int `json:"format,omitzero"`
	// NextOwner has asked the owner to hand the partition over.
	NextOwner string    `json:"nextOwner,omitzero"`
	Draining  bool      `json:"draining,omitzero"`
	Since     time.Time `json:"since,omitzero"`
	Renewed   time.Time `json:"renewed,omitzero"`
	Expires   time.Time `json:"expires,omitzero"`
	// These are the signs of Owner and NextOwner, if they have any. A release that knows no signs drops both fields.
	OwnerSign     Sign `json:"ownerSign,omitzero"`
	NextOwnerSign Sign `json:"nextOwnerSign,omitzero"`
}

// TimedLeases are leases that the store times by its own clock, as Azure does a blob's.
// Whoever has a lease's token holds the lease, so several processes can hold one together.
// A write fails with tracking.ErrConflict if the lease is not as it requires.
type TimedLeases interface {
	// Prepare creates what the app lease needs, and if asked what the partitions' leases need.
	Prepare(ctx context.Context, partitions bool) error
	// App returns the app lease.
	App(ctx context.Context) (TimedLease, error)
	// Partitions returns the partitions' leases. It may leave out those never taken.
	Partitions(ctx context.Context) ([]TimedLease, error)
	// Take gives a lease to a new holder for d, even if the lease is held. It requires that nobody has taken the lease
	// since s was read, nor renewed it if it was not held. Take stores s.Note, and clears Wanted if that names holder.
	Take(ctx context.Context, s TimedLease, holder, token string, d time.Duration) error
	// Renew prolongs a lease that was last taken with s.Token, and for d. It may
	// have run out meanwhile.
	Renew(ctx context.Context, s TimedLease, d time.Duration) error
	// Release vacates a partition's lease that was read as held, with s.Token.
	Release(ctx context.Context, s TimedLease) error
	// Want records, with no token, who should hold the app lease. It requires s.Revision.
	Want(ctx context.Context, s TimedLease, holder string) error
}

// LeaseKind is what a timed lease is for.
type LeaseKind string

// A hub has one app lease, and each partition has one of each other kind.
const (
	AppLease       LeaseKind = "app"
	LegacyLease    LeaseKind = "default"
	IntentLease    LeaseKind = "intent"
	OwnershipLease LeaseKind = "ownership"
)

// DefaultApp is the app of workers that name none.
const DefaultApp = "default"

// TimedLease is the state of a timed lease. With only Kind and Partition set, it is one that was never taken.
//
//json:label stored/timed-lease
type TimedLease struct {
	Kind      LeaseKind `json:"kind"`
	Partition int       `json:"partition"`
	// Revision changes with every write but a renewal.
	Revision tracking.Revision `json:"version"`
	// Held says that the lease's time has not run out. Holder and Token outlast that.
	Held   bool   `json:"-"`
	Holder string `json:"holder,omitzero"`
	// Token is a UUID, but for the app lease the app's name.
	Token string `json:"token,omitzero"`
	// Wanted is the app that a swap has asked to take the app lease.
	Wanted string    `json:"wanted,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// Epoch counts the times that a partition's lease was taken.
	Epoch int64     `json:"epoch"`
	Note  LeaseNote `json:"note,omitzero"`
}

// LeaseNote is what the holder of a partition's lease says of itself.
//
//json:label stored/timed-lease-note
type LeaseNote struct {
	App      string `json:"app,omitzero"`
	Draining bool   `json:"draining,omitzero"`
	// Format is as in [Lease].
	Format int `json:"format,omitzero"`
	// Sign is the holder's, if it has one.
	Sign Sign `json:"sign,omitzero"`
}
