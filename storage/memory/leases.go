package memory

import (
	"context"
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

func (h leases) Swap(ctx context.Context, l storage.Lease) (tracking.Version, error) {
	err := h.do(ctx, func() error {
		if h.leases[l.Partition].Version != l.Version {
			return tracking.ErrConflict
		}
		l.Version = h.nextVersion()
		h.leases[l.Partition] = l
		return nil
	})
	return l.Version, err
}
