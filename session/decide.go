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
	for _, d := range b.by[begin] {
		s.closeCode()
		c.begin(d.Message)
	}
	for _, d := range b.by[refuse] {
		if !c.refuse(d.Message) {
			m.cfg.Ledger.office.Discarded(d.Message, occupied)
		}
	}
	if c.inst.Status.Finished() {
		c.keepLate(messagesOf(b.by[run]))
		return nil, nil
	}
	running, woken := slices.Concat(b.by[begin], b.by[run]), false
	for _, d := range running {
		if d.Event.Kind == history.Wake {
			retry = d
		}
		woken = woken || d.Event.Kind == history.Wake || d.Event.Kind == history.ExecutionStarted
	}
	arrived := c.accept(messagesOf(running))
	// A suspended instance has used up its Wake.
	woken = woken || slices.ContainsFunc(arrived, func(e history.Event) bool { return e.Kind == history.ExecutionResumed })

	switch {
	case len(arrived) == 0 && !woken:
		return nil, nil
	case c.withoutCode(arrived):
		if c.inst.Status.Finished() {
			s.closeCode()
		}
		return nil, nil
	case !c.started() && c.inst.StartAt.After(c.now):
		if c.hold(arrived); woken {
			c.changed, c.send = true, append(c.send, c.wake(c.inst.StartAt))
		}
		return nil, nil
	case slices.ContainsFunc(running, (*mail.Delivery).Convicted):
		c.hold(arrived)
		return nil, m.convict(ctx, c)
	}

	if refused, err := m.refuseChild(ctx, c, arrived); refused || err != nil {
		return nil, err
	}

	done, err := m.cfg.Holder.Watch(ctx, running...)
	if err != nil {
		return nil, err
	}
	defer done()
	span := m.cfg.Ledger.hub.Telemetry.Turn(c.notes.Trace, "orchestration", c.inst.Name, c.id, arrived)
	c.trace = span.Stored
	stalled, err := m.play(ctx, s, c, arrived)
	if err != nil {
		return nil, err
	} else if stalled == "" {
		if c.inst.Status == history.Failed {
			span.Fail(c.inst.Failure.Type)
		}
		// If its client had no span, its first turn is the root of its trace.
		c.spans, c.notes.Trace = append(c.spans, span), cmp.Or(c.notes.Trace, span.Stored)
		return nil, nil
	}
	if c.hold(arrived); stalled == string(executor.Lethal) {
		return nil, m.convict(ctx, c)
	}
	if news := m.stall(c, stalled); retry == nil && (news || woken) {
		c.changed, c.send = true, append(c.send, c.wake(c.now.Add(firstRetry)))
	}
	return retry, nil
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
