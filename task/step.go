package task

import (
	"fmt"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// takeStep adds a new step, and returns its number. OnReply is nil for a step that gets no reply.
func (x *execution) takeStep(step history.Event, onReply func(history.Event)) int {
	step.Step = x.stepCount
	x.stepCount++
	if n := len(x.newSteps); n == cap(x.newSteps) {
		// The slice is doubled here, since append grows a long one by a quarter and leaves four times its size as
		// garbage.
		x.newSteps = append(make([]history.Event, 0, max(2*n, 1)), x.newSteps...)
	}
	x.newSteps = append(x.newSteps, step)
	x.newStepBytes += len(step.Payload.Text())
	if onReply != nil {
		x.onReply[step.Step] = onReply
	}
	return step.Step
}

// timerStep returns the step of a timer. A time that has passed becomes now.
func (x *execution) timerStep(at time.Time) history.Event {
	if !ids.IsAfter(at, x.now) {
		at = x.now
	}
	return history.Event{Kind: history.TimerCreated, FireAt: ids.Deadline(at)}
}

// callOff notes that the code no longer wants a step to begin.
func (x *execution) callOff(step int) {
	if x.calledOff == nil {
		x.calledOff = map[int]bool{}
	}
	x.calledOff[step] = true
}

// dropTimer calls off a timer, unless it has fired.
func (x *execution) dropTimer(step int) {
	if x.onReply[step] != nil {
		delete(x.onReply, step)
		x.callOff(step)
	}
}

// parkIfRunaway stops code that takes steps without end and never waits. Such code has asked for more than a history
// holds, so the engine fails the execution once the episode returns.
func (x *execution) parkIfRunaway() {
	fits := func() bool { return len(x.newSteps) <= limit.HistoryEvents && x.newStepBytes <= limit.HistoryBytes }
	x.block(fits) // Nothing wakes code that is blocked here.
}

// describe names a step in an error.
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
	case history.RequestAnswered:
		return "the reply to request " + step.Name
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
