package storage

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// Instances is the reading half of [tracking.Store].
type Instances interface {
	Head(ctx context.Context, id string) (tracking.Head, error)
	Load(ctx context.Context, id string) (tracking.Record, error)
	Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error)
}

// Atomic is a back end that can change an instance, queues and blobs in one
// transaction. The head of a record doubles as its status row.
type Atomic interface {
	Instances
	// Apply does all of tx or none of it. It fails with tracking.ErrConflict, or
	// with a *GoneError. It is not safe to repeat unless tx has a revision check.
	Apply(ctx context.Context, tx Transaction) (Applied, error)
	// Purge removes instances, each whole or not at all, at a pace that leaves other
	// writes their share. It reports by position which it has removed, also with an error.
	Purge(ctx context.Context, all []Removal) (removed []bool, err error)
	// Revisions returns, by position, the revisions that Head would, and costs much less for each.
	Revisions(ctx context.Context, ids []string) ([]tracking.Revision, error)
	// HasDue reports whether a control queue has a message of this group that is due, locked or not.
	HasDue(ctx context.Context, q Queue, group string) (bool, error)
	// CountByStatus counts the instances as they stand at one moment.
	CountByStatus(ctx context.Context) (StatusCounts, error)
	// CountStalled counts the stalled orchestrations and entities. It reads an index, so its cost does not grow with
	// the number of instances that are not stalled.
	CountStalled(ctx context.Context) (int, error)
}

// StatusCounts counts a hub's orchestrations by status. Stalled includes entities, as a query does.
type StatusCounts struct {
	ByStatus map[history.Status]int
	Stalled  int
}

// Removal names a record to remove, together with its delayed messages and blobs. Nothing is removed unless the record
// has this revision.
type Removal struct {
	Instance string
	Revision tracking.Revision
	// Blobs is as Transaction.DeleteBlobs.
	Blobs []string
}

// Transaction is a set of writes. Every part is optional.
type Transaction struct {
	// Instance is the ID that Change applies to.
	Instance string
	Change   *tracking.Change

	PutBlobs []Blob
	// DeleteBlobs holds names, and prefixes that end in a slash.
	DeleteBlobs []string
	// ForgetResults lets a [Database] drop the results that it has kept for the instance's activities, but for those
	// whose work items still exist.
	ForgetResults bool

	Send []Outgoing
	// Consume deletes messages that must still exist, whoever has locked them.
	// This is what keeps a message from taking effect twice.
	Consume []Item
}

// Applied is the outcome of a [Transaction].
type Applied struct {
	Revision tracking.Revision
	Sent     []Item
}

// GoneError lists the keys of messages that a transaction could not consume.
type GoneError struct {
	Keys []string
}

func (e *GoneError) Error() string {
	return fmt.Sprintf("%d messages were already consumed", len(e.Keys))
}

// Instances returns the store that holds the hub's instances.
func (h *Hub) Instances() Instances {
	if h.Tracking != nil {
		return h.Tracking
	}
	return h.Atomic
}
