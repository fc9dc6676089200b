package azure

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// format is part of the hub's identity, on every partition's row.
type format struct{ *hub }

func (h format) Version(ctx context.Context) (int, error) {
	if _, err := leases(h).List(ctx); err != nil {
		return 0, err
	}
	if h.formatRaised.Load() {
		return storage.LatestFormat, nil
	}
	return storage.FirstFormat, nil
}

// Raise writes all the rows together. It tries again if a worker has renewed a lease meanwhile.
func (h format) Raise(ctx context.Context) error {
	raised := h.identity
	raised.Format = storage.LatestFormat
	table := leases(h)
	for {
		rows, err := table.List(ctx)
		if err != nil {
			return err
		}
		if err := table.swap(ctx, rows, raised); !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}
