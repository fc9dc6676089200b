package session

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// A rewind makes a failed execution go on as if the calls that are to blame had
// not been answered yet. What the code did after hearing of them cannot stay in
// the history, since it will now do something else. So the history is cut before
// the first of those failures, under a new execution ID, and of the rest:
//
//   - what arrived is held, to be played again, but for those failures;
//   - each step becomes a StepKept event. When the code takes the same step with
//     the same input, it gets the kept outcome and nothing is sent. Timers and
//     locks are not kept.
//
// The steps that are then open are sent again. A child is asked to rejoin: to
// report to the new execution, after a rewind of its own if it has failed.

// rewinding is the plan of a rewind.
type rewinding struct {
	before  []history.Event // the episodes that stay
	arrived []history.Event // what is played again
	open    []int           // the positions in before of the steps to send again
	// removed are the steps after the cut, and outcomes those of them that stand, by step.
	removed  []history.Event
	outcomes map[int]history.Event
}

// redo is a step to send again.
type redo struct {
	Step history.Event `json:"step"`
	// Rejoin says that the child still exists.
	Rejoin bool `json:"rejoin,omitzero"`
}

// story is a finished history, with its steps and replies looked up by number.
type story struct {
	events       []history.Event
	taken, heard map[int]int // positions
	latest       map[int]int // the last attempt of each call, by its first
}

func storyOf(events []history.Event) story {
	s := story{events, map[int]int{}, map[int]int{}, map[int]int{}}
	for i, e := range events {
		if e.Kind.Answers() != "" {
			s.heard[e.Step] = i
		} else if e.Kind.IsStep() {
			if s.taken[e.Step] = i; e.Kind != history.TimerCreated {
				s.latest[executor.FirstStep(e)] = e.Step
			}
		}
	}
	return s
}

// call returns the first step of the call that a step is an attempt of, or a pause in.
func (s story) call(step int) int { return executor.FirstStep(s.events[s.taken[step]]) }

func (s story) answered(step int) bool { return s.heard[step] > 0 }

func (s story) failed(step int) bool {
	return s.answered(step) && s.events[s.heard[step]].Failure != nil
}

// blamed returns the calls that the code has blamed, and those that failed after it
// last did anything new that did not. A failure that it has moved on from stands:
// running both it and what the code did in its place could do a thing twice.
func (s story) blamed() map[int]bool {
	blamed := map[int]bool{}
	for _, e := range slices.Backward(s.events) {
		switch {
		case e.Kind == history.ExecutionCompleted:
			for _, step := range e.Blame {
				blamed[step] = true
			}
		case e.Kind.Answers() != "" && e.Failure != nil && s.failed(s.latest[s.call(e.Step)]):
			blamed[s.call(e.Step)] = true
		case !e.Kind.IsStep(), e.Attempt > 1, e.Kind == history.LockReleased:
		case e.Kind == history.TimerCreated && !s.answered(e.Step):
		case e.Kind == history.TimerCreated || !s.failed(s.latest[e.Step]):
			return blamed
		}
	}
	return blamed
}

// cut returns where the first episode to remove begins. No lock may be open there, since all have been released.
func (s story) cut(blamed map[int]bool) int {
	episodeOf := func(i int) int {
		for i > 0 && s.events[i].Kind != history.OrchestratorStarted {
			i--
		}
		return i
	}
	first := len(s.events) - 1
	for step := range blamed {
		if s.answered(step) {
			first = min(first, s.heard[step])
		}
	}
	cut, released := episodeOf(first), map[string]int{}
	for i, e := range slices.Backward(s.events) {
		if at, ok := released[e.Section]; e.Kind == history.LockRequested && i < cut && (!ok || at >= cut) {
			cut = episodeOf(i)
		} else if e.Kind == history.LockReleased {
			released[e.Section] = i
		}
	}
	return cut
}

var errOpenOperation = errors.New("it failed while a call to an entity was open, and nothing shows whether that ran; restart it instead")

func planRewind(events []history.Event) (rewinding, error) {
	s := storyOf(slices.DeleteFunc(slices.Clone(events), func(e history.Event) bool { return e.Kind == history.StepKept }))
	blamed := s.blamed()
	cut := s.cut(blamed)
	p := rewinding{before: s.events[:cut:cut], outcomes: map[int]history.Event{}}
	for i, e := range s.events {
		switch kind := e.Kind; {
		case kind == history.EntityCalled && !s.answered(e.Step):
			return rewinding{}, errOpenOperation
		case kind == history.LockRequested || kind == history.LockReleased || kind == history.LockGranted:
		case kind.IsStep():
			if kind == history.ChildCreated && blamed[e.Step] {
				s.events[i].Target = s.events[s.taken[s.latest[e.Step]]].Target // the earlier ones may have been replaced
			}
			if i < cut && getsReply(e) && (!s.answered(e.Step) || blamed[e.Step]) {
				p.open = append(p.open, i)
			} else if i >= cut && kind != history.TimerCreated && (e.Attempt <= 1 || !blamed[e.FirstStep]) {
				p.removed = append(p.removed, s.events[i])
			}
		case i < cut, kind.Answers() != "" && blamed[s.call(e.Step)]:
		case kind.Answers() != "" && s.taken[e.Step] >= cut:
			p.outcomes[e.Step] = e
		case kind.Answers() != "", kind == history.EventRaised, kind == history.CancelRequested, kind == history.ExecutionRewound:
			p.arrived = append(p.arrived, e)
		}
	}
	return p, nil
}

