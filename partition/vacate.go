package partition

import (
	"context"

	"github.com/taskhub-go/durable/internal/storage"
)

// Vacate gives up the partitions that another worker holds or has asked for, as that worker would have done if it had
// been stopped. If the worker is alive after all, it finds in its next pass that it has lost them.
func Vacate(ctx context.Context, hub *storage.Hub, kind Kind, sign storage.Sign) error {
	vacate := vacateTimedLeases
	if kind == Table {
		vacate = vacateRows
	}
	for {
		// A conflict means that some worker has written a lease since it was read.
		if err := vacate(ctx, hub, sign); !isConflict(err) {
			return err
		}
	}
}

func vacateRows(ctx context.Context, hub *storage.Hub, sign storage.Sign) error {
	rows, err := hub.Leases.List(ctx)
	if err != nil {
		return err
	}
	var changed []storage.Lease
	for _, row := range rows {
		if after := rowWithout(row, sign); after != row {
			changed = append(changed, after)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return hub.Leases.Swap(ctx, changed...)
}

// rowWithout returns a row in which the worker with this sign is neither the owner nor the next owner.
func rowWithout(row storage.Lease, sign storage.Sign) storage.Lease {
	if row.OwnerSign == sign {
		row.Owner = ""
		row.OwnerSign = 0
		row.App = ""
		row.Draining = false
	}
	if row.NextOwnerSign == sign {
		row.NextOwner = ""
		row.NextOwnerSign = 0
	}
	return row
}

func vacateTimedLeases(ctx context.Context, hub *storage.Hub, sign storage.Sign) error {
	leases, err := hub.TimedLeases.Partitions(ctx)
	if err != nil {
		return err
	}
	for _, lease := range leases {
		if !lease.Held || lease.Note.Sign != sign {
			continue
		}
		if err := hub.TimedLeases.Release(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}
