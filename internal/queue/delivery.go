package queue

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Delivery is a message that this process has locked in its queue. It is held, and its lock is renewed, until it is
// finished: deleted, released or set aside as a dead letter.
type Delivery struct {
	history.Message
	// Tries counts the earlier deliveries that were left for a later try.
	Tries int
	// JustSent says that the message was handed over in memory as it was sent, and so has not waited in a queue.
	JustSent bool
	// Overtook says that a control message has passed a backlog of other instances' messages.
	Overtook bool
	// Undecoded, unless nil, says why the codec could not decode the message. Message then only says what it is and
	// whom it is for, and must not take effect.
	Undecoded error

	keeper *LockKeeper
	key    itemKey
	done   atomic.Bool

	// mu guards the fields below. It is held across storage calls, since each of those may replace the item's receipt.
	// It is a channel, because a fake clock stands still while a goroutine waits for a sync.Mutex.
	mu   chan struct{}
	item storage.Item
	// counts and blob are those of the item's envelope.
	counts storage.Counts
	blob   string
	// renewed is when the lock in the queue was last taken or renewed.
	renewed time.Time
	// unansweredSince is when the first renewal was sent that may have taken effect without a reply. It is zero if
	// there has been none since the store last confirmed the lock.
	unansweredSince time.Time
	// receiptLost says that the lock has been renewed, but that the reply with the new receipt never came.
	receiptLost bool
	// lockLost says that another reader has taken the item, or is about to be able to although the lock cannot be
	// renewed. OnLockLost, unless nil, is called at that moment.
	lockLost   bool
	onLockLost func()
	// receivedAgain counts the times that this worker has received the item once more, after its lock had run out.
	// WasShared says that another reader has had it in between.
	receivedAgain int
	wasShared     bool
	// began is when users' code began to run for this delivery.
	began time.Time
	// crashCounted says that counts.Crashes has been raised for this delivery, in case it kills the worker.
	crashCounted bool
	// The delivery takes one slot and size bytes of budget.
	budget *poll.Budget
	size   int
	// answerRoute is set if Message is an answer that exists only in memory. The item is then its request.
	answerRoute *Route
	// unsent says that the item is in no queue, and is unknown to the keeper. See [UnsentActivity].
	unsent bool
}

// Done reports whether the delivery is finished.
func (d *Delivery) Done() bool { return d.done.Load() }

// Item returns the message's item, with the receipt that it has now.
func (d *Delivery) Item() storage.Item {
	d.lock()
	defer d.unlock()
	return d.item
}

// WithLock returns a context that also ends if the lock on the message is lost.
func (d *Delivery) WithLock(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	d.lock()
	defer d.unlock()
	d.onLockLost = cancel
	if d.lockLost {
		cancel()
	}
	return ctx, cancel
}

// WasShared reports whether another reader has had the message, which this one has since got back.
func (d *Delivery) WasShared() bool {
	d.lock()
	defer d.unlock()
	return d.wasShared
}

// IsSurelyHeld reports whether no other worker can hold the message now, going by this machine's clocks.
func (d *Delivery) IsSurelyHeld() bool {
	d.lock()
	defer d.unlock()
	isLocked := !d.lockLost && !storage.MayHaveEnded(d.heldUntil())
	return !d.Done() && (d.unsent || isLocked)
}

// LeaveBudget gives a request's room back to its reader, which can then receive another message. The request stays
// held. The caller bounds the number of such requests.
func (d *Delivery) LeaveBudget() {
	d.lock()
	defer d.unlock()
	if !d.Done() && d.answerRoute == nil {
		d.moveToBudget(poll.NewBudget(0, 0), 0)
	}
}

// MoveTo gives a delivery's room back to its reader, and takes room in another budget. The delivery stays held.
// MoveTo reports false, and changes nothing, if the other budget is full.
func (d *Delivery) MoveTo(other *poll.Budget) bool {
	d.lock()
	defer d.unlock()
	if d.Done() || d.budget == other {
		return true
	}
	if !other.TryTake(d.size) {
		return false
	}
	d.moveToBudget(other, d.size)
	return true
}

func (d *Delivery) lock()   { d.mu <- struct{}{} }
func (d *Delivery) unlock() { <-d.mu }

// lockUnlessDone reports false, and leaves d unlocked, if d is finished.
func (d *Delivery) lockUnlessDone() bool {
	d.lock()
	if d.Done() {
		d.unlock()
		return false
	}
	return true
}

func (d *Delivery) tryLock() bool {
	select {
	case d.mu <- struct{}{}:
		return true
	default:
		return false
	}
}

func (d *Delivery) setEnvelope(e storage.Envelope) {
	d.lock()
	defer d.unlock()
	d.Message = e.Message
	d.Tries = e.Tries
	d.counts = e.Counts
	d.blob = e.Blob
}

// setMessage gives d its whole message, and counts the size of that against the budget.
func (d *Delivery) setMessage(m history.Message, size int) {
	d.lock()
	defer d.unlock()
	if d.Done() {
		return
	}
	d.Message = m
	d.size = size
	d.budget.Charge(size)
}

// moveToBudget frees d's room in its budget. The caller has taken its room in the other, and has locked d.
func (d *Delivery) moveToBudget(other *poll.Budget, size int) {
	d.budget.Free(1, d.size)
	d.budget = other
	d.size = size
}

// finish needs d to be locked.
func (d *Delivery) finish() {
	d.done.Store(true)
	d.keeper.forget(d)
	d.budget.Free(1, d.size)
}
