package azure

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// The fence is part of the hub's identity, on every partition's row. No request to a queue or a table can be made
// conditional on it. So a handle makes a request only if it has lately seen the hub without a fence, and a move waits
// for that long before it copies anything. A worker reads those rows often enough anyway.

// fenceCheckInterval is how long a handle relies on having seen no fence.
const fenceCheckInterval = 30 * time.Second

type fenceCheck struct {
	// pastFence is that of the spec. IsOn is set once any other handle is open.
	pastFence bool
	isOn      atomic.Bool
	// passed is when the latest read began, if that found no fence.
	passed atomic.Pointer[time.Time]
	reads  singleflight.Group
	// untilClosed is the context of those reads. The handle calls end as it is closed, so that no read outlasts it.
	untilClosed context.Context
	end         context.CancelFunc
}

type noFenceCheckKey struct{}

// withoutFenceCheck is for the requests that read the fence.
func withoutFenceCheck(ctx context.Context) context.Context {
	return context.WithValue(ctx, noFenceCheckKey{}, true)
}

// noteFence takes the identity that a read has found, and fails if the hub is fenced off for this handle.
func (h *hub) noteFence(id identity, readBegan time.Time) error {
	if h.fenceCheck.pastFence {
		return nil
	}
	if err := storage.CheckFence(id.Fence); err != nil {
		h.fenceCheck.passed.Store(nil)
		return err
	}
	h.fenceCheck.passed.Store(&readBegan)
	return nil
}

// checkFenceIfDue comes before every request.
func (h *hub) checkFenceIfDue(ctx context.Context) error {
	check := &h.fenceCheck
	passed := check.passed.Load()
	isFresh := passed != nil && time.Since(*passed) < fenceCheckInterval
	if isFresh || !check.isOn.Load() || ctx.Value(noFenceCheckKey{}) != nil {
		return nil
	}
	result := check.reads.DoChan("", func() (any, error) { return nil, h.checkFence() })
	select {
	case r := <-result:
		return r.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkFence serves several requests, so it takes neither the deadline nor the settings of any.
func (h *hub) checkFence() error {
	began := time.Now()
	_, id, err := leases{h}.list(withShortTries(h.fenceCheck.untilClosed))
	if h.fenceCheck.untilClosed.Err() != nil {
		return storage.ErrClosed
	}
	// A hub that is gone has no fence, and each request has its own way with that.
	if err != nil && !errors.Is(err, storage.ErrNoHub) {
		return err
	}
	return h.noteFence(id, began)
}

func (id identity) withFence(fence storage.Fence) identity {
	id.Format = storage.LatestFormat
	id.Fence = fence.Text()
	return id
}

type fences struct{ *hub }

func (h fences) Read(ctx context.Context) (storage.Fence, error) {
	_, id, err := leases(h).list(ctx)
	if err != nil {
		return storage.Fence{}, err
	}
	return storage.ParseFence(id.Fence)
}

// Swap writes all the rows together. It tries again if a worker has written a lease meanwhile.
func (h fences) Swap(ctx context.Context, old, next storage.Fence) error {
	table := leases(h)
	hasWritten := false
	for {
		rows, id, err := table.list(ctx)
		if err != nil {
			return err
		}
		// A write that reports a conflict may have landed on an earlier try, whose reply was lost.
		if hasWritten && id.Fence == next.Text() {
			return nil
		}
		if id.Fence != old.Text() {
			return tracking.ErrConflict
		}
		hasWritten = true
		if err := table.swap(ctx, rows, h.identity.withFence(next)); !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}
