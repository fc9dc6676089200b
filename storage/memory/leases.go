package memory

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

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
		if slices.ContainsFunc(rows, func(l storage.Lease) bool { return h.leases[l.Partition].Revision != l.Revision }) {
			return tracking.ErrConflict
		}
		for _, l := range rows {
			l.Revision = h.nextVersion()
			h.leases[l.Partition] = l
		}
		return nil
	})
}

type timedLeaseTable struct{ *handle }

func (h timedLeaseTable) All(ctx context.Context) (all []storage.TimedLeaseRow, err error) {
	err = h.do(ctx, func() error {
		all = slices.Collect(maps.Values(h.seats))
		return nil
	})
	return all, err
}

func (h timedLeaseTable) Update(ctx context.Context, kind storage.LeaseKind, partition int, change func(*storage.TimedLeaseRow) error) error {
	return h.do(ctx, func() error {
		key := storage.TimedLease{Kind: kind, Partition: partition}
		row := cmp.Or(h.seats[key], storage.TimedLeaseRow{TimedLease: key})
		if err := change(&row); err != nil {
			return err
		}
		h.seats[key] = row
		return nil
	})
}

type board struct{ *handle }

func (h board) Read(ctx context.Context) (data []byte, v tracking.Revision, err error) {
	err = h.do(ctx, func() error {
		data, v = bytes.Clone(h.board.json), h.board.version
		return nil
	})
	return data, v, err
}

func (h board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	return h.do(ctx, func() error {
		if h.board.version != v {
			return tracking.ErrConflict
		}
		h.board = row{h.nextVersion(), bytes.Clone(data)}
		return nil
	})
}
