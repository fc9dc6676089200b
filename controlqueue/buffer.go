package controlqueue

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// BufferMessages and bufferBytes bound the control messages that a worker holds. At a bound it stops receiving.
	BufferMessages = 2048
	bufferBytes    = 64 << 20

	// An instance whose turns keep failing may hold this much in replies, and as much in other messages.
	failingMessages = BufferMessages / 4
	failingBytes    = bufferBytes / 4
	// shedDelay is how long the replies of such an instance then stay in the queue.
	shedDelay = 30 * time.Second

	// These bound the postponed messages that a worker keeps locked, on a store where it has to.
	postponedMessages = 10_000
	postponedBytes    = 64 << 20
)

// Buffer bounds the control messages that one worker holds, over all its partitions. All instances share it, so an
// instance that cannot take its messages must not keep many of them there.
type Buffer struct {
	keeper    *queue.LockKeeper
	budget    *poll.Budget
	postponed *poll.Budget
}

// NewBuffer returns an empty buffer, whose messages the keeper keeps locked.
func NewBuffer(keeper *queue.LockKeeper) *Buffer {
	return &Buffer{
		keeper:    keeper,
		budget:    poll.NewBudget(BufferMessages, bufferBytes),
		postponed: poll.NewBudget(postponedMessages, postponedBytes),
	}
}

// Receive passes the messages of a control queue to deliver, which must not block, until ctx ends. Messages that
// arrive later than that are released under the cleanup context.
func (b *Buffer) Receive(ctx, cleanup context.Context, q storage.Queue, deliver func(*queue.Delivery)) {
	b.keeper.Read(ctx, cleanup, q, queue.Receiver{Label: "control", Budget: b.budget, Deliver: deliver})
}

// Shed makes room at the cost of an instance whose turns keep failing. If its replies take too much of the buffer, they
// go back to the queue. Its other messages cannot, since they must keep their order.
//
// Shed returns the messages that are still held. It also reports whether those that are no replies take too much, so
// that the instance has to be postponed.
func (b *Buffer) Shed(ctx context.Context, held []*queue.Delivery) (left []*queue.Delivery, stillTooMany bool) {
	var replies, others []*queue.Delivery
	for _, d := range held {
		if d.Event.Kind.Answers() != "" {
			replies = append(replies, d)
		} else if !d.Done() {
			others = append(others, d)
		}
	}
	if isTooManyForFailing(replies) {
		b.keeper.Client.Shed(ctx, func(*queue.Delivery) time.Duration { return shedDelay }, replies...)
	}
	return slices.DeleteFunc(held, (*queue.Delivery).Done), isTooManyForFailing(others)
}

func isTooManyForFailing(deliveries []*queue.Delivery) bool {
	size := 0
	for _, d := range deliveries {
		size += limit.EventSize(d.Event)
	}
	return len(deliveries) > failingMessages || size > failingBytes
}

// Postpone takes messages out of the buffer, and keeps their place in the queue for its next reader. The caller
// releases those that are returned when it stops receiving, and does nothing else with them.
func (b *Buffer) Postpone(ctx context.Context, deliveries []*queue.Delivery) (held []*queue.Delivery) {
	return b.keeper.Client.Postpone(ctx, b.postponed, deliveries)
}
