package queue

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// The calls here find an instance's messages that no reader has received, and take them out of their queue. They do
// nothing on a store that cannot search its queues.

// waitingPage bounds the messages that are taken out in one write.
const waitingPage = 256

// Waiting is a message that lies in a queue, and that no reader has locked. It lacks its payload.
type Waiting struct {
	item     storage.Item
	envelope storage.Envelope
}

// Message returns the message, without its payload.
func (w Waiting) Message() history.Message { return w.envelope.Message }

// MayHaveBegun is as [Delivery.MayHaveBegun].
func (w Waiting) MayHaveBegun() bool { return MayHaveBegun(w.envelope.Counts, w.item.Deliveries) }

// Search selects some of the messages that one instance has in one queue.
type Search struct {
	Queue    storage.Queue
	Instance string
	Matches  func(Waiting) bool
}

// DeleteWaiting deletes the messages that a search finds.
func (c *Client) DeleteWaiting(ctx context.Context, search Search) error {
	return c.eachPage(ctx, search, func(page []Waiting) error {
		return c.Delete(ctx, deliveriesOf(itemsOf(page), page)...)
	})
}

// AnswerWaiting replaces each message that a search finds by its answer, unless a reader has received it meanwhile.
func (c *Client) AnswerWaiting(ctx context.Context, search Search, answer func(history.Message) []Routed) error {
	lock := storage.Lock{Reader: randomReaderID(), For: c.Hub.Traits.LockDuration}
	return c.eachPage(ctx, search, func(page []Waiting) error {
		items, err := c.Hub.Queues.Take(ctx, itemsOf(page), lock)
		if err != nil {
			return err
		}
		// If the write is so slow that the lock runs out, a worker may receive a message and run it.
		for i := range items {
			items[i].OnlyIfHeld = true
		}
		deliveries := deliveriesOf(items, page)
		err = c.exchange(ctx, deliveries, func(d *Delivery) []Routed { return answer(d.Message) })
		if err != nil {
			c.Release(ctx, deliveries...)
		}
		return err
	})
}

// FirstWaiting returns the first page of the messages that an instance has waiting in a queue.
func (c *Client) FirstWaiting(ctx context.Context, q storage.Queue, instance string) (page []Waiting, _ error) {
	items, _, err := c.Hub.Queues.Find(ctx, q, instance, "", waitingPage)
	for _, item := range items {
		if w, err := c.readWaiting(ctx, item); err == nil {
			page = append(page, w)
		}
	}
	return page, err
}

// CountAhead counts the work items of the same activity that wait in front of w.
func (c *Client) CountAhead(ctx context.Context, w Waiting) (int, error) {
	return c.Hub.Queues.CountAhead(ctx, w.item)
}

// eachPage passes on what a search finds, a page at a time.
func (c *Client) eachPage(ctx context.Context, search Search, handle func([]Waiting) error) error {
	token := ""
	for {
		items, next, err := c.Hub.Queues.Find(ctx, search.Queue, search.Instance, token, waitingPage)
		if err != nil {
			return err
		}
		var page []Waiting
		for _, item := range items {
			// A message that cannot be read is left to its reader.
			if w, err := c.readWaiting(ctx, item); err == nil && search.Matches(w) {
				page = append(page, w)
			}
		}
		if len(page) > 0 {
			err = handle(page)
		}
		if err != nil || next == "" {
			return err
		}
		token = next
	}
}

func (c *Client) readWaiting(ctx context.Context, item storage.Item) (Waiting, error) {
	e, err := c.Hub.EnvelopeFormat.Decode(item.Body)
	if err == nil && e.Blob != "" {
		e.Message, err = c.packer.Unwrap(ctx, e)
	}
	e.Event.Payload = history.Payload{}
	return Waiting{item, e}, err
}

func itemsOf(page []Waiting) []storage.Item {
	items := make([]storage.Item, len(page))
	for i, w := range page {
		items[i] = w.item
	}
	return items
}

// deliveriesOf makes deliveries of some of the items of a page. Nothing renews their locks.
func deliveriesOf(items []storage.Item, page []Waiting) []*Delivery {
	envelopes := map[string]storage.Envelope{}
	for _, w := range page {
		envelopes[w.item.Key] = w.envelope
	}
	keeper := new(LockKeeper)
	budget := poll.NewBudget(0, 0)
	deliveries := make([]*Delivery, len(items))
	for i, item := range items {
		deliveries[i] = &Delivery{keeper: keeper, budget: budget, mu: make(chan struct{}, 1), item: item}
		deliveries[i].setEnvelope(envelopes[item.Key])
	}
	return deliveries
}
