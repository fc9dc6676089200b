package taskhub

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/partition"
)

// SwapOptions configures [Hub.Swap]. It has no fields yet.
type SwapOptions struct{ _ growing }

// Swap moves the app lease to the workers whose [WorkerOptions.App] is app, and
// returns once they hold every partition. The other apps' workers finish the
// episodes and activities that they have begun, and then stand by. Each learns of
// the swap within a third of its lease, and begins no activity after that.
//
// One of the app's workers that has orchestrations must be running. If none
// answers, within 10 s, or 27 s on Azure, Swap fails and nothing changes.
// It also fails if it sees the app lose the lease before the partitions have moved.
func (h *Hub) Swap(ctx context.Context, app string, _ *SwapOptions) error {
	err := limit.CheckName("app name", app)
	if err == nil {
		err = partition.Swap(ctx, h.store, app)
	}
	if err != nil {
		return fmt.Errorf("swap hub %s to app %.100q: %w", h.store.Name, app, err)
	}
	return nil
}
