package mail

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// postponedLock is how long a postponed message stays locked where that holds up no other reader.
	postponedLock = 10 * time.Minute
	// overflowDelay is how long a message is hidden if there is no room to keep it postponed.
	overflowDelay = time.Minute
)

// Postpone takes control messages out of their reader's budget, and keeps their place in the queue for its next reader.
// Handing them back with a delay would not do, because messages that are sent meanwhile would pass them.
//
// Where a reader can take the messages that another has locked, Postpone locks them for long and forgets them.
// Elsewhere they stay held, within room, and Postpone returns them: the caller hands them back when it stops
// reading, and does nothing else with them. Only those that do not fit in room lose their place.
func (o *Office) Postpone(ctx context.Context, room *poll.Budget, ds []*Delivery) (held []*Delivery) {
	answers, queued := divide(ds)
	o.HandBack(ctx, answers...) // they have no place in the queue yet, and come again once they do
	if o.Hub.Traits.ControlLocksYield {
		o.leaveLocked(ctx, claim(queued))
		return nil
	}
	var overflow []*Delivery
	for _, d := range queued {
		if d.moveTo(room) {
			held = append(held, d)
		} else {
			overflow = append(overflow, d)
		}
	}
	o.Delay(ctx, func(*Delivery) time.Duration { return overflowDelay }, overflow...)
	return held
}

// leaveLocked prolongs the locks of claimed messages, and finishes them. If that fails, they just come again sooner.
func (o *Office) leaveLocked(ctx context.Context, c claimed) {
	if len(c) == 0 {
		return
	}
	updates := make([]storage.Update, len(c))
	for i, d := range c {
		d.counts.Returns++ // or the next reader would take this delivery for a worker's death
		if d.struck {
			d.counts.Crashes--
		}
		o.rewrite(d)
		updates[i] = storage.Update{Item: d.item, Hide: postponedLock}
	}
	o.Hub.Queues.Update(ctx, updates)
	c.finish()
}

// moveTo counts a delivery against another budget if it fits there, and then keeps only what a hand-back needs.
func (d *Delivery) moveTo(room *poll.Budget) bool {
	d.lock()
	defer d.unlock()
	size := len(d.item.Body)
	if d.Done() || !room.TryTake(size) {
		return false
	}
	d.budget.Free(1, d.size)
	d.budget, d.size = room, size
	d.Event = history.Event{Kind: d.Event.Kind}
	return true
}
