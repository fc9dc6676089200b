package queue

import (
	"context"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Answer replaces a request by its answer, and tries until ctx ends.
//
// If this process reads the answer's queue, nothing is written. The delivery then becomes the answer, and the request
// stays locked until the answer is consumed. A crash before that runs the request again, just as a crash a moment
// earlier would.
//
// An answer of several messages is always written, and none of them is stored ahead of the one before it.
func (c *Client) Answer(ctx context.Context, d *Delivery, answer ...Routed) {
	if len(answer) > 1 || !c.answerInMemory(ctx, d, answer[0]) {
		c.answerThroughQueue(ctx, d, answer)
	}
}

// AnswerIfHeld is [Client.Answer] for an answer that another run of the request would make untrue. If the hub commits
// atomically, the answer is sent only if no other worker has received the request, since that worker may run it.
func (c *Client) AnswerIfHeld(ctx context.Context, d *Delivery, answer ...Routed) {
	if !c.Hub.CommitsAtomically() {
		c.Answer(ctx, d, answer...)
		return
	}
	d.lock()
	d.item.OnlyIfHeld = true
	d.unlock()
	c.answerThroughQueue(ctx, d, answer)
}

// IsAnswerInMemory reports whether d is an answer that is in no queue. Its request runs again unless d is deleted.
func (d *Delivery) IsAnswerInMemory() bool {
	d.lock()
	defer d.unlock()
	return d.answerRoute != nil
}

// answerInMemory reports false if the answer has to go through the queue.
func (c *Client) answerInMemory(ctx context.Context, d *Delivery, answer Routed) bool {
	if d.isSuspect() {
		return false // If the answer were what kills workers, the request would take the blame.
	}
	size := len(answer.Event.Payload.Text())
	reserved := c.reserve(&answer, size)
	r := reserved.reader
	if r == nil {
		return false
	}
	locked := d.lockUnlessDone()
	if !locked {
		reserved.budget.Free(1, size)
		return true
	}

	// The reader may be that of another worker in this process, which may outlive the one that ran the request.
	d.keeper.forget(d)
	d.keeper = r.keeper
	d.moveToBudget(reserved.budget, size)
	d.Overtook = reserved.overtakesBacklog()
	d.Message = answer.Message
	d.Tries = 0
	d.answerRoute = new(answer.Route)
	d.onLockLost = nil
	if !d.unsent {
		r.keeper.remember(d)
	}
	d.unlock()

	if !r.offer(d) {
		c.Release(ctx, d)
	}
	return true
}

func (c *Client) answerThroughQueue(ctx context.Context, d *Delivery, answer []Routed) {
	store := func() error {
		return c.exchange(ctx, []*Delivery{d}, func(*Delivery) []Routed { return answer })
	}
	// If ctx ends first, the request is delivered again.
	_ = poll.Retry(ctx, store, func(err error) { c.warn(ctx, "cannot store an activity's result; retrying", err) })
}

// splitAnswers tells the answers that exist only in memory from the other deliveries.
func splitAnswers(deliveries []*Delivery) (answers, others []*Delivery) {
	for _, d := range deliveries {
		if d.IsAnswerInMemory() {
			answers = append(answers, d)
		} else {
			others = append(others, d)
		}
	}
	return answers, others
}

// storeAnswers puts answers that exist only in memory into their queues.
func (c *Client) storeAnswers(ctx context.Context, answers []*Delivery, delay Delay) error {
	return c.exchange(ctx, answers, func(d *Delivery) []Routed {
		return []Routed{{d.Message, Route{Queue: d.answerRoute.Queue, Delay: delay(d)}}}
	})
}

// exchange sends messages for each delivery, and deletes the deliveries. It takes one write where it can.
func (c *Client) exchange(ctx context.Context, deliveries []*Delivery, replacement func(*Delivery) []Routed) error {
	for {
		deliveries = slices.DeleteFunc(slices.Clone(deliveries), (*Delivery).Done)
		if len(deliveries) == 0 {
			return nil
		}
		var first, later []Routed
		for _, d := range deliveries {
			messages := replacement(d)
			first = append(first, messages[0])
			later = append(later, messages[1:]...)
		}
		if !c.Hub.CommitsAtomically() {
			return c.exchangeInSteps(ctx, deliveries, first, later)
		}

		_, handOver, err := c.Apply(ctx, storage.Transaction{}, append(first, later...), deliveries)
		if _, gone := errors.AsType[*storage.GoneError](err); gone {
			continue // Another worker has answered some, and Apply has finished those.
		}
		if err != nil {
			return err
		}
		handOver()
		return nil
	}
}

func (c *Client) exchangeInSteps(ctx context.Context, deliveries []*Delivery, first, later []Routed) error {
	if err := c.Send(ctx, first...); err != nil {
		return err
	}
	if len(later) > 0 {
		if err := c.Send(ctx, later...); err != nil {
			return err
		}
	}
	return c.Delete(ctx, deliveries...)
}
