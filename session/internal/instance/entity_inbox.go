package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// An entity is a record without a history. Its state is the Input of its status, and the messages that it has not got
// to yet are in its inbox. With no state and an empty inbox it has finished, and can be purged like any instance. Its
// next message then begins a new incarnation.

const (
	// MaxQueuedBytes and maxQueued bound the queue of an inbox. Further messages wait in the overflow.
	MaxQueuedBytes = 16 << 20
	maxQueued      = 10_000
	// maxBatch bounds the operations of one turn.
	maxBatch = 1000
	// longestEarlyWait is how long a message waits for the one before it, which may have become a dead letter.
	longestEarlyWait = time.Hour
)

// entityInbox holds the messages that an entity has taken in and not yet carried out. Its JSON form is stored.
//
//json:label stored/entity-inbox
type entityInbox struct {
	// Queue holds operations and lock messages, in the order in which they count.
	Queue []history.Message `json:"queue,omitzero"`
	// Early holds the messages that have overtaken the one before them. Each is stamped with its arrival.
	Early []history.Message `json:"early,omitzero"`
	// Overflow holds the messages that come after those of Queue.
	Overflow *overflow `json:"overflow,omitzero"`
	// Missing holds the IDs of messages that an earlier release has put back into the control queue for want of room.
	// The messages that follow those wait until they have come.
	Missing map[string]bool `json:"missing,omitempty"`
	Holder  *LockHolder     `json:"holder,omitzero"`

	// queueBytes is the size of the payloads in Queue. It is up to date only while messages are added.
	queueBytes int
}

// LockHolder is the section that has an entity's lock. Its JSON form is stored.
//
//json:label stored/lock-holder
type LockHolder struct {
	history.Address
	Section string `json:"section"`
}

// IsRunningIn reports whether the holder's execution is still live, given the status of its instance.
func (h LockHolder) IsRunningIn(in tracking.Instance) bool {
	return in.Status.Live() && in.ExecutionID == h.ExecutionID
}

// senderOf returns the section that has sent a message.
func senderOf(m history.Message) LockHolder { return LockHolder{m.From, m.Event.Section} }

func isOperation(m history.Message) bool { return kinds.Of(m.Event.Kind).Operation }

func bytesOf(messages []history.Message) (bytes int) {
	for i := range messages {
		bytes += limit.EventSize(messages[i].Event)
	}
	return bytes
}

// isIdle reports whether the entity has neither a lock nor a message waiting.
func (in *entityInbox) isIdle() bool {
	return len(in.Queue)+len(in.Early)+len(in.Missing) == 0 && in.Holder == nil && in.Overflow == nil
}

func (in *entityInbox) isFromHolder(m history.Message) bool {
	return in.Holder != nil && *in.Holder == senderOf(m)
}

// letsThrough reports whether the lock, if there is one, lets a message take its turn.
func (in *entityInbox) letsThrough(m history.Message) bool {
	return in.Holder == nil || in.isFromHolder(m)
}

// nextOperations returns the operations that can run now.
func (in *entityInbox) nextOperations() (operations []history.Message) {
	for _, m := range in.Queue {
		if !in.letsThrough(m) {
			continue
		}
		if !isOperation(m) || len(operations) == maxBatch {
			break
		}
		operations = append(operations, m)
	}
	return operations
}

// contains looks at all the messages but those of the overflow.
func (in *entityInbox) contains(matches func(history.Message) bool) bool {
	return slices.ContainsFunc(in.Queue, matches) || slices.ContainsFunc(in.Early, matches)
}

// withdrawLockRequest takes a section's request out of the queue, and reports whether it was there.
func (in *entityInbox) withdrawLockRequest(section LockHolder) bool {
	i := slices.IndexFunc(in.Queue, func(m history.Message) bool {
		return m.Event.Kind == history.LockRequested && senderOf(m) == section
	})
	if i >= 0 {
		in.Queue = slices.Delete(in.Queue, i, i+1)
	}
	return i >= 0
}

func (in *entityInbox) payloads() []*history.Payload {
	return slices.Concat(MessagePayloads(in.Queue), MessagePayloads(in.Early), in.Overflow.payloads())
}

// IsEntity reports whether the record follows the rules of entities. A live entity of the Durable Task Framework does
// not, since it is an orchestration underneath.
func (r *Record) IsEntity() bool {
	return ids.IsEntity(r.id) && !ids.IsHubRecord(r.id) && (r.state.Inbox != nil || !r.IsLive())
}

// IsIdleEntity reports whether the record is a live entity with neither a lock nor a message waiting.
func (r *Record) IsIdleEntity() bool { return r.state.Inbox != nil && r.state.Inbox.isIdle() }

// EntityHasWork reports whether a turn of an entity could do something with no new message.
func (r *Record) EntityHasWork() bool {
	inbox := r.state.Inbox
	return inbox != nil && (r.needsPage() || len(inbox.nextOperations()) > 0)
}

// HasEarlyMessages reports whether an entity holds messages that wait for an earlier one of their sender.
func (r *Record) HasEarlyMessages() bool { return r.state.Inbox != nil && len(r.state.Inbox.Early) > 0 }

// LockHolder returns the section that has an entity's lock.
func (r *Record) LockHolder() (_ LockHolder, locked bool) {
	if r.state.Inbox == nil || r.state.Inbox.Holder == nil {
		return LockHolder{}, false
	}
	return *r.state.Inbox.Holder, true
}

// HasMessageFromLockHolder reports whether a locked entity has yet to carry out a message of its lock's holder.
func (r *Record) HasMessageFromLockHolder() bool {
	return r.state.Inbox != nil && r.state.Inbox.contains(r.state.Inbox.isFromHolder)
}

// MayHoldRequest reports whether an entity's inbox may hold the message of a step of an execution.
func (r *Record) MayHoldRequest(executionID string, step int) bool {
	inbox := r.state.Inbox
	isRequest := func(m history.Message) bool { return m.From.ExecutionID == executionID && m.Event.Step == step }
	return inbox != nil && (inbox.Overflow != nil || inbox.contains(isRequest))
}
