package mail

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// A message that is no longer wanted is harmless, since its receiver drops or refuses it. Where
// the store can find an instance's messages, they are withdrawn without waiting for that.

// withdrawPage bounds the messages that are withdrawn in one write.
const withdrawPage = 256

// found is a message that lies in a queue, and that no reader has locked.
type found struct {
	item     storage.Item
	envelope storage.Envelope // with the whole message
}

// eachPage passes on, a page at a time, those of an instance's messages that are unwanted.
func (o *Office) eachPage(ctx context.Context, q storage.Queue, instance string, unwanted func(found) bool, do func([]found) error) error {
	for token := ""; ; {
		items, next, err := o.Hub.Queues.Find(ctx, q, instance, token, withdrawPage)
		if err != nil {
			return err
		}
		var page []found
		for _, item := range items {
			e, err := o.Hub.EnvelopeFormat.Decode(item.Body)
			if err == nil && e.Blob != "" {
				e.Message, err = o.packer.Unwrap(ctx, e)
			}
			e.Event.Payload = history.Payload{}
			if f := (found{item, e}); err == nil && unwanted(f) { // One that cannot be read is left to its reader.
				page = append(page, f)
			}
		}
		if len(page) > 0 {
			err = do(page)
		}
		if err != nil || next == "" {
			return err
		}
		token = next
	}
}

// deliveries makes deliveries of messages that no reader has received. Nothing renews their locks.
func deliveries(items []storage.Item, page []found) []*Delivery {
	envelopes := map[string]storage.Envelope{}
	for _, f := range page {
		envelopes[f.item.Key] = f.envelope
	}
	holder, budget := new(Holder), poll.NewBudget(0, 0)
	ds := make([]*Delivery, len(items))
	for i, item := range items {
		ds[i] = &Delivery{holder: holder, budget: budget, turn: make(chan struct{}, 1), item: item}
		ds[i].setEnvelope(envelopes[item.Key])
	}
	return ds
}

func itemsOf(page []found) []storage.Item {
	items := make([]storage.Item, len(page))
	for i, f := range page {
		items[i] = f.item
	}
	return items
}

// DeleteTimers deletes the unwanted timers of an instance. It spares one that is
// about due, which a commit may have consumed and still need, to be finished from.
func (o *Office) DeleteTimers(ctx context.Context, q storage.Queue, instance string, unwanted func(history.Message) bool) error {
	const clockMargin = time.Minute
	soon := o.Hub.Now().Add(clockMargin)
	isUnwanted := func(f found) bool {
		m := f.envelope.Message
		return m.Event.Kind == history.TimerFired && m.Due.After(soon) && unwanted(m)
	}
	return o.eachPage(ctx, q, instance, isUnwanted, func(page []found) error {
		return o.Delete(ctx, deliveries(itemsOf(page), page)...)
	})
}

// AnswerWaiting replaces each unwanted activity of an instance that has not begun by its reply.
func (o *Office) AnswerWaiting(ctx context.Context, instance string, unwanted func(history.Message) bool, reply func(history.Message) Letter) error {
	isUnwanted := func(f found) bool {
		return !mayHaveBegun(f.envelope.Counts, f.item.Deliveries) && unwanted(f.envelope.Message)
	}
	lock := storage.Lock{Reader: rand.Int64() | 1, For: o.Hub.Traits.LockDuration}
	return o.eachPage(ctx, storage.WorkItems, instance, isUnwanted, func(page []found) error {
		items, err := o.Hub.Queues.Take(ctx, itemsOf(page), lock)
		if err != nil {
			return err
		}
		ds := deliveries(items, page)
		err = o.exchange(ctx, ds, func(d *Delivery) Letter { return reply(d.Message) })
		if err != nil {
			o.HandBack(ctx, ds...)
		}
		return err
	})
}
