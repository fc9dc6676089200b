package queue

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// postponedLock is how long a postponed message stays locked, where that holds up no other reader.
	postponedLock = 10 * time.Minute
	// overflowDelay is how long a message is hidden if there is no room to keep it postponed.
	overflowDelay = time.Minute
)

// Postpone takes control messages out of their reader's budget, and keeps their place in the queue for its next reader.
// Releasing them with a delay would not do, because messages that are sent meanwhile would pass them.
//
// Where a reader can take the messages that another has locked, Postpone locks them for long and forgets them.
// Elsewhere they stay held, within room, and Postpone returns them. The caller releases those when it stops reading,
// and does nothing else with them. Only the messages that do not fit in room lose their place.
func (c *Client) Postpone(ctx context.Context, room *poll.Budget, deliveries []*Delivery) (held []*Delivery) {
	answers, queued := splitAnswers(deliveries)
	c.Release(ctx, answers...) // They have no place in the queue yet, and come again once they have one.
	if c.Hub.Traits.ControlLocksYield {
		c.leaveLocked(ctx, claim(queued...))
		return nil
	}
	var overflow []*Delivery
	for _, d := range queued {
		if d.shrinkInto(room) {
			held = append(held, d)
		} else {
			overflow = append(overflow, d)
		}
	}
	c.ReleaseDelayed(ctx, func(*Delivery) time.Duration { return overflowDelay }, overflow...)
	return held
}

// leaveLocked prolongs the locks of messages, and finishes their deliveries. If that fails, they just come sooner.
func (c *Client) leaveLocked(ctx context.Context, deliveries claimed) {
	if len(deliveries) == 0 {
		return
	}
	updates := make([]storage.Update, len(deliveries))
	for i, d := range deliveries {
		d.counts.Returns++ // Otherwise the next reader would take this delivery for a worker's death.
		d.uncountCrash()
		c.writeCountsToBody(d)
		updates[i] = storage.Update{Item: d.item, Hide: postponedLock}
	}
	c.Hub.Queues.Update(ctx, updates)
	deliveries.finish()
}

// shrinkInto moves a delivery to another budget, and keeps only what a release needs. It reports false if there is no
// room there.
func (d *Delivery) shrinkInto(room *poll.Budget) bool {
	d.lock()
	defer d.unlock()
	size := len(d.item.Body)
	if d.Done() || !room.TryTake(size) {
		return false
	}
	d.moveToBudget(room, size)
	d.Event = history.Event{Kind: d.Event.Kind}
	return true
}
