package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Consent names the risks that a rewind may take although it is not forced.
type Consent struct {
	// RerunsPurgedChild is as in [history.Event].
	RerunsPurgedChild bool
}

// Rewind makes a failed instance live again before it returns, or forces a rewind that has stopped.
// It fails with outcome.ErrNotFound or outcome.ErrNotRewindable.
func Rewind(ctx context.Context, s *commit.Store, id string, request history.Event, expected outcome.Expected) error {
	var tried history.Address // This is the execution that the last try was made on.
	for {
		r, err := s.Load(ctx, id)
		if err != nil {
			return err
		}
		needed, err := checkRewind(r.Record, request, expected, tried)
		if err != nil {
			return err
		}
		if !needed {
			return nil
		}
		err = s.Settle(ctx, r)
		if err == nil {
			tried = r.Address()
			err = commitRewind(ctx, s, r, history.Message{ID: ids.New(), To: tried, Event: request})
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}

// checkRewind reports whether a request has still to be carried out. After a try that has lost a race, the winner may
// have been a worker with that try's own message, or another client with the same request.
func checkRewind(
	r *instance.Record, request history.Event, expected outcome.Expected, tried history.Address,
) (needed bool, _ error) {
	hasTried := tried.InstanceID != ""
	current := r.Address()
	if !r.Exists() {
		return false, outcome.ErrNoInstance
	}
	if hasTried && current.Incarnation == tried.Incarnation && current.ExecutionID != tried.ExecutionID {
		return false, nil
	}
	if err := expected.Check(r.Instance()); err != nil {
		return false, err
	}
	if request.Forced && r.MayNeedForce() {
		return true, nil
	}
	if hasTried && r.IsForced() && r.Status() != history.Failed {
		return false, nil
	}
	err := r.CheckRewindable()
	return err == nil, err
}

func commitRewind(ctx context.Context, s *commit.Store, r *commit.Loaded, request history.Message) error {
	c := s.NewCheckpoint(r)
	if err := rewindOrForce(ctx, s, c, request.Event); err != nil {
		return err
	}
	// If the client dies before the record is settled, this message has a worker load it.
	if !s.Hub.CommitsAtomically() {
		if err := controlqueue.Send(ctx, s.Queues, request); err != nil {
			return err
		}
	}
	return s.CommitAndSettle(ctx, r, c)
}

// RewindInTurn fills in the checkpoint of a turn for a client's request to rewind or notice of a reset, or for a
// parent's request to rejoin.
func RewindInTurn(ctx context.Context, s *commit.Store, c *instance.Checkpoint, request history.Message) error {
	if request.Event.Kind == history.ExecutionReset {
		c.RuleOutReset()
		return nil
	}
	if request.Event.Parent != nil {
		return rejoin(ctx, s, c, request)
	}
	err := rewindOrForce(ctx, s, c, request.Event)
	if errors.Is(err, outcome.ErrNotRewindable) {
		return nil // The client has been told.
	}
	return err
}

// rejoin has a child report to its rewound parent. If the child cannot go on, the parent hears why.
func rejoin(ctx context.Context, s *commit.Store, c *instance.Checkpoint, request history.Message) error {
	tellParent := func(e history.Event) error {
		parent := request.Event.Parent
		e.Step = parent.Step
		return controlqueue.Send(ctx, s.Queues, c.NewMessage(parent.Address, e))
	}
	if !c.IsAddressedBy(request) && c.HasRefusedStartOf(request.To) {
		problem := fmt.Sprintf("another instance had the ID %q; give the new one another ID", c.ID())
		failure := executor.Failure(executor.ChildExists, problem)
		return tellParent(history.Event{Kind: history.ChildFailed, Failure: failure})
	}
	if !c.IsAddressedBy(request) {
		risk := instance.UnsafeRewind(
			fmt.Sprintf("its child %q has been purged or replaced, and would repeat its steps from the top", c.ID()))
		return tellParent(history.Event{Kind: history.TaskStalled, Payload: history.TextPayload(risk.Stall().Text)})
	}

	err := restartChild(ctx, s, c, request.Event)
	if errors.Is(err, outcome.ErrNotRewindable) {
		failure := *c.Instance().Failure
		failure.Message = fmt.Sprintf("%s (%v)", failure.Message, err)
		failure.NonRetriable = true // A retry would repeat the child's steps.
		return tellParent(history.Event{Kind: history.ChildFailed, Failure: &failure})
	}
	if err != nil {
		return err
	}
	c.Rejoin(request.Event)
	return nil
}

// restartChild lets a child go on that has failed, has stopped in its own rewind, or was called off before it began.
func restartChild(ctx context.Context, s *commit.Store, c *instance.Checkpoint, request history.Event) error {
	if c.TakesRewind(request) && !request.AfterReset { // A reset keeps the failure of a child.
		return rewindOrForce(ctx, s, c, request)
	}
	if !instance.NeverRan(c.Instance()) {
		return nil
	}
	past, err := s.TakePlayed(ctx, c.Record)
	if err != nil {
		return err
	}
	c.Revive(past)
	return nil
}

// rewindOrForce reads what a rewind needs beside the record, and makes the rewind. It forces one that has stopped.
func rewindOrForce(ctx context.Context, s *commit.Store, c *instance.Checkpoint, request history.Event) error {
	past, err := s.TakePlayed(ctx, c.Record)
	if err != nil {
		return err
	}
	if c.MayNeedForce() {
		c.Force(past)
		return nil
	}
	plan, err := planRewind(ctx, s, c.Record, past)
	if err != nil {
		return err
	}
	// A child is rewound in spite of a risk, and then stalls. An operator sees that, and can force it.
	if risk := plan.Risk(request); risk != "" && !request.Forced && request.Parent == nil {
		return fmt.Errorf("%w: %w", outcome.ErrNotRewindable, risk)
	}
	if err := readCutInputs(ctx, s, c.Record, plan); err != nil {
		return err
	}
	c.Rewind(plan, request)
	return nil
}

func readCutInputs(ctx context.Context, s *commit.Store, r *instance.Record, plan *instance.RewindPlan) error {
	for i, input := range plan.CutInputs() {
		if err := s.Resolve(ctx, r, &input); err != nil {
			return err
		}
		plan.NoteCutInput(i, input)
	}
	return nil
}

// planRewind plans a rewind, and completes the plan with the statuses of the instance's children.
func planRewind(
	ctx context.Context, s *commit.Store, r *instance.Record, past []history.Event,
) (*instance.RewindPlan, error) {
	plan, err := r.PlanRewind(past)
	if err != nil {
		return nil, err
	}
	if err := readChildren(ctx, s, plan); err != nil {
		return nil, err
	}
	return plan, readSuccessorsOfChildren(ctx, s, plan)
}

func readSuccessorsOfChildren(ctx context.Context, s *commit.Store, plan *instance.RewindPlan) error {
	for _, child := range plan.FailedChildren() {
		successors, _, err := SuccessorIDs(ctx, s, child, 1)
		if err != nil {
			return err
		}
		if len(successors) > 0 {
			plan.NoteSuccessor(child.InstanceID, successors[0])
			return nil
		}
	}
	return nil
}

func readChildren(ctx context.Context, s *commit.Store, plan *instance.RewindPlan) error {
	for i, id := range plan.ChildIDs() {
		child, err := s.StoredStatus(ctx, id)
		if err != nil {
			return err
		}
		plan.NoteChild(i, child)
	}
	return nil
}
