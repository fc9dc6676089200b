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
	"time"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// queues are Azure's queues. They keep no strict order, do not count a locked send as a delivery, and cannot show a
// hidden message before its time.
type queues struct{ *hub }

func (h queues) client(q storage.Queue) *azqueue.QueueClient {
	return h.queueService.NewQueueClient(h.queueName(q))
}

// seconds returns a delay, a lock's duration or a lease's as the service takes it.
func seconds(d time.Duration) int32 {
	return int32(min(traits.Round(d), traits.MaxDelay) / time.Second)
}

// neverExpires is the time to live of every message.
const neverExpires int32 = -1

func (h queues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	items := make([]storage.Item, len(out))
	err := inParallel(ctx, out, func(i int, o storage.Outgoing) (err error) {
		items[i], err = h.send(ctx, o)
		return err
	})
	return items, err
}

// send creates a named queue that is missing.
func (h queues) send(ctx context.Context, o storage.Outgoing) (storage.Item, error) {
	item, err := h.enqueue(ctx, o)
	if !isUncreated(o.Queue, err) {
		return item, err
	}
	if err := h.createNamedQueue(ctx, o.Queue); err != nil {
		return storage.Item{}, err
	}
	return h.enqueue(ctx, o)
}

func (h queues) enqueue(ctx context.Context, o storage.Outgoing) (storage.Item, error) {
	resp, err := h.client(o.Queue).EnqueueMessage(ctx, messageText(o.Body), &azqueue.EnqueueMessageOptions{
		TimeToLive:        new(neverExpires),
		VisibilityTimeout: new(seconds(cmp.Or(o.Delay, o.Lock.For))),
	})
	if err != nil {
		return storage.Item{}, safeError(err)
	}
	if len(resp.Messages) != 1 {
		return storage.Item{}, fmt.Errorf("queue %s did not confirm a message", h.queueName(o.Queue))
	}
	sent := resp.Messages[0]
	return storage.Item{
		Queue:   o.Queue,
		Key:     orZero(sent.MessageID),
		Receipt: orZero(sent.PopReceipt),
		Body:    o.Body,
	}, nil
}

// receiveGrace is how long a receive goes on after its context has ended. The messages that it has locked can then be
// released, where they would otherwise stay hidden for a whole lock.
const receiveGrace = time.Second

// withReceiveGrace returns a context that ends receiveGrace after ctx does.
func withReceiveGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = poll.Sleep(extended, receiveGrace) // The sleep ends early if the receive does.
		cancel()
	})
	return extended, func() {
		stop()
		cancel()
	}
}

func (h queues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int, _ storage.Filter,
) ([]storage.Item, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := withReceiveGrace(ctx)
	defer cancel()
	resp, err := h.client(q).DequeueMessages(ctx, &azqueue.DequeueMessagesOptions{
		NumberOfMessages:  new(int32(min(limit, traits.ReceiveBatch))),
		VisibilityTimeout: new(seconds(max(lock.For, time.Second))),
	})
	if err != nil {
		return nil, unlessUncreated(q, err)
	}

	items := make([]storage.Item, len(resp.Messages))
	due := map[string]dueTime{}
	for i, m := range resp.Messages {
		item := storage.Item{
			Queue:      q,
			Key:        orZero(m.MessageID),
			Receipt:    orZero(m.PopReceipt),
			Body:       messageBody(orZero(m.MessageText)),
			Deliveries: int(orZero(m.DequeueCount)),
		}
		items[i] = item
		due[item.Key] = dueTimeOf(item.Body, orZero(m.InsertionTime))
	}
	slices.SortStableFunc(items, func(a, b storage.Item) int { return due[a.Key].compare(due[b.Key]) })
	return items, nil
}

// dueTime is when a message came due, and orders a batch. The service's clock tells only whole seconds, so within a
// second the senders' sequence numbers decide.
type dueTime struct{ second, sequence int64 }

func dueTimeOf(body []byte, inserted time.Time) dueTime {
	e, _ := envelopeFormat{}.Decode(body) // For a message that cannot be decoded, the second will do.
	if e.Due.After(inserted) {
		return dueTime{second: e.Due.Unix(), sequence: max(e.Due.UnixMicro(), e.Sequence)}
	}
	return dueTime{second: inserted.Unix(), sequence: e.Sequence}
}

func (t dueTime) compare(other dueTime) int {
	return cmp.Or(cmp.Compare(t.second, other.second), cmp.Compare(t.sequence, other.sequence))
}

var errNotTried = errors.New("the queue has just failed for another message")

// Update tries no more messages after a fault of the service, or an outage would take each through its retries.
func (h queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	results := slices.Repeat([]storage.Updated{{Err: errNotTried}}, len(updates))
	// The results hold the errors.
	_ = inParallel(ctx, updates, func(i int, u storage.Update) error {
		if u.HeldUntil.IsZero() {
			results[i] = h.update(withShortTries(ctx), u) // The caller has no use for the new receipt.
		} else {
			results[i] = h.renew(ctx, u)
		}
		if errors.Is(results[i].Err, storage.ErrLockLost) {
			return nil
		}
		return results[i].Err
	})
	return results
}

