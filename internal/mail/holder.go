package mail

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

// Holder keeps the locks on all the messages that one worker holds.
type Holder struct {
	Office      *Office
	lockFor     time.Duration
	longestPoll time.Duration
	created     time.Time
	quarantine  chan struct{} // has an entry while a suspect message runs

	mu   sync.Mutex
	held map[heldKey]*Delivery
}

type heldKey struct {
	queue storage.Queue
	key   string
}

// NewHolder returns a holder whose locks last lockFor, and whose readers wait
// at most longestPoll between polls.
func NewHolder(o *Office, lockFor, longestPoll time.Duration) *Holder {
	return &Holder{
		Office: o, lockFor: lockFor, longestPoll: longestPoll, created: time.Now(),
		quarantine: make(chan struct{}, 1), held: map[heldKey]*Delivery{},
	}
}

// Run renews locks until ctx ends. Each is renewed before half of it has passed.
func (h *Holder) Run(ctx context.Context) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	for poll.Sleep(ctx, h.lockFor/8) == nil {
		now := time.Now()
		if due := h.tryClaim(func(d *Delivery) bool { return !d.lost && now.Sub(d.renewed) >= h.lockFor/4 }); len(due) > 0 {
			rounds.Go(func() { h.renew(ctx, due) }) // a slow round must not cost the other locks
		}
	}
}

func (h *Holder) renew(ctx context.Context, due claimed) {
	defer due.release()
	if err := h.extend(ctx, due); err != nil {
		h.Office.warn(ctx, "cannot renew message locks", err)
	}
}

// extend renews the locks of claimed deliveries, and stores their bodies.
func (h *Holder) extend(ctx context.Context, c claimed) (failure error) {
	if len(c) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, h.lockFor)
	defer cancel()
	updates, now := make([]storage.Update, len(c)), time.Now()
	for i, d := range c {
		updates[i] = storage.Update{Item: d.item, Hide: h.lockFor}
	}
	for i, u := range h.Office.Hub.Queues.Update(ctx, updates) {
		switch d := c[i]; {
		case u.Err == nil:
			d.item.Receipt, d.renewed = u.Receipt, now
		case errors.Is(u.Err, storage.ErrLockLost):
			if d.lost = true; d.onLost != nil {
				d.onLost()
			}
		default:
			failure = u.Err
		}
	}
	return failure
}

// HandBackAll hands back whatever is still held, even by code that is still running.
func (h *Holder) HandBackAll(ctx context.Context) {
	// Each is claimed alone, since its receiver may be claiming several.
	answers := h.tryClaim(func(d *Delivery) bool { return d.reply != nil })
	answers.release()
	var wg sync.WaitGroup
	for _, d := range answers {
		wg.Go(func() { h.Office.HandBack(ctx, d) })
	}
	wg.Wait()
	h.Office.giveUp(ctx, h.tryClaim(func(*Delivery) bool { return true }), func(*Delivery) time.Duration { return 0 }, 0)
}

// tryClaim claims the wanted deliveries, but for those in use just now.
func (h *Holder) tryClaim(want func(*Delivery) bool) claimed {
	h.mu.Lock()
	all := slices.Collect(maps.Values(h.held))
	h.mu.Unlock()
	var c claimed
	for _, d := range all {
		switch {
		case !d.tryLock():
		case d.Done() || d.holder != h || !want(d):
			d.unlock()
		default:
			c = append(c, d)
		}
	}
	return c
}

// adopt starts holding d. If its item is held already, because a lock ran out,
// the delivery in hand takes the new receipt and adopt reports false.
func (h *Holder) adopt(d *Delivery) bool {
	for {
		h.mu.Lock()
		old, held := h.held[d.key]
		if !held {
			h.held[d.key] = d
		}
		h.mu.Unlock()
		if !held {
			return true
		}
		if c := claim([]*Delivery{old}); len(c) > 0 {
			old.item.Receipt, old.renewed, old.lost = d.item.Receipt, d.renewed, false
			c.release()
			return false
		}
	}
}

func (h *Holder) remember(d *Delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held[d.key] = d
}

func (h *Holder) forget(d *Delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held[d.key] == d {
		delete(h.held, d.key)
	}
}
