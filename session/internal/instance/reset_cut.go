package instance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
)

// resetCut divides a history at the step that a reset goes back to.
//
// A call is before the cut if its first attempt is. All its attempts and their outcomes are then retained, wherever
// they are.
type resetCut struct {
	// whole is the history as it is, and retained is what the reset leaves of it. Both have the same events up to the
	// step of the cut. After that step, retained has only the end of its episode, and later events that still count.
	whole, retained indexedHistory
	// position is that of the step, and episode is the position at which its episode begins.
	position, episode int

	// cancel is the request to cancel from before the cut, or nil. DropsCancel says that the only one came later.
	cancel      *history.Event
	dropsCancel bool
	// neverBegan holds the steps before the cut that were called off before they began, and are to be sent again.
	neverBegan map[int]bool
	// droppedRequests counts the requests after the cut that have had their replies.
	droppedRequests int
	// droppedKept holds the steps that an earlier rewind has kept, and that the code has not taken again.
	droppedKept []history.Event
	// earlier is set if the code has not caught up on an earlier reset. Whole then ends at that reset's cut.
	earlier *resetCatchUp
	// calledOffIn holds, by step, the position at which the episode begins that has given up on it.
	calledOffIn map[int]int
}

// isResetDue reports whether the instance has been reset, and has had no episode since.
func (r *Record) isResetDue() bool { return r.state.CatchUp != nil && r.state.CatchUp.isOfReset() }

// historyToReset returns the played and the held events. If a reset has not been caught up on, the history has the
// episode of its cut again. So an operator can correct a reset whose code has stalled.
func (r *Record) historyToReset(past []history.Event) []history.Event {
	rest := r.held
	if r.isResetDue() {
		plan := r.state.CatchUp
		rest = slices.Concat(plan.Cut, r.held[plan.Length:])
	}
	return slices.DeleteFunc(slices.Concat(past, rest), isKept)
}

// FindStep returns the step that a text names, by its number or by its name. It fails with limit.ErrInvalid.
func (r *Record) FindStep(past []history.Event, text string) (int, error) {
	if number, err := strconv.Atoi(text); err == nil {
		return number, nil
	}
	h := indexHistory(r.historyToReset(past))
	var numbers []string
	step := 0
	for _, e := range h.events {
		if e.Kind.IsStep() && text != "" && e.Name == text && h.callOf(e.Step) == e.Step {
			step = e.Step
			numbers = append(numbers, strconv.Itoa(step))
		}
	}
	const mostShown = 10
	switch {
	case len(numbers) == 0:
		return 0, limit.Refuse(fmt.Sprintf("it has no step named %.60q; %s", text, seeHistory))
	case len(numbers) == 1:
		return step, nil
	case len(numbers) > mostShown:
		numbers = append(numbers[:mostShown], "…")
	}
	return 0, limit.Refuse(fmt.Sprintf(
		"steps %s are all named %.60q; give the number of one", strings.Join(numbers, ", "), text))
}

const seeHistory = "its history has the numbers and names of the steps of its current execution"

// cutBefore cuts the history before a step.
func (r *Record) cutBefore(past []history.Event, step int) (resetCut, error) {
	h := indexHistory(r.historyToReset(past))
	if len(h.stepAt) == 0 {
		return resetCut{}, notResettable(
			"its current execution has taken no step; to run it from the top, end it and restart it")
	}
	position := slices.IndexFunc(h.events, func(e history.Event) bool { return e.Kind.IsStep() && e.Step == step })
	if position < 0 {
		return resetCut{}, limit.Refuse(fmt.Sprintf("it has no step %d; %s", step, seeHistory))
	}
	if call := h.callOf(step); call != step {
		return resetCut{}, limit.Refuse(fmt.Sprintf(
			"step %d belongs to a retry of step %d; reset it to step %[2]d", step, call))
	}

	cut := resetCut{whole: h, position: position, episode: h.episodeStart(position)}
	if cancel, found := findCancel(h.events[:position]); found {
		cut.cancel = &cancel
	}
	cut.dropsCancel = r.instance.CancelRequested && cut.cancel == nil
	if r.isResetDue() {
		cut.earlier = r.state.CatchUp.Reset
	} else {
		cut.droppedKept = r.unusedKept()
	}
	episode := 0
	for i, e := range h.events {
		if e.Kind == history.OrchestratorStarted {
			episode = i
		}
		for _, off := range e.CalledOff {
			lazy.Put(&cut.calledOffIn, off, episode)
		}
	}
	cut.retain(r.IsRequestOpen)
	return cut, nil
}

// isBefore reports whether a step belongs to a call before the cut.
func (c *resetCut) isBefore(step int) bool {
	_, isKnown := c.whole.stepAt[step]
	return isKnown && c.whole.stepAt[c.whole.callOf(step)] < c.position
}

