package session

import (
	"context"
	"maps"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
)

// RaiseLate sends an event to an instance that has finished, whose history then keeps it as unread.
// It serves a protocol that has no way to refuse such an event. It fails with outcome.ErrNotFound.
func (l *Ledger) RaiseLate(ctx context.Context, id, name string, value history.Payload) error {
	in, err := l.Status(ctx, id, false)
	if err != nil {
		return err
	}
	if in.Status == "" {
		return outcome.ErrNoInstance
	}
	return l.office.Send(ctx, controlqueue.Address(l.hub, history.Message{
		ID:    ids.New(),
		To:    history.Address{InstanceID: id, Incarnation: in.Incarnation},
		Event: history.Event{Kind: history.EventRaised, Time: l.hub.Now(), Name: name, Payload: value},
	}))
}

// countUnread adds the raised events among these to those that the status shows as unread.
func (c *checkpoint) countUnread(events []history.Event) {
	c.inst.Unread = withRaised(c.inst.Unread, events)
}

// withRaised leaves counts as it is, since a store or a caller may have it.
func withRaised(counts map[string]int, events []history.Event) map[string]int {
	cloned := false
	for _, e := range events {
		if e.Kind != history.EventRaised || (counts[e.Name] == 0 && len(counts) >= limit.UnreadNames) {
			continue
		}
		if !cloned {
			counts, cloned = maps.Clone(counts), true
		}
		put(&counts, e.Name, counts[e.Name]+1)
	}
	return counts
}

// late judges a message that is for a finished instance.
func (j *judge) late(a arrival) verdict {
	if a.Event.Kind != history.EventRaised || j.foreign {
		return verdict{discard, finished}
	}
	if v, repeat := j.repeat(a); repeat {
		return v
	}
	if j.length >= limit.HistoryEvents || j.notes.Bytes >= limit.HistoryBytes {
		return verdict{bury, finished}
	}
	return j.take(a, run)
}

// keepLate adds the events that have reached a finished instance to its history. A rewind delivers them.
func (c *checkpoint) keepLate(messages []history.Message) {
	if len(messages) == 0 {
		return
	}
	events := c.accept(messages)
	c.extend(events...)
	c.countUnread(events)
	c.neverRead = withRaised(nil, events)
	c.touch()
}

// reportLosses logs what a commit has left undone that the sender or the code may have counted on.
func (l *Ledger) reportLosses(c *checkpoint) {
	l.office.Unread(c.id, c.neverRead)
	if c.passedOver > 0 {
		l.office.Log().Warn("an instance has gone on without events whose values were missing or did not fit",
			zap.String("instance", c.id), zap.Int("count", c.passedOver))
	}
	if c.leftOpen > 0 {
		l.office.Log().Warn("an execution has ended with calls that it did not await; those that have not begun will not run",
			zap.String("instance", c.id), zap.Int("count", c.leftOpen))
	}
}
