package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Swap moves the app lease to an app, and waits until the partitions have followed.
//
// Swap itself only records the wish, and a worker of that app takes the lease. So a name that no worker has leaves the
// hub running as it was.
func Swap(ctx context.Context, hub *storage.Hub, app string) error {
	if err := requestAppLease(ctx, hub, app); err != nil {
		retractWish(context.WithoutCancel(ctx), hub.TimedLeases, app)
		return err
	}
	return awaitPartitions(ctx, hub, app)
}

func swapPoll(hub *storage.Hub) time.Duration { return min(hub.Traits.MaxPollInterval/2, time.Second) }

// requestAppLease returns once the app holds the lease, and no earlier wish for another app is left.
func requestAppLease(ctx context.Context, hub *storage.Hub, app string) error {
	patience := max(10*time.Second, 3*hub.Traits.MaxPollInterval)
	began := time.Now()
	asked := false
	for {
		lease, err := hub.TimedLeases.App(ctx)
		if err != nil {
			return err
		}
		holds := lease.Held && lease.Holder == app
		wantedElsewhere := lease.Wanted != "" && lease.Wanted != app
		switch {
		case holds && (asked || lease.Wanted == ""):
			return nil
		case holds:
			// An earlier swap has left a wish, which would take the lease away again.
			err = hub.TimedLeases.Want(ctx, lease, "")
		case time.Since(began) >= patience:
			return fmt.Errorf("no worker of that app answered within %v, so nothing has changed; "+
				"check the name, and that one with orchestrations is running", patience)
		case asked && wantedElsewhere:
			return fmt.Errorf("a swap to app %.100q was asked for meanwhile", lease.Wanted)
		case lease.Wanted != app:
			err = hub.TimedLeases.Want(ctx, lease, app)
			asked = asked || err == nil
		}
		if err != nil && !isConflict(err) {
			return err
		}
		if err := poll.Sleep(ctx, swapPoll(hub)); err != nil {
			return err
		}
	}
}

// retractWish does its best. A wish that stays is dropped by the next swap, or by the app's next worker.
func retractWish(ctx context.Context, leases storage.TimedLeases, app string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for {
		lease, err := leases.App(ctx)
		if err != nil || lease.Wanted != app {
			return
		}
		err = leases.Want(ctx, lease, "")
		if !isConflict(err) {
			return
		}
	}
}

// awaitPartitions returns once the workers of an app, which has just got the app lease, serve every partition.
func awaitPartitions(ctx context.Context, hub *storage.Hub, app string) error {
	// The owners may be draining, or dead with leases that must run out.
	const patience = 2 * time.Minute
	failed := func(err error) error {
		return fmt.Errorf("it has the app lease, but waiting for the partitions failed: %w", err)
	}
	hasNotMoved := func(l State) bool { return !l.isOwned() || l.draining || l.app != app }

	watcher := newObserver(hub)
	began := time.Now()
	for {
		_, partitions, err := watcher.survey(ctx)
		if err != nil {
			return failed(err)
		}
		lease, err := hub.TimedLeases.App(ctx)
		if err != nil {
			return failed(err)
		}
		switch {
		case !lease.Held:
			return errors.New("its app lease has run out; check that its workers are running")
		case lease.Holder != app:
			return fmt.Errorf("it has lost the app lease to %.100q; check that its workers are running", lease.Holder)
		case !slices.ContainsFunc(partitions, hasNotMoved):
			return nil
		case time.Since(began) > patience:
			return failed(fmt.Errorf("some have not moved after %v; check its workers' logs", patience))
		}
		if err := poll.Sleep(ctx, swapPoll(hub)); err != nil {
			return failed(err)
		}
	}
}