// retain fills in what the reset leaves of the history.
func (c *resetCut) retain(isRequestOpen func(id string) bool) {
	events := slices.Clone(c.whole.events[:c.position+1])
	// The rehearsal replays the episode of the cut, and needs none of the payloads that only the episode has.
	for position := c.episode; position <= c.position; position++ {
		e := &events[position]
		isKeptStep := e.Kind.IsStep() && position < c.position
		if !isKeptStep && e.Kind != history.ExecutionStarted && !c.arrivesAgain(position) {
			e.Payload = history.Payload{}
		}
	}

	var later []history.Event
	hasClosed := false
	for _, e := range c.whole.events[c.position+1:] {
		switch {
		case e.Kind == history.PatchMarked && !hasClosed:
			events = append(events, e)
		case e.Kind == history.OrchestratorCompleted && !hasClosed:
			events = append(events, history.Event{Kind: e.Kind, Time: e.Time, PassedOver: e.PassedOver})
			hasClosed = true
		case e.Kind == history.RequestReceived && !isRequestOpen(e.RequestID):
			c.droppedRequests++
		case staysUnread(e), e.Kind.IsStep() && c.isBefore(e.Step):
			later = append(later, e)
		case e.Kind.Answers() == "" || !c.isBefore(e.Step):
		case !c.wasStoppedLater(e):
			later = append(later, e)
		case executor.IsEngineFailure(e.Failure, executor.NotBegun):
			lazy.Put(&c.neverBegan, e.Step, true)
		}
	}
	c.retained = indexHistory(append(events, later...))
}

// wasStoppedLater reports whether a reply after the cut says that its call has never begun, or that a cancel which the
// reset takes back has stopped it. The reset forgets such a reply, so the call is open again.
func (c *resetCut) wasStoppedLater(reply history.Event) bool {
	if reply.Failure == nil || !reply.Failure.Is(executor.Canceled) || c.whole.wasRetried(reply.Step) {
		return false
	}
	isReachedByCancel := reply.Kind != history.EntityFailed && !c.whole.step(reply.Step).Shielded
	return executor.IsEngineFailure(reply.Failure, executor.NotBegun) || (c.dropsCancel && isReachedByCancel)
}

// arrivesAgain reports whether the catch-up plays an event that the episode of the cut had before its steps.
func (c *resetCut) arrivesAgain(position int) bool {
	e := c.whole.events[position]
	if e.Kind == history.RequestReceived {
		return !c.whole.passedOver[position+1] // The code counts positions from 1.
	}
	return staysUnread(e) || marksCut(e) || e.Kind.Answers() != "" || e.Kind == history.CancelRequested
}

// isPlayedAgain reports whether the catch-up plays a retained event from the episode of the cut on, which is no step.
// It plays no patch, since the code decides those anew.
func (c *resetCut) isPlayedAgain(position int) bool {
	if position < c.position {
		return c.arrivesAgain(position)
	}
	e := c.retained.events[position]
	return staysUnread(e) || e.Kind.Answers() != ""
}

// withRetryDecided returns a retained event. On a failure it notes what the retry policy had decided, where kept steps
// rest on that decision.
func (c *resetCut) withRetryDecided(position int) history.Event {
	e := c.retained.events[position]
	if e.Kind.Answers() == "" || e.Failure == nil {
		return e
	}
	retried := c.retained.wasRetried(e.Step)
	if retried || position < c.position {
		e.Retried = new(retried)
	}
	return e
}

// keepsClock reports whether the episode of the cut must run again at its old time, because it has kept steps whose
// inputs may depend on that time.
func (c *resetCut) keepsClock() bool {
	return slices.ContainsFunc(c.whole.events[c.episode:c.position], func(e history.Event) bool {
		return e.Kind.IsStep() && e.Kind != history.LockReleased && e.Attempt <= 1
	})
}

// isOpen reports whether a call before the cut has yet to get its last outcome after the reset.
func (c *resetCut) isOpen(call history.Event) bool {
	h := c.retained
	last := h.lastStepOf(call)
	return !h.isAnswered(last) || h.wasRetried(last)
}

// wasCalledOffBefore reports whether the code has given up on a step before the cut. The history does not say
// where in an episode that has happened. All of the episode of the cut counts, since the code runs through that again.
func (c *resetCut) wasCalledOffBefore(step int) bool {
	episode, wasCalledOff := c.calledOffIn[step]
	return wasCalledOff && episode <= c.episode
}

// isEarlierCut reports whether a step is the one before which an earlier reset has cut. If the step is a child, that
// reset has terminated it already.
func (c *resetCut) isEarlierCut(step int) bool { return c.earlier != nil && c.earlier.Step == step }

// hasSucceeded reports whether a call has succeeded, or a one-way message has been taken.
func (c *resetCut) hasSucceeded(first history.Event) bool {
	if c.isEarlierCut(first.Step) {
		return c.earlier.Succeeded
	}
	last := c.whole.lastStepOf(first)
	return !kinds.GetsReply(first) || (c.whole.isAnswered(last) && c.whole.failureOf(last) == nil)
}

// abandonedChildren returns the children after the cut that may still be running.
func (c *resetCut) abandonedChildren() (children []history.Address) {
	for _, e := range c.whole.events[c.position:] {
		isOpenChild := e.Kind == history.ChildCreated && !e.Detached && !c.whole.isAnswered(e.Step)
		if isOpenChild && !c.isBefore(e.Step) && !c.isEarlierCut(e.Step) {
			children = append(children, e.Target)
		}
	}
	for _, kept := range c.droppedKept {
		if kept.Status == "" && kept.Target.InstanceID != "" {
			children = append(children, kept.Target)
		}
	}
	return children
}
