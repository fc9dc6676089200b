package session

import (
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// isRequest reports whether a kind of message tells a live instance what to do.
func isRequest(k history.Kind) bool {
	return k == history.ExecutionTerminated || k == history.CancelRequested || k == history.ExecutionSuspended || k == history.ExecutionResumed
}

// control applies a suspend, resume or cancel to the status, and reports whether it changed that.
func (c *checkpoint) control(m history.Message) bool {
	c.remember(m)
	c.changed = true
	suspended := c.inst.Status == history.Suspended
	switch kind := m.Event.Kind; {
	case kind == history.CancelRequested:
		was := c.inst.CancelRequested
		c.inst.CancelRequested = true
		return !was
	case m.Event.Time.Before(c.notes.Toggled):
		return false
	case suspended == (kind == history.ExecutionSuspended):
		c.notes.Toggled = m.Event.Time
		return false
	case !suspended:
		c.inst.Status = history.Suspended
	case c.untouched():
		c.inst.Status = history.Pending
	default:
		c.inst.Status = history.Running
	}
	c.notes.Toggled, c.inst.Output = m.Event.Time, history.Payload{} // a foreign one has its reason there
	return true
}

// withoutCode deals with accepted events if no code is to see them now, and reports whether it did.
func (c *checkpoint) withoutCode(arrived []history.Event) bool {
	cancel := slices.IndexFunc(arrived, func(e history.Event) bool { return e.Kind == history.CancelRequested })
	switch last := len(arrived) - 1; {
	case last >= 0 && arrived[last].Kind == history.ExecutionTerminated:
		request := arrived[last]
		if request.Recursive {
			c.tellChildren(request)
		}
		c.endWithoutCode(arrived, history.Terminated, request.Payload, executor.Termination(request.Payload.Text()))
	case cancel >= 0 && c.untouched():
		c.endWithoutCode(arrived, history.Canceled, history.Payload{}, executor.Cancellation(arrived[cancel].Payload.Text()))
	case c.inst.Status == history.Suspended:
		c.hold(arrived)
	default:
		return false
	}
	return true
}

// endWithoutCode records an episode that the engine ends on its own.
func (c *checkpoint) endWithoutCode(arrived []history.Event, status history.Status, output history.Payload, f *history.Failure) {
	c.countUnread(arrived)
	c.episode(c.inbound(arrived, c.now), c.ending(status, output, f))
}

// tellChildren passes a terminate or a cancel on to the open children that it reaches.
func (c *checkpoint) tellChildren(request history.Event) {
	terminate := request.Kind == history.ExecutionTerminated
	for _, n := range slices.Sorted(maps.Keys(c.steps)) {
		if s := c.steps[n]; s.kind == history.ChildCreated && s.open && (!s.shielded || terminate) {
			c.post(anyExecution(*s.target), request)
		}
	}
	for _, kept := range c.unused() {
		if terminate && kept.Status == "" && kept.Target.InstanceID != "" {
			c.post(anyExecution(kept.Target), request)
		}
	}
}
