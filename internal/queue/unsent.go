package queue

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

// UnsentActivity is an activity that a reader in this process has been given, and that is in no queue. Its sender must
// be able to send it again after a crash, for as long as it is outstanding.
type UnsentActivity struct {
	history.Message
	delivery *Delivery
	reader   *reader
}

// RunUnsent hands a small activity to a reader in this process without storing it. It reports false if no reader has
// room for the activity.
func (c *Client) RunUnsent(m Routed) (UnsentActivity, bool) {
	input := m.Event.Payload
	if !c.Reads(m.Route.Queue) || input.Blob() != "" || !c.Hub.Traits.Holds(input.Text()) {
		return UnsentActivity{}, false
	}
	body, fits := c.encodeAsBegun(m)
	if !fits {
		return UnsentActivity{}, false
	}
	reserved := c.reserve(&m, len(body))
	r := reserved.reader
	if r == nil {
		return UnsentActivity{}, false
	}
	d := reserved.newDelivery(storage.Item{Queue: m.Route.Queue, Body: body}, time.Now(), len(body))
	d.unsent = true
	d.JustSent = true
	d.setEnvelope(storage.Envelope{Message: m.Message})
	if !r.offer(d) {
		claim(d).finish()
		return UnsentActivity{}, false
	}
	return UnsentActivity{m.Message, d, r}, true
}

// Is reports whether d is the activity, or the answer that the activity has become.
func (a UnsentActivity) Is(d *Delivery) bool { return a.delivery == d }

// Outstanding is false once the activity or its answer is in a queue, or has been deleted.
func (a UnsentActivity) Outstanding() bool { return a.delivery.IsUnsent() }

// IsUnsent reports whether d is an outstanding [UnsentActivity], or its answer. No queue brings it back after a crash.
func (d *Delivery) IsUnsent() bool {
	d.lock()
	defer d.unlock()
	return d.unsent
}

// EnqueueUnsent stores the activities that are outstanding. Those that are still in hand stay so, under a lock. Those
// that were released are there for any worker to receive.
func (c *Client) EnqueueUnsent(ctx context.Context, activities []UnsentActivity) error {
	var outstanding []UnsentActivity
	for _, a := range activities {
		a.delivery.lock()
		defer a.delivery.unlock()
		if a.delivery.unsent {
			outstanding = append(outstanding, a)
		}
	}
	if len(outstanding) == 0 {
		return nil
	}

	now := time.Now()
	outgoing := make([]storage.Outgoing, len(outstanding))
	for i, a := range outstanding {
		item := a.delivery.item
		m := &Routed{a.Message, Route{Queue: item.Queue}}
		outgoing[i] = outgoingOf(m, item.Body)
		if a.delivery.Done() {
			outgoing[i].Group = groupOf(m)
		} else {
			outgoing[i].Lock = a.reader.lock()
		}
	}
	items, err := c.Hub.Queues.Send(ctx, outgoing)
	if err != nil {
		return err
	}

	for i, a := range outstanding {
		d := a.delivery
		d.unsent = false
		if d.Done() {
			c.wake(items[i].Queue, 0)
			continue
		}
		d.item = items[i]
		d.key = keyOf(items[i])
		d.renewed = now
		d.keeper.remember(d)
	}
	return nil
}
