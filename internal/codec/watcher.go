package codec

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// leastTrust is the least time for which a read of the mark counts.
const leastTrust = time.Second

// watcher is the [storage.Encoding] of a handle without a codec, on a hub that was not encrypted when it was opened.
// The parts of such a handle are not wrapped. The engine asks the watcher instead, which reads the mark again before a
// write if its last read is old, and at once if a value looks encoded. An idle handle reads nothing.
type watcher struct {
	stored *storage.Hub
	*knownMark
}

// knownMark is what a handle knows of the mark.
type knownMark struct {
	opened time.Time
	trust  time.Duration
	// absentAt is when the last read that found no mark began, as the time since opened.
	absentAt atomic.Int64
	// isReading lets one writer read the mark while the others go on.
	isReading atomic.Bool

	found     chan struct{}
	noteFound func()
}

func newWatcher(stored *storage.Hub) watcher {
	known := &knownMark{
		opened: time.Now(),
		trust:  max(leastTrust, stored.Traits.MaxPollInterval),
		found:  make(chan struct{}),
	}
	known.noteFound = sync.OnceFunc(func() { close(known.found) })
	return watcher{stored, known}
}

func (k *knownMark) isFound() bool {
	select {
	case <-k.found:
		return true
	default:
		return false
	}
}

func (w watcher) AdmitWrite(ctx context.Context) error {
	if w.isFound() {
		return errNoCodec
	}
	age := time.Since(w.opened) - time.Duration(w.absentAt.Load())
	if age < w.trust {
		return nil
	}
	isFirst := w.isReading.CompareAndSwap(false, true)
	if isFirst {
		defer w.isReading.Store(false)
	} else if age < 2*w.trust {
		return nil
	}
	return w.requireNoMark(ctx, errNoCodec)
}

func (w watcher) AdmitRead(ctx context.Context) error {
	return w.requireNoMark(ctx, &Error{Cause: ErrNoKey})
}

func (w watcher) requireNoMark(ctx context.Context, refusal error) error {
	if w.isFound() {
		return refusal
	}
	began := time.Since(w.opened)
	isMarked, err := IsEncrypted(ctx, w.stored)
	if err != nil {
		return err
	}
	if isMarked {
		w.noteFound()
		return refusal
	}
	w.absentAt.Store(int64(began))
	return nil
}

func (w watcher) Refused() <-chan struct{} { return w.found }

func (watcher) EncodeText(text string) (string, error) { return text, nil }

func (w watcher) DecodeText(ctx context.Context, text string) (string, error) {
	if isEncoded(text) {
		return text, w.AdmitRead(ctx)
	}
	return text, nil
}

// The engine calls the functions below on what it has read. They fail if that is still encoded, because the hub was
// encrypted after the handle was opened. So no ciphertext is ever taken for a value.

// CheckText checks a text that a blob has held.
func CheckText(ctx context.Context, hub *storage.Hub, text string) error {
	return check(ctx, hub, isEncoded(text))
}

// CheckState checks the text of a head's State. One that is encoded whole, as in a blob that was copied from a hub in
// clear, cannot be read below the codec either, and must not count as damaged there.
func CheckState(ctx context.Context, hub *storage.Hub, state string) error {
	if keyID, _, isEncoded := splitEncoded(state); isEncoded {
		return &Error{KeyID: keyID, Cause: ErrNoKey}
	}
	return check(ctx, hub, strings.Contains(state, prefix))
}

// CheckInstance checks a status.
func CheckInstance(ctx context.Context, hub *storage.Hub, in *tracking.Instance) error {
	hasPayload := isEncoded(in.Input.Text()) || isEncoded(in.Output.Text()) || isEncoded(in.CustomStatus.Text())
	return check(ctx, hub, hasPayload || isEncoded(in.Stalled) || isFailureEncoded(in.Failure))
}

// CheckEvents checks a history.
func CheckEvents(ctx context.Context, hub *storage.Hub, events []history.Event) error {
	for i := range events {
		if isEventEncoded(&events[i]) {
			return check(ctx, hub, true)
		}
	}
	return nil
}

// CheckMessage checks a message.
func CheckMessage(ctx context.Context, hub *storage.Hub, m *history.Message) error {
	return check(ctx, hub, isEventEncoded(&m.Event) || (m.With != nil && isEventEncoded(m.With)))
}

func isEventEncoded(e *history.Event) bool {
	return isEncoded(e.Payload.Text()) || isEncoded(e.Digest) || isFailureEncoded(e.Failure)
}

func isFailureEncoded(f *history.Failure) bool {
	if f == nil {
		return false
	}
	return isEncoded(f.Message) || isEncoded(f.Stack) || isEncoded(f.Properties) || isFailureEncoded(f.Cause)
}

func check(ctx context.Context, hub *storage.Hub, looksEncoded bool) error {
	if !looksEncoded || hub.Encoding == nil {
		return nil
	}
	return hub.Encoding.AdmitRead(ctx)
}
