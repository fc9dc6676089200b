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

	keptSeen, runningAgainSeen := 0, 0
	isLeftOut := func(step planStep) bool {
		if step.RunsAgain() {
			runningAgainSeen++
			return runningAgainSeen > mostRunningAgainShown
		}
		keptSeen++
		return keptSeen <= v.Kept-mostKeptShown
	}
	for _, step := range steps {
		if !isLeftOut(step) {
			v.Steps = append(v.Steps, step)
		}
	}
	v.NotShown = len(steps) - len(v.Steps)
	return v
}
