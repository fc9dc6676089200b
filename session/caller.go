package session

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// This is the side of whoever uses an entity; desk.go has the entity's own.

// maxSent bounds the entities for which a sender remembers its latest message.
const maxSent = 1000

// tell sends a message to an entity. Each that is due at once names the one before
// it, and the entity puts them back in order.
func (c *checkpoint) tell(entity string, e history.Event, due time.Time) {
	m := c.message(history.Address{InstanceID: entity}, e)
	if due.After(c.now) {
		m.Due = due
	} else {
		if last := c.notes.Sent[entity]; c.mayBeOnItsWay(last) {
			m.After = last.MessageID
		}
		put(&c.notes.Sent, entity, tracking.Seen{MessageID: m.ID, Stamp: c.now})
	}
	c.send = append(c.send, m)
}

// mayBeOnItsWay is false well before the receiver can have forgotten a message, and so would wait for it in vain.
func (c *checkpoint) mayBeOnItsWay(m tracking.Seen) bool { return c.now.Sub(m.Stamp) < window/2 }

// replyID ties an entity's reply to the message that it answers.
func replyID(request string) string { return ids.Derive(request, "reply") }

// heardFrom forgets a message that has been answered.
func (c *checkpoint) heardFrom(reply history.Message) {
	if last, ok := c.notes.Sent[reply.From.InstanceID]; ok && replyID(last.MessageID) == reply.ID {
		delete(c.notes.Sent, reply.From.InstanceID)
	}
}

// forgetSent keeps Sent within its bound. The entities of a lock are spared, so that its
// release can pass neither its request nor an operation.
func (c *checkpoint) forgetSent() {
	sent := c.notes.Sent
	maps.DeleteFunc(sent, func(_ string, m tracking.Seen) bool { return !c.mayBeOnItsWay(m) })
	if len(sent) <= maxSent {
		return
	}
	asked := map[string]bool{}
	for _, l := range c.notes.Locks {
		for _, entity := range l.Entities {
			asked[entity] = true
		}
	}
	byAge := slices.SortedFunc(maps.Keys(sent), func(a, b string) int { return sent[a].Stamp.Compare(sent[b].Stamp) })
	for _, entity := range byAge[:len(sent)-maxSent] {
		if !asked[entity] {
			delete(sent, entity)
		}
	}
}

// lock is a section's progress. It asks one entity at a time, in the order of their
// IDs, so no two sections can each have what the other waits for.
//
//json:label stored/section-locks
type lock struct {
	Step     int      `json:"step,omitzero"`
	Entities []string `json:"entities,omitzero"`
	Got      int      `json:"got,omitzero"`
	// Lapsed says that the history has the locks granted, but that a failure has freed
	// them. They are taken again, which Asked records, once the section has a step to send.
	Lapsed bool `json:"lapsed,omitzero"`
	Asked  bool `json:"asked,omitzero"`
	// Stale says that an entity has answered the section before that failure.
	Stale bool `json:"stale,omitzero"`
}

// noteLapsed takes note of a step whose outcome is from before a failure.
func noteLapsed(locks *map[string]lock, step history.Event) {
	if l, open := (*locks)[step.Section]; step.Kind == history.LockRequested {
		put(locks, step.Section, lock{Step: step.Step, Entities: step.Entities, Lapsed: true})
	} else if open && step.Kind == history.EntityCalled {
		l.Stale = true
		(*locks)[step.Section] = l
	}
}

func (c *checkpoint) regain(section string) {
	if l := c.notes.Locks[section]; !l.Asked {
		l.Asked = true
		c.notes.Locks[section] = l
		c.askForLock(section)
	}
}

// awaited returns the entity that has been asked and has not answered, if any.
func (l lock) awaited() string {
	if l.Got == len(l.Entities) || (l.Lapsed && !l.Asked) {
		return ""
	}
	return l.Entities[l.Got]
}

func (c *checkpoint) askForLock(section string) {
	l := c.notes.Locks[section]
	c.tell(l.awaited(), history.Event{Kind: history.LockRequested, Step: l.Step, Section: section}, time.Time{})
}

// granted notes one more lock, and reports whether the code is to hear that the section has them all.
func (c *checkpoint) granted(section string) bool {
	l := c.notes.Locks[section]
	l.Got++
	all, again := l.awaited() == "", l.Lapsed
	l.Lapsed = again && !all
	if c.notes.Locks[section], c.changed = l, true; !all {
		c.askForLock(section)
	} else if again {
		c.resend()
	}
	return all && !again
}

// release gives up the locks that a section has, and the one that it has asked for.
func (c *checkpoint) release(section string) {
	l := c.notes.Locks[section]
	asked := l.Got
	if l.awaited() != "" {
		asked++
	}
	for _, entity := range l.Entities[:asked] {
		c.tell(entity, history.Event{Kind: history.LockReleased, Section: section}, time.Time{})
	}
	delete(c.notes.Locks, section)
}
