package mail

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Delete removes messages for good. After an error they are still held.
func (o *Office) Delete(ctx context.Context, ds ...*Delivery) error {
	c := claim(ds).withoutLoans(false)
	if len(c) == 0 {
		return nil
	}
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

// Forfeit hands back a message whose code has died in another process. That counts
// against the message as the death of this one would.
func (o *Office) Forfeit(ctx context.Context, d *Delivery) {
	c := claim([]*Delivery{d})
	for _, d := range c {
		d.counts.Returns-- // giveUp adds one, if the queue has counted the delivery
		d.struck = false
	}
	o.giveUp(ctx, c, func(*Delivery) time.Duration { return 0 }, 0)
}

// Delay hands back messages that are not due yet.
func (o *Office) Delay(ctx context.Context, delay func(*Delivery) time.Duration, ds ...*Delivery) {
	o.handBack(ctx, ds, delay, 0)
}

// PutBack hands back messages that cannot be handled yet, and counts the try.
func (o *Office) PutBack(ctx context.Context, delay func(*Delivery) time.Duration, ds ...*Delivery) {
	o.handBack(ctx, ds, delay, 1)
}

// Shed is like Delay, but an answer that cannot be stored stays in hand.
func (o *Office) Shed(ctx context.Context, delay time.Duration, ds ...*Delivery) {
	after := func(*Delivery) time.Duration { return delay }
	if answers, queued := divide(ds); o.storeAnswers(ctx, answers, after) == nil {
		o.giveUp(ctx, claim(queued), after, 0)
	}
}

// handBack cannot fail: a message that it does not reach returns when its lock ends.
func (o *Office) handBack(ctx context.Context, ds []*Delivery, delay func(*Delivery) time.Duration, tries int) {
	answers, queued := divide(ds)
	if err := o.storeAnswers(ctx, answers, delay); err != nil {
		o.warn(ctx, "cannot store the results of activities; they will run again", err)
		claim(answers).finish()
	}
	o.giveUp(ctx, claim(queued), delay, tries)
}

// divide tells the answers that exist only in memory from the messages that lie in a queue.
func divide(ds []*Delivery) (answers, queued []*Delivery) {
	for _, d := range ds {
		if d.lock(); d.reply != nil {
			answers = append(answers, d)
		} else {
			queued = append(queued, d)
		}
		d.unlock()
	}
	return answers, queued
}

// storeAnswers puts answers that exist only in memory into their queues.
func (o *Office) storeAnswers(ctx context.Context, answers []*Delivery, delay func(*Delivery) time.Duration) error {
	return o.exchange(ctx, answers, func(d *Delivery) Letter {
		return Letter{d.Message, Route{Queue: d.reply.Queue, Delay: delay(d)}}
	})
}

// giveUp hands back claimed messages and finishes them.
func (o *Office) giveUp(ctx context.Context, c claimed, delay func(*Delivery) time.Duration, tries int) {
	for _, d := range c {
		d.countReturn(tries)
		o.rewrite(d)
	}
	c = c.withoutLoans(true)
	if len(c) == 0 {
		return
	}
	updates := make([]storage.Update, len(c))
	for i, d := range c {
		updates[i] = storage.Update{Item: d.item, Release: true, Hide: min(max(delay(d), 0), o.Hub.Traits.MaxDelay)}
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
		if u.Item.Queue != storage.WorkItems || u.Hide == 0 {
			o.wake(u.Item.Queue, u.Hide)
			continue
		}
		// An activity that is put back is better found by another worker.
		for _, r := range o.readersOf(storage.WorkItems) {
			r.loop.Shift()
		}
	}
}

// countReturn adds a hand-back to the counts of a locked delivery.
func (d *Delivery) countReturn(tries int) {
	if d.item.Queue == storage.WorkItems && !d.counts.Begun {
		tries = 1 // An activity that is handed back with no try counts as interrupted.
	}
	d.counts.Tries += tries
	if d.item.Deliveries > 0 { // Otherwise the queue has not counted this delivery either.
		d.counts.Returns++
	}
	if d.struck {
		d.counts.Crashes-- // it did not kill this worker
	}
}

// rewrite brings the body of a locked delivery up to date with its counts.
func (o *Office) rewrite(d *Delivery) {
	e, err := o.Hub.EnvelopeFormat.Decode(d.item.Body)
	if err != nil || d.ID == "" {
		return // it was never opened, so its counts are not known
	}
	e.Counts = d.counts
	if body, err := o.Hub.EnvelopeFormat.Encode(e); err == nil {
		d.item.Body = body
	}
}

// Answer replaces a request by its reply, trying until ctx ends.
//
// If this process reads the reply's queue, nothing is written: the delivery
// becomes the reply, and the request stays locked until the reply is consumed.
// A crash before that runs the request again, just as one a moment earlier would.
func (o *Office) Answer(ctx context.Context, d *Delivery, reply Letter) {
	if !o.answerInMemory(ctx, d, reply) {
		o.storeAnswer(ctx, d, reply)
	}
}

// Refuse is [Office.Answer] for a reply which says that the request has not run. Where the store has
// transactions, the reply is sent only if no other worker has received the request, since that one may run it.
func (o *Office) Refuse(ctx context.Context, d *Delivery, reply Letter) {
	if o.Hub.Tracking != nil {
		o.Answer(ctx, d, reply)
		return
	}
	d.lock()
	d.item.OnlyIfHeld = true
	d.unlock()
	o.storeAnswer(ctx, d, reply)
}

func (o *Office) storeAnswer(ctx context.Context, d *Delivery, reply Letter) {
	for retries := poll.Retries(); ; {
		err := o.exchange(ctx, []*Delivery{d}, func(*Delivery) Letter { return reply })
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
	r := o.reserve(reply, size)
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
	d.Message, d.Tries, d.reply, d.onLost = reply.Message, 0, new(reply.Route), nil
	if !d.lent {
		r.holder.remember(d)
	}
	d.unlock()
	if !r.offer(d) {
		o.HandBack(ctx, d)
	}
	return true
}

// exchange sends a letter for each delivery and deletes them, in one write where that can be done.
func (o *Office) exchange(ctx context.Context, ds []*Delivery, letterFor func(*Delivery) Letter) error {
	for {
		if ds = slices.DeleteFunc(slices.Clone(ds), (*Delivery).Done); len(ds) == 0 {
			return nil
		}
		letters := make([]Letter, len(ds))
		for i, d := range ds {
			letters[i] = letterFor(d)
		}
		if o.Hub.Tracking != nil {
			if err := o.Send(ctx, letters...); err != nil {
				return err
			}
			return o.Delete(ctx, ds...)
		}
		// Those that are gone, because another worker has answered them, are then finished.
		_, handOver, err := o.Apply(ctx, storage.Transaction{}, letters, ds)
		if err == nil {
			handOver()
		}
		if _, gone := errors.AsType[*storage.GoneError](err); !gone {
			return err
		}
	}
}

func (o *Office) warn(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		o.log.Warn(what, zap.Error(err))
	}
}
