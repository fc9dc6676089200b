package session

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// take sends what a step asks for, unless a rewind has kept its outcome, and
// returns its event as history will hold it. Ending is the status with which the episode ends, if it does.
// AfterLastWait says that the code has not waited for anything since it took the step.
func (c *checkpoint) take(e history.Event, ending history.Status, afterLastWait bool) history.Event {
	e.Time = c.now
	isCall := e.Kind == history.TaskScheduled || e.Kind == history.EntityCalled || (e.Kind == history.ChildCreated && !e.Detached)
	e.AtEnd = isCall && endsWell(ending) && afterLastWait && !c.offCalls[e.Step]
	if e.Action != nil {
		c.notes.Needs = reading // An earlier release would give the SDK the wrong number.
	}
	if k := e.Kind; k == history.TaskScheduled || k == history.ChildCreated || k == history.EntitySignaled || k == history.EntityCalled {
		e.Trace = cmp.Or(e.Trace, c.trace) // an SDK may have a span of its own
	}
	stands := len(c.kept) > 0 && c.recall(&e)
	if e.Kind == history.TaskScheduled && e.Attempt > 1 {
		e.Key = c.steps[e.FirstStep].key
	}
	if stands || !e.Kind.IsStep() || (e.Kind == history.TimerCreated && ending != "") {
		return e
	}
	rejoin := e.Kind == history.ChildCreated && e.Target.Incarnation != ""
	if e.Kind == history.ChildCreated && !rejoin {
		if e.Unnamed = e.Target.InstanceID == ""; e.Unnamed {
			e.Target.InstanceID = c.inst.ExecutionID + ":" + strconv.Itoa(e.Step)
		}
		e.Target = newRun(e.Target.InstanceID)
	}
	offAtEnd := isCall && ending != "" && !e.AtEnd && !e.Shielded
	if offAtEnd && endsWell(ending) {
		return e // No rewind can ask for it later.
	}
	if r := (redo{e, rejoin}); c.catchingUp || offAtEnd || (ending != "" && len(c.notes.Redo) > 0) {
		c.notes.Redo = append(c.notes.Redo, r) // behind what is there
	} else {
		c.emit(r)
	}
	return e
}

// emit sends a step, or leaves it in Redo until its section has its locks again.
func (c *checkpoint) emit(r redo) {
	switch l := c.notes.Locks[r.Step.Section]; {
	case l.Lapsed && (l.Asked || r.Step.Kind != history.LockReleased):
		c.notes.Redo = append(c.notes.Redo, r)
		c.regain(r.Step.Section)
	case r.Rejoin:
		c.rejoin(r.Step)
	default:
		c.dispatch(r.Step)
	}
}

// resend sends what it can of Redo. After a rewind that waits for an episode, so
// that code which no longer fits the history starts nothing.
func (c *checkpoint) resend() {
	waiting := c.notes.Redo
	c.notes.Redo = nil
	for _, r := range waiting {
		c.emit(r)
	}
}

// windUp sends what an execution still owes as it ends, and frees its locks. If it
// has not ended well, the calls in Redo stay unsent, and a rewind knows them for that.
func (c *checkpoint) windUp(status history.Status) {
	var unsent []redo
	if !endsWell(status) {
		staysUnsent := func(r redo) bool { return getsReply(r.Step) && (!r.Step.Shielded || c.notes.Seed != "") }
		for _, r := range c.notes.Redo {
			if staysUnsent(r) {
				r.Step.Payload = history.Payload{} // The history has it.
				unsent = append(unsent, r)
			}
		}
		c.notes.Redo = slices.DeleteFunc(c.notes.Redo, staysUnsent)
	}
	for range 2 { // the second round is for what has waited for a lock
		c.resend()
		for _, section := range slices.Sorted(maps.Keys(c.notes.Locks)) {
			c.release(section)
		}
	}
	if len(unsent) > 0 {
		c.notes.Redo = unsent
	}
}

func (c *checkpoint) rejoin(child history.Event) {
	m := c.message(anyExecution(child.Target), history.Event{
		Kind: history.ExecutionRewound, Parent: c.parentOf(child), Payload: history.TextPayload("its parent was rewound"), Forced: c.notes.Forced,
	})
	m.Event.Time = c.inst.UpdatedAt // which, unlike the clock, always rises
	c.send = append(c.send, m)
}

// anyExecution widens an address to its incarnation, which may have continued as new or been rewound.
func anyExecution(a history.Address) history.Address {
	a.ExecutionID = ""
	return a
}

func newRun(id string) history.Address {
	incarnation := ids.New()
	return history.Address{InstanceID: id, Incarnation: incarnation, ExecutionID: incarnation}
}

// dispatch sends the messages of a step.
func (c *checkpoint) dispatch(e history.Event) {
	if c.offTimers[e.Step] {
		return
	}
	// An activity that is handed over in memory begins without a read of its caller, so the commit applies that rule.
	isOffActivity := e.Kind == history.TaskScheduled && c.caller().callsOff(callOf(c.address(), e))
	if c.offCalls[e.Step] || isOffActivity {
		c.answerOff(e)
		return
	}
	switch e.Kind {
	case history.TaskScheduled:
		c.post(c.address(), e)
	case history.TimerCreated:
		m := c.message(c.address(), history.Event{Kind: history.TimerFired, Step: e.Step, FireAt: e.FireAt})
		m.Due = e.FireAt
		c.send = append(c.send, m)
	case history.ChildCreated:
		c.post(e.Target, history.Event{
			Kind: history.ExecutionStarted, Name: e.Name, Version: e.Version, Payload: e.Payload, Typed: e.Typed, Target: e.Target,
			Parent: c.parentOf(e), Tags: overlay(c.inst.Tags, e.Tags), FireAt: e.FireAt, Forced: e.Forced, Trace: e.Trace,
		})
	case history.EventSent:
		c.post(e.Target, history.Event{Kind: history.EventRaised, Name: e.Name, Payload: e.Payload, Typed: e.Typed})
	case history.TerminationSent:
		c.post(e.Target, history.Event{Kind: history.ExecutionTerminated, Payload: e.Payload, Recursive: e.Recursive})
	case history.EntitySignaled, history.EntityCalled:
		if !e.FireAt.IsZero() || !slices.Contains(c.notes.Locks[e.Section].Entities, e.Target.InstanceID) {
			e.Section = "" // it does not count on a lock
		}
		c.tell(e.Target.InstanceID, history.Event{
			Kind: e.Kind, Step: e.Step, Name: e.Name, Payload: e.Payload, Typed: e.Typed, Section: e.Section,
			Shielded: e.Shielded, AtEnd: e.AtEnd, Trace: e.Trace,
		}, e.FireAt)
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
	return &history.Parent{
		Address: c.address(), Name: c.inst.Name, Step: child.Step, Ancestors: ancestorsBelow(c.inst.Parent),
		Unshielded: !child.Shielded, AtEnd: child.AtEnd, BeginBy: child.BeginBy,
	}
}

// ancestorsBelow returns the ancestors of an instance that has this parent, which may be nil.
func ancestorsBelow(parent *history.Parent) string {
	if parent == nil {
		return ""
	}
	ancestors := append(strings.Fields(parent.Ancestors), parent.Incarnation)
	return strings.Join(ancestors[:min(len(ancestors), limit.Ancestors)], " ")
}

func overlay(base, over map[string]string) map[string]string {
	if len(base) == 0 {
		return over
	}
	tags := maps.Clone(base)
	maps.Copy(tags, over)
	return tags
}
