package instance

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// endsWell reports whether an execution that ends with this status has done all that its code meant to do.
func endsWell(status history.Status) bool {
	return status == history.Completed || status == history.ContinuedAsNew
}

// endExecution records the end of an episode in which the execution ends. HasCaughtUp is false if the
// catch-up of a rewind or a reset is not over.
func (c *Checkpoint) endExecution(out executor.Outcome, closing history.Event, hasCaughtUp bool) {
	end := *out.End
	end.Time = c.Now
	end.Failure = c.failureAtEnd(end)
	unplayed := c.catchUp.end()
	c.appendEvents(end)
	c.appendEvents(unplayed...)
	c.appendEvents(closing)
	c.instance.Stalled = ""
	c.state.StalledSteps = nil
	c.sendLastSteps(end.Status, hasCaughtUp)
	c.callOffAtEnd(end.Status)
	c.closeWriters(end.Status)

	if end.Status == history.ContinuedAsNew {
		c.continueAsNew(end, append(out.Carry, onlyUnread(unplayed)...))
		return
	}
	c.countUnread(unplayed)
	c.finish(end)
	c.leaveForNextRun(out.Carry)
}

// continueAsNew leaves the next execution stored but not started. That execution runs in a turn of its own, so that an
// endless loop shares the worker like anything else. Only a loop that uses up unread events goes on (carried.go).
func (c *Checkpoint) continueAsNew(end history.Event, carry []history.Event) {
	c.leaveRequestsBehind(carry)
	c.clearHistory()
	c.forgetsSteps = true
	c.instance.ExecutionID = ids.New()
	c.instance.Input = end.Payload
	c.instance.Version = end.Version
	c.state.TypedInput = end.Typed
	c.state.RewoundFrom = ""
	c.state.WasReset = false
	c.state.Forced = false
	c.state.RerunsPurgedChild = false
	c.state.Unsafe = ""
	c.state.Needs = c.levelOfStatus()
	switch {
	case c.state.TimedOut:
		carry = append(carry, c.timeLimitCancel())
	case c.instance.CancelRequested:
		carry = append(carry, history.Event{Kind: history.CancelRequested, Time: c.Now})
	}
	c.countBytes(carry...)
	c.holdAndWake(carry)
}

func (c *Checkpoint) finish(end history.Event) {
	c.instance.Status = end.Status
	c.instance.Output = end.Payload
	c.instance.Failure = end.Failure
	c.instance.FinishedAt = c.instance.UpdatedAt
	c.summary.Finished = true
	c.summary.NeverRead = c.instance.Unread
	c.summary.TimedOut = c.summary.TimedOut || (c.state.TimedOut && end.Failure != nil)
	c.countRequestsAtEnd()
	if c.instance.TimeLimit != nil {
		c.unwanted.timers++
	}
	// A failed instance may be rewound, and its new messages to entities must follow the old ones.
	if end.Status != history.Failed {
		c.state.Sent = nil
	}
	c.reportToParent(end.Typed)
	c.reportToSchedule()
	c.giveUpPlace()
}

// ReportAgain tells the parent of a finished instance once more how that has ended.
func (c *Checkpoint) ReportAgain() { c.reportToParent(false) }

// reportToParent tells the parent, if there is one, how the instance has ended. Typed says that the output is known to
// be made from a Go type.
func (c *Checkpoint) reportToParent(typed bool) {
	parent := c.instance.Parent
	if parent == nil {
		return
	}
	reply := history.Event{Kind: history.ChildCompleted, Payload: c.instance.Output, Typed: typed}
	if c.instance.Status != history.Completed {
		reply = history.Event{Kind: history.ChildFailed, Failure: c.instance.Failure, Began: c.state.Began}
	}
	reply.Step = parent.Step
	c.send(parent.Address, reply)
}
