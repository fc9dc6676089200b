package instance

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// An entity runs the messages of one sender in the order of their sending, even on a store whose queues do not keep
// that order. Each message names the one before it, and the entity's inbox puts them back in order.

// maxSent bounds the entities for which a sender remembers its latest message.
const maxSent = 1000

// sendOperation sends the signal or the call of a step.
func (c *Checkpoint) sendOperation(step history.Event) {
	entity := step.Target.InstanceID
	e := history.Event{
		Kind:     step.Kind,
		Step:     step.Step,
		Name:     step.Name,
		Payload:  step.Payload,
		Typed:    step.Typed,
		Shielded: step.Shielded,
		AtEnd:    step.AtEnd,
		Trace:    step.Trace,
	}
	// A delayed signal, or one to an entity outside the section, does not count on a lock.
	if step.FireAt.IsZero() && slices.Contains(c.state.Locks[step.Section].Entities, entity) {
		e.Section = step.Section
	}
	c.sendToEntity(entity, e, step.FireAt)
}

// sendToEntity sends a message that follows the sender's earlier ones, unless it is delayed.
func (c *Checkpoint) sendToEntity(entity string, e history.Event, due time.Time) {
	m := c.NewMessage(history.Address{InstanceID: entity}, e)
	if due.After(c.Now) {
		m.Due = due
		c.sendMessage(m)
		return
	}
	if last := c.state.Sent[entity]; c.mayBeOnItsWay(last) {
		m.After = last.MessageID
	}
	lazy.Put(&c.state.Sent, entity, tracking.Seen{MessageID: m.ID, Stamp: c.Now})
	c.sendMessage(m)
}

// mayBeOnItsWay turns false well before the entity can have forgotten a message, and so would wait for it in vain.
func (c *Checkpoint) mayBeOnItsWay(sent tracking.Seen) bool {
	return c.Now.Sub(sent.Stamp) < limit.DuplicateWindow/2
}

// replyID ties an entity's reply to the message that it answers.
func replyID(requestID string) string { return ids.Derive(requestID, "reply") }

// noteEntityReply forgets the latest message to an entity once that has been answered.
func (c *Checkpoint) noteEntityReply(reply history.Message) {
	last, found := c.state.Sent[reply.From.InstanceID]
	if found && replyID(last.MessageID) == reply.ID {
		delete(c.state.Sent, reply.From.InstanceID)
	}
}

// forgetSent keeps the state's Sent within its bound. The entities of a section are spared, so that the release of a
// lock can pass neither its request nor an operation.
func (c *Checkpoint) forgetSent() {
	sent := c.state.Sent
	maps.DeleteFunc(sent, func(_ string, m tracking.Seen) bool { return !c.mayBeOnItsWay(m) })
	if len(sent) <= maxSent {
		return
	}
	inSection := map[string]bool{}
	for _, lock := range c.state.Locks {
		for _, entity := range lock.Entities {
			inSection[entity] = true
		}
	}
	oldestFirst := func(a, b string) int { return sent[a].Stamp.Compare(sent[b].Stamp) }
	entities := slices.SortedFunc(maps.Keys(sent), oldestFirst)
	for _, entity := range entities[:len(sent)-maxSent] {
		if !inSection[entity] {
			delete(sent, entity)
		}
	}
}