// children returns those that the new execution may wait for.
func (p rewinding) children() (children []history.Address) {
	for _, i := range p.open {
		if e := p.before[i]; e.Kind == history.ChildCreated {
			children = append(children, e.Target)
		}
	}
	for _, e := range p.removed {
		if _, stands := p.outcomes[e.Step]; e.Kind == history.ChildCreated && !e.Detached && !stands {
			children = append(children, e.Target)
		}
	}
	return children
}

// rewind carries out a plan whose removed steps have their digests. Gone holds
// the incarnations of the children that must start afresh.
func (c *checkpoint) rewind(p rewinding, gone map[string]bool, request history.Event) {
	old, unused := c.inst.ExecutionID, c.kept
	c.wipe()
	c.notes.Seed, c.notes.Awaits = cmp.Or(c.notes.Seed, old), nil
	in := &c.inst
	in.Status, in.ExecutionID, in.Output, in.Failure, in.FinishedAt = history.Running, ids.New(), history.Payload{}, nil, time.Time{}

	for i := range p.before {
		switch e := &p.before[i]; e.Kind {
		case history.ExecutionStarted:
			e.Target, e.Key = c.address(), c.notes.Seed
		case history.TaskScheduled:
			e.Key = executor.ActivityKey(old, *e)
		}
	}
	for _, i := range p.open {
		e := &p.before[i]
		rejoin := e.Kind == history.ChildCreated && !gone[e.Target.Incarnation]
		if e.Kind == history.ChildCreated && !rejoin {
			e.Target = newRun(e.Target.InstanceID)
		}
		c.notes.Redo = append(c.notes.Redo, redo{*e, rejoin})
	}

	held := []history.Event{{Kind: history.ExecutionRewound, Time: c.now, Payload: request.Payload}}
	for _, e := range p.removed {
		kept := history.Event{Kind: history.StepKept, Time: e.Time, Name: e.Name, Digest: e.Digest}
		if e.Kind == history.TaskScheduled {
			kept.Key = executor.ActivityKey(old, e)
		} else if e.Kind == history.ChildCreated && !gone[e.Target.Incarnation] {
			kept.Target = e.Target
		}
		if outcome, stands := p.outcomes[e.Step]; outcome.Failure != nil {
			kept.Status, kept.Failure = history.Failed, outcome.Failure
		} else if stands || !getsReply(e) {
			kept.Status, kept.Payload = history.Completed, outcome.Payload
		}
		held = append(held, kept)
	}
	for _, digest := range slices.Sorted(maps.Keys(unused)) {
		held = append(held, unused[digest]...)
	}
	held = append(held, p.arrived...)

	c.events, c.length = p.before, len(p.before)
	c.holdAndWake(held)
	c.index(c.events)
	for _, e := range c.events {
		c.notes.Bytes += size(e)
	}
}

// digest is the same for steps that ask for the same thing. The step's payload must be text.
func digest(e history.Event) string {
	target := e.Target.InstanceID
	if execution, ok := strings.CutSuffix(target, childSuffix(e.Step)); ok && e.Target.Incarnation != "" && len(execution) == len(e.Target.Incarnation) {
		target = "" // the engine made it up
	}
	return ids.Derive(string(e.Kind), e.Name, target, strconv.Itoa(e.Attempt), strconv.FormatBool(e.Detached), e.Payload.Text())
}

// recall finds what a rewind has kept of a new step, and gives the step its identity.
func (c *checkpoint) recall(e *history.Event) (kept history.Event, found bool) {
	if len(c.kept) == 0 || !e.Kind.IsStep() {
		return kept, false
	}
	candidates := c.kept[digest(*e)]
	if len(candidates) == 0 {
		return kept, false
	}
	kept = candidates[0]
	e.Digest, e.Key, e.Target = kept.Digest, kept.Key, cmp.Or(kept.Target, e.Target)
	return kept, true
}

// answerFrom returns the reply, if any, that a kept outcome gives a step.
func answerFrom(kept, step history.Event) []history.Event {
	kinds, ok := map[history.Kind][2]history.Kind{
		history.TaskScheduled: {history.TaskCompleted, history.TaskFailed},
		history.ChildCreated:  {history.ChildCompleted, history.ChildFailed},
		history.EntityCalled:  {history.EntityCompleted, history.EntityFailed},
	}[step.Kind]
	if !ok || step.Detached {
		return nil
	}
	reply := history.Event{Kind: kinds[0], Time: step.Time, Step: step.Step, Payload: kept.Payload, Failure: kept.Failure}
	if kept.Failure != nil {
		reply.Kind = kinds[1]
	}
	return []history.Event{reply}
}

// resend sends the steps that a rewind has reopened. That waits for an episode,
// so that code which no longer fits the history starts nothing.
func (c *checkpoint) resend() {
	for _, r := range c.notes.Redo {
		if r.Rejoin {
			c.rejoin(r.Step)
		} else {
			c.dispatch(r.Step)
		}
	}
	c.notes.Redo = nil
}

func (c *checkpoint) rejoin(child history.Event) {
	m := c.message(history.Address{InstanceID: child.Target.InstanceID, Incarnation: child.Target.Incarnation},
		history.Event{Kind: history.ExecutionRewound, Parent: c.parentOf(child), Payload: history.TextPayload("its parent was rewound")})
	m.Event.Time = c.inst.UpdatedAt // which, unlike the clock, always rises
	c.send = append(c.send, m)
}
