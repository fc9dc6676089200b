package instance

import (
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// A child reports to the execution that started it. A rewind or a reset that keeps the call makes another execution,
// which therefore asks the child to rejoin it. Whatever the child has told the old execution is lost, so the answer to
// that request must repeat it.

// askToRejoin asks the child of a step to report to the current execution, which is a rewind or a reset of the one
// that started it.
func (c *Checkpoint) askToRejoin(step history.Event) {
	m := c.NewMessage(anyExecution(step.Target), history.Event{
		Kind:    history.ExecutionRewound,
		Parent:  c.asParentOf(step),
		Payload: history.TextPayload("its parent was rewound"),
		Forced:  c.state.Forced,

		RerunsPurgedChild: c.state.RerunsPurgedChild,
		AfterReset:        c.state.WasReset,
	})
	// The child takes only the latest request. Unlike the clock, UpdatedAt always rises.
	m.Event.Time = c.instance.UpdatedAt
	c.sendMessage(m)
}

// AskToRejoinAgain repeats the request to a child that has not heard of its parent's rewind.
func (c *Checkpoint) AskToRejoinAgain(step history.Event) {
	c.touch()
	c.askToRejoin(step)
}

// isNewsOfStalledChild reports whether a message to an earlier execution shows that a child's start has arrived after
// all. The step has stalled because the request to rejoin came long before that start, and found no child.
func (r *Record) isNewsOfStalledChild(m history.Message) bool {
	if m.Event.Kind != history.ChildFailed || m.To.Incarnation != r.instance.Incarnation {
		return false
	}
	wasCalledOff := executor.IsEngineFailure(m.Event.Failure, executor.NotBegun)
	wasRefused := executor.IsEngineFailure(m.Event.Failure, executor.ChildExists)
	_, isStalled := r.stalledStepOfChild(m.From.InstanceID)
	return isStalled && (wasCalledOff || wasRefused)
}

func (r *Record) stalledStepOfChild(childID string) (step int, found bool) {
	for n := range r.state.StalledSteps {
		s := r.steps[n]
		if s.open && s.kind == history.ChildCreated && s.target.InstanceID == childID {
			return n, true
		}
	}
	return 0, false
}

// askStalledChildAgain repeats the request to rejoin, and ends the step's stall. So each stall has at most one repeat.
func (c *Checkpoint) askStalledChildAgain(childID string) {
	n, found := c.stalledStepOfChild(childID)
	if !found {
		return
	}
	delete(c.state.StalledSteps, n)
	s := c.steps[n]
	c.AskToRejoinAgain(history.Event{Step: n, Target: *s.target, Shielded: s.shielded, AtEnd: s.outlastsEnd})
}

// rememberRefusal notes that the start of a child has been refused. The ID's record then has no other trace of it.
func (c *Checkpoint) rememberRefusal(child history.Address) {
	c.newSeen = append(c.newSeen, tracking.Seen{MessageID: refusalMark(child), Stamp: c.Now})
}

// EarlierRefusal returns the failure of a child whose start the ID has refused, or nil for any other child.
func (r *Record) EarlierRefusal(child history.Address) *history.Failure {
	if !r.seen.has(refusalMark(child)) {
		return nil
	}
	problem := fmt.Sprintf("another instance had the ID %q; give the new one another ID", r.id)
	return executor.Failure(executor.ChildExists, problem)
}

// refusalMark stands for a refused child in the seen set.
func refusalMark(child history.Address) string { return ids.Derive(child.Incarnation, "refused") }

// NeverRan reports whether a child has ended because it was not to begin.
func NeverRan(in tracking.Instance) bool {
	inFirstExecution := in.Incarnation == in.ExecutionID
	return in.Status.Finished() && inFirstExecution && executor.IsEngineFailure(in.Failure, executor.NotBegun)
}

// Revive makes a child that was called off before it began pending again, for a parent that has been rewound.
func (c *Checkpoint) Revive(past []history.Event) {
	raised := onlyUnread(past)
	c.clearHistory()
	c.clock = time.Time{}
	c.instance.Status = history.Pending
	c.instance.Failure = nil
	c.instance.FinishedAt = time.Time{}
	c.instance.CancelRequested = false
	c.state.TimedOut = false
	c.restartTimeLimit()
	c.countBytes(raised...)
	c.holdAndWake(raised)
}

// Rejoin has a child report to the rewound parent that has made the request. A finished child reports at once.
func (c *Checkpoint) Rejoin(request history.Event) {
	c.instance.Parent = request.Parent
	c.state.Rejoined = request.Time
	c.touch()
	if c.instance.Status.Finished() {
		c.ReportAgain()
	}
}
