package taskhub

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/task"
)

// RaiseOptions configures [Raise].
type RaiseOptions struct {
	// Key makes a call that is repeated count once. Of the events of one name
	// that carry the same key, an instance takes the first. It remembers a key
	// for at least 24 hours.
	Key string
	// Expect refuses the call if the instance is another run than this.
	Expect Expected
	// Tx makes the event part of a transaction of yours, in the hub's own PostgreSQL database. It takes
	// effect when you commit, and not at all if you roll back.
	Tx Tx

	_ growing
}

// Raise sends an event to a live instance, which keeps it until it waits for it.
// It fails with [ErrNotFound] or [ErrFinished]. If the instance finishes without having
// read the event, its status lists that as unread, and its history keeps the value.
func Raise[T any](ctx context.Context, h *Hub, id string, event task.Event[T], value T, options *RaiseOptions) error {
	data, err := payload.Encode("the event", value)
	if err == nil {
		e := history.Event{Kind: history.EventRaised, Name: string(event), Payload: data, Typed: !payload.IsRaw[T]()}
		o := orZero(options)
		err = h.inTx(ctx, o.Tx, id, func(h *Hub) error { return h.raise(ctx, id, e, o) })
	}
	if err != nil {
		return fmt.Errorf("raise %.60q on %.60q: %w", event, id, err)
	}
	return nil
}

func (h *Hub) raise(ctx context.Context, id string, e history.Event, o RaiseOptions) error {
	if err := limit.CheckName("event name", e.Name); err != nil {
		return err
	}
	e.Trace = telemetry.StoredSpan(ctx)
	m, extent, err := h.addressToLive(ctx, id, e, o.Expect)
	if err != nil {
		return err
	}
	if err := extent.CheckRoomFor(e); err != nil {
		return err
	}
	if o.Key != "" {
		m.ID = ids.Derive(m.To.Incarnation, ids.EventKey(e.Name), o.Key)
		m.Keyed = true
	}
	return controlqueue.Send(ctx, h.queues, m)
}
