// Package largemessage keeps what is too large for a queue or a row in
// compressed blobs: it decides when, names them, reads them back and removes them.
//
// Every blob belongs to one incarnation of one instance, and has a name that is
// used once. So a purge finds all of an instance's blobs by prefix, and no
// clean-up, however late, can touch data that is in use. A message's blob is
// its own and goes with the message; nothing else ever points at it.
//
// A blob is stored before or with whatever points at it. So a crash can leave a blob that
// nothing points at, which the doctor removes later.
//
// It is part of the engine. Programs do not use it directly.
package largemessage

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// These bound what a blob may expand to.
const (
	maxPayload  = 2 * limit.PayloadBytes // The Durable Task Framework has no limit of its own.
	maxEnvelope = limit.JSONGrowth * limit.PayloadBytes
	maxState    = limit.JSONGrowth * limit.HistoryBytes // An outbox can be as large as a history.
)

// Store offloads to the blobs of one hub.
type Store struct {
	hub *storage.Hub
}

// New returns the store of a hub.
func New(hub *storage.Hub) *Store { return &Store{hub} }

// Wrap returns the body to enqueue for e and, if e is too large, the blob that the body points at.
func (s *Store) Wrap(e storage.Envelope) ([]byte, *storage.Blob, error) {
	body, err := s.hub.EnvelopeFormat.Encode(e)
	if err != nil || len(body) <= s.hub.Traits.MessageBytes {
		return body, nil, err
	}
	defer payload.CollectCopies(len(body))
	blob := &storage.Blob{Name: blobName(e.To, "message", string(e.Event.Kind)), Data: storage.Compress(body)}
	pointer := storage.Envelope{
		Message: history.Message{ID: e.ID, To: e.To, Due: e.Due, Event: history.Event{Kind: e.Event.Kind}},
		Blob:    blob.Name,
		Counts:  e.Counts,
	}
	// A purge may delete the blob of an activity, whose place must then be given back all the same.
	if place := e.Event.Place; place != nil && e.Event.Kind == history.TaskScheduled {
		pointer.Event.Limit = e.Event.Limit
		pointer.Event.Place = &history.Place{ID: place.ID, Paced: place.Paced}
	}
	body, err = s.hub.EnvelopeFormat.Encode(pointer)
	return body, blob, err
}

// Unwrap returns the message in the blob that e points at.
func (s *Store) Unwrap(ctx context.Context, e storage.Envelope) (history.Message, error) {
	body, err := storage.ReadBlob(ctx, s.hub.Blobs, e.Blob, maxEnvelope)
	if err != nil {
		return history.Message{}, err
	}
	defer payload.CollectCopies(len(body))
	whole, err := s.hub.EnvelopeFormat.Decode(body)
	if errors.Is(err, codec.ErrNoKey) {
		return history.Message{}, err
	}
	if err != nil {
		return history.Message{}, fmt.Errorf("blob %q: %w: %w", e.Blob, tracking.ErrCorrupt, err)
	}
	return whole.Message, nil
}

// UnwrapAsStored is Unwrap without the codec.
func (s *Store) UnwrapAsStored(ctx context.Context, e storage.Envelope) (history.Message, error) {
	return New(s.hub.AsStored()).Unwrap(ctx, e)
}

// Resolve replaces each reference by its text. It fails with storage.ErrNoBlob
// if a blob has been removed since its record was read.
func (s *Store) Resolve(ctx context.Context, payloads ...*history.Payload) error {
	return s.resolve(ctx, maxPayload, payloads...)
}

// ResolveState is Resolve for the engine's own book-keeping on an instance.
func (s *Store) ResolveState(ctx context.Context, state *history.Payload) error {
	return s.resolve(ctx, maxState, state)
}

func (s *Store) resolve(ctx context.Context, maxBytes int64, payloads ...*history.Payload) error {
	for _, p := range payloads {
		name := p.Blob()
		if name == "" {
			continue
		}
		text, err := storage.ReadBlob(ctx, s.hub.Blobs, name, maxBytes)
		if placeholder, wanted := codec.Placeholder(ctx, err); wanted {
			*p = placeholder
			continue
		}
		if err != nil {
			return err
		}
		resolved := history.TextPayload(string(text))
		if err := codec.CheckText(ctx, s.hub, resolved.Text()); err != nil {
			return err
		}
		*p = resolved
		payload.CollectCopies(len(text))
	}
	return nil
}

// Remove deletes blobs, each named as for storage.RemoveBlobs.
func (s *Store) Remove(ctx context.Context, garbage []string) error {
	for _, g := range garbage {
		if err := storage.RemoveBlobs(ctx, s.hub.Blobs, g); err != nil {
			return fmt.Errorf("delete blobs: %w", err)
		}
	}
	return nil
}

// RemoveFoldersOf follows the purge of an instance ID, and deletes the folders that the purge of this garbage has left
// empty. One of them is named after the ID, which must not outlast the purge.
func (s *Store) RemoveFoldersOf(ctx context.Context, id string, garbage []string) error {
	for _, g := range garbage {
		if !deadletter.IsBlobName(g) {
			continue
		}
		if err := s.RemoveEmptyFolders(ctx, g); err != nil {
			return err
		}
	}
	return s.RemoveEmptyFolders(ctx, storage.InstanceBlobPrefix(id))
}

// RemoveEmptyFolders is as in storage.Folders, and does nothing in a store that has none.
func (s *Store) RemoveEmptyFolders(ctx context.Context, prefix string) error {
	if s.hub.Folders == nil {
		return nil
	}
	if err := s.hub.Folders.RemoveEmpty(ctx, prefix); err != nil {
		return fmt.Errorf("delete empty folders: %w", err)
	}
	return nil
}

// Batch collects the blobs of one commit, which the caller stores before or with it.
type Batch struct {
	Blobs []storage.Blob

	owner  history.Address
	hub    *storage.Hub
	byText map[string]history.Payload
}

// Batch starts a set of blobs for an incarnation.
func (s *Store) Batch(owner history.Address) *Batch {
	return &Batch{owner: owner, hub: s.hub}
}

// Offload replaces each large payload by a reference. Equal payloads share a blob.
func (b *Batch) Offload(payloads ...*history.Payload) {
	for _, p := range payloads {
		if text := p.Text(); !b.hub.Traits.Holds(text) {
			*p = b.referenceTo(text)
		}
	}
}

// OffloadAnySize replaces a payload by a reference, even if it is small.
func (b *Batch) OffloadAnySize(p *history.Payload) { *p = b.referenceTo(p.Text()) }

// OffloadState is Offload for the State of a head. The name of its blob tells a codec to encode only what users have
// supplied, so that the rest can be read without a key.
func (b *Batch) OffloadState(state *history.Payload) {
	if text := state.Text(); !codec.HoldsState(b.hub, text) {
		*state = b.add("State", text)
	}
}

// referenceTo returns a reference to the batch's blob for a text, and adds that blob if it is new.
func (b *Batch) referenceTo(text string) history.Payload {
	if ref, ok := b.byText[text]; ok {
		return ref
	}
	if b.byText == nil {
		b.byText = map[string]history.Payload{}
	}
	ref := b.add("Payload", text)
	b.byText[text] = ref
	return ref
}

// add returns a reference to a new blob.
func (b *Batch) add(what, text string) history.Payload {
	name := blobName(b.owner, "history", what)
	b.Blobs = append(b.Blobs, storage.Blob{Name: name, Data: storage.CompressText(text)})
	payload.CollectCopies(len(text))
	return history.BlobPayload(name)
}
