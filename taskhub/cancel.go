package taskhub

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
)

// CancelOptions configures [Hub.Cancel].
type CancelOptions struct {
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Cancel asks a live instance to stop. Its code sees [task.ErrCanceled], and may take
// compensating steps before it returns. The cancel also reaches its descendants, also those
// of earlier executions, and the contexts of its activities, but for those started under
// WithoutCancel. After an error, call it again to reach the descendants that it has missed.
//
// An instance whose code has never run ends at once, and one that is suspended
// sees the cancel when it is resumed. Otherwise Cancel behaves as [Hub.Terminate] does.
func (h *Hub) Cancel(ctx context.Context, id, reason string, options *CancelOptions) error {
	e := history.Event{Kind: history.CancelRequested, Payload: history.TextPayload(reason)}
	in, err := h.deliver(ctx, id, reason, e, orZero(options).Expect)
	if err == nil || (errors.Is(err, ErrFinished) && in.CancelRequested) {
		err = h.passDownAfter(ctx, err, in, e, newAncestorSearch(h))
	}
	if err != nil {
		return fmt.Errorf("cancel %.60q: %w", id, err)
	}
	return nil
}
