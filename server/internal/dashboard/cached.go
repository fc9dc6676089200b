package dashboard

import (
	"context"
	"sync/atomic"
	"time"
)

// maxRest bounds the rest after a read that was slow only because the store was away.
const maxRest = 30 * time.Second

// cached is a read that all pages share.
type cached[T any] struct {
	read func(context.Context) (T, error)
	// A value lasts for fresh, or rest times as long as it took to read, so that a large hub is not kept busy.
	fresh time.Duration
	rest  int
	turn  chan struct{} // has an entry during a read
	last  atomic.Pointer[reading[T]]
}

type reading[T any] struct {
	value T
	until time.Time
}

func newCached[T any](fresh time.Duration, read func(context.Context) (T, error)) *cached[T] {
	return &cached[T]{read: read, fresh: fresh, rest: 20, turn: make(chan struct{}, 1)}
}

// peek returns the value if it is fresh.
func (c *cached[T]) peek() *T {
	if last := c.last.Load(); last != nil && time.Now().Before(last.until) {
		return &last.value
	}
	return nil
}

func (c *cached[T]) get(ctx context.Context) (value T, err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if known := c.peek(); known != nil {
		return *known, nil
	}
	began, before := time.Now(), c.last.Load()
	value, err = c.read(ctx)
	if err == nil {
		// After a forget meanwhile, this value may be from before the change.
		c.last.CompareAndSwap(before, &reading[T]{value, time.Now().Add(max(c.fresh, min(time.Duration(c.rest)*time.Since(began), maxRest)))})
	}
	return value, err
}

func (c *cached[T]) forget() { c.last.Store(new(reading[T])) }
