package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
)

// TakesRewind reports whether a request to rewind has something to do: to rewind a failure, or to force an earlier
// rewind.
func (r *Record) TakesRewind(request history.Event) bool {
	return r.instance.Status == history.Failed || (request.Forced && r.MayNeedForce())
}

// MayNeedForce reports whether the instance is a rewound one that has stalled. Force may let it go on.
func (r *Record) MayNeedForce() bool {
	return r.IsLive() && r.state.RewoundFrom != "" && r.instance.Stalled != ""
}

// IsForced reports whether an operator has forced the rewind that made the current execution.
func (r *Record) IsForced() bool { return r.state.Forced }

// Rewind carries out a complete plan.
func (c *Checkpoint) Rewind(p *RewindPlan, request history.Event) {
	c.noteQueuedCalls()
	c.state.WasReset = false
	c.state.Forced = request.Forced
	c.state.RerunsPurgedChild = request.RerunsPurgedChild
	c.state.Unsafe = p.Risk(request)
	c.restartTimeLimit()
	p.cutEvents = append(p.cutEvents, history.Event{
		Kind:    history.ExecutionRewound,
		Time:    c.Now,
		Payload: request.Payload,
		Forced:  request.Forced,
	})
	c.goOnFromCut(p, ids.New(), c.unusedKept())
}

// goOnFromCut begins a new execution with the history that a plan leaves. Unused is as in [RewindPlan.heldEvents].
func (c *Checkpoint) goOnFromCut(p *RewindPlan, executionID string, unused []history.Event) {
	c.clearHistory()
	c.clock = time.Time{}

	c.instance.Status = history.Running
	c.instance.ExecutionID = executionID
	c.instance.Output = history.Payload{}
	c.instance.Failure = nil
	c.instance.FinishedAt = time.Time{}

	c.state.RewoundFrom = p.firstExecution
	c.state.Locks = p.locks
	c.state.Awaits = nil
	if c.state.NextRun != nil {
		c.state.NextRun.Events = nil // The history has them too, so this run gets them after all.
	}
	c.touch()
	c.reportToSchedule()
	c.moveToNewExecution(p.staying, p.execution)
	c.state.WaitingSteps = p.reopenSteps()

	held := p.heldEvents(unused)
	p.catchUp.Length = len(held)
	c.state.CatchUp = &p.catchUp

	c.appendEvents(p.staying...)
	c.holdAndWake(held)
	c.index(c.events)
	c.countBytes(c.events...)
	c.state.CalledOff = rangesOf(c.offCalls)
}

// moveToNewExecution rewrites the events that name their execution. An activity keeps the idempotency key that it had.
func (c *Checkpoint) moveToNewExecution(events []history.Event, oldExecution string) {
	for i := range events {
		e := &events[i]
		switch e.Kind {
		case history.ExecutionStarted:
			e.Target = c.Address()
			e.Key = c.state.RewoundFrom
		case history.TaskScheduled:
			e.Key = executor.ActivityKey(oldExecution, *e)
		}
	}
}

// reopenSteps prepares the steps that are to be sent again, in the history too, and returns them.
func (p *RewindPlan) reopenSteps() (steps []waitingStep) {
	for _, position := range p.reopened {
		e := &p.staying[position]
		isChild := e.Kind == history.ChildCreated
		rejoin := isChild && !p.goneChildren[e.Target.Incarnation]
		if isChild && !rejoin {
			e.Target = newIncarnation(e.Target.InstanceID)
		}
		e.BeginBy = time.Time{} // The attempt may have begun in time before the failure.
		steps = append(steps, waitingStep{*e, rejoin})
	}
	return steps
}

// heldEvents returns the events for the catch-up, in the form that [catchUpPlan] describes. Unused holds the kept steps
// of earlier rewinds that the code has not taken.
func (p *RewindPlan) heldEvents(unused []history.Event) []history.Event {
	kept := make([]history.Event, 0, len(p.cutSteps)+len(unused))
	keptAt := map[int]int{} // This is the position in kept, by step.
	for i, step := range p.cutSteps {
		kept = append(kept, p.keep(step))
		keptAt[step.Step] = i
	}
	kept = append(kept, unused...)

	// Played lists what the code is to see after its first episode. A kept step stands there for its outcome.
	var opening []history.Event
	var played []*history.Event
	for _, e := range p.cutEvents {
		i, isOfKeptStep := keptAt[e.Step]
		switch {
		case opensCatchUp(e):
			e.Strict = false // The code may ask about a patch in a later episode than the first.
			opening = append(opening, e)
		case isOfKeptStep && e.Kind.Answers() != "":
			keepOutcome(&kept[i], e)
			played = append(played, &kept[i])
		default:
			played = append(played, &e)
		}
	}
	played = append(played, withOutcomesInOrder(kept[len(p.cutSteps):])...)
	if !p.catchUp.isOfReset() { // The events of a reset are in their order already, and keep their own times.
		slices.SortStableFunc(played, func(a, b *history.Event) int { return a.Time.Compare(b.Time) })
	}
	others := assignPlaces(played) // This changes the events in kept, which played points at.
	return slices.Concat(opening, others, kept)
}

// assignPlaces writes the place of each kept step into its Step, and returns the other events.
func assignPlaces(played []*history.Event) (others []history.Event) {
	for i, e := range played {
		if isKept(*e) {
			e.Step = i + 1
		} else {
			others = append(others, *e)
		}
	}
	return others
}

// keep returns the StepKept event of a step that is cut. It has no outcome yet, unless the step gets no reply.
func (p *RewindPlan) keep(step history.Event) history.Event {
	kept := history.Event{Kind: history.StepKept, Time: step.Time, Name: step.Name, Digest: step.Digest}
	kept.Copied = step.Copied
	if step.Kind == history.TaskScheduled {
		kept.Key = executor.ActivityKey(p.execution, step)
	}
	if step.Kind == history.ChildCreated && !p.goneChildren[step.Target.Incarnation] {
		kept.Target = step.Target
		kept.Unnamed = step.Unnamed
		kept.Detached = step.Detached
	}
	if !kinds.GetsReply(step) {
		kept.Status = history.Completed
	}
	return kept
}

func keepOutcome(kept *history.Event, reply history.Event) {
	kept.Time = reply.Time
	kept.Payload = reply.Payload
	kept.Typed = reply.Typed
	kept.Failure = reply.Failure
	kept.Retried = reply.Retried
	kept.Status = history.Completed
	if reply.Failure != nil {
		kept.Status = history.Failed
	}
}

// withOutcomesInOrder points at the kept steps that have a reply, in the order of those replies.
func withOutcomesInOrder(kept []history.Event) (answered []*history.Event) {
	for i := range kept {
		if kept[i].Step > 0 {
			answered = append(answered, &kept[i])
		}
	}
	slices.SortFunc(answered, func(a, b *history.Event) int { return a.Step - b.Step })
	return answered
}

// Force lets an execution go on whose rewind has stopped. A child that has turned out to be gone starts afresh.
func (c *Checkpoint) Force(past []history.Event) {
	c.state.Forced = true
	for _, e := range past {
		_, stalled := c.state.StalledSteps[e.Step]
		if stalled && e.Kind == history.ChildCreated {
			delete(c.state.StalledSteps, e.Step)
			c.SendStep(e)
		}
	}
	c.showStalledStep()
	c.touch()
	c.SendWake(time.Time{})
}
