package dashboard

import (
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

// A form lists only so many of a plan's steps: the last of those that are kept, and the first of those that run again.
const mostKeptShown, mostRunningAgainShown = 20, 200

// planView is what a reset or a rewind would do, as its form shows it.
type planView struct {
	// Verb is the command that lists all the steps.
	Verb string
	// Steps may be only some of the plan's. The counts are of all of them.
	Steps                        []planStep
	RunningAgain, Kept, NotShown int
	Notes, Risks                 []string
}

type planStep struct {
	view.ResetStep
	// Child is the instance that took the step, unless that is the form's subject.
	Child string
	// SoFar says what has come of the step.
	SoFar string
}

func (s planStep) RunsAgain() bool { return s.Action == taskhub.StepRunsAgain }

func planViewOf(verb string, steps []planStep) *planView {
	v := &planView{Verb: verb}
	for _, step := range steps {
		if step.RunsAgain() {
			v.RunningAgain++
		}
	}
	v.Kept = len(steps) - v.RunningAgain

	keptToSkip := v.Kept - mostKeptShown
	runningAgainShown := 0
	for _, step := range steps {
		switch {
		case step.RunsAgain() && runningAgainShown < mostRunningAgainShown:
			runningAgainShown++
			v.Steps = append(v.Steps, step)
		case step.RunsAgain():
			v.NotShown++
		case keptToSkip > 0:
			keptToSkip--
			v.NotShown++
		default:
			v.Steps = append(v.Steps, step)
		}
	}
	return v
}
