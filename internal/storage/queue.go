package storage

import (
	"context"
	"iter"
	"time"
)

// Queues delivers every message at least once, and never lets one expire.
//
// A back end that keeps order delivers the messages of a control queue in the order in which they came due. To keep
// that order across a failover too, it lets any reader of a control queue take the messages that another has locked.
// It delivers work items in the order that order.go describes.
//
// A named queue needs no creating. Until its first message it is like an empty one.
type Queues interface {
	// Send enqueues messages and returns their items, by position. After an
	// error any of them may have been sent.
	Send(ctx context.Context, out []Outgoing) ([]Item, error)
	// Receive locks and returns up to limit messages that are due. It does not wait. The filter is for work items,
	// and only a back end with Traits.Sorts honours it.
	Receive(ctx context.Context, q Queue, lock Lock, limit int, filter Filter) ([]Item, error)
	// Update renews locks or releases messages, and reports on each by position.
	Update(ctx context.Context, updates []Update) []Updated
	// Delete removes messages. It is no error if one is gone; one whose lock
	// was lost may stay.
	Delete(ctx context.Context, items []Item) error
	// Reveal makes due at once the messages that were released with a delay.
	// A back end that cannot do so does nothing.
	Reveal(ctx context.Context, q Queue) error
	// Find returns up to limit messages that were sent with this Instance and that no reader has locked,
	// and the token of the next page, or "" after the last. Delete accepts them as they are. A back end
	// that cannot search a queue returns none, and any may leave out those that were received and released.
	Find(ctx context.Context, q Queue, instance, token string, limit int) (found []Item, next string, err error)
	// Take locks messages that Find has returned, even if they are not due. It leaves
	// out those that have been received or deleted since.
	Take(ctx context.Context, items []Item, lock Lock) ([]Item, error)
	// List returns the named queues that have messages, by name. It may also return empty ones.
	List(ctx context.Context) ([]Queue, error)
	// Count returns the number of messages, locked and delayed ones included.
	Count(ctx context.Context, q Queue) (int, error)
	// Gauge measures the messages that are not delayed.
	Gauge(ctx context.Context, q Queue) (Gauge, error)
	// Peek returns up to limit messages as they lie, locked and delayed ones too, and
	// the token of the next page, or "" after the last. They come by DueAt, and then as they were sent.
	// See Traits.PeekLimit.
	Peek(ctx context.Context, q Queue, token string, limit int) (found []Peeked, next string, err error)

	// A back end without Traits.Sorts returns nothing from the remaining methods.

	// Newcomers returns groups that have messages to receive in a control queue, for a reader that is behind. It looks
	// at the NewcomerWindow messages of the highest priorities above zero, and then at as many of those last sent and
	// of those last come due. Of each of the three it returns up to limit groups, so a group may be there more than
	// once.
	Newcomers(ctx context.Context, q Queue, lock Lock, limit int) (groups []string, err error)
	// ReceiveGroups is Receive for the first messages of each of these groups in a control queue.
	ReceiveGroups(ctx context.Context, q Queue, lock Lock, groups []string, limitEach int) ([]Item, error)
	// CountAhead counts the work items of the same activity that wait in front of one that Find has returned.
	CountAhead(ctx context.Context, item Item) (int, error)
}

// Gauge is a measure of a queue. See Traits.PeekLimit.
type Gauge struct {
	// Due counts the messages that can be received, and Oldest is the longest that one has been due.
	Due, Locked int
	Oldest      time.Duration
}

// Peeked is a message that was looked at and not taken.
type Peeked struct {
	Body    []byte
	Delayed bool
	// Deliveries counts the times that the message was received, as in [Item].
	Deliveries int
	// SentAt is when the message was sent. DueAt is the end of the delay with which it was sent or released, and
	// without such a delay is zero or SentAt. A back end with Traits.PeekLimit sets neither.
	SentAt, DueAt time.Time
}

// Lock is a reader's timed hold on a message.
type Lock struct {
	// Reader is unique to one reader of one queue. Zero means no lock.
	Reader int64
	For    time.Duration
}

// Outgoing is a message to send.
type Outgoing struct {
	Queue Queue
	Body  []byte
	// Instance, if set, lets Find return the message, and a purge of that instance remove it while it is delayed.
	Instance string
	// At most one of Delay and Lock is set. With Lock the message is written as
	// if that reader had just received it.
	Delay time.Duration
	Lock  Lock

	// The remaining fields decide the message's place in its queue; see order.go.

	// Activity is set on a work item.
	Activity string
	Priority int
	// Group is empty on a message that is sent under a lock, since that waits in no line.
	Group string
}

// Item is a message in a queue.
type Item struct {
	Queue Queue
	// Key is the same on each delivery of this item, and on no other item.
	Key string
	// Receipt proves the lock. It may change with every update.
	Receipt string
	Body    []byte
	// Deliveries counts the times that the item was received, this one included,
	// and a write under a lock if the back end can tell.
	Deliveries int
	// OnlyIfHeld makes a transaction take the item for gone unless Receipt still proves its lock, and Deliveries
	// shows that nobody has received it since.
	OnlyIfHeld bool
}

// Update changes a locked message.
type Update struct {
	// Item's Body replaces the stored one.
	Item Item
	// Hide is the new length of the lock, or on a release the delay.
	Hide    time.Duration
	Release bool
	// HeldUntil is set on a renewal. It is the earliest time, by this machine's clock, at which the present lock ends.
	HeldUntil time.Time
	// Activity, unless empty, names the activity of a work item that is released. It is for a work item that was
	// stored without the name.
	Activity string
}

// Updated is the outcome of an [Update]: the new receipt, or an error such as ErrLockLost.
type Updated struct {
	Receipt string
	Err     error
	// Unanswered says that a renewal has had a request which may have taken effect, although no reply has said so.
	// Only a back end with Traits.ReceiptsChange sets it.
	Unanswered bool
}

// MayHaveEnded reports whether the end of a lock has come, by either of this machine's clocks. The monotonic clock
// stands still while the machine is suspended, and the wall clock can be set back.
func MayHaveEnded(heldUntil time.Time) bool {
	now := time.Now()
	wallNow := now.Round(0)
	return !now.Before(heldUntil) || !wallNow.Before(heldUntil)
}

// peekPage bounds the message bodies that PeekAll has in memory at a time.
const peekPage = 200

// PeekAll yields the messages that a queue shows, and stops after an error.
func PeekAll(ctx context.Context, queues Queues, q Queue) iter.Seq2[Peeked, error] {
	return allPages(func(token string) ([]Peeked, string, error) { return queues.Peek(ctx, q, token, peekPage) })
}
