package dashboard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A plan reads a whole history, so a rewind of many shows the plans of only some. It stops at either bound.
const (
	maxPlans    = 100
	maxPlanTime = 3 * time.Second
)

// rewindSummary adds up the plans of some instances.
type rewindSummary struct {
	Planned               int
	RunAgain, Kept, Risks tally
}

// summarizeRewinds plans instances that are spread evenly over the targets. It returns nil if none has failed.
func summarizeRewinds(ctx context.Context, hub *taskhub.Hub, targets []bulk.Target) (*rewindSummary, error) {
	var plans rewindPlans
	deadline := time.Now().Add(maxPlanTime)
	stride := (len(targets) + maxPlans - 1) / maxPlans
	for i := 0; i < len(targets) && time.Now().Before(deadline); i += stride {
		if targets[i].Status != history.Failed {
			continue
		}
		id := targets[i].ID
		plan, err := hub.PlanRewind(ctx, id, nil)
		if bulk.IsRefusal(err) || errors.Is(err, taskhub.ErrNotFound) {
			plan.Risks = []string{cmp.Or(errors.Unwrap(err), err).Error()} // The inner error does not name the ID.
		} else if err != nil {
			return nil, err
		}
		plans.add(id, plan)
	}
	if plans.count == 0 {
		return nil, nil
	}
	return &rewindSummary{plans.count, plans.runAgain.tally(), plans.kept.tally(), plans.risks.tally()}, nil
}

type rewindPlans struct {
	count                 int
	runAgain, kept, risks tallier
}

func (p *rewindPlans) add(id string, plan taskhub.RewindPlan) {
	p.count++
	for _, step := range plan.Steps {
		switch {
		case !step.Repeats:
			p.kept.add(step.Name, id)
		case step.Kind != history.ChildCreated: // A child goes on, and its own steps are listed.
			p.runAgain.add(step.Name, id)
		}
	}
	for _, risk := range plan.Risks {
		// Risks that differ only in an ID or a number are one risk, as failures are.
		p.risks.add(tracking.Instance{ID: id, Stalled: risk}.Cause().Pattern, id)
	}
}
