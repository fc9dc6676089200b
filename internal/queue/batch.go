package queue

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// batch is a set of messages in the form that a back end takes.
//
// A message for a reader in this process is stored under that reader's lock, and then handed over in memory. So it is
// as durable as any other, and waits for no poll.
type batch struct {
	client *Client
	// These three line up by position. A reservation is zero for a message that goes through the queue.
	messages     []Routed
	outgoing     []storage.Outgoing
	reservations []reservation
	// topPriority is the highest among the work items. No lesser one is handed over, since it could take the last slot.
	topPriority int

	blobs   []storage.Blob
	created time.Time
}

// newBatch encodes messages, and takes room for them with the readers in this process.
// The caller ends with cancel or handOver.
func (c *Client) newBatch(messages []Routed) (*batch, error) {
	b := &batch{
		client:       c,
		messages:     messages,
		outgoing:     make([]storage.Outgoing, len(messages)),
		reservations: make([]reservation, len(messages)),
		topPriority:  topPriorityOf(messages),
		created:      time.Now(),
	}
	for i, m := range messages {
		if err := b.encode(i); err != nil {
			b.cancel()
			return nil, fmt.Errorf("encode %s message: %w", m.Event.Kind, err)
		}
	}
	return b, nil
}

func topPriorityOf(messages []Routed) int {
	top := math.MinInt
	for i := range messages {
		if route := &messages[i].Route; !route.Queue.IsControl() {
			top = max(top, route.Priority)
		}
	}
	return top
}

// outgoingOf returns a message as it waits in its queue, without a group.
func outgoingOf(m *Routed, body []byte) storage.Outgoing {
	out := storage.Outgoing{Queue: m.Route.Queue, Body: body, Delay: m.Route.Delay}
	// A purge removes an instance's messages. Any other message may be for the next incarnation of the ID.
	if m.To.Incarnation != "" && m.Event.Kind != history.ExecutionStarted {
		out.Instance = m.To.InstanceID
	}
	if !out.Queue.IsControl() {
		out.Activity = m.Event.Name
	}
	// A control message that is delayed would only crowd the urgent ones that are due.
	if !out.Queue.IsControl() || out.Delay == 0 {
		out.Priority = m.Route.Priority
	}
	return out
}

// groupOf returns the group of a message that waits in its queue. That of a work item lies within one line.
func groupOf(m *Routed) string {
	if m.Route.Queue.IsControl() {
		return m.To.InstanceID
	}
	return ids.Derive(cmp.Or(string(m.Route.Family), m.To.InstanceID), m.Event.Name, strconv.Itoa(m.Route.Priority))
}

// encode fills in the outgoing form and the reservation of the message at a position.
func (b *batch) encode(i int) error {
	c, m, out := b.client, &b.messages[i], &b.outgoing[i]
	counts := storage.Counts{Begun: m.Route.Resent, Crashes: m.Route.Crashes}
	body, blob, err := c.packer.Wrap(storage.Envelope{Message: m.Message, Counts: counts})
	if err != nil {
		return err
	}
	*out = outgoingOf(m, body)
	if m.Route.Delay > 0 && c.mayHaveCopy(&m.Message) {
		delayed, err := copyOf(&m.Message)
		if err != nil {
			return err
		}
		b.blobs = append(b.blobs, delayed)
	}
	var r reservation
	if blob != nil {
		b.blobs = append(b.blobs, *blob)
	} else if m.Route.Queue.IsControl() || m.Route.Priority == b.topPriority {
		r = c.reserve(m, len(body))
	}
	if r.reader == nil {
		out.Group = groupOf(m)
		return nil
	}

	b.reservations[i] = r
	out.Lock = r.reader.lock()
	if m.Route.TracksBegun && !c.Hub.CountsLockedSend() {
		if marked, fits := c.encodeAsBegun(*m); fits {
			r.budget.Charge(len(marked) - len(body))
			out.Body = marked
		}
	}
	return nil
}

// store writes the blobs of the batch, and then its messages.
func (b *batch) store(ctx context.Context) ([]storage.Item, error) {
	hub := b.client.Hub
	for _, blob := range b.blobs {
		if err := hub.Blobs.Put(ctx, blob); err != nil {
			return nil, fmt.Errorf("store a large message: %w", err)
		}
	}
	items, err := hub.Queues.Send(ctx, b.outgoing)
	if err != nil {
		return nil, fmt.Errorf("send: %w", err)
	}
	return items, nil
}

// cancel gives back the room that the batch has taken.
func (b *batch) cancel() {
	for i, r := range b.reservations {
		if r.reader != nil {
			r.budget.Free(1, len(b.outgoing[i].Body))
		}
	}
}

// handOver tells the readers of the messages, once those are stored as items.
func (b *batch) handOver(ctx context.Context, items []storage.Item) {
	var refused []*Delivery
	lastWake := map[storage.Queue]time.Duration{} // It spares a fan-out a wake for each message.
	for i, m := range b.messages {
		r := b.reservations[i]
		if r.reader == nil {
			delay, woken := lastWake[m.Route.Queue]
			if (!woken || delay != m.Route.Delay) && b.client.isWantedHere(m) {
				lastWake[m.Route.Queue] = m.Route.Delay
				b.client.wake(m.Route.Queue, m.Route.Delay)
			}
			if m.Route.Delay == 0 {
				b.client.notifyOthers(m.Route.Queue)
			}
			continue
		}
		d := r.hold(items[i], b.created, len(b.outgoing[i].Body))
		if d == nil {
			continue
		}
		d.JustSent = true
		d.setEnvelope(storage.Envelope{Message: m.Message})
		if !r.reader.offer(d) {
			refused = append(refused, d)
		}
	}
	b.client.Release(ctx, refused...)
}
