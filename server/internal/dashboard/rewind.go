package dashboard

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

var rewindAction = action{
	Verb:  "rewind",
	Label: "Rewind",
	About: "It repeats the calls that made it fail, and goes on. Their failed attempts leave the history. " +
		"No step that succeeded runs again, and what a compensating step undid stays undone.",
	Fields: []field{
		reasonField,
		{Name: "force", Label: "Force it, even where a step may be repeated", Kind: "check"},
	},
	notice:    "Rewound.",
	isOffered: func(in tracking.Instance) bool { return in.Status == history.Failed || bulk.HasStoppedRewind(in) },
	describe:  describeRewind,
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		o := taskhub.RewindOptions{Force: f.Has("force"), Expect: f.shownRun}
		return "", hub.Rewind(ctx, f.id, f.text("reason"), &o)
	},
}

func describeRewind(d *Dashboard, x *exchange, p *formPage) error {
	head, err := d.readHead(x)
	if err != nil {
		return err
	}
	// The plan of a later run would not be the plan of the run that this form names.
	shown := shownRunOf(x.query)
	expected := outcome.Expected{Incarnation: shown.Incarnation, ExecutionID: shown.ExecutionID}
	if err := expected.Check(head.Instance); err != nil {
		return err
	}
	wasRestarted, err := describeSuccessors(d, x, p)
	if err != nil {
		return err
	}
	if wasRestarted {
		p.Submit = "Rewind all the same"
		p.Irreversible = true
	}
	if bulk.HasStoppedRewind(head.Instance) {
		risk := fact{Label: "An earlier rewind has stopped at this risk", Text: head.Instance.Stalled}
		p.Facts = append(p.Facts, risk)
		return nil
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()
	plan, err := d.Hub.PlanRewind(x.ctx, p.Subject, nil)
	if errors.Is(err, taskhub.ErrNotRewindable) {
		return limit.Refuse(err.Error())
	}
	if err != nil {
		return err
	}
	var steps []planStep
	for _, step := range plan.Steps {
		steps = append(steps, planStepOfRewind(p.Subject, step))
	}
	p.Plan = planViewOf("rewind", steps)
	p.Plan.Risks = plan.Risks
	return nil
}

func planStepOfRewind(subject string, step taskhub.RewindStep) planStep {
	s := planStep{SoFar: "has not failed"}
	s.ResetStep = view.ResetStep{
		Step:    step.Step,
		Kind:    step.Kind,
		Name:    step.Name,
		Target:  step.Target,
		Action:  taskhub.StepKept,
		Failure: step.Failure,
	}
	if step.Repeats {
		s.Action = taskhub.StepRunsAgain
	}
	if step.Failure != nil {
		s.SoFar = s.Outcome()
	}
	if step.InstanceID != subject {
		s.Child = step.InstanceID
	}
	return s
}
