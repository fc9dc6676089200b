package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// LockKeeper keeps the locks on all the messages that one worker holds.
type LockKeeper struct {
	Client *Client

	lockFor     time.Duration
	longestPoll time.Duration
	created     time.Time
	// isolated has an entry while a suspect message runs. See isolate.go.
	isolated chan struct{}

	mu   sync.Mutex
	held map[itemKey]*Delivery
}

// itemKey is the same on every delivery of one item.
type itemKey struct {
	queue storage.Queue
	key   string
}

func keyOf(item storage.Item) itemKey { return itemKey{item.Queue, item.Key} }

// NewLockKeeper returns a keeper whose locks last lockFor, and whose readers wait at most longestPoll between polls.
func NewLockKeeper(c *Client, lockFor, longestPoll time.Duration) *LockKeeper {
	return &LockKeeper{
		Client:      c,
		lockFor:     lockFor,
		longestPoll: longestPoll,
		created:     time.Now(),
		isolated:    make(chan struct{}, 1),
		held:        map[itemKey]*Delivery{},
	}
}

// Run renews locks until ctx ends. Each lock is renewed before half of its time has passed.
func (k *LockKeeper) Run(ctx context.Context) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	for poll.Sleep(ctx, k.lockFor/8) == nil {
		now := time.Now()
		due := k.tryClaim(func(d *Delivery) bool {
			return !d.lockLost && now.Sub(d.renewed) >= k.lockFor/4
		})
		if len(due) == 0 {
			continue
		}
		// Each round has its own goroutine, so that a slow one does not cost the other messages their locks.
		rounds.Go(func() {
			defer due.unlock()
			if err := k.renew(ctx, due); err != nil {
				k.Client.warn(ctx, "cannot renew message locks", err)
			}
		})
	}
}

// renew prolongs the locks of deliveries, and stores their bodies. A lock that turns out to be lost is no error.
func (k *LockKeeper) renew(ctx context.Context, deliveries claimed) (failure error) {
	if len(deliveries) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, k.lockFor)
	defer cancel()
	now := time.Now()
	updates := make([]storage.Update, len(deliveries))
	for i, d := range deliveries {
		updates[i] = storage.Update{Item: d.item, Hide: k.lockFor}
	}
	for i, updated := range k.Client.Hub.Queues.Update(ctx, updates) {
		d := deliveries[i]
		switch {
		case updated.Err == nil:
			d.item.Receipt = updated.Receipt
			d.renewed = now
		case errors.Is(updated.Err, storage.ErrLockLost):
			d.lockLost = true
			if d.onLockLost != nil {
				d.onLockLost()
			}
		default:
			failure = updated.Err
		}
	}
	return failure
}

// ReleaseAll releases whatever is still held, even by code that is still running.
func (k *LockKeeper) ReleaseAll(ctx context.Context) {
	answers := k.tryClaim(func(d *Delivery) bool { return d.answerRoute != nil })
	answers.unlock()
	// Each answer is claimed alone, since its receiver may be claiming several.
	var releasing sync.WaitGroup
	for _, d := range answers {
		releasing.Go(func() { k.Client.Release(ctx, d) })
	}
	releasing.Wait()

	rest := k.tryClaim(func(*Delivery) bool { return true })
	k.Client.releaseClaimed(ctx, rest, noDelay, notATry)
}

// tryClaim claims the wanted deliveries, but for those that are in use just now.
func (k *LockKeeper) tryClaim(wanted func(*Delivery) bool) (c claimed) {
	k.mu.Lock()
	all := slices.Collect(maps.Values(k.held))
	k.mu.Unlock()
	for _, d := range all {
		if !d.tryLock() {
			continue
		}
		if d.Done() || d.keeper != k || !wanted(d) {
			d.unlock()
			continue
		}
		c = append(c, d)
	}
	return c
}

// adopt starts to hold d. Its item may be held already, and have come again because the lock ran out. The delivery
// that is in hand then takes the new receipt, and adopt reports false.
func (k *LockKeeper) adopt(d *Delivery) bool {
	for {
		earlier := k.rememberIfNew(d)
		if earlier == nil {
			return true
		}
		locked := earlier.lockUnlessDone()
		if !locked {
			continue // The earlier delivery has just been finished.
		}
		earlier.receivedAgain++
		earlier.wasShared = earlier.wasShared || d.item.Deliveries > earlier.item.Deliveries+earlier.receivedAgain
		earlier.item.Receipt = d.item.Receipt
		earlier.renewed = d.renewed
		earlier.lockLost = false
		earlier.unlock()
		return false
	}
}

// rememberIfNew returns the delivery of the same item that is held already, or else holds d and returns nil.
func (k *LockKeeper) rememberIfNew(d *Delivery) (earlier *Delivery) {
	k.mu.Lock()
	defer k.mu.Unlock()
	earlier = k.held[d.key]
	if earlier == nil {
		k.held[d.key] = d
	}
	return earlier
}

func (k *LockKeeper) remember(d *Delivery) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.held[d.key] = d
}

func (k *LockKeeper) forget(d *Delivery) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.held[d.key] == d {
		delete(k.held, d.key)
	}
}
