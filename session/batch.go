package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// triagedBatch is a batch of messages, divided by what becomes of them. A message that is deferred is in no list.
type triagedBatch struct {
	conditions instance.Conditions
	// These take effect in the turn. Begin has at most one start, and rewind at most one request.
	begin, run, refuse, rewind []*queue.Delivery
	disposal                   controlqueue.Disposal
}

func (b *triagedBatch) add(d *queue.Delivery, verdict instance.Verdict) {
	rejected := controlqueue.Rejected{Delivery: d, Reason: verdict.Reason}
	switch verdict.Action {
	case instance.Run:
		b.run = append(b.run, d)
	case instance.Begin:
		b.begin = append(b.begin, d)
	case instance.Refuse:
		b.refuse = append(b.refuse, d)
	case instance.Rewind:
		b.rewind = append(b.rewind, d)
	case instance.Release:
		b.disposal.Release = append(b.disposal.Release, d)
	case instance.RetryLater:
		b.disposal.RetryLater = append(b.disposal.RetryLater, d)
	case instance.Hide:
		b.disposal.Hide = append(b.disposal.Hide, d)
	case instance.Discard:
		b.disposal.Discard = append(b.disposal.Discard, rejected)
	case instance.DeadLetter:
		b.disposal.DeadLetter = append(b.disposal.DeadLetter, rejected)
	case instance.NextTurn:
	}
}

// consumed returns the messages that take effect.
func (b *triagedBatch) consumed() []*queue.Delivery {
	return slices.Concat(b.begin, b.run, b.refuse, b.rewind)
}

func triage(r *instance.Record, conditions instance.Conditions, batch []*queue.Delivery) triagedBatch {
	arrivals := slices.Grow(make([]instance.Arrival, 0, 1), len(batch)) // The usual single one stays on the stack.
	for _, d := range batch {
		arrivals = append(arrivals, instance.Arrival{Message: d.Message, Tries: d.Tries})
	}
	b := triagedBatch{conditions: conditions}
	for i, verdict := range instance.Triage(r, conditions, arrivals) {
		b.add(batch[i], verdict)
	}
	return b
}

// loadAndTriage triages a batch, on a record that is recent enough for each verdict.
func (m *Manager) loadAndTriage(
	ctx context.Context, s *session, batch []*queue.Delivery, released bool,
) (triagedBatch, error) {
	if released {
		return triage(nil, instance.Conditions{Released: true}, batch), nil
	}
	// A start of the Durable Task Framework is judged by the status row, which only a load reads.
	if slices.ContainsFunc(batch, func(d *queue.Delivery) bool { return instance.IsDTFxStart(d.Message) }) {
		s.drop()
		m.store.ForgetJustStarted(s.id)
	}
	for {
		justRead, err := m.loadAndSettle(ctx, s, batch)
		if err != nil {
			return triagedBatch{}, err
		}
		conditions := m.store.Conditions()
		conditions.OutdatedStarts, err = m.findOutdatedStarts(ctx, s.record.Record, batch)
		if err != nil {
			return triagedBatch{}, err
		}
		b := triage(s.record.Record, conditions, batch)
		// A message that runs is checked by its commit, and one that is hidden comes again. No other verdict may rest
		// on a cached record. Nor may a run on a dormant record, which may commit nothing.
		commitChecksAll := len(b.run)+len(b.disposal.Hide) == len(batch) && !s.record.IsDormant()
		if justRead || commitChecksAll {
			return b, nil
		}
		current, err := m.store.IsCurrent(ctx, s.id, s.record.Revision())
		if current || err != nil {
			return b, err
		}
		s.drop()
	}
}

// findOutdatedStarts finds the starts that were held up for so long that their parent has been reset, and has run
// another child under the ID. Such a start would never run, but it would replace that child.
func (m *Manager) findOutdatedStarts(
	ctx context.Context, r *instance.Record, batch []*queue.Delivery,
) (outdated map[string]bool, _ error) {
	for _, d := range batch {
		if !r.IsLaterChildThan(d.Message) {
			continue
		}
		parent := d.Event.Parent
		caller, err := m.store.Caller(ctx, parent.InstanceID)
		if err != nil {
			return nil, err
		}
		lazy.Put(&outdated, d.ID, caller.CallsOff(instance.CallOfChild(parent)))
	}
	return outdated, nil
}

// loadAndSettle gives a session a record on which it can commit, and reports whether that was read just now.
func (m *Manager) loadAndSettle(ctx context.Context, s *session, batch []*queue.Delivery) (justRead bool, _ error) {
	if s.record == nil && s.acks.isEmpty() {
		s.record = m.store.TakeJustStarted(s.id)
	}
	justRead = s.record == nil
	if justRead {
		r, err := m.store.Load(ctx, s.id)
		if err != nil {
			return false, err
		}
		r.SkipAnswered(batch)
		if len(batch) > 0 {
			r.TakeOverStub()
		}
		if r.Revision() == s.sent {
			r.SkipOutbox()
		}
		s.record = r
	}
	if s.record.IsSettlingDeferred() {
		return justRead, nil
	}
	return justRead, m.settle(ctx, s)
}

// settle enqueues the session's unsent activities, and finishes the last commit of its record.
func (m *Manager) settle(ctx context.Context, s *session) error {
	if err := m.store.Queues.EnqueueUnsent(ctx, s.acks.unsent); err != nil {
		return fmt.Errorf("send: %w", err)
	}
	s.acks.unsent = nil
	wasPurging := s.record.IsPurging()
	err := m.store.Settle(ctx, s.record)
	if err != nil && wasPurging {
		s.drop()
		return err
	}
	s.noteSent(err)
	return err
}

// noteSent takes the result of sending the record's outbox. The record stays after a passing fault, so that the next
// try does only what is left.
func (s *session) noteSent(err error) {
	if err == nil {
		s.sent = s.record.Revision()
	} else if errors.Is(err, tracking.ErrConflict) {
		s.drop()
	}
}

func messagesOf(batch []*queue.Delivery) []history.Message {
	messages := slices.Grow(make([]history.Message, 0, 1), len(batch)) // The usual single one stays on the stack.
	for _, d := range batch {
		messages = append(messages, d.Message)
	}
	return messages
}
