package move

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// Every message is sent anew, and so is routed, delayed and packed as the target does that. Where one of the stores
// commits in steps and the other does not, two more rules apply:
//
//   - A source that commits in steps may hold copies of a message, and messages out of order. Each message is carried
//     once, and is marked so that its receiver still looks out for both.
//   - A source with transactions does not remember which messages have arrived. So a message to an entity names the
//     one before it only if that is still in the queue.

// queuedMessages is what the records need to know of the messages in the source's queues. It stays empty if both stores
// have transactions.
type queuedMessages struct {
	ids     map[string]bool
	answers instance.Answers
	// receivers has a key for each instance ID that has a message in a queue. The value becomes true when its
	// record is copied.
	receivers map[string]bool
	// starts holds the incarnations that the messages start.
	starts map[string]bool
	// delayed holds the messages with a due time that could also be made from a record.
	delayed map[delayedMessage]bool
}

type delayedMessage struct {
	kind     history.Kind
	receiver history.Address
	step     int
	due      int64
}

func delayedMessageOf(m *history.Message) delayedMessage {
	return delayedMessage{m.Event.Kind, m.To, m.Event.Step, m.Due.UnixMicro()}
}

func newQueuedMessages() queuedMessages {
	return queuedMessages{
		ids:       map[string]bool{},
		answers:   instance.Answers{},
		receivers: map[string]bool{},
		starts:    map[string]bool{},
		delayed:   map[delayedMessage]bool{},
	}
}

func (q *queuedMessages) has(messageID string) bool { return q.ids[messageID] }

// note reports false for a copy of a message that it has had before.
func (q *queuedMessages) note(m *history.Message) (isNew bool) {
	if q.ids[m.ID] {
		return false
	}
	q.ids[m.ID] = true
	q.answers.Note(*m)
	if m.Event.Kind == history.ExecutionStarted {
		q.starts[m.To.Incarnation] = true
	}
	if !m.Due.IsZero() && kinds.Of(m.Event.Kind).Rebuildable {
		q.delayed[delayedMessageOf(m)] = true
	}
	return true
}

// losesOrder reports whether the messages go from a store that keeps their order to one that does not.
func (p *pass) losesOrder() bool {
	return p.source.Hub.KeepsOrder() && p.target != nil && !p.target.Hub.KeepsOrder()
}

func (p *pass) withoutArrivedPredecessor(m history.Message) history.Message {
	// A message that an earlier move has marked may have overtaken the one before it.
	if p.losesOrder() && !m.Unordered && !p.queued.has(m.After) {
		m.After = ""
	}
	return m
}

