package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Swap moves the app lease to an app, and waits until the partitions have followed.
//
// It only records the wish, and a worker of that app takes the lease. So a name
// that no worker has leaves the hub running as it was.
func Swap(ctx context.Context, hub *storage.Hub, app string) error {
	_, before, err := Survey(ctx, hub)
	if err != nil {
		return err
	}
	seat, err := hub.Seats.App(ctx)
	if err != nil {
		return err
	}
	if seat.Held && seat.Holder == app {
		before = nil // nothing has to move
	}
	if err := request(ctx, hub, app); err != nil {
		return err
	}
	// The owners may be draining, or dead with leases that must run out.
	const patience = 2 * time.Minute
	for began := time.Now(); ; {
		_, now, err := Survey(ctx, hub)
		switch {
		case err != nil:
		case moved(before, now):
			return nil
		case time.Since(began) > patience:
			err = fmt.Errorf("some have not moved after %v; check its workers' logs", patience)
		default:
			err = poll.Sleep(ctx, swapPoll(hub))
		}
		if err != nil {
			return fmt.Errorf("it has the app lease, but waiting for the partitions failed: %w", err)
		}
	}
}

func swapPoll(hub *storage.Hub) time.Duration { return min(hub.Traits.MaxPollInterval/2, time.Second) }

// moved reports whether every partition has an owner that it did not have before.
func moved(before, now []State) bool {
	for p, l := range now {
		if !owned(l) || (before != nil && l.Owner == before[p].Owner && l.Since.Equal(before[p].Since)) {
			return false
		}
	}
	return true
}

// request returns once the app holds the lease and no wish is left. If it fails, it takes its wish back.
func request(ctx context.Context, hub *storage.Hub, app string) (err error) {
	defer func() {
		if err != nil {
			retract(context.WithoutCancel(ctx), hub.Seats, app)
		}
	}()
	patience, asked := max(10*time.Second, 3*hub.Traits.MaxPollInterval), false
	for began := time.Now(); ; {
		seat, err := hub.Seats.App(ctx)
		switch holds := seat.Held && seat.Holder == app; {
		case err != nil:
		case holds && (asked || seat.Wanted == ""):
			return nil
		case holds:
			err = hub.Seats.Want(ctx, seat, "")
		case time.Since(began) >= patience:
			return fmt.Errorf("no worker of that app answered within %v, so nothing has changed; check the name, and that one with orchestrations is running", patience)
		case asked && seat.Wanted != app && seat.Wanted != "":
			return fmt.Errorf("a swap to app %.100q was asked for meanwhile", seat.Wanted)
		case seat.Wanted != app:
			err = hub.Seats.Want(ctx, seat, app)
			asked = asked || err == nil
		}
		if err == nil || errors.Is(err, tracking.ErrConflict) {
			err = poll.Sleep(ctx, swapPoll(hub))
		}
		if err != nil {
			return err
		}
	}
}

// retract does its best. A wish that stays shows in the hub's description, and the next swap replaces it.
func retract(ctx context.Context, seats storage.Seats, app string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for {
		seat, err := seats.App(ctx)
		if err != nil || seat.Wanted != app || !errors.Is(seats.Want(ctx, seat, ""), tracking.ErrConflict) {
			return
		}
	}
}
