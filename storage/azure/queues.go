package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/taskhub-go/durable/internal/storage"
)

// queueService keeps no strict order, counts no write as a delivery, and cannot show a
// hidden message before its time, whether it is locked or put back.
type queues struct{ *hub }

func (h queues) client(q storage.Queue) *azqueue.QueueClient {
	return h.queueService.NewQueueClient(h.queueName(q))
}

func seconds(d time.Duration) *int32 {
	return new(int32(min(traits.Round(d), traits.MaxDelay) / time.Second))
}

func (h queues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	items := make([]storage.Item, len(out))
	err := each(ctx, out, func(ctx context.Context, i int, o storage.Outgoing) error {
		resp, err := h.client(o.Queue).EnqueueMessage(ctx, messageText(o.Body), &azqueue.EnqueueMessageOptions{
			TimeToLive: new(int32(-1)), VisibilityTimeout: seconds(cmp.Or(o.Delay, o.Lock.For)),
		})
		if err != nil {
			return explain(err)
		}
		if len(resp.Messages) != 1 {
			return fmt.Errorf("queue %s did not confirm a message", h.queueName(o.Queue))
		}
		items[i] = storage.Item{Queue: o.Queue, Key: orZero(resp.Messages[0].MessageID), Receipt: orZero(resp.Messages[0].PopReceipt), Body: o.Body}
		return nil
	})
	return items, err
}

// receiveGrace is how long a receive goes on once it is called off. What it has
// locked by then can be handed back, and would otherwise stay hidden for a whole lock.
const receiveGrace = time.Second

func (h queues) Receive(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) ([]storage.Item, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(receiveGrace):
			cancel()
		case <-lingering.Done():
		}
	})()
	resp, err := h.client(q).DequeueMessages(lingering, &azqueue.DequeueMessagesOptions{
		NumberOfMessages: new(int32(min(limit, traits.ReceiveBatch))), VisibilityTimeout: seconds(max(lock.For, time.Second)),
	})
	if err != nil {
		return nil, explain(err)
	}
	items, places := make([]storage.Item, len(resp.Messages)), map[string]place{}
	for i, m := range resp.Messages {
		items[i] = storage.Item{
			Queue: q, Key: orZero(m.MessageID), Receipt: orZero(m.PopReceipt),
			Body: messageBody(orZero(m.MessageText)), Deliveries: int(orZero(m.DequeueCount)),
		}
		places[items[i].Key] = placeOf(items[i].Body, orZero(m.InsertionTime))
	}
	slices.SortStableFunc(items, func(a, b storage.Item) int {
		x, y := places[a.Key], places[b.Key]
		return cmp.Or(cmp.Compare(x.second, y.second), cmp.Compare(x.sequence, y.sequence))
	})
	return items, nil
}

// place puts a batch in the order in which it came due: by the service's clock,
// which tells whole seconds, and within a second by the senders' numbers.
type place struct{ second, sequence int64 }

func placeOf(body []byte, inserted time.Time) place {
	e, _ := envelopeFormat{}.Decode(body) // what cannot be decoded needs no finer place
	if e.Due.After(inserted) {
		return place{e.Due.Unix(), max(e.Due.UnixMicro(), e.Sequence)}
	}
	return place{inserted.Unix(), e.Sequence}
}

func (h queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	results := make([]storage.Updated, len(updates))
	for i := range results {
		results[i].Err = errNotTried
	}
	// After a fault of the service the rest are not tried, or an outage would take each through its retries.
	_ = each(renewing(ctx), updates, func(ctx context.Context, i int, u storage.Update) error {
		// The text is always replaced, so it is always sent.
		resp, err := h.client(u.Item.Queue).UpdateMessage(ctx, u.Item.Key, u.Item.Receipt, messageText(u.Item.Body),
			&azqueue.UpdateMessageOptions{VisibilityTimeout: seconds(u.Hide)})
		results[i] = storage.Updated{Receipt: orZero(resp.PopReceipt), Err: explain(err)}
		if hasCode(results[i].Err, notMine...) {
			results[i].Err = storage.ErrLockLost
			return nil
		}
		return results[i].Err
	})
	return results
}

var (
	errNotTried = errors.New("the queue has just failed for another message")
	// notMine is how the service and the emulator say that a receipt is no longer good.
	notMine = []string{"MessageNotFound", "PopReceiptMismatch"}
)

func (h queues) Delete(ctx context.Context, items []storage.Item) error {
	return each(ctx, items, func(ctx context.Context, _ int, item storage.Item) error {
		_, err := h.client(item.Queue).DeleteMessage(ctx, item.Key, item.Receipt, nil)
		return allow(err, notMine...)
	})
}

func (queues) Reveal(context.Context, storage.Queue) error { return nil }

// Find finds nothing, since a queue on Azure gives only its first messages.
func (queues) Find(context.Context, storage.Queue, string, string, int) ([]storage.Item, string, error) {
	return nil, "", nil
}

func (queues) Take(context.Context, []storage.Item, storage.Lock) ([]storage.Item, error) {
	return nil, nil
}

func (h queues) Count(ctx context.Context, q storage.Queue) (int, error) {
	resp, err := h.client(q).GetProperties(ctx, nil)
	return int(orZero(resp.ApproximateMessagesCount)), explain(err)
}

// peek also returns the service's time.
func (h queues) peek(ctx context.Context, q storage.Queue, limit int) ([]*azqueue.PeekedMessage, time.Time, error) {
	resp, err := h.client(q).PeekMessages(ctx, &azqueue.PeekMessagesOptions{NumberOfMessages: new(int32(min(limit, traits.PeekLimit)))})
	return resp.Messages, orZero(resp.Date), explain(err)
}

// Gauge takes a message that was put back for as old as its sending. The service keeps no other time.
func (h queues) Gauge(ctx context.Context, q storage.Queue) (storage.Gauge, error) {
	messages, now, err := h.peek(ctx, q, traits.PeekLimit)
	g := storage.Gauge{Due: len(messages)}
	for _, m := range messages {
		due := placeOf(messageBody(orZero(m.MessageText)), orZero(m.InsertionTime))
		g.Oldest = max(g.Oldest, now.Sub(time.Unix(due.second, 0)))
	}
	return g, err
}

func (h queues) Peek(ctx context.Context, q storage.Queue, _ string, limit int) (found []storage.Peeked, _ string, _ error) {
	messages, _, err := h.peek(ctx, q, limit)
	for _, m := range messages {
		found = append(found, storage.Peeked{Body: messageBody(orZero(m.MessageText))})
	}
	return found, "", err
}

// plainBytes bounds a message that is sent as it is, escapes included.
const plainBytes = 63 << 10

// messageText returns what the queue is to hold. The framework reads text that
// starts with a brace as it is, and any other as base64, which serves for
// whatever XML cannot carry, or would make too long.
func messageText(body []byte) string {
	text := string(body)
	unfit := func(r rune) bool { return r < ' ' || r == 0xFFFE || r == 0xFFFF }
	if strings.HasPrefix(text, "{") && utf8.Valid(body) && !strings.ContainsFunc(text, unfit) {
		var escaped bytes.Buffer
		if xml.EscapeText(&escaped, body) == nil && len(compactXML(escaped.Bytes())) <= plainBytes {
			return text
		}
	}
	return base64.StdEncoding.EncodeToString(body)
}

func messageBody(text string) []byte {
	if body, err := base64.StdEncoding.DecodeString(text); err == nil {
		return body
	}
	return []byte(text)
}
