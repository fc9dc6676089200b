package instance

import (
	"cmp"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
)

// waitingStep is a step that the history holds, and that has yet to be sent. Its JSON form is stored.
//
//json:label stored/unsent-step
type waitingStep struct {
	Step history.Event `json:"step"`
	// Rejoin says that the step is a child that still exists. The child is then asked to rejoin, and is not started.
	Rejoin bool `json:"rejoin,omitzero"`
}

// isCall reports whether a step asks for code to run and waits for the outcome.
func isCall(step history.Event) bool {
	isDetachedChild := step.Kind == history.ChildCreated && step.Detached
	return isKindOfCall(step.Kind) && !isDetachedChild
}

func isKindOfCall(k history.Kind) bool {
	return k == history.TaskScheduled || k == history.EntityCalled || k == history.ChildCreated
}

// takeStep sends what a new step asks for, unless a rewind has kept its outcome. It returns the event as the history
// will hold it. Ending is the status with which the episode ends, or "".
func (c *Checkpoint) takeStep(e history.Event, ending history.Status) history.Event {
	e.Time = c.Now
	if e.Action != nil {
		c.state.Needs = recordLevel // An earlier release would give the SDK the wrong number.
	}
	c.inheritPriority(&e)
	c.inheritQueue(&e)
	if NeedsLatestFormat(&e) {
		c.state.Needs = recordLevel // An earlier release would take the step for lost, and send it again.
	}
	if kinds.Of(e.Kind).Traced {
		e.Trace = cmp.Or(e.Trace, c.trace) // An SDK may have a span of its own.
	}
	hasOutcome := c.catchUp.matchKept(&e)
	if e.Kind == history.TaskScheduled && e.Attempt > 1 {
		e.Key = c.steps[e.FirstStep].key
	}
	isLastTimer := e.Kind == history.TimerCreated && ending != ""
	if hasOutcome || !e.Kind.IsStep() || isLastTimer {
		return e
	}
	// A reply does not wait for the end of a catch-up. It is stored only with the commit, and so only if that is safe.
	if e.Kind == history.RequestAnswered {
		c.sendReply(e)
		return e
	}

	rejoin := e.Kind == history.ChildCreated && e.Target.Incarnation != ""
	if e.Kind == history.ChildCreated && !rejoin {
		c.addressChild(&e)
	}
	c.sendOrKeep(waitingStep{e, rejoin}, ending)
	return e
}

// addressChild gives a new child its incarnation, and an ID if the code has named none.
func (c *Checkpoint) addressChild(e *history.Event) {
	id := e.Target.InstanceID
	e.Unnamed = id == ""
	if e.Unnamed {
		id = c.instance.ExecutionID + ":" + strconv.Itoa(e.Step)
	}
	e.Target = newIncarnation(id)
}

// sendOrKeep sends a new step, or keeps it among the waiting steps.
func (c *Checkpoint) sendOrKeep(u waitingStep, ending history.Status) {
	ends := ending != ""
	offAtEnd := ends && isCall(u.Step) && !u.Step.AtEnd && !u.Step.Shielded
	// In its last episode, an execution sends its waiting steps only at the end. New steps must come after
	// those.
	wouldOvertake := ends && len(c.state.WaitingSteps) > 0
	switch {
	case offAtEnd && endsWell(ending):
		// The call is never sent, and no rewind can ask for it.
	case offAtEnd, wouldOvertake, c.catchUp.active:
		c.state.WaitingSteps = append(c.state.WaitingSteps, u)
	default:
		c.sendWhenLocked(u)
	}
}

// sendWhenLocked sends a step, or has it wait until its section has the locks again that a failure has freed.
func (c *Checkpoint) sendWhenLocked(u waitingStep) {
	lock := c.state.Locks[u.Step.Section]
	// A section that ends before it has asked for its locks again need not ask at all.
	endsUnlocked := u.Step.Kind == history.LockReleased && !lock.Asked
	switch {
	case lock.Lapsed && !endsUnlocked:
		c.state.WaitingSteps = append(c.state.WaitingSteps, u)
		c.sections().askAgain(u.Step.Section)
	case u.Rejoin:
		c.askToRejoin(u.Step)
	default:
		c.SendStep(u.Step)
	}
}

