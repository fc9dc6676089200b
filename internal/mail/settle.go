package mail

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Delete removes messages for good. After an error they are still held.
func (o *Office) Delete(ctx context.Context, ds ...*Delivery) error {
	if len(ds) == 0 {
		return nil
	}
	c := claim(ds)
	if err := o.Hub.Queues.Delete(ctx, c.items()); err != nil {
		c.release()
		return fmt.Errorf("delete messages: %w", err)
	}
	for _, name := range c.blobs() {
		_ = o.Hub.Blobs.Delete(ctx, name) // one that stays behind goes with its instance's purge
	}
	c.finish()
	return nil
}

// HandBack returns messages to their queue as they came, for anyone to receive at once.
func (o *Office) HandBack(ctx context.Context, ds ...*Delivery) {
	o.Delay(ctx, func(*Delivery) time.Duration { return 0 }, ds...)
}

// Delay hands back messages that are not due yet.
func (o *Office) Delay(ctx context.Context, delay func(*Delivery) time.Duration, ds ...*Delivery) {
	o.handBack(ctx, ds, delay, 0)
}

// PutBack hands back messages that cannot be handled yet, and counts the try.
func (o *Office) PutBack(ctx context.Context, delay func(*Delivery) time.Duration, ds ...*Delivery) {
	o.handBack(ctx, ds, delay, 1)
}

// handBack cannot fail: a message that it does not reach returns when its lock ends.
func (o *Office) handBack(ctx context.Context, ds []*Delivery, delay func(*Delivery) time.Duration, tries int) {
	var queued []*Delivery
	for _, d := range ds {
		d.lock()
		reply := d.reply
		d.unlock()
		if reply == nil {
			queued = append(queued, d)
			continue
		}
		route := Route{Queue: reply.Queue, Delay: delay(d)}
		if err := o.exchange(ctx, d, Letter{d.Message, route}); err != nil {
			o.warn(ctx, "cannot store an activity's result; it will run again", err)
			claim([]*Delivery{d}).finish()
		}
	}
	o.giveUp(ctx, claim(queued), delay, tries)
}

// giveUp hands back claimed messages and finishes them.
func (o *Office) giveUp(ctx context.Context, c claimed, delay func(*Delivery) time.Duration, tries int) {
	if len(c) == 0 {
		return
	}
	updates := make([]storage.Update, len(c))
	for i, d := range c {
		d.stored.Returns++
		d.stored.Tries += tries
		if d.struck {
			d.stored.Strikes-- // it did not kill this worker
		}
		o.rewrite(d)
		updates[i] = storage.Update{Item: d.item, HandBack: true, Hide: min(max(delay(d), 0), o.Hub.Traits.MaxDelay)}
	}
	var failure error
	for _, u := range o.Hub.Queues.Update(ctx, updates) {
		if u.Err != nil && !errors.Is(u.Err, storage.ErrLockLost) {
			failure = u.Err
		}
	}
	c.finish()
	if failure != nil {
		o.warn(ctx, "cannot hand messages back; they return when their locks end", failure)
	}
	for _, u := range updates {
		// An activity that is put back is better found by another worker.
		if u.Item.Queue != storage.WorkItems || u.Hide == 0 {
			o.wake(u.Item.Queue, u.Hide)
		}
	}
}

// rewrite brings the body of a locked delivery up to date with its counts.
func (o *Office) rewrite(d *Delivery) {
	if d.stored.ID == "" {
		return // never decoded
	}
	if body, err := o.Hub.Codec.Encode(d.stored); err == nil {
		d.item.Body = body
	}
}

// Answer replaces a request by its reply, trying until ctx ends.
//
// If this process reads the reply's queue, nothing is written: the delivery
// becomes the reply, and the request stays locked until the reply is consumed.
// A crash before that runs the request again, just as one a moment earlier would.
func (o *Office) Answer(ctx context.Context, d *Delivery, reply Letter) {
	if o.answerInMemory(ctx, d, reply) {
		return
	}
	for retries := poll.Retries(); ; {
		err := o.exchange(ctx, d, reply)
		if err == nil {
			return
		}
		o.warn(ctx, "cannot store an activity's result; retrying", err)
		if poll.Sleep(ctx, retries.NextBackOff()) != nil {
			return
		}
	}
}

func (o *Office) answerInMemory(ctx context.Context, d *Delivery, reply Letter) bool {
	// If the reply were what kills workers, the request would take the blame.
	if d.suspect() {
		return false
	}
	size := len(reply.Event.Payload.Text())
	r := o.reserve(reply.Route, size)
	if r == nil {
		return false
	}
	if len(claim([]*Delivery{d})) == 0 {
		r.budget.Free(1, size)
		return true
	}
	// Another worker of this process may be the one that reads that queue, and it may outlive this one.
	d.holder.forget(d)
	d.budget.Free(1, d.size)
	d.holder, d.budget, d.size = r.holder, r.budget, size
	d.Message, d.Tries, d.reply, d.onLost = reply.Message, 0, &reply.Route, nil
	r.holder.remember(d)
	d.unlock()
	if !r.offer(d) {
		o.HandBack(ctx, d)
	}
	return true
}

// exchange sends a letter and deletes a delivery, in one write where that can be done.
func (o *Office) exchange(ctx context.Context, d *Delivery, l Letter) error {
	if d.Done() {
		return nil
	}
	if o.Hub.Atomic == nil {
		if err := o.Send(ctx, l); err != nil {
			return err
		}
		return o.Delete(ctx, d)
	}
	_, err := o.Apply(ctx, storage.Transaction{}, []Letter{l}, []*Delivery{d})
	if _, gone := errors.AsType[*storage.GoneError](err); gone {
		return nil // another worker has answered it
	}
	return err
}

func (o *Office) warn(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		o.log.Warn(what, zap.Error(err))
	}
}
