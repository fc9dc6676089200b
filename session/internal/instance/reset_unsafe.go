package instance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/tracking"
)

// A reset that might lose a step before the cut, or do it twice, is refused. No force gets past that. The way on is an
// earlier cut, by which the operator names that step as one to run again.

func notResettable(why string) error { return fmt.Errorf("%w: %s", outcome.ErrNotResettable, why) }

// refuseStep refuses a reset for the sake of a call before the cut. With canWait set, time alone may clear the problem.
func refuseStep(call history.Event, problem string, canWait bool) error {
	remedy := fmt.Sprintf("reset it to step %d, which then runs again", call.Step)
	if canWait {
		remedy = "try again once that is over, or " + remedy
	}
	return notResettable(fmt.Sprintf("%s %s; %s", nameStep(call), problem, remedy))
}

// nameStep names a step for a person.
func nameStep(step history.Event) string {
	if step.Name == "" {
		return fmt.Sprintf("step %d", step.Step)
	}
	return fmt.Sprintf("step %d (%s)", step.Step, step.Name)
}

// checkCut refuses a reset for what the history shows.
func (r *Record) checkCut(cut resetCut, request ResetRequest) error {
	check := cutCheck{Record: r, cut: cut, makesCopy: request.makesCopy(), unsent: map[int]bool{}}
	for _, u := range r.state.WaitingSteps {
		check.unsent[u.Step.Step] = true
	}
	for pause, call := range cut.whole.sdkPauses {
		if cut.whole.stepAt[pause] > cut.position {
			lazy.Put(&check.pausesAfterCut, call, true)
		}
	}
	for _, e := range cut.whole.events[:cut.position] {
		if !e.Kind.IsStep() || !runsElsewhere(e.Kind) || e.Attempt > 1 {
			continue
		}
		if err := check.checkCall(e); err != nil {
			return err
		}
	}
	return checkSections(cut)
}

// cutCheck checks the calls and the one-way messages before a cut.
type cutCheck struct {
	*Record
	cut       resetCut
	makesCopy bool
	// unsent holds the steps that have not been sent.
	unsent map[int]bool
	// pausesAfterCut holds the calls that an SDK has retried after a pause which it set after the cut. The SDK would
	// set that pause anew, and the catch-up would be over before the kept retry was asked for.
	pausesAfterCut map[int]bool
}

func (k cutCheck) checkCall(call history.Event) error {
	last := k.cut.retained.lastAttempt[call.Step]
	isKeptChild := func(kept history.Event) bool { return kept.Name == call.Name && kept.Target.InstanceID != "" }
	hasFailed := k.cut.retained.hasFailed(call.Step)
	switch {
	case !kinds.GetsReply(call) && k.unsent[call.Step]:
		return refuseStep(call, "has not been sent yet", k.IsLive())
	case call.Kind == history.ChildCreated && hasFailed && slices.ContainsFunc(k.cut.droppedKept, isKeptChild):
		return refuseStep(call, "may have a retry that an earlier rewind has not caught up on", false)
	case call.Kind == history.ChildCreated && k.pausesAfterCut[call.Step]:
		return refuseStep(call, "is a child that its SDK has retried after the cut, and would start again", false)
	case !kinds.GetsReply(call) || !k.cut.isOpen(call):
		return nil
	case k.makesCopy:
		return refuseStep(call, "has no outcome, and a copy cannot share an open call with its original", k.IsLive())
	case k.unsent[last] || k.cut.neverBegan[last] || k.cut.retained.isAnswered(last):
		return nil
	case call.Kind == history.EntityCalled:
		return refuseStep(call, "is an open call to an entity, and nothing shows whether that has run", k.IsLive())
	case k.isOff(call, last) && k.IsLive() && !k.IsCatchUpDue():
		// After the reset the code would hear that the call has not begun.
		return refuseStep(call, "has been canceled, but may still be running", true)
	default:
		return nil
	}
}

// isOff reports whether the last attempt of a call was called off before the cut.
func (k cutCheck) isOff(call history.Event, last int) bool {
	return k.cut.wasCalledOffBefore(last) || (k.cut.cancel != nil && !call.Shielded)
}

