package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
)

// firstRetry is when an instance that has just stalled is first tried again.
const firstRetry = 500 * time.Millisecond

// decide fills in the checkpoint for the messages that take effect. It may name
// a Wake among them that is to be put back, to try the instance again later.
func (m *Manager) decide(ctx context.Context, s *session, c *checkpoint, b sorted) (retry *mail.Delivery, err error) {
	if c.isEntity() {
		return m.decideForEntity(ctx, c, b.by[run])
	}
	if len(b.by[rewind]) > 0 {
		return nil, m.cfg.Ledger.rewind(ctx, c, b.by[rewind][0].Message)
	}
	m.decideStarts(s, c, b)
	if c.inst.Status.Finished() {
		c.keepLate(messagesOf(b.by[run]))
		return nil, nil
	}
	in := c.receive(slices.Concat(b.by[begin], b.by[run]))
	if done, err := m.decideWithoutCode(ctx, s, c, in); done || err != nil {
		return nil, err
	}

	done, err := m.cfg.Holder.Watch(ctx, in.deliveries...)
	if err != nil {
		return nil, err
	}
	defer done()
	span := m.cfg.Ledger.hub.Telemetry.Turn(c.notes.Trace, "orchestration", c.inst.Name, c.id, in.events)
	c.trace = span.Stored
	stalled, err := m.play(ctx, s, c, in.events)
	if err != nil {
		return nil, err
	}
	if stalled != "" {
		return m.decideStall(ctx, c, in, stalled)
	}
	if c.inst.Status == history.Failed {
		span.Fail(c.inst.Failure.Type)
	}
	// If its client had no span, its first turn is the root of its trace.
	c.spans, c.notes.Trace = append(c.spans, span), cmp.Or(c.notes.Trace, span.Stored)
	return nil, nil
}

// decideStarts lets the start that has won begin, and refuses the others.
func (m *Manager) decideStarts(s *session, c *checkpoint, b sorted) {
	for _, d := range b.by[begin] {
		s.closeCode()
		c.begin(d.Message)
	}
	for _, d := range b.by[refuse] {
		if !c.refuse(d.Message) {
			m.cfg.Ledger.office.Discarded(d.Message, occupied)
		}
	}
}

// received is what has reached a live orchestration for one turn.
type received struct {
	deliveries []*mail.Delivery
	// events are those that the history is to hold.
	events []history.Event
	// wake is the last Wake among the deliveries, or nil.
	wake *mail.Delivery
	// woken says that the code is to run even if there are no events.
	woken bool
}

func (c *checkpoint) receive(deliveries []*mail.Delivery) received {
	in := received{deliveries: deliveries, events: c.accept(messagesOf(deliveries))}
	for _, d := range deliveries {
		if d.Event.Kind == history.Wake {
			in.wake = d
		}
		in.woken = in.woken || d.Event.Kind == history.Wake || d.Event.Kind == history.ExecutionStarted
	}
	// A suspended instance has used up its Wake.
	isResume := func(e history.Event) bool { return e.Kind == history.ExecutionResumed }
	in.woken = in.woken || slices.ContainsFunc(in.events, isResume)
	return in
}

// decideWithoutCode deals with a turn in which no code is to run, and reports whether this is one.
func (m *Manager) decideWithoutCode(ctx context.Context, s *session, c *checkpoint, in received) (bool, error) {
	switch {
	case len(in.events) == 0 && !in.woken:
		return true, nil
	case c.withoutCode(in.events):
		if c.inst.Status.Finished() {
			s.closeCode()
		}
		return true, nil
	case !c.started() && c.inst.StartAt.After(c.now):
		c.hold(in.events)
		if in.woken {
			c.changed, c.send = true, append(c.send, c.wake(c.inst.StartAt))
		}
		return true, nil
	case slices.ContainsFunc(in.deliveries, (*mail.Delivery).Convicted):
		c.hold(in.events)
		return true, m.convict(ctx, c)
	default:
		return m.refuseChild(ctx, c, in.events)
	}
}

// decideStall keeps the events that the code could not take, and sees to it that the instance is tried again.
func (m *Manager) decideStall(ctx context.Context, c *checkpoint, in received, reason string) (retry *mail.Delivery, _ error) {
	c.hold(in.events)
	if reason == string(executor.Lethal) {
		return nil, m.convict(ctx, c)
	}
	news := m.stall(c, reason)
	if in.wake == nil && (news || in.woken) {
		c.changed, c.send = true, append(c.send, c.wake(c.now.Add(firstRetry)))
	}
	return in.wake, nil
}

// refuseChild ends a child that is not to begin, and reports whether it did.
func (m *Manager) refuseChild(ctx context.Context, c *checkpoint, arrived []history.Event) (bool, error) {
	parent := c.inst.Parent
	if parent == nil || parent.Incarnation == "" || !c.untouched() {
		return false, nil
	}
	caller, err := m.cfg.Ledger.Caller(ctx, parent.InstanceID)
	if err != nil {
		return false, err
	}
	refusal := caller.refusal(childCall(parent), c.now)
	if refusal != nil {
		c.endWithoutCode(arrived, history.Canceled, history.Payload{}, refusal)
	}
	return refusal != nil, nil
}

func messagesOf(batch []*mail.Delivery) []history.Message {
	messages := slices.Grow(make([]history.Message, 0, 1), len(batch))
	for _, d := range batch {
		messages = append(messages, d.Message)
	}
	return messages
}

// convict stalls an instance whose code keeps killing workers. Its Wake is a
// dead letter, so that it runs again when an operator says so.
func (m *Manager) convict(ctx context.Context, c *checkpoint) error {
	m.stall(c, string(executor.Lethal))
	reason, _, _ := strings.Cut(string(executor.Lethal), ";")
	l := m.cfg.Ledger
	return l.office.BuryLetter(ctx, controlqueue.Address(l.hub, c.wake(time.Time{})), reason)
}