// sendWaitingSteps sends those of the waiting steps that can go now. After a rewind this waits for an episode, so that
// code which no longer fits the history starts nothing.
func (c *Checkpoint) sendWaitingSteps() {
	waiting := c.state.WaitingSteps
	c.state.WaitingSteps = nil
	for _, u := range waiting {
		c.sendWhenLocked(u)
	}
}

// sendLastSteps sends what an execution has left to send as it ends, and frees its locks. If the execution has not
// ended well, only its shielded calls are sent, and a rewind knows that the others never began.
func (c *Checkpoint) sendLastSteps(status history.Status, hasCaughtUp bool) {
	// Until a catch-up is over, nothing has checked that a call is safe to send.
	sendsShielded := hasCaughtUp && status != history.Terminated
	var staying, going []waitingStep
	for _, u := range c.state.WaitingSteps {
		lacksItsLock := u.Step.Kind == history.EntityCalled && c.state.Locks[u.Step.Section].Lapsed
		goesAnyway := sendsShielded && u.Step.Shielded && !lacksItsLock
		if endsWell(status) || !kinds.GetsReply(u.Step) || goesAnyway {
			going = append(going, u)
			continue
		}
		u.Step.Payload = history.Payload{} // The history has the input.
		staying = append(staying, u)
	}
	c.state.WaitingSteps = going
	// The second round sends the steps that the first has kept back for their locks.
	for range 2 {
		c.sendWaitingSteps()
		c.sections().releaseAll()
	}
	if len(staying) > 0 {
		c.state.WaitingSteps = staying
	}
}

// SendStep sends the messages of a step. A call that is off gets its outcome at once instead.
func (c *Checkpoint) SendStep(e history.Event) {
	if c.offTimers[e.Step] {
		return
	}
	// An activity that is handed over in memory begins without a read of its caller, so the commit applies that rule.
	isOffActivity := e.Kind == history.TaskScheduled && c.Caller().CallsOff(CallOf(c.Address(), e))
	if c.offCalls[e.Step] || isOffActivity {
		c.send(c.Address(), replyTo(e, history.Event{Failure: executor.CalledOff()}))
		return
	}
	switch e.Kind {
	case history.TaskScheduled:
		c.sendActivity(e)
	case history.TimerCreated:
		m := c.NewMessage(c.Address(), history.Event{Kind: history.TimerFired, Step: e.Step, FireAt: e.FireAt})
		m.Due = e.FireAt
		c.sendMessage(m)
	case history.ChildCreated:
		start := c.childStart(e)
		c.send(e.Target, start)
		c.askForChild(start)
	case history.EventSent:
		c.send(e.Target, history.Event{Kind: history.EventRaised, Name: e.Name, Payload: e.Payload, Typed: e.Typed})
	case history.TerminationSent:
		c.send(e.Target, history.Event{Kind: history.ExecutionTerminated, Payload: e.Payload, Recursive: e.Recursive})
	case history.EntitySignaled, history.EntityCalled:
		c.sendOperation(e)
	case history.LockRequested:
		c.sections().open(e)
	case history.LockReleased:
		c.sections().release(e.Section)
	}
}

// replyTo returns the reply that gives a step an outcome. The outcome's Kind and Step are ignored.
func replyTo(step, outcome history.Event) history.Event {
	reply := history.Event{
		Kind:    kinds.Of(step.Kind).Reply,
		Time:    outcome.Time,
		Step:    step.Step,
		Payload: outcome.Payload,
		Typed:   outcome.Typed,
		Failure: outcome.Failure,
		Retried: outcome.Retried,
	}
	if outcome.Failure != nil {
		reply.Kind = kinds.Of(step.Kind).FailedReply
	}
	if step.Kind == history.TimerCreated {
		reply.FireAt = step.FireAt
	}
	if step.Kind == history.LockRequested {
		reply.Section = step.Section
	}
	return reply
}
