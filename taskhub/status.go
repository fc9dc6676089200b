package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

var errGoneWhileRead = fmt.Errorf("the execution was purged or replaced while it was being read: %w", ErrNotFound)

// explainMissingBlob explains a blob that was deleted between the read of its reference and its own.
func explainMissingBlob(err error) error {
	if errors.Is(err, storage.ErrNoBlob) {
		return errGoneWhileRead
	}
	return err
}

// StatusOptions configures [Hub.Status].
type StatusOptions struct {
	// OmitPayloads leaves out the input, output and custom status, which may be large.
	OmitPayloads bool

	_ growing
}

// Status returns the current state of an instance, or [ErrNotFound].
//
// Like listings and histories, it shows a value whose key is missing as a [history.EncryptedPayload].
func (h *Hub) Status(ctx context.Context, id string, options *StatusOptions) (tracking.Instance, error) {
	omit := orZero(options).OmitPayloads
	in, err := h.status(codec.WithPlaceholders(ctx), id, !omit)
	if err != nil {
		return tracking.Instance{}, fmt.Errorf("status of %.60q: %w", id, err)
	}
	if omit {
		in = withoutPayloads(in)
	}
	return in, nil
}

func (h *Hub) status(ctx context.Context, id string, withText bool) (tracking.Instance, error) {
	if err := cmp.Or(limit.CheckLookup(id), h.usable()); err != nil {
		return tracking.Instance{}, err
	}
	in, err := h.readStatus(ctx, id, withText)
	if err == nil && in.Status == "" {
		err = outcome.ErrNoInstance
	}
	return in, err
}

// readStatus returns the zero Instance if there is none. Without withText, large payloads stay references.
func (h *Hub) readStatus(ctx context.Context, id string, withText bool) (tracking.Instance, error) {
	if withText {
		return h.instances.Status(ctx, id)
	}
	return h.instances.StoredStatus(ctx, id)
}

func withoutPayloads(in tracking.Instance) tracking.Instance {
	in.Input = history.Payload{}
	in.Output = history.Payload{}
	in.CustomStatus = history.Payload{}
	return in
}

// ExplainOptions configures [Hub.Explain]. It has no fields yet.
type ExplainOptions struct{ _ growing }

// Explain returns what an instance is waiting for: nothing if it has finished. It
// reads the whole history. Why an instance is stalled is in its status.
func (h *Hub) Explain(ctx context.Context, id string, _ *ExplainOptions) (waits []tracking.Wait, err error) {
	if err = cmp.Or(limit.CheckLookup(id), h.usable()); err == nil {
		waits, err = control.Explain(codec.WithPlaceholders(ctx), h.instances, id)
	}
	if err != nil {
		return nil, fmt.Errorf("explain %.60q: %w", id, err)
	}
	return waits, nil
}

// HistoryOptions configures [Hub.History].
type HistoryOptions struct {
	// OmitPayloads leaves out the events' payloads, which may be large.
	OmitPayloads bool

	_ growing
}

// History yields the events of an instance's current execution, as they stood
// at one moment, or [ErrNotFound]. It stops after an error.
func (h *Hub) History(ctx context.Context, id string, options *HistoryOptions) iter.Seq2[history.Event, error] {
	omit := orZero(options).OmitPayloads
	ctx = codec.WithPlaceholders(ctx)
	return func(yield func(history.Event, error) bool) {
		fail := func(err error) { yield(history.Event{}, fmt.Errorf("history of %.60q: %w", id, err)) }
		if err := cmp.Or(limit.CheckLookup(id), h.usable()); err != nil {
			fail(err)
			return
		}
		record, err := h.store.Instances().Load(ctx, id)
		if err == nil {
			err = codec.CheckEvents(ctx, h.store, record.History)
		}
		if err != nil || record.Head.Instance.Status == "" {
			fail(cmp.Or(err, outcome.ErrNoInstance))
			return
		}
		for _, e := range record.History {
			if omit {
				e.Payload = history.Payload{}
			} else if err := h.large.Resolve(ctx, &e.Payload); err != nil {
				fail(explainMissingBlob(err))
				return
			}
			if !yield(e, nil) {
				return
			}
		}
	}
}
