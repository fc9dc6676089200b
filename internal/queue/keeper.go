package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// LockKeeper keeps the locks on all the messages that one worker holds.
type LockKeeper struct {
	Client *Client

	// sign, unless zero, goes into the IDs of the keeper's readers, and readerCount tells those apart.
	sign        storage.Sign
	readerCount atomic.Int64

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
// The sign is that of its worker, or zero.
func NewLockKeeper(c *Client, sign storage.Sign, lockFor, longestPoll time.Duration) *LockKeeper {
	return &LockKeeper{
		Client:      c,
		sign:        sign,
		lockFor:     lockFor,
		longestPoll: longestPoll,
		created:     time.Now(),
		isolated:    make(chan struct{}, 1),
		held:        map[itemKey]*Delivery{},
	}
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
func (k *LockKeeper) tryClaim(wanted func(*Delivery) bool) claimed {
	k.mu.Lock()
	all := slices.Collect(maps.Values(k.held))
	k.mu.Unlock()
	return k.tryClaimAmong(all, wanted)
}

func (k *LockKeeper) tryClaimAmong(deliveries []*Delivery, wanted func(*Delivery) bool) (c claimed) {
	for _, d := range deliveries {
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
		earlier.confirmLock(d.item.Receipt, d.renewed)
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
