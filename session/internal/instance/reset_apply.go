package instance

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// Reset carries out a complete plan on the instance itself. The record need not be settled.
func (c *Checkpoint) Reset(p *ResetPlan, executionID string) {
	wasSuspended := c.instance.Status == history.Suspended
	c.takeOverUnsettled()
	c.abandonExecution(p)
	c.restartTimeLimit()
	c.beginResetExecution(p, executionID)
	if wasSuspended {
		c.staySuspended(p)
	}
}

// StartOfCopy returns the start of the copy that a complete plan asks for. The copy has no parent, and is none of a
// schedule's runs.
func (p *ResetPlan) StartOfCopy(now time.Time) history.Message {
	start := p.start
	start.Time = now
	start.FireAt = time.Time{}
	start.Parent = nil
	original := start.Target
	start.Origin = &history.Origin{InstanceID: original.InstanceID, Incarnation: original.Incarnation, Copied: true}
	if start.Scheduled != nil {
		start.Scheduled = &history.Scheduled{At: start.Scheduled.At}
	}
	return startOfNewRun(p.request.CopyID, start)
}

// BeginCopy carries out a complete plan under an ID that has no instance.
func (c *Checkpoint) BeginCopy(p *ResetPlan, start history.Message, executionID string) {
	c.Begin(start)
	c.beginResetExecution(p, executionID)
}

// RuleOutReset is for a turn that finds the notice of a reset which has not been committed. The turn's commit makes
// sure that the reset cannot land afterwards, when no message would be left to have the record settled.
func (c *Checkpoint) RuleOutReset() {
	c.changed = true
	if !c.Exists() {
		c.state.Unaddressed = ids.Later(c.state.Unaddressed, c.Now) // The record is a tombstone, and must stay a while.
	}
}

// takeOverUnsettled has the commit finish the one before it, but for the messages of the execution to itself. To settle
// the record first would send those again, and an activity that is sent again runs even if it is called off.
func (c *Checkpoint) takeOverUnsettled() {
	for _, m := range c.state.Outbox {
		if m.To.ExecutionID != c.instance.ExecutionID {
			c.sendMessage(m)
		}
	}
	c.documents = append(c.documents, c.state.Documents...)
	c.extraGarbage = append(c.extraGarbage, c.state.Garbage...)
}

// abandonExecution ends the current execution as a terminate would. The instance keeps its own place under a limit.
func (c *Checkpoint) abandonExecution(p *ResetPlan) {
	c.callOffAtEnd(history.Terminated)
	// This includes the calls that outlast any other end.
	c.keepOff(earlierCalls{ExecutionID: c.instance.ExecutionID, Steps: allSteps()})
	c.sections().releaseAll()
	for _, child := range p.cut.abandonedChildren() {
		reason := history.TextPayload("its parent was reset to before it")
		c.send(anyExecution(child), history.Event{Kind: history.ExecutionTerminated, Payload: reason, Recursive: true})
	}
	for _, name := range slices.Sorted(maps.Keys(p.writers)) {
		for _, key := range slices.Sorted(maps.Keys(p.writers[name])) {
			c.appendReset(name, key)
			delete(c.state.Writers, key)
		}
	}
	c.closeWriters(history.Failed) // A call before the cut may still be retried.
}

func (c *Checkpoint) beginResetExecution(p *ResetPlan, executionID string) {
	c.state.Needs = recordLevel
	c.state.WasReset = true
	c.state.Forced = false
	c.state.RerunsPurgedChild = false
	c.state.Unsafe = ""
	c.state.CodeStalled = false
	c.state.StalledSteps = nil
	c.state.TimedOut = p.cut.cancel != nil && executor.IsFromTimeLimit(*p.cut.cancel)
	c.instance.CancelRequested = p.cut.cancel != nil
	c.instance.Stalled = ""
	c.instance.Version = p.version
	c.instance.CustomStatus = p.customStatus

	mark := history.Event{
		Kind:    history.ExecutionReset,
		Time:    c.Now,
		Step:    p.request.Step,
		Key:     executionID,
		Payload: history.TextPayload(p.request.Reason),
	}
	if p.request.makesCopy() {
		mark.Target = p.start.Target
	}
	p.cutEvents = append(p.cutEvents, mark)
	c.updateStart(p.staying)
	c.updateStart(p.catchUp.Cut)
	c.goOnFromCut(p.RewindPlan, executionID, nil)
	c.moveToNewExecution(c.state.CatchUp.Cut, p.execution)
}

// updateStart has the ExecutionStarted among events agree with what a reset may change in the status.
func (c *Checkpoint) updateStart(events []history.Event) {
	for i := range events {
		if e := &events[i]; e.Kind == history.ExecutionStarted {
			e.Version = c.instance.Version
			e.Parent = c.instance.Parent
			e.Scheduled = c.instance.Scheduled
			e.Origin = c.instance.Origin
		}
	}
}

// staySuspended has an instance that was suspended wait for its resume.
func (c *Checkpoint) staySuspended(p *ResetPlan) {
	c.instance.Status = history.Suspended
	for _, e := range slices.Backward(p.cut.whole.events) {
		if e.Kind == history.ExecutionSuspended {
			c.countBytes(e)
			c.Hold([]history.Event{e})
			return
		}
	}
}