// update always sends the message's text, since the service always replaces it.
func (h queues) update(ctx context.Context, u storage.Update) storage.Updated {
	item := u.Item
	options := &azqueue.UpdateMessageOptions{VisibilityTimeout: new(seconds(u.Hide))}
	resp, err := h.client(item.Queue).UpdateMessage(ctx, item.Key, item.Receipt, messageText(item.Body), options)
	err = safeError(err)
	if hasCode(err, lockLostCodes...) {
		err = storage.ErrLockLost
	}
	return storage.Updated{Receipt: orZero(resp.PopReceipt), Err: err}
}

func (h queues) Delete(ctx context.Context, items []storage.Item) error {
	return inParallel(ctx, items, func(_ int, item storage.Item) error {
		_, err := h.client(item.Queue).DeleteMessage(ctx, item.Key, item.Receipt, nil)
		return ignoreCodes(err, lockLostCodes...)
	})
}

// Reveal does nothing, since Azure cannot show a hidden message before its time.
func (queues) Reveal(context.Context, storage.Queue) error { return nil }

// Find finds nothing, since a queue on Azure gives only its first messages.
func (queues) Find(context.Context, storage.Queue, string, string, int) ([]storage.Item, string, error) {
	return nil, "", nil
}

// Take has nothing to take, since Find finds nothing.
func (queues) Take(context.Context, []storage.Item, storage.Lock) ([]storage.Item, error) {
	return nil, nil
}

// Newcomers, ReceiveGroups and CountAhead find nothing, for the same reason as Find.
func (queues) Newcomers(context.Context, storage.Queue, storage.Lock, int) ([]string, error) {
	return nil, nil
}

func (queues) ReceiveGroups(context.Context, storage.Queue, storage.Lock, []string, int) ([]storage.Item, error) {
	return nil, nil
}

func (queues) CountAhead(context.Context, storage.Item) (int, error) { return 0, nil }

func (h queues) Count(ctx context.Context, q storage.Queue) (int, error) {
	resp, err := h.client(q).GetProperties(ctx, nil)
	return int(orZero(resp.ApproximateMessagesCount)), unlessUncreated(q, err)
}

func (h queues) peek(ctx context.Context, q storage.Queue, limit int) (azqueue.PeekMessagesResponse, error) {
	options := &azqueue.PeekMessagesOptions{NumberOfMessages: new(int32(min(limit, traits.PeekLimit)))}
	resp, err := h.client(q).PeekMessages(ctx, options)
	return resp, unlessUncreated(q, err)
}

// Gauge counts the age of a released message from when it was sent, since the service keeps no later time.
func (h queues) Gauge(ctx context.Context, q storage.Queue) (storage.Gauge, error) {
	resp, err := h.peek(ctx, q, traits.PeekLimit)
	if err != nil {
		return storage.Gauge{}, err
	}
	serviceTime := orZero(resp.Date)
	gauge := storage.Gauge{Due: len(resp.Messages)}
	for _, m := range resp.Messages {
		due := dueTimeOf(messageBody(orZero(m.MessageText)), orZero(m.InsertionTime))
		gauge.Oldest = max(gauge.Oldest, serviceTime.Sub(time.Unix(due.second, 0)))
	}
	return gauge, nil
}

// Peek has only one page.
func (h queues) Peek(ctx context.Context, q storage.Queue, _ string, limit int) ([]storage.Peeked, string, error) {
	resp, err := h.peek(ctx, q, limit)
	if err != nil {
		return nil, "", err
	}
	var found []storage.Peeked
	for _, m := range resp.Messages {
		body := messageBody(orZero(m.MessageText))
		found = append(found, storage.Peeked{Body: body, Deliveries: int(orZero(m.DequeueCount))})
	}
	return found, "", nil
}

// messageText returns what the queue is to hold. The framework reads text that starts with a brace as it is, and any
// other text as base64.
func messageText(body []byte) string {
	if canSendAsIs(body) {
		return string(body)
	}
	return base64.StdEncoding.EncodeToString(body)
}

// plainBytes bounds a message that is sent as it is, escapes included.
const plainBytes = 63 << 10

// canSendAsIs is false for a body that XML cannot carry, or would make too long.
func canSendAsIs(body []byte) bool {
	isUnfitForXML := func(r rune) bool { return r < ' ' || r == 0xFFFE || r == 0xFFFF }
	if !bytes.HasPrefix(body, []byte("{")) || !utf8.Valid(body) || bytes.ContainsFunc(body, isUnfitForXML) {
		return false
	}
	var escaped bytes.Buffer
	err := xml.EscapeText(&escaped, body)
	return err == nil && len(compactXML(escaped.Bytes())) <= plainBytes
}

// messageBody is the inverse of messageText.
func messageBody(text string) []byte {
	if body, err := base64.StdEncoding.DecodeString(text); err == nil {
		return body
	}
	return []byte(text)
}
