package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// ApplyRequest carries out a terminate, a suspend, a resume or a cancel outside a turn. It does nothing if triage would
// not let the request run. What needs code is left for a turn, which the commit asks for.
func (c *Checkpoint) ApplyRequest(request history.Message) {
	verdicts := Triage(c.Record, c.Conditions, []Arrival{{Message: request}})
	if verdicts[0].Action != Run {
		return
	}
	if c.IsLimit() {
		c.Limit().Reset()
		return
	}
	if c.IsEntity() {
		entity := c.Entity()
		entity.Receive([]history.Message{request})
		entity.UpdateStatus()
		if c.EntityHasWork() {
			c.SendWake(time.Time{})
		}
		return
	}
	arrived := c.Accept([]history.Message{request})
	if len(arrived) > 0 && !c.HandleWithoutCode(arrived) {
		c.holdAndWake(arrived)
	}
}

// requestCancel reports whether this is the first request to cancel.
func (c *Checkpoint) requestCancel(m history.Message) bool {
	c.remember(m)
	c.changed = true
	first := !c.instance.CancelRequested
	c.instance.CancelRequested = true
	return first
}

// suspendOrResume reports whether the request has changed the status. The request with the latest stamp wins.
func (c *Checkpoint) suspendOrResume(m history.Message) bool {
	c.remember(m)
	c.changed = true
	if m.Event.Time.Before(c.state.Toggled) {
		return false
	}
	c.state.Toggled = m.Event.Time
	suspend := m.Event.Kind == history.ExecutionSuspended
	if suspend == (c.instance.Status == history.Suspended) {
		return false
	}

	switch {
	case suspend:
		c.instance.Status = history.Suspended
	case c.IsUntouched():
		c.instance.Status = history.Pending
	default:
		c.instance.Status = history.Running
	}
	c.instance.Output = history.Payload{} // The Durable Task Framework keeps the reason of a suspend there.
	return true
}

// HandleWithoutCode deals with accepted events if no code is to see them now, and reports whether it did. That is so
// for a terminate, for a cancel before any code has run, and for all that reaches a suspended instance.
func (c *Checkpoint) HandleWithoutCode(arrived []history.Event) bool {
	// Triage defers whatever follows a terminate, so a terminate is always last.
	if last := len(arrived) - 1; last >= 0 && arrived[last].Kind == history.ExecutionTerminated {
		c.terminate(arrived, arrived[last])
		return true
	}
	if cancel, found := findCancel(arrived); found && c.IsUntouched() {
		c.CancelBeforeBegin(arrived, executor.Cancellation(cancel.Payload.Text()))
		return true
	}
	if c.instance.Status == history.Suspended {
		c.Hold(arrived)
		return true
	}
	return false
}

func findCancel(events []history.Event) (_ history.Event, found bool) {
	i := slices.IndexFunc(events, func(e history.Event) bool { return e.Kind == history.CancelRequested })
	if i < 0 {
		return history.Event{}, false
	}
	return events[i], true
}

func (c *Checkpoint) terminate(arrived []history.Event, request history.Event) {
	if request.Recursive {
		c.passOnToChildren(request)
	}
	failure := executor.Termination(request.Payload.Text())
	if executor.IsFromTimeLimit(request) {
		failure = executor.TimedOut(failure)
		c.summary.TimedOut = true
	}
	c.endWithoutCode(arrived, history.Terminated, request.Payload, failure)
}

// CancelBeforeBegin ends an instance none of whose code has run.
func (c *Checkpoint) CancelBeforeBegin(arrived []history.Event, why *history.Failure) {
	c.endWithoutCode(arrived, history.Canceled, history.Payload{}, why)
}

// endWithoutCode records an episode that the engine ends on its own.
func (c *Checkpoint) endWithoutCode(
	arrived []history.Event, status history.Status, output history.Payload, failure *history.Failure,
) {
	c.countUnread(arrived)
	c.RecordEpisode(c.episodeEvents(arrived, c.Now), c.endingOutcome(status, output, failure))
}

// passOnToChildren sends a terminate to all open children, or a cancel to those that are not shielded.
func (c *Checkpoint) passOnToChildren(request history.Event) {
	isTerminate := request.Kind == history.ExecutionTerminated
	request.Failure = nil // A child must not take its parent's time limit for its own.
	for _, n := range c.stepsInOrder() {
		s := c.steps[n]
		if s.kind == history.ChildCreated && s.open && (isTerminate || !s.shielded) {
			c.send(anyExecution(*s.target), request)
		}
	}
	if !isTerminate {
		return
	}
	// A rewind may have kept a child that is still running, and that the code has not asked for again yet.
	for _, kept := range c.unusedKept() {
		if kept.Status == "" && kept.Target.InstanceID != "" {
			c.send(anyExecution(kept.Target), request)
		}
	}
}
