package dashboard

import (
	"testing"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

func TestLongPlanLeavesOutKeptStepsBeforeAnyThatRunsAgain(t *testing.T) {
	steps := make([]planStep, 1000)
	for i := range steps {
		steps[i].ResetStep = view.ResetStep{Step: i, Action: taskhub.StepKept}
	}
	steps[3].Action = taskhub.StepRunsAgain
	v := planViewOf("rewind", steps)
	got := [...]int{v.RunningAgain, v.Kept, v.NotShown, v.Steps[0].Step, v.Steps[1].Step}
	if want := [...]int{1, 999, 979, 3, 980}; got != want {
		t.Errorf("the counts and the first two steps are %v; want %v", got, want)
	}
}
