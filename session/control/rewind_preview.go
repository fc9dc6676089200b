package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// RewindPreview is what a rewind would do.
type RewindPreview struct {
	// Calls lists the calls of the instance, and of the failed children that would be rewound with it.
	Calls []PreviewedCall
	// Risks says why the rewind would need force.
	Risks []string
}

// PreviewedCall is a call that a rewind would repeat or keep, with the instance that has made it.
type PreviewedCall struct {
	InstanceID string
	instance.PreviewedCall
}

// PreviewRewind says what a rewind would do. It changes nothing.
func PreviewRewind(ctx context.Context, s *commit.Store, id string) (RewindPreview, error) {
	var preview RewindPreview
	waiting := []string{id}
	for len(waiting) > 0 {
		next := waiting[0]
		failedChildren, err := preview.add(ctx, s, next)
		if next != id && errors.Is(err, outcome.ErrNotRewindable) {
			preview.Risks = append(preview.Risks, fmt.Sprintf("%s: %v", next, err))
		} else if err != nil {
			return RewindPreview{}, err
		}
		waiting = append(waiting[1:], failedChildren...)
	}
	return preview, nil
}

// add adds the calls and the risk of one instance. It returns the children that would be rewound with the instance.
func (p *RewindPreview) add(ctx context.Context, s *commit.Store, id string) (failedChildren []string, _ error) {
	r, err := s.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := r.CheckRewindable(); err != nil {
		return nil, err
	}
	past, _ := r.TakePlayed()
	plan, err := planRewind(ctx, s, r.Record, past)
	if err != nil {
		return nil, err
	}
	if risk := plan.Risk(history.Event{}); risk != "" {
		p.Risks = append(p.Risks, id+": "+string(risk))
	}

	for _, call := range r.PreviewRewind(past) {
		p.Calls = append(p.Calls, PreviewedCall{id, call})
		if call.First.Kind != history.ChildCreated || !call.Repeats {
			continue
		}
		target := call.Last.Target
		child, err := s.StoredStatus(ctx, target.InstanceID)
		if err != nil {
			return nil, err
		}
		if child.Incarnation == target.Incarnation && child.Status == history.Failed {
			failedChildren = append(failedChildren, target.InstanceID)
		}
	}
	return failedChildren, nil
}
