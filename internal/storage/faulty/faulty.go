// Package faulty wraps a store so that a test can watch, delay or fail each call.
package faulty

import (
	"context"
	"errors"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Call describes a storage call.
type Call struct {
	// Op names it, as in "Queues.Send". Any commit to a record is "Commit".
	Op    string
	Write bool
	// Change is set on a commit.
	Change *tracking.Change
}

// Hook stands in for every call. It makes the real one, if at all, through do.
// When it returns an error the caller gets no result, as if the reply were lost.
type Hook func(c Call, do func() error) error

// Altered returns a store whose hubs are changed as they are opened.
func Altered(inner storage.Store, change func(*storage.Hub)) storage.Store {
	return storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		hub, err := storage.Open(ctx, inner, spec)
		if err != nil {
			return nil, err
		}
		change(hub)
		return hub, nil
	})
}

// Skew sets a hub's clock ahead of the machine's by d.
func Skew(hub *storage.Hub, d time.Duration) { hub.Skew = func() time.Duration { return d } }

// Store returns a store whose hubs pass every call through the hook.
func Store(inner storage.Store, hook Hook) storage.Store {
	return Altered(inner, func(hub *storage.Hub) {
		hub.Queues = queues{hub.Queues, hook}
		hub.Leases = leases{hub.Leases, hook}
		hub.Blobs = blobs{hub.Blobs, hook}
		hub.TimedLeases = timedLeases{hub.TimedLeases, hook}
		hub.Board = board{hub.Board, hook}
		hub.Fences = fences{hub.Fences, hook}
		if hub.Format != nil {
			hub.Format = format{hub.Format, hook}
		}
		if hub.Atomic != nil {
			hub.Atomic = atomic{instances{hub.Atomic, hook}, hub.Atomic}
		} else {
			hub.Tracking = Tracking(hub.Tracking, hook)
		}
	})
}

// Tracking returns a tracking store that passes every call through the hook.
func Tracking(inner tracking.Store, hook Hook) tracking.Store {
	return tracker{instances{inner, hook}, inner}
}

