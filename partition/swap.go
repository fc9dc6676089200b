package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	if err := request(ctx, hub, app); err != nil {
		return err
	}
	// The owners may be draining, or dead with leases that must run out.
	const patience = 2 * time.Minute
	for o, began := newObserver(hub), time.Now(); ; {
		_, leases, err := o.survey(ctx)
		var seat storage.TimedLease
		if err == nil {
			seat, err = hub.TimedLeases.App(ctx)
		}
		switch {
		case err != nil:
		case !seat.Held:
			return errors.New("its app lease has run out; check that its workers are running")
		case seat.Holder != app:
			return fmt.Errorf("it has lost the app lease to %.100q; check that its workers are running", seat.Holder)
		case !slices.ContainsFunc(leases, func(l State) bool { return !owned(l) || l.draining || l.app != app }):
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

// request returns once the app holds the lease and no wish is left. If it fails, it takes its wish back.
func request(ctx context.Context, hub *storage.Hub, app string) (err error) {
	defer func() {
		if err != nil {
			retract(context.WithoutCancel(ctx), hub.TimedLeases, app)
		}
	}()
	patience, asked := max(10*time.Second, 3*hub.Traits.MaxPollInterval), false
	for began := time.Now(); ; {
		seat, err := hub.TimedLeases.App(ctx)
		switch holds := seat.Held && seat.Holder == app; {
		case err != nil:
		case holds && (asked || seat.Wanted == ""):
			return nil
		case holds:
			err = hub.TimedLeases.Want(ctx, seat, "")
		case time.Since(began) >= patience:
			return fmt.Errorf("no worker of that app answered within %v, so nothing has changed; check the name, and that one with orchestrations is running", patience)
		case asked && seat.Wanted != app && seat.Wanted != "":
			return fmt.Errorf("a swap to app %.100q was asked for meanwhile", seat.Wanted)
		case seat.Wanted != app:
			err = hub.TimedLeases.Want(ctx, seat, app)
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

// retract does its best. A wish that stays is dropped by the next swap, or by the app's next worker.
func retract(ctx context.Context, seats storage.TimedLeases, app string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for {
		seat, err := seats.App(ctx)
		if err != nil || seat.Wanted != app || !errors.Is(seats.Want(ctx, seat, ""), tracking.ErrConflict) {
			return
		}
	}
}
