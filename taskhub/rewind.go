package taskhub

import (
	"cmp"
	"context"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/session/control"
)

// RewindOptions configures [Hub.Rewind].
type RewindOptions struct {
	// Force accepts the risk that a step is repeated, or that the code acts on what it read under a
	// lock that it has since lost. Without it such a rewind is refused, or stalls the instance if the
	// risk shows only later. A rewind with Force also lets such an instance go on.
	Force bool
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	rewindConsent
	_ growing
}

// rewindConsent lets the server accept a risk on behalf of an SDK.
type rewindConsent = inside.Box[control.Consent]

// Rewind makes a failed instance live again, and has it repeat the calls that it
// failed for, each with its whole retry policy. A failed child is rewound in turn.
// Each repeated call gets its old key, and the input that today's code gives it.
//
// No step that succeeded runs again without Force, and that includes compensating steps: what
// they undid stays undone. [Hub.PlanRewind] shows what would run. It fails with [ErrNotFound] or [ErrNotRewindable].
func (h *Hub) Rewind(ctx context.Context, id, reason string, options *RewindOptions) error {
	o := orZero(options)
	err := cmp.Or(limit.CheckLookup(id), refuseEntity(id), checkReason(reason), h.usable())
	if err == nil {
		request := history.Event{
			Kind:    history.ExecutionRewound,
			Time:    h.store.Now(),
			Payload: history.TextPayload(reason),
			Forced:  o.Force,

			RerunsPurgedChild: inside.Of(&o.rewindConsent).RerunsPurgedChild,
		}
		err = control.Rewind(ctx, h.instances, id, request, o.Expect.forEngine())
	}
	if err != nil {
		return fmt.Errorf("rewind %.60q: %w", id, err)
	}
	return nil
}

// RewindPlan is what a rewind would do, if the code takes the same steps as before.
type RewindPlan struct {
	// Steps lists the instance's calls and messages in order, and then those of each failed child.
	Steps []RewindStep
	// Risks says for a person why the rewind would be refused or stopped. More may show when the code runs.
	Risks []string
}

// RewindStep is a call or a message in a [RewindPlan].
type RewindStep struct {
	// InstanceID took the step, under the number Step.
	InstanceID string
	Step       int
	Kind       history.Kind
	Name       string
	// Target is the instance or entity that the step is for, if any.
	Target string
	// Key is an activity's idempotency key.
	Key string
	// Repeats says that the step would run again. Otherwise it is kept, with its outcome.
	Repeats bool
	// Failure is that of the step's last attempt, if it failed.
	Failure *history.Failure
}

// PlanRewindOptions configures [Hub.PlanRewind]. It has no fields yet.
type PlanRewindOptions struct{ _ growing }

// PlanRewind returns what [Hub.Rewind] would run again and what it would keep. It
// changes nothing. It fails with [ErrNotFound] or [ErrNotRewindable].
func (h *Hub) PlanRewind(ctx context.Context, id string, _ *PlanRewindOptions) (RewindPlan, error) {
	var preview control.RewindPreview
	err := cmp.Or(limit.CheckLookup(id), refuseEntity(id), h.usable())
	if err == nil {
		preview, err = control.PreviewRewind(ctx, h.instances, id)
	}
	if err != nil {
		return RewindPlan{}, fmt.Errorf("plan a rewind of %.60q: %w", id, err)
	}
	plan := RewindPlan{Risks: preview.Risks}
	for _, call := range preview.Calls {
		plan.Steps = append(plan.Steps, RewindStep{
			InstanceID: call.InstanceID,
			Step:       call.First.Step,
			Kind:       call.First.Kind,
			Name:       call.First.Name,
			Target:     call.Last.Target.InstanceID,
			Key:        call.Key,
			Repeats:    call.Repeats,
			Failure:    call.Failure,
		})
	}
	return plan, nil
}
