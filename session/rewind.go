package session

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// A rewind makes a failed execution go on as if the calls that are to blame had
// not been answered yet. What the code did after hearing of them cannot stay in
// the history, since it will now do something else. So the history is cut before
// the first of those failures, under a new execution ID, and the rest becomes a
// script, which the next turn acts out; see catchup.go.
//
// The steps that are then open are sent again. A child is asked to rejoin: to
// report to the new execution, after a rewind of its own if it has failed.

// rewinding is the plan of a rewind.
type rewinding struct {
	before []history.Event // the episodes that stay
	open   []int           // the positions in before of the steps to send again
	locks  map[string]lock // the sections that are granted and open at the cut
	script script
	// removed are the steps after the cut. Later is all else from there that still
	// counts, in order, each with the clock of the episode that played it.
	removed, later []history.Event
	// children are those that the new execution may wait for.
	children []childState
}

// childState is what a history knows of a child.
type childState struct {
	history.Address
	neverBegan, reported bool
}

// redo is a step that history holds, and that has yet to be sent.
//
//json:label stored/unsent-step
type redo struct {
	Step history.Event `json:"step"`
	// Rejoin says that the child still exists.
	Rejoin bool `json:"rejoin,omitzero"`
}

// story is a finished history, with its steps and replies looked up by number.
type story struct {
	events       []history.Event
	end          int              // the position of ExecutionCompleted; no code has seen what follows
	taken, heard map[int]int      // positions
	latest       map[int]int      // the last attempt of each call, by its first
	pauses       map[int]int      // the call of each timer of an SDK's retry policy
	decided      map[attempt]bool // the attempts that a retry policy in Go decided on
}

// attempt is one of a call's, which is known by its first step.
type attempt struct{ call, number int }

func storyOf(events []history.Event) story {
	s := story{events, len(events) - 1, map[int]int{}, map[int]int{}, map[int]int{}, sdkPauses(events), map[attempt]bool{}}
	for i, e := range events {
		switch {
		case e.Kind == history.ExecutionCompleted:
			s.end = i
		case e.Kind.Answers() != "":
			s.heard[e.Step] = i
		case e.Kind.IsStep():
			s.taken[e.Step] = i
			if e.Kind != history.TimerCreated {
				s.latest[executor.FirstStep(e)] = e.Step
			} else if e.Attempt > 1 {
				s.decided[attempt{e.FirstStep, e.Attempt}] = true
			}
		}
	}
	return s
}

// call returns the first step of the call that a step is an attempt of, or a pause in.
func (s story) call(step int) int {
	if call, isPause := s.pauses[step]; isPause {
		return call
	}
	return executor.FirstStep(s.events[s.taken[step]])
}

// retried reports whether the code decided on another attempt after a step had failed.
func (s story) retried(step int) bool {
	return s.decided[attempt{s.call(step), max(s.events[s.taken[step]].Attempt, 1) + 1}]
}

func (s story) answered(step int) bool { return s.heard[step] > 0 }

func (s story) failed(step int) bool {
	return s.answered(step) && s.events[s.heard[step]].Failure != nil
}

// episodeOf returns where the episode of a position begins.
func (s story) episodeOf(i int) int {
	for i > 0 && s.events[i].Kind != history.OrchestratorStarted {
		i--
	}
	return i
}

// blamed returns the calls that the code has blamed, and those that failed after it
// last did anything new that did not. A failure that it has moved on from stands:
// running both it and what the code did in its place could do a thing twice. An
// end that cut a rewind short does not show what the code had moved on from.
func (s story) blamed() map[int]bool {
	blamed, end := map[int]bool{}, s.events[s.end]
	for _, step := range end.Blame {
		blamed[step] = true
	}
	if s.events[s.episodeOf(s.end)].Repeated {
		return blamed
	}
	for _, e := range slices.Backward(s.events[:s.end]) {
		switch {
		case e.Kind.Answers() != "" && e.Failure != nil && s.failed(s.latest[s.call(e.Step)]):
			blamed[s.call(e.Step)] = true
		case !e.Kind.IsStep(), s.call(e.Step) != e.Step, e.Kind == history.LockReleased:
		case e.Kind == history.TimerCreated && !s.answered(e.Step):
		case e.Kind == history.TimerCreated || !s.failed(s.latest[e.Step]):
			return blamed
		}
	}
	return blamed
}

// cut returns where the first episode to remove begins.
func (s story) cut(blamed map[int]bool) int {
	first := s.end
	for step := range blamed {
		if s.answered(step) {
			first = min(first, s.heard[step])
		}
	}
	return s.episodeOf(first)
}

// child describes the latest attempt of the call of a child.
func (s story) child(e history.Event, unsent map[int]redo) childState {
	last := s.latest[executor.FirstStep(e)]
	r, isUnsent := unsent[last]
	f := s.events[s.heard[last]].Failure
	refused := s.failed(last) && (executor.IsEngines(f, executor.ChildExists) || executor.IsEngines(f, executor.NotBegun))
	return childState{s.events[s.taken[last]].Target, refused || (isUnsent && !r.Rejoin), s.answered(last)}
}

var errOpenOperation = errors.New("it failed while a call to an entity was open, and nothing shows whether that ran; restart it instead")

