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

	// While those are full, the worker has this much more room for instances that are not crowded: for the messages
	// that its own process hands over, and for those that it takes from the end of a queue.
	spareMessages    = 512
	newcomerMessages = 128
	spareBytes       = 8 << 20
	// CrowdedFrom is the number of messages in hand from which an instance is crowded.
	CrowdedFrom = 32

	// These bound the messages that a worker holds apart, for instances whose code is blocked.
	blockedMessages = 10_000
	blockedBytes    = 64 << 20
	// blockedDelay is how long the further replies to such an instance stay in the queue.
	blockedDelay = time.Second

	// These bound the results that a worker holds apart, for instances that gather more before their turns.
	gatheredMessages = 16_384
	gatheredBytes    = 32 << 20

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
	keeper                   *queue.LockKeeper
	budget, spare, newcomers *poll.Budget
	blocked, postponed       *poll.Budget
	gathered                 *poll.Budget
}

// NewBuffer returns an empty buffer, whose messages the keeper keeps locked.
func NewBuffer(keeper *queue.LockKeeper) *Buffer {
	return &Buffer{
		keeper:    keeper,
		budget:    poll.NewBudget(BufferMessages, bufferBytes),
		spare:     poll.NewBudget(spareMessages, spareBytes),
		newcomers: poll.NewBudget(newcomerMessages, spareBytes),
		blocked:   poll.NewBudget(blockedMessages, blockedBytes),
		gathered:  poll.NewBudget(gatheredMessages, gatheredBytes),
		postponed: poll.NewBudget(postponedMessages, postponedBytes),
	}
}

// Sessions is what the messages of one control queue are passed to. Its methods must not block.
type Sessions interface {
	Deliver(d *queue.Delivery)
	// IsCrowded reports whether an instance has [CrowdedFrom] messages in hand, or more.
	IsCrowded(instanceID string) bool
}

// Receive passes on the messages of a control queue until ctx ends. Messages that arrive later than that are released
// under the cleanup context.
func (b *Buffer) Receive(ctx, cleanup context.Context, q storage.Queue, to Sessions) {
	b.keeper.Read(ctx, cleanup, q, queue.Receiver{
		Label:   "control",
		Budget:  b.budget,
		Deliver: to.Deliver,
		Control: &queue.ControlReceiver{Spare: b.spare, Newcomers: b.newcomers, IsCrowded: to.IsCrowded},
	})
}

// HoldApart makes room at the cost of an instance whose code is blocked. The messages of its running turn, and those
// that wait for its next, move to a budget of their own. Waiting replies that do not fit there go back to the queue.
// Its other messages cannot, since they must keep their order.
func (b *Buffer) HoldApart(ctx context.Context, inTurn, waiting []*queue.Delivery) {
	for _, d := range inTurn {
		d.MoveTo(b.blocked)
	}
	var replies []*queue.Delivery
	for _, d := range waiting {
		moved := d.MoveTo(b.blocked)
		if !moved && d.Event.Kind.Answers() != "" {
			replies = append(replies, d)
		}
	}
	b.keeper.Client.Shed(ctx, func(*queue.Delivery) time.Duration { return blockedDelay }, replies...)
}

// Gather moves a result that waits for others to a budget of its own. It reports false if that is full.
func (b *Buffer) Gather(d *queue.Delivery) bool { return d.MoveTo(b.gathered) }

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
