package session

import (
	"maps"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
)

// take sends what a step asks for, and returns its event as history will hold it.
// If a rewind has kept the step's outcome, it sends nothing and returns that too.
func (c *checkpoint) take(e history.Event, ending bool) (_ history.Event, answer []history.Event) {
	e.Time = c.now
	kept, found := c.recall(&e)
	if e.Kind == history.TaskScheduled && e.Attempt > 1 {
		e.Key = c.steps[e.FirstStep].key
	}
	switch {
	case found && kept.Status != "":
		return e, answerFrom(kept, e)
	case e.Kind == history.ChildCreated && e.Target.Incarnation != "":
		c.rejoin(e)
		return e, nil
	case e.Kind == history.ChildCreated:
		if e.Target.InstanceID == "" {
			e.Target.InstanceID = c.inst.ExecutionID + childSuffix(e.Step)
		}
		e.Target = newRun(e.Target.InstanceID)
	case e.Kind == history.TimerCreated && ending:
		return e, nil
	}
	c.dispatch(e)
	return e, nil
}

func childSuffix(step int) string { return ":" + strconv.Itoa(step) }

func newRun(id string) history.Address {
	incarnation := ids.New()
	return history.Address{InstanceID: id, Incarnation: incarnation, ExecutionID: incarnation}
}

// dispatch sends the messages of a step.
func (c *checkpoint) dispatch(e history.Event) {
	switch e.Kind {
	case history.TaskScheduled:
		c.post(c.address(), e)
	case history.TimerCreated:
		m := c.message(c.address(), history.Event{Kind: history.TimerFired, Step: e.Step, FireAt: e.FireAt})
		m.Due = e.FireAt
		c.send = append(c.send, m)
	case history.ChildCreated:
		c.post(e.Target, history.Event{
			Kind: history.ExecutionStarted, Name: e.Name, Version: e.Version, Payload: e.Payload, Target: e.Target,
			Parent: c.parentOf(e), Tags: overlay(c.inst.Tags, e.Tags), FireAt: e.FireAt,
		})
	case history.EventSent:
		c.post(e.Target, history.Event{Kind: history.EventRaised, Name: e.Name, Payload: e.Payload})
	case history.EntitySignaled, history.EntityCalled:
		c.tell(e.Target.InstanceID, history.Event{Kind: e.Kind, Step: e.Step, Name: e.Name, Payload: e.Payload, Section: e.Section}, e.FireAt)
	case history.LockRequested:
		put(&c.notes.Locks, e.Section, lock{Step: e.Step, Entities: e.Entities})
		c.askForLock(e.Section)
	case history.LockReleased:
		c.release(e.Section)
	}
}

func (c *checkpoint) parentOf(child history.Event) *history.Parent {
	if child.Detached {
		return nil
	}
	return &history.Parent{Address: c.address(), Name: c.inst.Name, Step: child.Step}
}

func overlay(base, over map[string]string) map[string]string {
	if len(base) == 0 {
		return over
	}
	tags := maps.Clone(base)
	maps.Copy(tags, over)
	return tags
}
