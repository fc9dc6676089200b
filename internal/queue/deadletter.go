package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// DeadLetter sets a message aside as a dead letter, and deletes it from its queue. After an error it is still held.
func (c *Client) DeadLetter(ctx context.Context, d *Delivery, reason string) error {
	d.lock()
	q, body := d.item.Queue, d.item.Body
	if d.answerRoute != nil {
		q = d.answerRoute.Queue
	}
	// The envelope of a message that lies in a blob has no time.
	unreadable := d.ID == "" || (d.blob != "" && d.Event.Time.IsZero())
	if unreadable {
		d.blob = "" // The body is kept as it is, so its blob must not be deleted with the delivery.
	}
	d.unlock()

	var err error
	if unreadable {
		id := deadletter.NewID(d.To.Incarnation, q.String(), d.key.key)
		letter := c.newDeadLetter(id, Routed{d.Message, Route{Queue: q}}, body)
		err = c.storeDeadLetter(ctx, letter, reason, nil)
	} else {
		err = c.SendAsDeadLetter(ctx, Routed{d.Message, Route{Queue: q}}, reason, nil)
	}
	if err != nil {
		return err
	}
	return c.Delete(ctx, d)
}

// SendAsDeadLetter stores a message as a dead letter in place of sending it. The text of cause, which may be nil, is
// added to the stored reason. That text may quote a payload, so it is not logged.
func (c *Client) SendAsDeadLetter(ctx context.Context, m Routed, reason string, cause *history.Failure) error {
	body, err := c.Hub.EnvelopeFormat.Encode(storage.Envelope{Message: m.Message})
	if err != nil {
		return err
	}
	letter := c.newDeadLetter(deadletter.NewID(m.To.Incarnation, m.ID), m, body)
	return c.storeDeadLetter(ctx, letter, reason, cause)
}

func (c *Client) newDeadLetter(id string, m Routed, body []byte) deadletter.Letter {
	return deadletter.Letter{
		ID:          id,
		QueueNumber: m.Route.Queue.Number,
		QueueName:   m.Route.Queue.Name,
		InstanceID:  m.To.InstanceID,
		Kind:        m.Event.Kind,
		Name:        m.Event.Name,
		Time:        c.Hub.Now(),
		Body:        body,
	}
}

func (c *Client) storeDeadLetter(
	ctx context.Context, letter deadletter.Letter, reason string, cause *history.Failure,
) error {
	letter.Reason = reason
	if cause != nil {
		letter.Reason += fmt.Sprintf(": %.1000s", cause.Message)
	}
	if err := c.DeadLetters.Put(ctx, letter); err != nil {
		return err
	}
	c.Hub.Telemetry.DeadLettered()
	// Only the stack of a Go panic is logged. An SDK's stack begins with the failure's text.
	stack := zap.Skip()
	if executor.IsEngineFailure(cause, executor.Panic) {
		stack = zap.String("stack", cause.Stack)
	}
	c.Log.Error("message set aside as a dead letter", zap.String("dead_letter", letter.ID),
		zap.Stringer("queue", letter.Queue()), zap.String("instance", letter.InstanceID),
		zap.String("reason", reason), stack)
	return nil
}

// RetryDeadLetter sends a dead letter to its queue again. It fails with storage.ErrNoBlob if there is none.
func (c *Client) RetryDeadLetter(ctx context.Context, id string) error {
	letter, err := c.DeadLetters.Get(ctx, id)
	if err != nil {
		return err
	}
	if letter.Unreadable {
		return fmt.Errorf("%w: %s", tracking.ErrCorrupt, letter.Reason)
	}
	if err := c.resend(ctx, letter); err != nil {
		return err
	}
	return c.DeadLetters.Delete(ctx, id)
}

// resend sends the message of a dead letter as a new one, or as it is if it cannot be read here.
func (c *Client) resend(ctx context.Context, letter deadletter.Letter) error {
	e, err := c.Hub.EnvelopeFormat.Decode(letter.Body)
	if err == nil {
		err = codec.CheckMessage(ctx, c.Hub, &e.Message)
	}
	if errors.Is(err, codec.ErrNoKey) {
		return err
	}
	if err != nil || e.Blob != "" {
		_, err = c.Hub.Queues.Send(ctx, []storage.Outgoing{{Queue: letter.Queue(), Body: letter.Body}})
		return err
	}
	// Under its old ID the message could become a dead letter again, with the name that is about to be deleted.
	e.ID = ids.Derive(e.ID, "retry", letter.Time.String())
	e.Keyed = true
	// With its old time it could be too old to accept. It also counts as later than before, whatever the clocks say.
	e.Event.Time = ids.Later(c.Hub.Now(), e.Event.Time.Add(time.Microsecond))
	return c.Send(ctx, Routed{e.Message, Route{Queue: letter.Queue(), Priority: flow.PriorityOf(&e.Event)}})
}
