package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// A child reports to the execution that started it. A rewind or a reset that keeps the call makes another execution,
// which therefore asks the child to rejoin it. Replies to the old execution are dropped, so a child that has finished
// replies again.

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

// isMisdirectedReply reports whether a child that the current execution waits for has replied to an earlier execution.
// The child's start may have come so late that the request to rejoin found no child, and gave up.
func (r *Record) isMisdirectedReply(m history.Message) bool {
	isForEarlierExecution := m.To.Incarnation == r.instance.Incarnation && !r.IsAddressedBy(m)
	if m.Event.Kind.Answers() != history.ChildCreated || !isForEarlierExecution {
		return false
	}
	n, isAwaited := r.openChildren[m.From.Incarnation]
	isOfChild := func(u waitingStep) bool { return u.Step.Step == n }
	// A step that waits to be sent has its first request still to come.
	return isAwaited && !r.IsCatchUpDue() && !slices.ContainsFunc(r.state.WaitingSteps, isOfChild)
}

// askSenderToRejoin answers a reply for which [Record.isMisdirectedReply] holds. The child exists, so any stall of its
// step is over.
func (c *Checkpoint) askSenderToRejoin(reply history.Message) {
	n := c.openChildren[reply.From.Incarnation]
	delete(c.state.StalledSteps, n)
	s := c.steps[n]
	atEnd := s.outlastsEnd && !s.shielded
	c.AskToRejoinAgain(history.Event{Step: n, Target: *s.target, Shielded: s.shielded, AtEnd: atEnd})
}

// hasRejoined reports whether a child has had this request, or a later one. It is also true if the asking execution
// has itself started the child. To act on such a request could rewind a failure that the parent is about to hear of.
func (r *Record) hasRejoined(request history.Event) bool {
	parent := r.instance.Parent
	reportsThere := parent != nil && parent.ExecutionID == request.Parent.ExecutionID
	return reportsThere || !request.Time.After(r.state.Rejoined)
}

// reportOccupiedID tells a parent that another instance has the ID of its child. Nothing else in the record would show
// that, so the seen set gets a mark for a later request to rejoin.
func (c *Checkpoint) reportOccupiedID(start history.Message, problem string) {
	parent := start.Event.Parent
	failure := executor.Failure(executor.ChildExists, problem)
	m := c.NewMessage(parent.Address, history.Event{Kind: history.ChildFailed, Step: parent.Step, Failure: failure})
	m.From = start.To // The message stands for the child's own reply.
	c.sendMessage(m)

	mark := occupiedMark(start.To)
	isMark := func(e tracking.Seen) bool { return e.MessageID == mark }
	if !c.seen.has(mark) && !slices.ContainsFunc(c.newSeen, isMark) {
		c.newSeen = append(c.newSeen, tracking.Seen{MessageID: mark, Stamp: c.Now})
	}
}

// HasRefusedStartOf reports whether this child's start was refused because another instance had the ID.
func (r *Record) HasRefusedStartOf(child history.Address) bool {
	return r.seen.has(occupiedMark(child))
}

// occupiedMark stands in the seen set for a child that has found its ID occupied.
func occupiedMark(child history.Address) string { return ids.Derive(child.Incarnation, "occupied") }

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
