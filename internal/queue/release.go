package queue

import (
	"context"
	"errors"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

// The calls here give messages back to their queues. None of them can fail: a message that a call does not reach comes
// back when its lock ends.

// Delay says for how long a message that is released stays hidden.
type Delay func(*Delivery) time.Duration

func noDelay(*Delivery) time.Duration { return 0 }

// tryCount is what a release adds to a message's tries.
type tryCount int

const (
	notATry tryCount = 0
	oneTry  tryCount = 1
)

// Release gives messages back as they came, for anyone to receive at once.
func (c *Client) Release(ctx context.Context, deliveries ...*Delivery) {
	c.release(ctx, deliveries, noDelay, notATry)
}

// ReleaseDelayed gives back messages that are to stay hidden for a while, and counts no try.
func (c *Client) ReleaseDelayed(ctx context.Context, delay Delay, deliveries ...*Delivery) {
	c.release(ctx, deliveries, delay, notATry)
}

// RetryLater gives back messages that cannot be handled yet, and counts the try.
func (c *Client) RetryLater(ctx context.Context, delay Delay, deliveries ...*Delivery) {
	c.release(ctx, deliveries, delay, oneTry)
}

// ReleaseCrashed gives back a message whose code has died in another process. That counts against the message as the
// death of this process would.
func (c *Client) ReleaseCrashed(ctx context.Context, d *Delivery) {
	held := claim(d)
	if len(held) == 0 {
		return
	}
	// A crash leaves a delivery without a return, so this takes back the one that the release is about to count.
	// A crash also leaves a raised count of crashes as it is.
	d.counts.Returns--
	d.crashCounted = false
	c.releaseClaimed(ctx, held, noDelay, notATry)
}

// Shed is like ReleaseDelayed, but keeps all the messages in hand if an answer among them cannot be stored.
func (c *Client) Shed(ctx context.Context, delay Delay, deliveries ...*Delivery) {
	answers, queued := splitAnswers(deliveries)
	if c.storeAnswers(ctx, answers, delay) == nil {
		c.releaseClaimed(ctx, claim(queued...), delay, notATry)
	}
}

func (c *Client) release(ctx context.Context, deliveries []*Delivery, delay Delay, tries tryCount) {
	answers, queued := splitAnswers(deliveries)
	if err := c.storeAnswers(ctx, answers, delay); err != nil {
		c.warn(ctx, "cannot store the results of activities; they will run again", err)
		claim(answers...).finish()
	}
	c.releaseClaimed(ctx, claim(queued...), delay, tries)
}

// releaseClaimed gives messages back, and finishes their deliveries.
func (c *Client) releaseClaimed(ctx context.Context, deliveries claimed, delay Delay, tries tryCount) {
	for _, d := range deliveries {
		d.countRelease(tries)
		c.writeCountsToBody(d)
	}
	queued, unsent := deliveries.splitUnsent()
	unsent.finish() // Their sender enqueues them.
	if len(queued) == 0 {
		return
	}

	updates := make([]storage.Update, len(queued))
	for i, d := range queued {
		hide := min(max(delay(d), 0), c.Hub.Traits.MaxDelay)
		updates[i] = storage.Update{Item: d.item, Release: true, Hide: hide}
		if d.Event.Kind == history.TaskScheduled {
			updates[i].Activity = d.Event.Name
		}
	}
	var failure error
	for _, updated := range c.Hub.Queues.Update(ctx, updates) {
		if updated.Err != nil && !errors.Is(updated.Err, storage.ErrLockLost) {
			failure = updated.Err
		}
	}
	queued.finish()
	if failure != nil {
		c.warn(ctx, "cannot hand messages back; they return when their locks end", failure)
	}
	for _, u := range updates {
		c.expectBack(u.Item.Queue, u.Hide)
	}
}

// expectBack tells the readers of a message that comes back after a delay.
func (c *Client) expectBack(q storage.Queue, delay time.Duration) {
	if delay == 0 {
		c.notifyOthers(q)
	}
	for _, r := range c.readers.of(q) {
		if !q.IsControl() && delay > 0 {
			r.loop.Shift() // Another worker may be able to run it, and should get the chance.
		} else {
			r.loop.WakeIn(c.Hub.Traits.Round(delay))
		}
	}
}

// countRelease needs d to be locked.
func (d *Delivery) countRelease(tries tryCount) {
	if d.mustCountTry() {
		tries = oneTry
	}
	d.counts.Tries += int(tries)
	if d.item.Deliveries > 0 { // Otherwise the queue has not counted this delivery either.
		d.counts.Returns++
	}
	d.uncountCrash()
}

// writeCountsToBody brings the body of a locked delivery up to date with its counts.
func (c *Client) writeCountsToBody(d *Delivery) {
	if d.ID == "" {
		return // The delivery was never opened, so its counts are not known.
	}
	format := c.Hub.AsStored().EnvelopeFormat // A release must be counted even if the key is missing.
	e, err := format.Decode(d.item.Body)
	if err != nil {
		return
	}
	e.Counts = d.counts
	if body, err := format.Encode(e); err == nil {
		d.item.Body = body
	}
}