func planRewind(events []history.Event, pending []redo) (rewinding, error) {
	s, unsent := storyOf(slices.DeleteFunc(slices.Clone(events), isKept)), map[int]redo{}
	for _, r := range pending {
		unsent[r.Step.Step] = r
	}
	blamed := s.blamed()
	cut := s.cut(blamed)
	p := rewinding{before: s.events[:cut:cut], script: script{From: s.events[cut].Time}}
	lastEpisode := s.episodeOf(s.end)
	p.script.Repeated = cut != lastEpisode || s.events[cut].Repeated
	var clock time.Time
	for i, e := range s.events {
		stands := s.answered(e.Step) && !blamed[s.call(e.Step)]
		_, isUnsent := unsent[e.Step]
		switch kind := e.Kind; {
		case kind == history.OrchestratorStarted:
			clock = e.Time
		case kind == history.EntityCalled && !s.answered(e.Step) && !isUnsent:
			return rewinding{}, errOpenOperation
		case kind.IsStep() && e.Attempt > 1 && blamed[e.FirstStep] && i >= cut: // the retries begin anew
		case kind.IsStep():
			if kind == history.ChildCreated && !e.Detached && !stands {
				child := s.child(e, unsent)
				p.children, s.events[i].Target = append(p.children, child), child.Address // earlier attempts have been replaced
			}
			if i < cut {
				p.stay(i, stands)
			} else if stands || (kind != history.TimerCreated && kind != history.LockRequested && kind != history.LockReleased) {
				p.removed = append(p.removed, s.events[i])
			}
		case i < cut, kind.Answers() != "" && !stands:
		case kind == history.ExecutionRewound:
			p.later = append(p.later, e)
		case kind.Answers() != "", kind == history.EventRaised, kind == history.CancelRequested, kind == history.PatchMarked:
			if i < s.end {
				e.Time = clock
			} else if kind == history.EventRaised {
				// The script is sorted by time, and the clocks of the senders must not change the order of arrival.
				clock = ids.Later(clock, e.Time)
				e.Time = clock
			}
			// The code may have ended before it came to a failure in its last episode, and so have decided nothing.
			if i < s.end && e.Failure != nil && (i < lastEpisode || s.retried(e.Step)) {
				e.Retried = new(s.retried(e.Step))
			}
			p.later = append(p.later, e)
		}
	}
	p.noteCut(s.events[cut:], s.end-cut)
	return p, nil
}

// noteCut keeps in the script what a rehearsal needs. End is the position of the end among the events that are cut.
func (p *rewinding) noteCut(events []history.Event, end int) {
	p.script.Cut = slices.Clone(events[:end])
	for i, e := range p.script.Cut {
		if e.Kind.IsStep() {
			p.script.Cut[i].Payload = history.Payload{}
		}
	}
	// The replay of the last episode needs to know which events it passed over.
	for _, e := range events[end:] {
		if e.Kind == history.OrchestratorCompleted && end > 0 {
			p.script.Cut[end-1].PassedOver = e.PassedOver
		}
	}
	for _, e := range p.removed {
		p.script.Kept = append(p.script.Kept, e.Step)
	}
}

func isKept(e history.Event) bool { return e.Kind == history.StepKept }

// stay takes note of a step before the cut. Stands says that it has an outcome, which does.
func (p *rewinding) stay(i int, stands bool) {
	switch e := p.before[i]; {
	case e.Kind == history.LockReleased:
		delete(p.locks, e.Section)
		p.open = slices.DeleteFunc(p.open, func(j int) bool {
			return p.before[j].Kind == history.LockRequested && p.before[j].Section == e.Section
		})
	case !getsReply(e):
	case !stands:
		p.open = append(p.open, i)
	default:
		noteLapsed(&p.locks, e)
	}
}

// rewind carries out a plan whose removed steps have their digests. Gone holds
// the incarnations of the children that must start afresh.
func (c *checkpoint) rewind(p rewinding, gone map[string]bool, request history.Event) {
	old, unused := c.inst.ExecutionID, c.unused()
	c.wipe()
	n, in := &c.notes, &c.inst
	n.Seed, n.Forced, n.Locks, n.Redo, n.Awaits, c.clock = cmp.Or(n.Seed, old), request.Forced, p.locks, nil, nil, time.Time{}
	in.Status, in.ExecutionID, in.Output, in.Failure, in.FinishedAt = history.Running, ids.New(), history.Payload{}, nil, time.Time{}

	for i := range p.before {
		switch e := &p.before[i]; e.Kind {
		case history.ExecutionStarted:
			e.Target, e.Key = c.address(), n.Seed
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
		e.BeginBy = time.Time{} // It may have begun in time before the failure.
		n.Redo = append(n.Redo, redo{*e, rejoin})
	}

	p.later = append(p.later, history.Event{Kind: history.ExecutionRewound, Time: c.now, Payload: request.Payload, Forced: request.Forced})
	held := p.write(old, gone, unused)
	p.script.Length, n.Script = len(held), &p.script
	c.events, c.length = p.before, len(p.before)
	c.holdAndWake(held)
	c.index(c.events)
	n.CalledOff = rangesOf(c.offCalls)
	for _, e := range c.events {
		n.Bytes += size(e)
	}
}

// revive makes a child that was called off before it began pending again, for a parent that has been rewound.
func (c *checkpoint) revive(past []history.Event) {
	raised := slices.DeleteFunc(past, func(e history.Event) bool { return e.Kind != history.EventRaised })
	c.wipe()
	in := &c.inst
	in.Status, in.Failure, in.FinishedAt, in.CancelRequested, c.clock = history.Pending, nil, time.Time{}, false, time.Time{}
	for _, e := range raised {
		c.notes.Bytes += size(e)
	}
	c.holdAndWake(raised)
}
