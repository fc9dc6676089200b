package task

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// recorded is what the code must know of the episode that it is replaying, before it gets there.
type recorded struct {
	replaying bool
	timers    map[int]history.Event // by step
	// passedOver holds the positions of the raised events that the code went on without.
	passedOver map[int]bool
}

func recordedIn(episode []history.Event) recorded {
	r := recorded{replaying: true, timers: map[int]history.Event{}, passedOver: map[int]bool{}}
	for _, e := range episode {
		if e.Kind == history.TimerCreated {
			r.timers[e.Step] = e
		}
		for _, position := range e.PassedOver {
			r.passedOver[position] = true
		}
	}
	return r
}

// recordedRetry reports whether the history has the next step as the pause before an attempt
// of a call. Known is false in a new episode, and where the history cannot tell.
func (c *call) recordedRetry(attempt int) (retried, known bool) {
	x := c.x
	timer, found := x.recorded.timers[x.steps]
	// Without an incarnation, the history is the Durable Task Framework's, which marks no pause, or is from
	// an export that names no first step.
	incomplete := !x.strict && x.start.Target.Incarnation == ""
	sameCall := timer.FirstStep == executor.FirstStep(c.step) || (incomplete && timer.Name == c.step.Name)
	if found && timer.Attempt == attempt && sameCall {
		c.pausesAreMarked = true
		return true, true
	}
	return false, x.recorded.replaying && (!found || !incomplete || c.pausesAreMarked)
}

// Replay implements [executor.Execution].
func (x *execution) Replay(episode []history.Event) error {
	return x.replay(episode, func(history.Event) {})
}

// Rehearse implements [executor.Rehearser].
func (x *execution) Rehearse(episode []history.Event) (matched, extra []history.Event, err error) {
	err = x.replay(episode, func(taken history.Event) { matched = append(matched, taken) })
	if err != nil {
		return matched, x.fresh, cmp.Or(x.obstacle(), x.patches.checkKnown(episode), err)
	}
	return matched, nil, nil
}

// FillResults implements [executor.Rehearser].
func (x *execution) FillResults() { x.fillsResults = true }

// replay plays a recorded episode, and calls matched with each step that the code takes as it did then.
func (x *execution) replay(episode []history.Event, matched func(history.Event)) error {
	x.recorded = recordedIn(episode)
	defer func() { x.recorded = recorded{} }()
	x.preview(episode)
	var end *history.Event
	for _, e := range episode {
		if err := x.obstacle(); err != nil {
			return err
		}
		switch {
		case e.Kind == history.ExecutionCompleted:
			end = &e
		case e.Kind.IsStep(), e.Kind == history.OrchestratorCompleted:
			taken := x.fresh
			if expected, actual := x.match(e, end); expected != actual {
				return fmt.Errorf("replay mismatch at step %d (history event %d): the history has %s, but the code %s",
					x.steps-len(x.fresh), x.played, expected, actual)
			}
			if e.Kind.IsStep() {
				matched(taken[0])
			}
		}
		for _, step := range e.CalledOff {
			delete(x.calledOff, step)
		}
		x.play(e)
	}
	return cmp.Or(x.obstacle(), x.patches.checkKnown(episode))
}

// match compares a recorded step, or the close of an episode that had this end,
// with what the code did. It describes both, unless they agree.
func (x *execution) match(recorded history.Event, end *history.Event) (expected, actual string) {
	switch {
	case len(x.fresh) > 0:
		actual = departure(x.fresh[0], recorded)
		if actual == "" {
			x.fresh = x.fresh[1:]
			return "", ""
		}
	case !recorded.Kind.IsStep() && statusOf(x.end) == statusOf(end):
		return "", ""
	case x.end == nil:
		actual = "waits"
	case x.end.Failure != nil:
		// Not its text, which may quote a payload: this reason is logged.
		actual = "fails (" + x.end.Failure.Type + ")"
	case x.end.Status == history.ContinuedAsNew:
		actual = "continues as new"
	default:
		actual = "returns"
	}
	switch {
	case recorded.Kind.IsStep():
		return describe(recorded), actual
	case end != nil:
		return "its end as " + string(end.Status), actual
	default:
		return "a wait", actual
	}
}

func statusOf(end *history.Event) history.Status {
	if end == nil {
		return history.Running
	}
	return end.Status
}

// departure says what the code does by taking a step, unless it is the recorded one.
func departure(taken, recorded history.Event) string {
	switch id := taken.Target.InstanceID; {
	case taken.Kind != recorded.Kind || taken.Step != recorded.Step || taken.Detached != recorded.Detached,
		taken.Kind != history.TimerCreated && taken.Name != recorded.Name,
		!slices.Equal(taken.Entities, recorded.Entities):
		return "asks for " + describe(taken)
	case id != "" && id != recorded.Target.InstanceID:
		return fmt.Sprintf("gives it the ID %q in place of %q", id, recorded.Target.InstanceID)
	default:
		return ""
	}
}

func describe(step history.Event) string {
	switch step.Kind {
	case history.TaskScheduled:
		return "activity " + step.Name
	case history.ChildCreated:
		if step.Detached {
			return "the start of " + step.Name
		}
		return "child " + step.Name
	case history.EventSent:
		return "the sending of event " + step.Name
	case history.EntitySignaled:
		return "signal " + step.Name + " to " + step.Target.InstanceID
	case history.EntityCalled:
		return "operation " + step.Name + " of " + step.Target.InstanceID
	case history.LockRequested:
		return fmt.Sprintf("a lock on %.200s", strings.Join(step.Entities, ", "))
	case history.LockReleased:
		return "an unlock"
	default:
		return "a timer"
	}
}
