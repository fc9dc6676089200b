package taskhub

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/task"
)

// RaiseOptions configures [Raise].
type RaiseOptions struct {
	// Key makes a call that is repeated count once. Of the events of one name
	// that carry the same key, an instance takes the first. It remembers a key
	// for at least 24 hours.
	Key string
}

// Raise sends an event to a live instance, which keeps it until it waits for it.
// It fails with [ErrNotFound] or [ErrFinished]. The event is dropped if the
// instance finishes without having read it.
func Raise[T any](ctx context.Context, h *Hub, id string, event task.Event[T], value T, options *RaiseOptions) error {
	data, err := payload.Encode("the event", value)
	if err == nil {
		err = h.raise(ctx, id, history.Event{Kind: history.EventRaised, Name: string(event), Payload: data}, orZero(options).Key)
	}
	if err != nil {
		return fmt.Errorf("raise %.60q on %.60q: %w", event, id, err)
	}
	return nil
}

func (h *Hub) raise(ctx context.Context, id string, e history.Event, key string) error {
	if err := limit.CheckName("event name", e.Name); err != nil {
		return err
	}
	m, extent, err := h.request(ctx, id, e)
	if err != nil {
		return err
	}
	if extent.Events >= limit.HistoryEvents || extent.Bytes+len(e.Payload.Text()) > limit.HistoryBytes {
		return limit.Refuse(fmt.Sprintf("its history has reached the limit of %d events or %d MiB; see its status, and let it go on or terminate it",
			limit.HistoryEvents, limit.HistoryBytes>>20))
	}
	if key != "" {
		m.ID, m.Keyed = ids.Derive(m.To.Incarnation, strings.ToLower(e.Name), key), true
	}
	return h.office.Send(ctx, controlqueue.Address(h.store, m))
}

// TerminateOptions configures [Hub.Terminate].
type TerminateOptions struct {
	// Recursive also terminates the children that the instance is waiting for, and theirs.
	Recursive bool
}

// Terminate ends a live instance without running any more of its code, so it
// works on one that is pending or stalled too. Activities already scheduled still
// run. It fails with [ErrNotFound] or [ErrFinished].
//
// It needs no worker, and returns once the request is durable. Until that takes
// effect the instance may go on, or even finish; [Hub.Wait] tells how it ended.
func (h *Hub) Terminate(ctx context.Context, id, reason string, options *TerminateOptions) error {
	e := history.Event{Kind: history.ExecutionTerminated, Payload: history.TextPayload(reason), Recursive: orZero(options).Recursive}
	m, _, err := h.request(ctx, id, e)
	if err = cmp.Or(limit.CheckSize("the reason", len(reason)), err); err == nil {
		err = h.ledger.Terminate(ctx, m)
	}
	if err != nil {
		return fmt.Errorf("terminate %.60q: %w", id, err)
	}
	return nil
}

// request addresses an event to the incarnation that is live now, so that a later one never sees it.
func (h *Hub) request(ctx context.Context, id string, e history.Event) (history.Message, session.Extent, error) {
	if err := cmp.Or(limit.CheckLookup(id), h.usable()); err != nil {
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
