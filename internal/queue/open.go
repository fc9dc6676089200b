package queue

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// openPatiently tries until ctx ends, so that no later message overtakes d.
func (r *reader) openPatiently(ctx context.Context, d *Delivery) error {
	warned := false
	return poll.Retry(ctx, func() error { return r.open(ctx, d) }, func(err error) {
		if !warned {
			r.keeper.Client.warn(ctx, "cannot read a message; retrying", err)
		}
		warned = true
	})
}

// open gives a delivery its message. It finishes a delivery whose message is damaged or gone.
func (r *reader) open(ctx context.Context, d *Delivery) error {
	c := r.keeper.Client
	d.lock()
	body := d.item.Body
	d.unlock()
	e, err := c.Hub.EnvelopeFormat.Decode(body)
	if errors.Is(err, codec.ErrNoKey) {
		d.Undecoded = err
		e, err = c.Hub.AsStored().EnvelopeFormat.Decode(body)
	}
	if err != nil {
		return c.DeadLetter(ctx, d, "the message cannot be decoded: "+err.Error())
	}
	d.setEnvelope(e)
	if e.Blob == "" {
		return r.setMessage(ctx, d, e.Message, len(body))
	}

	err = r.readBlob(ctx, d, e)
	switch {
	case errors.Is(err, storage.ErrNoBlob):
		// Only a purge, or the deletion of another copy of the message, removes its blob.
		return r.drop(ctx, d)
	case errors.Is(err, tracking.ErrCorrupt):
		return c.DeadLetter(ctx, d, err.Error())
	default:
		return err
	}
}

func (r *reader) drop(ctx context.Context, d *Delivery) error {
	if workItems := r.receiver.WorkItems; workItems != nil {
		if err := workItems.BeforeDrop(ctx, d.Message); err != nil {
			return err
		}
	}
	r.keeper.Client.Discarded(d.Message, "its payload was already deleted")
	return r.keeper.Client.Delete(ctx, d)
}

// readBlob gives a delivery the message that lies in the blob of its envelope.
func (r *reader) readBlob(ctx context.Context, d *Delivery, e storage.Envelope) error {
	if err := d.awaitBytes(ctx); err != nil {
		return err
	}
	packer := r.keeper.Client.packer
	m, err := packer.Unwrap(ctx, e)
	if errors.Is(err, codec.ErrNoKey) {
		d.Undecoded = err
		m, err = packer.UnwrapAsStored(ctx, e)
	}
	if err != nil {
		return err
	}
	size := limit.EventSize(m.Event) + limit.TagsSize(m.Event.Tags)
	if m.With != nil {
		size += limit.EventSize(*m.With) + limit.TagsSize(m.With.Tags)
	}
	return r.setMessage(ctx, d, m, size)
}

// setMessage also notes if the message is encoded, and the hub was opened without a codec.
func (r *reader) setMessage(ctx context.Context, d *Delivery, m history.Message, size int) error {
	err := codec.CheckMessage(ctx, r.keeper.Client.Hub, &m)
	if errors.Is(err, codec.ErrNoKey) {
		d.Undecoded = err
	} else if err != nil {
		return err
	}
	d.setMessage(m, size)
	return nil
}

// awaitBytes waits until the budget of a delivery allows one more message.
func (d *Delivery) awaitBytes(ctx context.Context) error {
	d.lock()
	budget := d.budget
	d.unlock()
	return budget.AwaitBytes(ctx)
}
