package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/outcome"
)

// RewindStep is a step that a rewind would repeat or keep.
type RewindStep struct {
	InstanceID string
	Step       int
	Kind       history.Kind
	Name       string
	Target     string
	Key        string
	Repeats    bool
	Failure    *history.Failure
}

// PreviewRewind returns the steps that a rewind would repeat and keep, those of failed
// children included, and the risks for which it would need force. It changes nothing.
func (l *Ledger) PreviewRewind(ctx context.Context, id string) (steps []RewindStep, risks []string, _ error) {
	for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
		own, risk, err := l.previewOne(ctx, queue[0])
		if queue[0] != id && errors.Is(err, outcome.ErrNotRewindable) {
			risks = append(risks, fmt.Sprintf("%s: %v", queue[0], err))
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if risk != "" {
			risks = append(risks, fmt.Sprintf("%s: %s", queue[0], string(risk)))
		}
		for _, s := range own {
			steps = append(steps, s.RewindStep)
			if s.failedChild {
				queue = append(queue, s.Target)
			}
		}
	}
	return steps, risks, nil
}

type previewedStep struct {
	RewindStep
	failedChild bool
}

func (l *Ledger) previewOne(ctx context.Context, id string) (steps []previewedStep, _ doubtError, _ error) {
	r, err := l.load(ctx, id)
	if err != nil {
		return nil, "", err
	}
	if err := r.checkRewindable(); err != nil {
		return nil, "", err
	}
	p, err := l.planRewind(ctx, r, r.past)
	if err != nil {
		return nil, "", err
	}
	s := storyOf(r.past)
	blamed := s.blamed()
	canceled := map[int]bool{}
	for _, e := range r.past {
		for _, step := range e.CalledOff {
			canceled[step] = true
		}
	}
	for _, e := range r.past {
		isWork := e.Kind.IsStep() && e.Kind != history.TimerCreated && e.Kind != history.LockRequested && e.Kind != history.LockReleased
		if !isWork || e.Attempt > 1 {
			continue
		}
		last := s.events[s.taken[s.latest[e.Step]]]
		step := previewedStep{RewindStep: s.preview(r.address(), e, last, blamed[e.Step])}
		if canceled[last.Step] {
			step.Repeats = false // The code gives up on it again.
		}
		if e.Kind == history.ChildCreated && step.Repeats {
			child, err := l.Status(ctx, step.Target, false)
			if err != nil {
				return nil, "", err
			}
			step.failedChild = child.Incarnation == last.Target.Incarnation && child.Status == history.Failed
		}
		steps = append(steps, step)
	}
	return steps, p.doubt, nil
}

// preview describes a call by its first and its last attempt.
func (s story) preview(caller history.Address, first, last history.Event, blamed bool) RewindStep {
	step := RewindStep{InstanceID: caller.InstanceID, Step: first.Step, Kind: first.Kind, Name: first.Name, Target: last.Target.InstanceID}
	if first.Kind == history.TaskScheduled {
		step.Key = executor.ActivityKey(caller.ExecutionID, first)
	}
	if getsReply(first) {
		step.Repeats = blamed || !s.answered(last.Step) || s.retried(last.Step)
	}
	if s.failed(last.Step) {
		step.Failure = s.events[s.heard[last.Step]].Failure
	}
	return step
}
