package session

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// An entity reads the caller of each call before it runs that call. A locked or stalled entity may run nothing for a
// long time. So a caller that calls off a call also sends a notice, and the entity then refuses the call at once.

// callerReadsAtOnce bounds the callers that one turn reads side by side.
const callerReadsAtOnce = 16

// callersToRecheck returns the instances that may have called off calls which the entity holds. NewlyQueued holds the
// messages that the turn has queued.
func (e *entityRun) callersToRecheck(
	ctx context.Context, newlyQueued []history.Message,
) (callers map[string]bool, _ error) {
	for _, d := range e.deliveries {
		if instance.IsCallOffNotice(d.Message) {
			lazy.Put(&callers, d.From.InstanceID, true)
		}
	}

	// A notice that came before its call has been dropped, so the callers of such calls are read too.
	doubtful := e.entity.MessagesToRecheck(newlyQueued)
	refusals, err := e.findRefusals(ctx, doubtful)
	if err != nil {
		return nil, err
	}
	for _, m := range doubtful {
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

// mayBeRefused is false for a call under a lock. Such a call counts as begun, since the entity is then the caller's own
// and runs the call at once.
func mayBeRefused(m history.Message) bool {
	return m.Event.Kind == history.EntityCalled && m.Event.Section == ""
}

// findRefusals returns, by the ID of its message, the failure of each call among some messages that is not to begin.
func (e *entityRun) findRefusals(
	ctx context.Context, messages []history.Message,
) (refusals map[string]*history.Failure, _ error) {
	var callsByCaller map[string][]history.Message
	for _, m := range messages {
		if mayBeRefused(m) {
			lazy.Put(&callsByCaller, m.From.InstanceID, append(callsByCaller[m.From.InstanceID], m))
		}
	}
	if len(callsByCaller) == 0 {
		return nil, nil
	}

	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(callerReadsAtOnce)
	for id, calls := range callsByCaller {
		reads.Go(func() error {
			caller, err := e.store.Caller(ctx, id)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for _, m := range calls {
				if refusal := caller.Refusal(instance.CallOf(m.From, m.Event), e.store.Hub.Now()); refusal != nil {
					lazy.Put(&refusals, m.ID, refusal)
				}
			}
			return nil
		})
	}
	err := reads.Wait()
	return refusals, err
}
