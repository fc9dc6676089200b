package taskhub

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/storage"
)

// DeadLetter is a message that was set aside because it can never be handled as
// things stand: it cannot be decoded, running it keeps killing workers, or it is a
// signal whose operation has failed. It stays until it is retried or dropped. A dead
// letter that was meant for one run of an instance also goes when that run is purged. A signal names no run.
type DeadLetter struct {
	ID string
	// Queue is empty if the dead letter itself cannot be read. It can then only be dropped.
	Queue string
	// InstanceID, Kind and Name are empty if the message could not be decoded.
	InstanceID string
	Kind       history.Kind
	Name       string
	Reason     string
	Time       time.Time
	// Body is the message as the store keeps it, but decoded if the hub has its key.
	Body []byte
}

// DeadLettersOptions configures [Hub.DeadLetters]. It has no fields yet.
type DeadLettersOptions struct{ _ growing }

// DeadLetters yields the hub's dead letters, and stops after an error.
func (h *Hub) DeadLetters(ctx context.Context, _ *DeadLettersOptions) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for d, err := range h.queues.DeadLetters.All(codec.WithPlaceholders(ctx)) {
			if err != nil {
				yield(DeadLetter{}, fmt.Errorf("list dead letters: %w", err))
				return
			}
			if !yield(h.publicDeadLetter(d), nil) {
				return
			}
		}
	}
}

func (h *Hub) publicDeadLetter(d deadletter.Letter) DeadLetter {
	if d.Unreadable {
		return DeadLetter{ID: d.ID, Reason: d.Reason, Body: d.Body}
	}
	return DeadLetter{
		ID:         d.ID,
		Queue:      d.Queue().String(),
		InstanceID: d.InstanceID,
		Kind:       d.Kind,
		Name:       d.Name,
		Reason:     d.Reason,
		Time:       d.Time,
		Body:       h.decodedBody(d.Body),
	}
}

// decodedBody returns a body as it is if it cannot be decoded.
func (h *Hub) decodedBody(body []byte) []byte {
	if !codec.IsWrapped(h.store) {
		return body
	}
	e, err := h.store.EnvelopeFormat.Decode(body)
	if err != nil {
		return body
	}
	decoded, err := h.store.AsStored().EnvelopeFormat.Encode(e)
	if err != nil {
		return body
	}
	return decoded
}

// DeadLetterOptions configures [Hub.DeadLetter]. It has no fields yet.
type DeadLetterOptions struct{ _ growing }

// DeadLetter returns one, or fails with [ErrNotFound].
func (h *Hub) DeadLetter(ctx context.Context, id string, _ *DeadLetterOptions) (DeadLetter, error) {
	d, err := h.queues.DeadLetters.Get(codec.WithPlaceholders(ctx), id)
	if err != nil {
		return DeadLetter{}, deadLetterError("read", id, err)
	}
	return h.publicDeadLetter(d), nil
}

// RetryDeadLetterOptions configures [Hub.RetryDeadLetter]. It has no fields yet.
type RetryDeadLetterOptions struct{ _ growing }

// RetryDeadLetter sends a dead letter to its queue again, or fails with [ErrNotFound].
func (h *Hub) RetryDeadLetter(ctx context.Context, id string, _ *RetryDeadLetterOptions) error {
	return deadLetterError("retry", id, h.queues.RetryDeadLetter(ctx, id))
}

// DropDeadLetterOptions configures [Hub.DropDeadLetter]. It has no fields yet.
type DropDeadLetterOptions struct{ _ growing }

// DropDeadLetter deletes a dead letter, or fails with [ErrNotFound].
func (h *Hub) DropDeadLetter(ctx context.Context, id string, _ *DropDeadLetterOptions) error {
	return deadLetterError("drop", id, h.queues.DeadLetters.Drop(codec.WithPlaceholders(ctx), id))
}

func deadLetterError(verb, id string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, storage.ErrNoBlob) {
		err = ErrNotFound
	}
	return fmt.Errorf("%s dead letter %.60q: %w", verb, id, err)
}
