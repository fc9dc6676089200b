package sim

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file audits the part of guarantee 11 that is about events. Each event that the hub has accepted reaches its
// instance, and from then on is in the history with its value, unless the code has read it and continued as new.

// raisedEvent is an event that a client has tried to raise.
type raisedEvent struct {
	name  task.Event[letter]
	value letter
	// accepted says that a call to raise it has succeeded.
	accepted bool
}

// tryToRaise raises the nth event of a name once, and tells the auditor.
func (c keeper) tryToRaise(ctx context.Context, h *taskhub.Hub, event task.Event[letter], n int) error {
	value, id := letter{c.life.run, n}, c.messageID(event, n)
	c.audit.locked(func() {
		if c.life.raised[id] == nil {
			c.life.raised[id] = &raisedEvent{name: event, value: value}
		}
	})
	err := taskhub.Raise(ctx, h, c.run.id, event, value, &taskhub.RaiseOptions{Key: fmt.Sprint(n)})
	if err == nil {
		c.audit.locked(func() { c.life.raised[id].accepted = true })
	}
	return err
}

func (c keeper) messageID(event task.Event[letter], n int) string {
	return ids.Derive(c.status().Incarnation, ids.EventKey(string(event)), fmt.Sprint(n))
}

// raiseStray may raise an event that no code waits for. The instance may have finished, and then refuses it.
func (c keeper) raiseStray(n int) {
	if !c.dice.chance(0.5) {
		return
	}
	_ = c.insist(c.run.id, fmt.Sprint("raise Stray ", n), func(ctx context.Context, h *taskhub.Hub) error {
		return c.tryToRaise(ctx, h, Stray, n)
	})
}

// awaitEvents waits for the accepted events to reach the instance, before a purge can hide their loss.
func (s *sim) awaitEvents(l *life) {
	var missing *raisedEvent
	arrived := s.eventually(func() bool {
		missing = l.eventOnItsWay()
		return missing == nil
	})
	if !arrived {
		s.failf(s.audit.runOf(l).id, "no event is lost: %+v has not reached its instance", *missing)
	}
}

func (l *life) eventOnItsWay() *raisedEvent {
	for id, e := range l.raised {
		if e.accepted && !l.heard[id] && !l.gone {
			return e
		}
	}
	return nil
}

// checkEvents audits the events of an instance after a commit. It needs a.mu.
func (a *auditor) checkEvents(l *life, was tracking.Instance, r *record) {
	if len(l.raised) == 0 {
		return
	}
	is := l.inst
	visible, strays := map[raisedEvent]bool{}, 0
	for _, e := range r.history {
		var value letter
		if e.Kind == history.EventRaised && json.Unmarshal([]byte(e.Payload.Text()), &value) == nil {
			visible[raisedEvent{name: task.Event[letter](e.Name), value: value}] = true
		}
		if e.Kind == history.EventRaised && e.Name == string(Stray) && value.Run != "" {
			strays++
		}
	}
	if was.ExecutionID != is.ExecutionID {
		var in input
		a.s.ok(json.Unmarshal([]byte(is.Input.Text()), &in))
		l.carried = in.SoFar.Mail
	}
	for _, value := range l.carried {
		visible[raisedEvent{name: Mail, value: value}] = true
	}
	for id, e := range l.raised {
		if l.heard[id] && !visible[raisedEvent{name: e.name, value: e.value}] {
			a.s.failf(is.ID, "no event is lost: %+v has been neither read nor kept", *e)
		}
	}

	if !is.Status.Finished() {
		return
	}
	if shown := is.Unread[string(Stray)]; shown != strays {
		a.s.failf(is.ID, "no event is lost: the status counts %d stray events, and the history has %d", shown, strays)
	}
	if was.Status.Finished() && is.Unread[string(Stray)] > was.Unread[string(Stray)] {
		a.s.count("event for a finished instance")
	}
}
