package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/stored"
)

// Queue names a queue of a hub: a partition's number, or WorkItems.
type Queue int

// WorkItems is the queue of activities.
const WorkItems Queue = -1

func (q Queue) String() string {
	if q == WorkItems {
		return "workitems"
	}
	return fmt.Sprintf("control-%02d", int(q))
}

// Queues delivers every message at least once, and never lets one expire.
//
// A back end that keeps order delivers messages in the order in which they came
// due. To keep that order across a failover too, it lets any reader of a control queue
// take the messages that another has locked.
type Queues interface {
	// Send enqueues messages and returns their items, by position. After an
	// error any of them may have been sent.
	Send(ctx context.Context, out []Outgoing) ([]Item, error)
	// Receive locks and returns up to limit messages that are due. It does not wait.
	Receive(ctx context.Context, q Queue, lock Lock, limit int) ([]Item, error)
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
	// Count returns the number of messages, locked and delayed ones included.
	Count(ctx context.Context, q Queue) (int, error)
	// Gauge measures the messages that are not delayed.
	Gauge(ctx context.Context, q Queue) (Gauge, error)
	// Peek returns up to limit messages as they lie, locked and delayed ones too, and
	// the token of the next page, or "" after the last. See Traits.PeekLimit.
	Peek(ctx context.Context, q Queue, token string, limit int) (found []Peeked, next string, err error)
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
}

// Updated is the outcome of an [Update]: the new receipt, or an error such as ErrLockLost.
type Updated struct {
	Receipt string
	Err     error
}

// Envelope is a message as it lies in a queue.
//
//json:label stored/envelope
type Envelope struct {
	history.Message
	// Blob, if set, holds the whole envelope, and Message here only identifies it.
	Blob string `json:"blob,omitzero"`
	// Sequence is for an envelope format that numbers what it encodes. Encoding again keeps it.
	Sequence int64 `json:"-"`
	Counts
}

// Counts is what became of a message's earlier deliveries.
//
//json:label stored/delivery-counts
type Counts struct {
	// Returns counts deliveries that ended in a release. Any others ended
	// because a worker died or froze.
	Returns int `json:"returns,omitzero"`
	// Tries counts the releases of a message that could not be handled yet.
	Tries int `json:"tries,omitzero"`
	// Crashes counts the times that it was run under suspicion of killing workers.
	Crashes int `json:"strikes,omitzero"`
	// Begun marks an activity that a worker may have had without the queue counting that.
	Begun bool `json:"begun,omitzero"`
}

// EnvelopeFormat is a back end's format for envelopes.
type EnvelopeFormat interface {
	Encode(e Envelope) ([]byte, error)
	Decode(body []byte) (Envelope, error)
}

// JSON is the envelope format of back ends that have no other to follow.
type JSON struct{}

// self is stored for a sender that is also the receiver, as with every activity. That makes such envelopes a third
// shorter.
var self = history.Address{ExecutionID: "self"}

// Encode implements [EnvelopeFormat].
func (JSON) Encode(e Envelope) ([]byte, error) {
	if e.From == e.To {
		e.From = self
	}
	if e.Blob != "" || e.Counts != (Counts{}) {
		return json.Marshal(e)
	}
	// The usual envelope has nothing beside its message, for which there is a quicker way.
	const usualBytesBesidePayload = 340
	return stored.AppendMessage(make([]byte, 0, usualBytesBesidePayload+len(e.Event.Payload.Text())), &e.Message)
}

// Decode implements [EnvelopeFormat].
func (JSON) Decode(body []byte) (Envelope, error) {
	var e Envelope
	if err := stored.Decode(body, &e); err != nil {
		return Envelope{}, err
	}
	if e.ID == "" || e.To.InstanceID == "" || e.Event.Kind == "" {
		return Envelope{}, errors.New("it lacks an ID, an instance or an event")
	}
	if e.From == self {
		e.From = e.To
	}
	return e, nil
}