// through passes a call that has a result through the hook.
func through[T any](hook Hook, c Call, fn func() (T, error)) (T, error) {
	var result, zero T
	err := hook(c, func() (err error) {
		result, err = fn()
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// paged is through for a read that also returns a token.
func paged[T any, Token ~string](hook Hook, op string, fn func() (T, Token, error)) (T, Token, error) {
	var token Token
	result, err := through(hook, read(op), func() (result T, err error) {
		result, token, err = fn()
		return result, err
	})
	return result, token, err
}

func read(op string) Call  { return Call{Op: op} }
func write(op string) Call { return Call{Op: op, Write: true} }

// late lets a write that a hook has held up land after its caller has given up.
func late(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

type board struct {
	inner storage.Board
	hook  Hook
}

func (w board) Read(ctx context.Context) ([]byte, tracking.Revision, error) {
	return paged(w.hook, "Board.Read", func() ([]byte, tracking.Revision, error) { return w.inner.Read(ctx) })
}

func (w board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	return w.hook(write("Board.Write"), func() error { return w.inner.Write(late(ctx), data, v) })
}

type format struct {
	inner storage.Format
	hook  Hook
}

func (w format) Version(ctx context.Context) (int, error) {
	return through(w.hook, read("Format.Version"), func() (int, error) { return w.inner.Version(ctx) })
}

func (w format) Raise(ctx context.Context) error {
	return w.hook(write("Format.Raise"), func() error { return w.inner.Raise(late(ctx)) })
}

type leases struct {
	inner storage.Leases
	hook  Hook
}

func (w leases) List(ctx context.Context) ([]storage.Lease, error) {
	return through(w.hook, read("Leases.List"), func() ([]storage.Lease, error) { return w.inner.List(ctx) })
}

func (w leases) Swap(ctx context.Context, rows ...storage.Lease) error {
	return w.hook(write("Leases.Swap"), func() error { return w.inner.Swap(late(ctx), rows...) })
}

type timedLeases struct {
	inner storage.TimedLeases
	hook  Hook
}

func (w timedLeases) Prepare(ctx context.Context, partitions bool) error {
	return w.hook(write("TimedLeases.Prepare"), func() error { return w.inner.Prepare(ctx, partitions) })
}

func (w timedLeases) App(ctx context.Context) (storage.TimedLease, error) {
	return through(w.hook, read("TimedLeases.App"), func() (storage.TimedLease, error) { return w.inner.App(ctx) })
}

func (w timedLeases) Partitions(ctx context.Context) ([]storage.TimedLease, error) {
	return through(w.hook, read("TimedLeases.Partitions"), func() ([]storage.TimedLease, error) {
		return w.inner.Partitions(ctx)
	})
}

func (w timedLeases) Take(ctx context.Context, s storage.TimedLease, holder, token string, d time.Duration) error {
	return w.hook(write("TimedLeases.Take"), func() error { return w.inner.Take(late(ctx), s, holder, token, d) })
}

func (w timedLeases) Renew(ctx context.Context, s storage.TimedLease, d time.Duration) error {
	return w.hook(write("TimedLeases.Renew"), func() error { return w.inner.Renew(late(ctx), s, d) })
}

func (w timedLeases) Release(ctx context.Context, s storage.TimedLease) error {
	return w.hook(write("TimedLeases.Release"), func() error { return w.inner.Release(late(ctx), s) })
}

func (w timedLeases) Want(ctx context.Context, s storage.TimedLease, holder string) error {
	return w.hook(write("TimedLeases.Want"), func() error { return w.inner.Want(late(ctx), s, holder) })
}

type blobs struct {
	inner storage.Blobs
	hook  Hook
}

func (w blobs) Put(ctx context.Context, b storage.Blob) error {
	return w.hook(write("Blobs.Put"), func() error { return w.inner.Put(late(ctx), b) })
}

func (w blobs) Get(ctx context.Context, name string) ([]byte, error) {
	return through(w.hook, read("Blobs.Get"), func() ([]byte, error) { return w.inner.Get(ctx, name) })
}

func (w blobs) Delete(ctx context.Context, name string) error {
	return w.hook(write("Blobs.Delete"), func() error { return w.inner.Delete(late(ctx), name) })
}

func (w blobs) List(ctx context.Context, prefix, token string, limit int) ([]storage.BlobInfo, string, error) {
	return paged(w.hook, "Blobs.List", func() ([]storage.BlobInfo, string, error) {
		return w.inner.List(ctx, prefix, token, limit)
	})
}

type instances struct {
	reader storage.Instances
	hook   Hook
}

func (w instances) Head(ctx context.Context, id string) (tracking.Head, error) {
	var stored tracking.Head
	head, err := through(w.hook, read("Head"), func() (_ tracking.Head, err error) {
		stored, err = w.reader.Head(ctx, id)
		return stored, err
	})
	if errors.Is(err, tracking.ErrCorrupt) {
		head.Revision = stored.Revision // A store returns the revision of a corrupt head too.
	}
	return head, err
}

func (w instances) Load(ctx context.Context, id string) (tracking.Record, error) {
	return through(w.hook, read("Load"), func() (tracking.Record, error) { return w.reader.Load(ctx, id) })
}

func (w instances) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	return through(w.hook, read("Rows"), func() (tracking.Page, error) { return w.reader.Rows(ctx, q, token, limit) })
}

type atomic struct {
	instances
	inner storage.Atomic
}

func (w atomic) Apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	c := write("Apply")
	if tx.Change != nil {
		c.Op = "Commit"
		c.Change = tx.Change
	}
	return through(w.hook, c, func() (storage.Applied, error) { return w.inner.Apply(late(ctx), tx) })
}

func (w atomic) Purge(ctx context.Context, all []storage.Removal) ([]bool, error) {
	return through(w.hook, write("Purge"), func() ([]bool, error) { return w.inner.Purge(late(ctx), all) })
}

func (w atomic) Revisions(ctx context.Context, ids []string) ([]tracking.Revision, error) {
	return through(w.hook, read("Revisions"), func() ([]tracking.Revision, error) {
		return w.inner.Revisions(ctx, ids)
	})
}

func (w atomic) HasDue(ctx context.Context, q storage.Queue, group string) (bool, error) {
	return through(w.hook, read("HasDue"), func() (bool, error) { return w.inner.HasDue(ctx, q, group) })
}

func (w atomic) CountByStatus(ctx context.Context) (storage.StatusCounts, error) {
	return through(w.hook, read("CountByStatus"), func() (storage.StatusCounts, error) {
		return w.inner.CountByStatus(ctx)
	})
}

func (w atomic) CountStalled(ctx context.Context) (int, error) {
	return through(w.hook, read("CountStalled"), func() (int, error) { return w.inner.CountStalled(ctx) })
}

type tracker struct {
	instances
	inner tracking.Store
}

func (w tracker) Commit(ctx context.Context, id string, c tracking.Change) (tracking.Revision, error) {
	return through(w.hook, Call{Op: "Commit", Write: true, Change: &c}, func() (tracking.Revision, error) {
		return w.inner.Commit(late(ctx), id, c)
	})
}

func (w tracker) Delete(ctx context.Context, id string, v tracking.Revision) error {
	return w.hook(write("Delete"), func() error { return w.inner.Delete(late(ctx), id, v) })
}

func (w tracker) Vacant(ctx context.Context, token string, limit int) ([]string, string, error) {
	return paged(w.hook, "Vacant", func() ([]string, string, error) { return w.inner.Vacant(ctx, token, limit) })
}

func (w tracker) Row(ctx context.Context, id string) (tracking.Row, error) {
	return through(w.hook, read("Row"), func() (tracking.Row, error) { return w.inner.Row(ctx, id) })
}

func (w tracker) PutRow(ctx context.Context, r tracking.Row) (tracking.Revision, error) {
	return through(w.hook, write("PutRow"), func() (tracking.Revision, error) { return w.inner.PutRow(late(ctx), r) })
}

func (w tracker) DeleteRow(ctx context.Context, id string, v tracking.Revision) error {
	return w.hook(write("DeleteRow"), func() error { return w.inner.DeleteRow(late(ctx), id, v) })
}

type fences struct {
	inner storage.Fences
	hook  Hook
}

func (w fences) Read(ctx context.Context) (storage.Fence, error) {
	return through(w.hook, Call{Op: "Fences.Read"}, func() (storage.Fence, error) { return w.inner.Read(ctx) })
}

func (w fences) Swap(ctx context.Context, old, next storage.Fence) error {
	return w.hook(Call{Op: "Fences.Swap", Write: true}, func() error { return w.inner.Swap(ctx, old, next) })
}
