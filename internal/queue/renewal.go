package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// A renewal that fails leaves a lock as it is, and is tried again. A renewal that is refused means that the lock is
// lost, with one exception. Where each renewal replaces the receipt, one whose reply never came may have taken effect.
// The message is then still hidden from every other reader, but its lock cannot be renewed again. Whatever runs for it
// may go on until that lock is about to end.

// Run renews locks until ctx ends. Each lock is renewed before half of its time has passed.
func (k *LockKeeper) Run(ctx context.Context) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	for poll.Sleep(ctx, k.roundInterval()) == nil {
		k.giveUpUnrenewable()
		due := k.tryClaim(k.isDue)
		if len(due) == 0 {
			continue
		}
		// Each round has its own goroutine, so that a slow one does not cost the other messages their locks.
		rounds.Go(func() {
			if err := k.renewAndUnlock(ctx, due); err != nil {
				k.Client.warn(ctx, "cannot renew message locks", err)
			}
		})
	}
}

func (k *LockKeeper) roundInterval() time.Duration { return k.lockFor / 8 }

// isDue needs d to be locked.
func (k *LockKeeper) isDue(d *Delivery) bool {
	return !d.lockLost && !d.receiptLost && time.Since(d.renewed) >= k.lockFor/4
}

// giveUpUnrenewable takes for lost the locks that cannot be renewed, and that end before the next round.
func (k *LockKeeper) giveUpUnrenewable() {
	if !k.Client.Hub.Traits.ReceiptsChange {
		return
	}
	nextRound := time.Now().Add(k.roundInterval())
	ending := k.tryClaim(func(d *Delivery) bool {
		return d.receiptLost && !d.lockLost && !d.heldUntil().After(nextRound)
	})
	defer ending.unlock()
	for _, d := range ending {
		d.loseLock()
	}
}

// renewalsAtOnce bounds the renewals that one round has under way, where each is a request of its own.
const renewalsAtOnce = 16

func (k *LockKeeper) renewAndUnlock(ctx context.Context, due claimed) error {
	if !k.Client.Hub.Traits.ReceiptsChange {
		defer due.unlock()
		return k.renew(ctx, due)
	}

	// The wait for one reply can be as long as a lock. So a delivery is claimed only for its own renewal, and a later
	// round can take those that wait for their turn in this one.
	due.unlock()
	group, untilError := errgroup.WithContext(ctx)
	group.SetLimit(renewalsAtOnce)
	for _, d := range due {
		if untilError.Err() != nil {
			break // An outage would otherwise take every message through its retries.
		}
		group.Go(func() error {
			one := k.tryClaimAmong([]*Delivery{d}, k.isDue)
			defer one.unlock()
			return k.renew(ctx, one)
		})
	}
	return group.Wait()
}

// renew prolongs the locks of deliveries, and stores their bodies. A lock that turns out to be lost is no error.
func (k *LockKeeper) renew(ctx context.Context, deliveries claimed) (failure error) {
	if len(deliveries) == 0 {
		return nil
	}
	now := time.Now()
	// A reply is of no use once the lock that its request has taken is over.
	deadline := now.Add(k.lockFor)
	updates := make([]storage.Update, len(deliveries))
	for i, d := range deliveries {
		updates[i] = storage.Update{Item: d.item, Hide: k.lockFor, HeldUntil: d.heldUntil()}
		earliestEnd := d.unansweredSince.Add(k.lockFor)
		if d.mayLoseOnlyReceipt() && earliestEnd.Before(deadline) {
			deadline = earliestEnd
		}
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	for i, updated := range k.Client.Hub.Queues.Update(ctx, updates) {
		d := deliveries[i]
		if updated.Unanswered && d.unansweredSince.IsZero() {
			d.unansweredSince = now
		}
		switch {
		case updated.Err == nil:
			d.confirmLock(updated.Receipt, now)
		case !errors.Is(updated.Err, storage.ErrLockLost):
			failure = updated.Err
		case d.mayLoseOnlyReceipt():
			d.receiptLost = true
			d.renewed = d.unansweredSince // The renewal that took effect was sent no earlier.
		default:
			d.loseLock()
		}
	}
	return failure
}

// The methods below need d to be locked.

// heldUntil returns the earliest time at which the lock in the queue can end.
func (d *Delivery) heldUntil() time.Time { return d.renewed.Add(d.keeper.lockFor) }

// mayLoseOnlyReceipt reports whether a refusal, if it came now, would be due to an unanswered renewal of this worker's
// own. There must have been such a renewal, and the lock must still keep other readers out.
func (d *Delivery) mayLoseOnlyReceipt() bool {
	return !d.unansweredSince.IsZero() && !storage.MayHaveEnded(d.heldUntil())
}

// confirmLock notes that the store has locked the item, on a request that was sent at the given time.
func (d *Delivery) confirmLock(receipt string, asked time.Time) {
	d.item.Receipt = receipt
	d.renewed = asked
	d.unansweredSince = time.Time{}
	d.receiptLost = false
}

func (d *Delivery) loseLock() {
	d.lockLost = true
	if d.onLockLost != nil {
		d.onLockLost()
	}
}
