package instance

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
)

// historyIndex is what the rules need to know of a history, so that its events need not stay in memory.
type historyIndex struct {
	steps     map[int]step
	openSteps int
	// openCalls counts the open steps that are activities, children or operations.
	openCalls int
	// offCalls and offTimers hold the open steps that the code has given up on.
	offCalls, offTimers map[int]bool
	// kept holds, by digest, the StepKept events that no step has used up. See rewind_catchup.go.
	kept map[string][]history.Event
	// openChildren holds the open steps that are children, by the incarnation of the child.
	openChildren map[string]int
	// hasChildren says that the history lists a child.
	hasChildren bool
	// clock is the orchestration's time in its last episode.
	clock time.Time
}

// step is something that the orchestration has asked for.
type step struct {
	kind history.Kind
	// open says that the step gets a reply, and has not had it.
	open     bool
	shielded bool
	// outlastsEnd says that the end of the execution does not call the step off.
	outlastsEnd bool
	// target is the child or the entity, while the step is open.
	target *history.Address
	// fireAt is the time of a timer, in Unix milliseconds.
	fireAt int64
	// key is the idempotency key of an activity, if a rewind has fixed that.
	key string
	// firstStep is the step of the call's first attempt.
	firstStep int
	// queue and limit are those of an activity, while the step is open.
	queue string
	limit *history.LimitKey
}

// IsOpen reports whether a step of the current execution waits for its reply.
func (h *historyIndex) IsOpen(step int) bool { return h.steps[step].open }

// activityKey returns the idempotency key of an activity of the current execution.
func (r *Record) activityKey(s step) string {
	return executor.ActivityKey(r.instance.ExecutionID, history.Event{Key: s.key, Step: s.firstStep})
}

// index takes note of events that have joined the history.
func (h *historyIndex) index(events []history.Event) {
	for i := range events {
		e := &events[i]
		switch {
		case e.Kind == history.OrchestratorStarted:
			h.clock = e.Time
		case e.Kind.IsStep():
			h.indexStep(e)
		case e.Kind.Answers() != "" && h.IsOpen(e.Step):
			h.indexReply(e)
		}
		for _, n := range e.CalledOff {
			if s := h.steps[n]; s.open {
				h.markCalledOff(n, s.kind)
			}
		}
		if isKept(*e) {
			h.addKept(*e)
		} else {
			h.useKept(e.Digest)
		}
	}
}

func (h *historyIndex) indexStep(e *history.Event) {
	s := step{
		kind:        e.Kind,
		open:        kinds.GetsReply(*e),
		shielded:    e.Shielded,
		outlastsEnd: e.Shielded || e.AtEnd,
		key:         e.Key,
		firstStep:   executor.FirstStep(*e),
	}
	if s.open {
		h.openSteps++
	}
	if s.open && isKindOfCall(e.Kind) {
		h.openCalls++
	}
	switch {
	case e.Kind == history.TaskScheduled:
		s.queue = e.Queue
		s.limit = e.Limit
	case e.Kind == history.TimerCreated:
		s.fireAt = e.FireAt.UnixMilli()
	case e.Kind == history.EntityCalled:
		s.target = new(e.Target)
	case e.Kind == history.ChildCreated && s.open:
		s.target = new(e.Target)
		h.hasChildren = true
		lazy.Put(&h.openChildren, e.Target.Incarnation, e.Step)
	}
	lazy.Put(&h.steps, e.Step, s)
}

func (h *historyIndex) indexReply(e *history.Event) {
	open := h.steps[e.Step]
	h.steps[e.Step] = step{kind: e.Kind.Answers(), key: open.key, firstStep: open.firstStep}
	h.openSteps--
	if isKindOfCall(open.kind) {
		h.openCalls--
	}
	if open.kind == history.ChildCreated {
		delete(h.openChildren, open.target.Incarnation)
	}
	delete(h.offCalls, e.Step)
	delete(h.offTimers, e.Step)
}

// markCalledOff notes that the code has given up on a step of this kind, and reports whether that is news.
func (h *historyIndex) markCalledOff(step int, kind history.Kind) bool {
	marks := &h.offCalls
	if kind == history.TimerCreated {
		marks = &h.offTimers
	}
	known := (*marks)[step]
	lazy.Put(marks, step, true)
	return !known
}

func isKept(e history.Event) bool { return e.Kind == history.StepKept }

func (h *historyIndex) addKept(e history.Event) {
	lazy.Put(&h.kept, e.Digest, append(h.kept[e.Digest], e))
}

// useKept removes the first kept step with this digest, if there is one.
func (h *historyIndex) useKept(digest string) {
	if left := h.kept[digest]; len(left) > 1 {
		h.kept[digest] = left[1:]
	} else {
		delete(h.kept, digest)
	}
}

// unusedKept returns the kept steps that the code has not taken.
func (h *historyIndex) unusedKept() (events []history.Event) {
	for _, digest := range slices.Sorted(maps.Keys(h.kept)) {
		events = append(events, h.kept[digest]...)
	}
	return events
}

// stepsInOrder returns the numbers of all the steps.
func (h *historyIndex) stepsInOrder() []int { return slices.Sorted(maps.Keys(h.steps)) }
