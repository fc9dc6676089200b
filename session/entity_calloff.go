package session

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// An entity reads the caller of each call before it runs that call. A call that waits for a lock may wait for long, so
// a caller that calls it off also sends a notice, and the entity then refuses the call at once.

// callersWithCallsOff returns the instances whose waiting calls the turn is to look at, even if those cannot run yet.
// LinedUp holds the messages that the turn has put in line.
func (e *entityRun) callersWithCallsOff(
	ctx context.Context, linedUp []history.Message,
) (callers map[string]bool, _ error) {
	for _, d := range e.deliveries {
		if instance.IsCallOffNotice(d.Message) {
			lazy.Put(&callers, d.From.InstanceID, true)
		}
	}
	if e.checkpoint.KeepsOrder || !e.entity.IsLockHeldOrRequested() {
		return callers, nil
	}

	// On this store a notice can overtake its call, and is then gone by the time that the call is in line.
	refusals, err := e.findRefusals(ctx, linedUp)
	if err != nil {
		return nil, err
	}
	for _, m := range linedUp {
		if refusals[m.ID] != nil {
			lazy.Put(&callers, m.From.InstanceID, true)
		}
	}
	return callers, nil
}

// refuseCalls fails the waiting calls among some operations that are not to begin. It returns the other operations.
func (e *entityRun) refuseCalls(ctx context.Context, operations []history.Message) (left []history.Message, _ error) {
	refusals, err := e.findRefusals(ctx, operations)
	if err != nil {
		return nil, err
	}
	e.entity.RefuseCalls(refusals)
	return slices.DeleteFunc(operations, func(m history.Message) bool { return refusals[m.ID] != nil }), nil
}

// findRefusals reads the callers of the calls among some messages. It returns, by the ID of its message, the failure of
// each call that is not to begin.
func (e *entityRun) findRefusals(
	ctx context.Context, messages []history.Message,
) (refusals map[string]*history.Failure, _ error) {
	var callers map[string]instance.Caller
	for _, m := range messages {
		// A call under a lock counts as begun, since the entity is then the caller's own and runs the call at once.
		if m.Event.Kind != history.EntityCalled || m.Event.Section != "" {
			continue
		}
		caller, known := callers[m.From.InstanceID]
		if !known {
			var err error
			caller, err = e.store.Caller(ctx, m.From.InstanceID)
			if err != nil {
				return nil, err
			}
			lazy.Put(&callers, m.From.InstanceID, caller)
		}
		if refusal := caller.Refusal(instance.CallOf(m.From, m.Event), e.store.Hub.Now()); refusal != nil {
			lazy.Put(&refusals, m.ID, refusal)
		}
	}
	return refusals, nil
}