// checkSections refuses a cut inside a section that has called an entity. A reset frees the locks, and takes them
// again. Others may change the entities in between.
func checkSections(cut resetCut) error {
	requests := map[string]history.Event{}
	hasCalled, isInUse := map[string]bool{}, map[string]bool{}
	before := cut.whole.events[:cut.position]
	for _, e := range before {
		switch e.Kind {
		case history.LockRequested:
			requests[e.Section] = e
			isInUse[e.Section] = true
		case history.EntityCalled:
			hasCalled[e.Section] = true
		case history.LockReleased:
			isInUse[e.Section] = false
		}
	}
	for _, e := range before {
		request, isInSection := requests[e.Section]
		isOpenCall := isCall(e) && e.Attempt <= 1 && cut.isOpen(e)
		if isInSection && hasCalled[e.Section] && (isInUse[e.Section] || isOpenCall) {
			return notResettable(fmt.Sprintf("it would go on under its lock on %.200s, and others may have changed "+
				"what it had read there; reset it to step %d, which takes that lock",
				strings.Join(request.Entities, ", "), request.Step))
		}
	}
	return nil
}

// CheckChildren refuses the reset if it would wait for a child that cannot report. It comes after
// [RewindPlan.NoteChild].
func (p *ResetPlan) CheckChildren() error {
	for _, child := range p.children {
		if p.goneChildren[child.Incarnation] && !child.neverBegan {
			problem := fmt.Sprintf("is the child %q, which has been stopped, purged or replaced", child.InstanceID)
			return refuseStep(p.cut.retained.step(child.call), problem, false)
		}
	}
	return nil
}

// ParentToCheck returns the ID of the parent whose status [Record.CheckParent] needs, or "".
func (r *Record) ParentToCheck() string {
	if r.instance.Parent == nil || r.IsLive() {
		return ""
	}
	return r.instance.Parent.InstanceID
}

// CheckParent refuses the reset of a finished child whose parent may act, or has acted to its end, on the first
// outcome. That parent would never hear of a second one.
func (r *Record) CheckParent(parent tracking.Instance) error {
	link := r.instance.Parent
	reliesOnOutcome := parent.Status.Live() || parent.Status == history.Completed
	if parent.Incarnation != link.Incarnation || !reliesOnOutcome {
		return nil
	}
	remedy := "reset the parent to the step that calls it"
	if parent.ExecutionID == link.ExecutionID {
		remedy = fmt.Sprintf("reset the parent to step %d", link.Step)
	}
	return notResettable(fmt.Sprintf("its parent %q has had its outcome, and would not get another; %s, "+
		"or reset a copy of the child", link.InstanceID, remedy))
}

// CheckKeptSteps refuses the first episode after a reset if the code has not taken a step from before the cut again.
// The code might take that step later with another input, and it would then run under a new key.
func (c *Checkpoint) CheckKeptSteps(out executor.Outcome) error {
	required := c.catchUp.required
	c.catchUp.required = nil
	if len(required) == 0 {
		return nil
	}
	taken := c.sortSteps(out).used
	for _, step := range required {
		if taken[step.digest] == 0 {
			return executor.UnavailableError(fmt.Sprintf("its reset has stopped: the code no longer takes %s "+
				"as it did before the cut; deploy code that does, or reset it to step %d, which then runs again",
				nameStep(step.Event), step.Step))
		}
		taken[step.digest]--
	}
	return nil
}

// CheckLocksAfterReset refuses an episode that ends the execution, and sends a message under a lock that a reset has
// freed. The execution would be over before it had that lock again.
func (c *Checkpoint) CheckLocksAfterReset(out executor.Outcome) error {
	if !c.state.WasReset || c.state.Forced || out.End == nil {
		return nil
	}
	for _, step := range c.sortSteps(out).outgoing {
		if risk := c.riskOfLocks([]history.Event{step}, true); risk != "" {
			return executor.UnavailableError(fmt.Sprintf("its reset has stopped: %s; reset it to step %d, which "+
				"takes the locks", string(risk), c.state.Locks[step.Section].Step))
		}
	}
	return nil
}
