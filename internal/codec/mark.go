package codec

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/taskhub-go/durable/internal/storage"
)

// MarkName is the name of the blob that marks a hub as encrypted. No escaped instance ID starts like it.
const MarkName = "^encrypted"

const markText = "This hub holds encrypted data. Without this blob it would let a process with no key write in clear.\n"

// IsEncrypted reads whether a hub has the mark.
func IsEncrypted(ctx context.Context, hub *storage.Hub) (bool, error) {
	_, err := hub.AsStored().Blobs.Get(ctx, MarkName)
	if errors.Is(err, storage.ErrNoBlob) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read whether the hub is encrypted: %w", err)
	}
	return true, nil
}

// RaiseFormat moves a hub to the latest format version, so that an earlier release refuses it.
type RaiseFormat func(ctx context.Context, hub *storage.Hub) error

// Attach gives a hub that has just been opened its Encoding and its Stored. The codec may be nil. It wraps the hub's
// parts only if there is a codec or the hub is encrypted. It writes nothing.
func Attach(ctx context.Context, hub *storage.Hub, codec Codec, raise RaiseFormat) error {
	isMarked, err := IsEncrypted(ctx, hub)
	if err != nil {
		return err
	}
	hub.Stored = new(*hub)
	if codec == nil && !isMarked {
		hub.Encoding = newWatcher(hub.Stored)
		return nil
	}
	w := &wrapper{coder: coder{codec}, stored: hub.Stored, raise: raise, isMarked: new(atomic.Bool)}
	w.isMarked.Store(isMarked)
	hub.Traits = traitsForClear(hub.Traits)
	w.wrapParts(hub)
	return nil
}

// Join returns a copy of a hub that has the parts of a caller's transaction.
func Join(hub *storage.Hub, parts storage.Joined) *storage.Hub {
	joined := *hub
	joined.Stored = new(*hub.Stored)
	for _, h := range []*storage.Hub{&joined, joined.Stored} {
		h.Queues = parts.Queues
		h.Blobs = parts.Blobs
		h.Atomic = parts.Atomic
		h.Notifier = nil
	}
	// The mark is read and written inside the transaction too, since the caller may hold the last connection.
	switch e := hub.Encoding.(type) {
	case watcher:
		e.stored = joined.Stored
		joined.Encoding = e
	case *wrapper:
		w := *e
		w.stored = joined.Stored
		w.isMarked = new(atomic.Bool) // A mark that this transaction writes may be rolled back.
		w.isMarked.Store(e.isMarked.Load())
		w.wrapParts(&joined)
	}
	return &joined
}

// IsWrapped reports whether a hub's parts encode and decode.
func IsWrapped(hub *storage.Hub) bool {
	_, isWrapped := hub.Encoding.(*wrapper)
	return isWrapped
}

// wrapper is the [storage.Encoding] of a hub whose parts are wrapped. Without a codec it refuses every write.
type wrapper struct {
	coder
	stored *storage.Hub
	raise  RaiseFormat
	// isMarked remembers that the hub has the mark, since no hub ever loses it.
	isMarked *atomic.Bool
}

func (w *wrapper) wrapParts(hub *storage.Hub) {
	hub.Encoding = w
	hub.EnvelopeFormat = envelopeFormat{w.stored.EnvelopeFormat, w.coder}
	hub.Queues = queues{w.stored.Queues, w}
	hub.Blobs = blobs{w.stored.Blobs, w}
	hub.Board = board{w.stored.Board, w}
	if w.stored.Atomic != nil {
		hub.Atomic = atomicStore{w.stored.Atomic, w}
	}
	if w.stored.Tracking != nil {
		hub.Tracking = trackingStore{w.stored.Tracking, w}
	}
}

// AdmitWrite marks the hub. The format comes first, since an earlier release knows nothing of the mark.
func (w *wrapper) AdmitWrite(ctx context.Context) error {
	if w.codec == nil {
		return errNoCodec
	}
	if w.isMarked.Load() {
		return nil
	}
	isMarked, err := IsEncrypted(ctx, w.stored)
	if err == nil && !isMarked {
		err = w.mark(ctx)
	}
	if err == nil {
		w.isMarked.Store(true)
	}
	return err
}

func (w *wrapper) mark(ctx context.Context) error {
	if err := w.raise(ctx, w.stored); err != nil {
		return err
	}
	if err := w.stored.Blobs.Put(ctx, storage.Blob{Name: MarkName, Data: []byte(markText)}); err != nil {
		return fmt.Errorf("mark the hub as encrypted: %w", err)
	}
	return nil
}

// AdmitRead admits everything, since the wrapped parts have decoded it.
func (*wrapper) AdmitRead(context.Context) error { return nil }

// Refused is never closed. Without a codec no worker starts, and with one a missing key stalls single instances.
func (*wrapper) Refused() <-chan struct{} { return nil }

func (w *wrapper) EncodeText(text string) (string, error) { return w.encodeText(text) }

func (w *wrapper) DecodeText(_ context.Context, text string) (string, error) {
	return w.decodeText(text)
}
