package taskhub

import (
	"cmp"
	"context"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
)

// ResetOptions configures [Hub.Reset] and [Hub.PlanReset].
type ResetOptions struct {
	// ID has a copy made and reset under this ID, which must be free. The instance itself is then left as it is.
	ID string
	// Version is that of the code to go on with. The default is the instance's own.
	Version task.Version
	// Unversioned has the instance go on with the code that is registered without a version.
	Unversioned bool
	// Reason is kept in the history.
	Reason string
	// PlanToken is the Token of a [ResetPlan]. The call then fails with [ErrInvalid] unless the reset would still do
	// what that plan shows.
	PlanToken string
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Reset takes a live or finished instance back to before a step of its current execution, and has it go on from there.
// The step is a number from the history; [Hub.FindStep] turns a name into one.
//
// The steps before it keep their outcomes and their idempotency keys. That step and all later ones run again, as far as
// the code takes them, and under new keys: what they did the first time is not undone. Raised events, and requests
// without a reply, are delivered again. Children from after the cut are terminated if they are still running.
//
// [Hub.PlanReset] shows what would run. Reset fails with [ErrNotFound], with [ErrNotResettable], with [ErrInvalid] for
// a step that the history lacks, or for a copy with [ErrExists].
func (h *Hub) Reset(ctx context.Context, id string, step int, options *ResetOptions) error {
	reset, err := h.newReset(id, step, orZero(options))
	if err == nil {
		err = reset.CarryOut(ctx, h.instances)
	}
	if err != nil {
		return fmt.Errorf("reset %.60q: %w", id, err)
	}
	return nil
}

func (h *Hub) newReset(id string, step int, o ResetOptions) (control.Reset, error) {
	reset := control.Reset{InstanceID: id, Expected: o.Expect.forEngine(), Token: o.PlanToken}
	reset.Step = step
	reset.Reason = o.Reason
	reset.CopyID = o.ID
	if o.Version != "" || o.Unversioned {
		reset.Version = new(string(o.Version))
	}
	return reset, cmp.Or(h.checkResettableID(id), o.check(id))
}

func (h *Hub) checkResettableID(id string) error {
	if ids.IsHubRecord(id) {
		return limit.Refuse("it is one of the hub's own records, not an orchestration; change its limit or schedule")
	}
	return cmp.Or(limit.CheckLookup(id), refuseEntity(id), h.usable())
}

func (o ResetOptions) check(id string) error {
	if o.Version != "" && o.Unversioned {
		return limit.Refuse("it cannot go on both with a version and without one; ask for one or the other")
	}
	if o.ID == id {
		return limit.Refuse("a copy needs an ID of its own; name another, or none to reset the instance itself")
	}
	var idErr error
	if o.ID != "" {
		idErr = limit.CheckID(o.ID)
	}
	return cmp.Or(idErr, limit.CheckVersion(string(o.Version)), checkReason(o.Reason))
}

// ResetPlan is what a reset would do, if the code takes the same steps as before.
type ResetPlan struct {
	// Steps lists the steps of the current execution in order, each once however often it was tried.
	Steps []ResetStep
	// Version is that of the code which would go on.
	Version task.Version
	// Notes says for a person what else the reset would do.
	Notes []string
	// Token is for [ResetOptions]. It stands for the run, the options, the notes and the steps that would run again.
	Token string
}

// ResetAction says what a reset does with a step.
type ResetAction string

// The actions.
const (
	// StepKept is for a step before the cut that has its outcome, or was canceled. It does not run again.
	StepKept ResetAction = "kept"
	// StepGoesOn is for a step before the cut that has no outcome yet. An activity is sent again under the same key, a
	// timer keeps its time, and a child is waited for.
	StepGoesOn ResetAction = "goes on"
	// StepRunsAgain is for a step from the cut on. It runs under a new key.
	StepRunsAgain ResetAction = "runs again"
)

// ResetStep is a step in a [ResetPlan].
type ResetStep struct {
	Step int
	Kind history.Kind
	Name string
	// Target is the instance or entity that the step is for, if any.
	Target string
	// Key is the idempotency key that an activity has had so far.
	Key    string
	Action ResetAction
	// Succeeded and Failure are the outcome of the step's last attempt. Both are zero while that has none.
	Succeeded bool
	Failure   *history.Failure
	// Canceled says that the code has given up on a step that has no outcome, as on the timer of a wait that is over.
	Canceled bool
}

// PlanReset returns what [Hub.Reset] would do with the same arguments, or the error that it would fail with. It changes
// nothing.
func (h *Hub) PlanReset(ctx context.Context, id string, step int, options *ResetOptions) (ResetPlan, error) {
	var preview control.ResetPreview
	reset, err := h.newReset(id, step, orZero(options))
	if err == nil {
		preview, err = reset.Preview(ctx, h.instances)
	}
	if err != nil {
		return ResetPlan{}, fmt.Errorf("plan a reset of %.60q: %w", id, err)
	}
	plan := ResetPlan{Version: task.Version(preview.Version), Notes: preview.Notes, Token: preview.Token}
	for _, call := range preview.Calls {
		plan.Steps = append(plan.Steps, ResetStep{
			Step:      call.First.Step,
			Kind:      call.First.Kind,
			Name:      call.First.Name,
			Target:    call.Last.Target.InstanceID,
			Key:       call.Key,
			Action:    ResetAction(call.Action),
			Succeeded: call.Succeeded,
			Failure:   call.Failure,
			Canceled:  call.Canceled,
		})
	}
	return plan, nil
}

// FindStepOptions configures [Hub.FindStep]. It has no fields yet.
type FindStepOptions struct{ _ growing }

// FindStep returns the number of the one step that has a name in an instance's current execution. A text that is a
// number stands for itself. Pass the run to [ResetOptions] as Expect, since the number counts only there.
//
// It fails with [ErrNotFound], or with [ErrInvalid] if no step or several have the name.
func (h *Hub) FindStep(ctx context.Context, id, name string, _ *FindStepOptions) (step int, run Expected, err error) {
	var address history.Address
	err = h.checkResettableID(id)
	if err == nil {
		step, address, err = control.FindStep(ctx, h.instances, id, name)
	}
	if err != nil {
		return 0, Expected{}, fmt.Errorf("find a step of %.60q: %w", id, err)
	}
	return step, Expected{Incarnation: address.Incarnation, ExecutionID: address.ExecutionID}, nil
}
