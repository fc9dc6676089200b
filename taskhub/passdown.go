package taskhub

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

// awaitedDelay is how long a parent has to pass a terminate on to a child, before the child's own request is due.
// It outlasts several failovers of the parent's partition, since a parent that hears of the child's end first may fail.
const awaitedDelay = 2 * time.Minute

// passDown sends a terminate or a cancel to the live descendants of root that no live parent is waiting for, and
// returns how many those were.
//
// An awaited child gets the request from its parent. If the child got it from here at once, the parent could hear of
// the child's end before its own request, and retry the child. As a fallback, an awaited child is sent a delayed
// terminate.
func (h *Hub) passDown(ctx context.Context, root tracking.Instance, e history.Event, s *ancestorSearch) (int, error) {
	terminate := e.Kind == history.ExecutionTerminated
	var sent atomic.Int64
	w := &walk{hub: h, search: s, thorough: terminate}
	w.before = func(ctx context.Context, m member) (bool, error) {
		if !terminate && !m.cancelable {
			return false, nil
		}
		getsCancelAnyway := !terminate && (m.awaited || m.CancelRequested)
		if !m.Status.Live() || getsCancelAnyway {
			return true, nil
		}
		request := history.Message{ID: ids.New(), To: m.address, Event: e}
		request.Event.Time = h.store.Now()
		if m.awaited {
			// The parent may complete or continue as new before its own request reaches it, and then passes nothing on.
			request.Due = request.Event.Time.Add(awaitedDelay)
			return true, controlqueue.Send(ctx, h.queues, request)
		}
		if err := control.Request(ctx, h.instances, request); err != nil {
			return false, err
		}
		sent.Add(1)
		return true, nil
	}
	err := w.from(ctx, root)
	return int(sent.Load()), err
}

// passDownAfter is passDown for a root that has been sent the request. Refusal is nil, or ErrFinished if an earlier
// call has ended the root. The refusal stands if that call has left nothing to do.
func (h *Hub) passDownAfter(
	ctx context.Context, refusal error, root tracking.Instance, e history.Event, s *ancestorSearch,
) error {
	sent, err := h.passDown(ctx, root, e, s)
	switch {
	case err != nil:
		return fmt.Errorf("not every descendant was reached, so repeat the call: %w", err)
	case sent == 0:
		return refusal
	default:
		return nil
	}
}
