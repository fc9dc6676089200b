package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// SignalOptions configures [Signal] and [DeleteEntity].
type SignalOptions struct {
	// At holds the signal back until this time.
	At time.Time
	// Key makes a call that is repeated count once. Of the signals of one operation
	// that carry the same key, an entity takes the first. It remembers a key for at
	// least 24 hours, unless it is purged.
	Key string
	// Tx makes the signal part of a transaction of yours, in the hub's own PostgreSQL database. It takes
	// effect when you commit, and not at all if you roll back.
	Tx Tx

	_ growing
}

// Signal has an entity run an operation, and creates the entity if need be. It
// returns once the request is durable, and needs no worker to be running. To get
// a result, call the operation from an orchestration.
func Signal[S, In, Out any](
	ctx context.Context, h *Hub, op task.Operation[S, In, Out], entity task.EntityID[S], in In, options *SignalOptions,
) error {
	input, err := payload.Encode("the input", in)
	if err == nil {
		e := history.Event{Kind: history.EntitySignaled, Name: string(op), Payload: input, Typed: !payload.IsRaw[In]()}
		o := orZero(options)
		err = h.inTx(ctx, o.Tx, string(entity), func(h *Hub) error { return h.signal(ctx, string(entity), e, o) })
	}
	if err != nil {
		return fmt.Errorf("signal %.60q to %.60q: %w", op, entity, err)
	}
	return nil
}

func (h *Hub) signal(ctx context.Context, id string, e history.Event, o SignalOptions) (err error) {
	if err := cmp.Or(limit.CheckEntity(id), limit.CheckOptional("operation name", e.Name), h.usable()); err != nil {
		return err
	}
	span := h.store.Telemetry.Call(ctx, "signal", e.Name, id)
	defer func() { endCall(span, err) }()
	e.Time = h.store.Now()
	e.Trace = span.Stored
	m := history.Message{ID: ids.New(), To: history.Address{InstanceID: id}, Event: e}
	if ids.IsAfter(o.At, e.Time) {
		m.Due = ids.Deadline(o.At)
	}
	if o.Key != "" {
		m.ID = ids.Derive(id, strings.ToLower(e.Name), o.Key)
		m.Keyed = true
	}
	return controlqueue.Send(ctx, h.queues, m)
}

// DeleteEntity signals an entity to remove its state, in its turn like any other
// operation. What is left of it counts as a finished instance, and can be purged.
func DeleteEntity[S any](ctx context.Context, h *Hub, entity task.EntityID[S], options *SignalOptions) error {
	return Signal(ctx, h, task.Operation[S, *struct{}, struct{}](executor.DeleteOperation), entity, nil, options)
}

// EntityInfo is an entity as of its latest commit. Operations that are still on their way are not in it.
type EntityInfo[S any] struct {
	ID        task.EntityID[S]
	State     S
	UpdatedAt time.Time
}

// GetEntityOptions configures [GetEntity]. It has no fields yet.
type GetEntityOptions struct{ _ growing }

// GetEntity reads an entity, even while it is locked. It fails with [ErrNotFound] if the entity has no state.
func GetEntity[S any](
	ctx context.Context, h *Hub, entity task.EntityID[S], _ *GetEntityOptions,
) (EntityInfo[S], error) {
	in, err := h.status(ctx, string(entity), true)
	err = cmp.Or(limit.CheckEntity(string(entity)), err)
	switch {
	case errors.Is(err, ErrNotFound), err == nil && !payload.HasState(in):
		return EntityInfo[S]{}, fmt.Errorf("entity %.60q %w", entity, ErrNotFound)
	case err != nil:
		return EntityInfo[S]{}, fmt.Errorf("get entity %.60q: %w", entity, err)
	}
	return entityOf[S](in)
}

func entityOf[S any](in tracking.Instance) (EntityInfo[S], error) {
	state, err := payload.Decode[S](fmt.Sprintf("the state of %q", in.ID), in.Input)
	return EntityInfo[S]{ID: task.EntityID[S](in.ID), State: state, UpdatedAt: in.UpdatedAt}, err
}

// ListEntitiesOptions configures [ListEntities].
type ListEntitiesOptions struct {
	// KeyPrefix selects the entities whose keys start with this text.
	KeyPrefix string

	_ growing
}

// ListEntities yields the entities of one kind that have state, by key, or those of
// every kind if the name is empty. It stops after an error. For pages and tokens, pass
// [Hub.ListPage] a query whose IDPrefix is that of the entities.
func ListEntities[S any](
	ctx context.Context, h *Hub, name task.Entity[S], options *ListEntitiesOptions,
) iter.Seq2[EntityInfo[S], error] {
	return func(yield func(EntityInfo[S], error) bool) {
		prefix := orZero(options).KeyPrefix
		q := tracking.Query{IDPrefix: "@", Statuses: []history.Status{history.Running}}
		if name != "" {
			q.IDPrefix = string(name.Key(prefix))
		}
		for in, err := range h.List(codec.WithoutPlaceholders(ctx), q, nil) {
			if err != nil {
				yield(EntityInfo[S]{}, err)
				return
			}
			_, key := ids.SplitEntity(in.ID)
			if !payload.HasState(in) || !strings.HasPrefix(key, prefix) {
				continue
			}
			e, err := entityOf[S](in)
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}
