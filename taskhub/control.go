package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/tracking"
)

// SuspendOptions configures [Hub.Suspend]. It has no fields yet.
type SuspendOptions struct{ _ growing }

// Suspend stops a live instance's code from running until [Hub.Resume]. What it has
// started goes on, it keeps its locks, and whatever reaches it is stored. It fails
// with [ErrNotFound] or [ErrFinished], and returns once the request is durable.
func (h *Hub) Suspend(ctx context.Context, id, reason string, _ *SuspendOptions) error {
	return h.control(ctx, "suspend", id, reason, history.Event{Kind: history.ExecutionSuspended})
}

// ResumeOptions configures [Hub.Resume]. It has no fields yet.
type ResumeOptions struct{ _ growing }

// Resume undoes [Hub.Suspend], and is like it otherwise. It does no harm to an instance that is not suspended.
func (h *Hub) Resume(ctx context.Context, id, reason string, _ *ResumeOptions) error {
	return h.control(ctx, "resume", id, reason, history.Event{Kind: history.ExecutionResumed})
}

func (h *Hub) control(ctx context.Context, verb, id, reason string, e history.Event) error {
	e.Payload = history.TextPayload(reason)
	if _, err := h.deliver(ctx, id, reason, e); err != nil {
		return fmt.Errorf("%s %.60q: %w", verb, id, err)
	}
	return nil
}

// deliver makes a request durable. It returns the instance as it was before, also with ErrFinished.
func (h *Hub) deliver(ctx context.Context, id, reason string, e history.Event) (tracking.Instance, error) {
	if err := checkReason(reason); err != nil {
		return tracking.Instance{}, err
	}
	m, extent, err := h.request(ctx, id, e)
	if errors.Is(err, tracking.ErrCorrupt) && e.Kind == history.ExecutionTerminated {
		return h.ledger.TerminateUnreadable(ctx, id, e)
	}
	if err != nil {
		return extent.Instance, err
	}
	// However this machine's clock stands, a toggle counts as later than those it has seen.
	m.Event.Time = ids.Later(m.Event.Time, extent.Toggled.Add(time.Microsecond))
	return extent.Instance, h.ledger.Request(ctx, m)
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

// request addresses an event to the incarnation that is live now, so that a later one never sees it.
func (h *Hub) request(ctx context.Context, id string, e history.Event) (history.Message, session.Extent, error) {
	if err := cmp.Or(limit.CheckLookup(id), h.usable()); err != nil {
		return history.Message{}, session.Extent{}, err
	}
	if err := refuseEntity(id); err != nil && e.Kind != history.ExecutionTerminated {
		return history.Message{}, session.Extent{}, err
	}
	extent, err := h.ledger.Extent(ctx, id)
	switch in := extent.Instance; {
	case err != nil:
	case in.Status == "":
		err = errNoInstance
	case in.Status.Finished():
		err = fmt.Errorf("%w (%s)", ErrFinished, in.Status)
	}
	e.Time = h.store.Now()
	return history.Message{ID: ids.New(), To: history.Address{InstanceID: id, Incarnation: extent.Instance.Incarnation}, Event: e}, extent, err
}