func (p *pass) copyMessages(ctx context.Context) error {
	queues, err := p.source.Hub.AllQueues(ctx)
	if err != nil {
		return err
	}
	if p.source.Hub.HidesMessages() {
		return p.copyFromHidingQueues(ctx, queues)
	}
	for _, q := range queues {
		for peeked, err := range inOrderOfDelivery(ctx, p.source.Hub, q) {
			if err == nil {
				err = p.copyQueued(ctx, q, peeked.Body, peeked.Deliveries)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// inOrderOfDelivery yields the messages of a queue in the order in which they came due. So an event that has beaten a
// deadline still comes before the deadline's timer. A peek gives the undelayed messages first, so two of them are
// merged.
func inOrderOfDelivery(ctx context.Context, hub *storage.Hub, q storage.Queue) iter.Seq2[storage.Peeked, error] {
	return func(yield func(storage.Peeked, error) bool) {
		nextUndelayed, stop := iter.Pull2(storage.PeekAll(ctx, hub.Queues, q))
		defer stop()
		waiting, waitingErr, isWaiting := nextUndelayed()
		// yieldUndelayed yields the undelayed messages that were sent by a time, or all of them for the zero time.
		yieldUndelayed := func(by time.Time) bool {
			for isWaiting && waiting.DueAt.IsZero() && (by.IsZero() || !waiting.SentAt.After(by)) {
				if !yield(waiting, waitingErr) {
					return false
				}
				waiting, waitingErr, isWaiting = nextUndelayed()
			}
			return true
		}
		for peeked, err := range storage.PeekAll(ctx, hub.Queues, q) {
			if err == nil && peeked.DueAt.IsZero() {
				continue
			}
			if !yieldUndelayed(peeked.DueAt) || !yield(peeked, err) {
				return
			}
		}
		yieldUndelayed(time.Time{})
	}
}

// copyQueued carries a message that lies in a queue, and has had so many deliveries.
func (p *pass) copyQueued(ctx context.Context, q storage.Queue, body []byte, deliveries int) error {
	e, err := p.source.Hub.EnvelopeFormat.Decode(body)
	if err != nil {
		return unreadableMessage(q, err)
	}
	if p.source.Hub.Redelivers() {
		p.queued.receivers[e.To.InstanceID] = false
	}
	if e.Blob != "" {
		whole, err := p.source.Large.Unwrap(ctx, e)
		if errors.Is(err, storage.ErrNoBlob) {
			return p.copyWithoutBlob(ctx, q, e)
		}
		if instance.IsCorrupt(err) {
			return unreadableMessage(q, err)
		}
		if err != nil {
			return err
		}
		e.Message = whole
	}
	if instance.IsDTFxStart(e.Message) {
		return pendingInDTFx(e.To.InstanceID)
	}
	return p.carry(ctx, carried{
		Message:      e.Message,
		mayHaveBegun: queue.MayHaveBegun(e.Counts, deliveries),
		crashes:      e.Crashes,
	})
}

func unreadableMessage(q storage.Queue, cause error) error {
	if errors.Is(cause, codec.ErrNoKey) {
		return fmt.Errorf("read a message in queue %s: %w", q, cause)
	}
	return limit.Refuse(fmt.Sprintf("a message in queue %s cannot be read (%v); "+
		"run a worker, which sets it aside as a dead letter", q, cause))
}

// copyWithoutBlob is for a large message whose blob has been purged. Its receiver drops it, but first gives back the
// place that it may hold under a limit.
func (p *pass) copyWithoutBlob(ctx context.Context, q storage.Queue, e storage.Envelope) error {
	if p.source.Hub.Redelivers() {
		p.queued.ids[e.ID] = true // Another copy of the message has taken effect, if any.
	}
	if e.Event.Place == nil {
		return nil
	}
	p.count(&p.counts.Messages)
	if p.target == nil {
		return nil
	}
	e.Counts = storage.Counts{}
	return p.target.sendAsItIs(ctx, q, e)
}

// carried is a message on its way to the target.
type carried struct {
	history.Message
	// mayHaveBegun matters only for an activity.
	mayHaveBegun bool
	crashes      int
}

// carry sends a message to the target, unless a copy of it has been sent. It can be called concurrently.
func (p *pass) carry(ctx context.Context, m carried) error {
	p.mu.Lock()
	m.Message = p.withoutArrivedPredecessor(m.Message)
	isNew := true
	if p.source.Hub.Redelivers() {
		isNew = p.queued.note(&m.Message)
		m.Unordered = true
	} else if p.losesOrder() && kinds.Of(m.Event.Kind).ForEntity {
		p.queued.ids[m.ID] = true
	}
	p.mu.Unlock()
	if !isNew {
		return nil
	}
	if isSpent, err := p.hasTakenEffect(ctx, &m.Message); isSpent || err != nil {
		return err
	}
	p.count(&p.counts.Messages)
	if p.target == nil {
		return nil
	}
	if m.Event.Kind != history.TaskScheduled {
		return p.target.sendControl(ctx, m)
	}

	family, err := p.familyOf(ctx, &m.Message)
	if err != nil {
		return err
	}
	// The target counts deliveries from zero. The later time has them outrank the earlier ones as writers of a stream.
	m.Event.Time = m.Event.Time.Add(time.Microsecond)
	return p.target.sendActivity(ctx, m, family)
}

// familyOf returns the family with which an activity shares its turns.
func (p *pass) familyOf(ctx context.Context, activity *history.Message) (flow.Family, error) {
	caller, err := p.source.LoadHead(ctx, activity.To.InstanceID)
	if err != nil {
		return "", unreadableRecord(activity.To.InstanceID, err)
	}
	return caller.FamilyOf(&activity.Event), nil
}
