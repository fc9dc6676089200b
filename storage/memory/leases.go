package memory

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

type leases struct{ *handle }

func (h leases) List(ctx context.Context) (all []storage.Lease, err error) {
	err = h.do(ctx, func() error {
		all = slices.Clone(h.leases)
		return nil
	})
	return all, err
}

func (h leases) Swap(ctx context.Context, rows ...storage.Lease) error {
	return h.do(ctx, func() error {
		for _, l := range rows {
			if h.leases[l.Partition].Revision != l.Revision {
				return tracking.ErrConflict
			}
		}
		for _, l := range rows {
			l.Revision = h.nextRevision()
			h.leases[l.Partition] = l
		}
		return nil
	})
}

type timedLeaseTable struct{ *handle }

func (h timedLeaseTable) All(ctx context.Context) (all []storage.TimedLeaseRow, now time.Time, err error) {
	err = h.do(ctx, func() error {
		all = slices.Collect(maps.Values(h.timedLeases))
		return nil
	})
	return all, ids.Now(), err
}

func (h timedLeaseTable) Update(
	ctx context.Context, kind storage.LeaseKind, partition int, change storage.TimedLeaseChange,
) error {
	return h.do(ctx, func() error {
		key := storage.TimedLease{Kind: kind, Partition: partition}
		row := cmp.Or(h.timedLeases[key], storage.TimedLeaseRow{TimedLease: key})
		if err := change(&row, ids.Now()); err != nil {
			return err
		}
		h.timedLeases[key] = row
		return nil
	})
}

type board struct{ *handle }

func (h board) Read(ctx context.Context) (data []byte, v tracking.Revision, err error) {
	err = h.do(ctx, func() error {
		data = bytes.Clone(h.board.json)
		v = h.board.revision
		return nil
	})
	return data, v, err
}

func (h board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	return h.do(ctx, func() error {
		if h.board.revision != v {
			return tracking.ErrConflict
		}
		h.board = document{h.nextRevision(), bytes.Clone(data)}
		return nil
	})
}

type fences struct{ *handle }

func (h fences) Read(ctx context.Context) (fence storage.Fence, err error) {
	err = h.do(ctx, func() error {
		fence = h.fence
		return nil
	})
	return fence, err
}

func (h fences) Swap(ctx context.Context, old, next storage.Fence) error {
	return h.do(ctx, func() error {
		if h.fence != old {
			return tracking.ErrConflict
		}
		h.fence = next
		return nil
	})
}
