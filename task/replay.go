package task

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// Replay implements [executor.Execution].
func (x *execution) Replay(episode []history.Event) error {
	x.preview(episode)
	var end *history.Event
	for _, e := range episode {
		switch {
		case e.Kind == history.ExecutionCompleted:
			end = &e
		case e.Kind.IsStep(), e.Kind == history.OrchestratorCompleted:
			if expected, actual := x.match(e, end); expected != actual {
				return fmt.Errorf("replay mismatch at step %d (history event %d): the history has %s, but the code %s",
					x.steps-len(x.fresh), x.played, expected, actual)
			}
		}
		x.play(e)
	}
	return nil
}

// match compares a recorded step, or the close of an episode that had this end,
// with what the code did. It describes both, unless they agree.
func (x *execution) match(recorded history.Event, end *history.Event) (expected, actual string) {
	switch {
	case len(x.fresh) > 0:
		if actual = departure(x.fresh[0], recorded); actual == "" {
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

// Patched makes a small change safe for live instances:
//
//	if ctx.Patched("check-fraud") {
//		// the new steps
//	}
//
// It returns false in an execution that passed this point before the patch was
// deployed, and true in any other. Within an execution its answer for a name never
// changes. Once no live instance has had false, remove the check and the old way.
func (c *Context) Patched(name string) bool {
	if err := limit.CheckName("patch name", name); err != nil {
		panic(err)
	}
	p := &c.x.patches
	if p.decide(name, c.x.live) && c.x.live {
		p.fresh = append(p.fresh, history.Event{Kind: history.PatchMarked, Name: name})
	}
	return p.answers[name]
}

// patches are an execution's answers to Patched. Their marks have no step
// numbers, so that removing a check shifts no step.
type patches struct {
	answers map[string]bool
	fresh   []history.Event // marks that history does not hold yet
}

// decide gives a name its answer unless it has one, and reports whether it did.
func (p *patches) decide(name string, answer bool) bool {
	if _, decided := p.answers[name]; decided {
		return false
	}
	if p.answers == nil {
		p.answers = map[string]bool{}
	}
	p.answers[name] = answer
	return true
}
