package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

// SuspendOptions configures [Hub.Suspend].
type SuspendOptions struct {
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Suspend stops a live instance's code from running until [Hub.Resume]. What it has
// started goes on, it keeps its locks, and whatever reaches it is stored. It fails
// with [ErrNotFound] or [ErrFinished], and returns once the request is durable.
func (h *Hub) Suspend(ctx context.Context, id, reason string, options *SuspendOptions) error {
	e := history.Event{Kind: history.ExecutionSuspended, Payload: history.TextPayload(reason)}
	if _, err := h.deliver(ctx, id, reason, e, orZero(options).Expect); err != nil {
		return fmt.Errorf("suspend %.60q: %w", id, err)
	}
	return nil
}

// ResumeOptions configures [Hub.Resume].
type ResumeOptions struct {
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Resume undoes [Hub.Suspend], and is like it otherwise. It does no harm to an instance that is not suspended.
func (h *Hub) Resume(ctx context.Context, id, reason string, options *ResumeOptions) error {
	e := history.Event{Kind: history.ExecutionResumed, Payload: history.TextPayload(reason)}
	if _, err := h.deliver(ctx, id, reason, e, orZero(options).Expect); err != nil {
		return fmt.Errorf("resume %.60q: %w", id, err)
	}
	return nil
}

// deliver makes a request durable. It returns the instance as it was before, also with ErrFinished.
func (h *Hub) deliver(
	ctx context.Context, id, reason string, e history.Event, expected Expected,
) (tracking.Instance, error) {
	if err := checkReason(reason); err != nil {
		return tracking.Instance{}, err
	}
	m, extent, err := h.addressToLive(ctx, id, e, expected)
	if errors.Is(err, tracking.ErrCorrupt) && e.Kind == history.ExecutionTerminated {
		return control.TerminateUnreadable(ctx, h.instances, id, e, expected.forEngine())
	}
	if err != nil {
		return extent.Instance, err
	}
	// However this machine's clock stands, a suspend or resume counts as later than those that it has seen.
	m.Event.Time = ids.Later(m.Event.Time, extent.Toggled.Add(time.Microsecond))
	return extent.Instance, control.Request(ctx, h.instances, m)
}

func checkReason(reason string) error {
	if !utf8.ValidString(reason) {
		return limit.Refuse("the reason is not valid UTF-8; encode binary data as hex or base64")
	}
	return limit.CheckSize("the reason", len(reason))
}

func refuseEntity(id string) error {
	if ids.IsEntity(id) {
		return limit.Refuse("it is an entity, not an orchestration; signal it instead")
	}
	return nil
}

// addressToLive addresses an event to the incarnation that is live now, so that a later one never sees the event.
// It returns the extent also with ErrFinished.
func (h *Hub) addressToLive(
	ctx context.Context, id string, e history.Event, expected Expected,
) (history.Message, commit.Extent, error) {
	err := cmp.Or(limit.CheckLookup(id), expected.checkForLive(), h.usable())
	if err == nil && e.Kind != history.ExecutionTerminated {
		err = refuseEntity(id)
	}
	if err != nil {
		return history.Message{}, commit.Extent{}, err
	}
	extent, err := h.instances.Extent(ctx, id)
	if err == nil {
		err = expected.forEngine().Check(extent.Instance)
	}
	if err != nil {
		return history.Message{}, commit.Extent{}, err
	}

	in := extent.Instance
	if in.Status == "" {
		return history.Message{}, extent, outcome.ErrNoInstance
	}
	if flow.IsRecord(id) && in.Stalled == "" {
		return history.Message{}, extent, limit.Refuse(
			"it is the hub's own record of a limit; terminate the instances that use the limit, or change its bound")
	}
	if schedule.IsRecord(id) {
		return history.Message{}, extent, limit.Refuse("it is the hub's own record of a schedule; pause or delete that")
	}
	if in.Status.Finished() {
		return history.Message{}, extent, fmt.Errorf("%w (%s)", ErrFinished, in.Status)
	}
	e.Time = h.store.Now()
	to := history.Address{InstanceID: id, Incarnation: in.Incarnation}
	return history.Message{ID: ids.New(), To: to, Event: e}, extent, nil
}
