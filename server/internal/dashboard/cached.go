package dashboard

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	defaultCostFactor = 20
	// maxCostLifetime bounds the lifetime of a value whose read was slow only because the store was down.
	maxCostLifetime = 30 * time.Second
)

// cached is a read that all pages share. A value lasts for minLifetime, or for costFactor times as long as its read
// took, if that is longer. So open pages do not keep a large hub busy.
type cached[T any] struct {
	read        func(context.Context) (T, error)
	minLifetime time.Duration
	costFactor  int
	// lock has an entry during a read. It is a channel so that a page can stop waiting for it.
	lock chan struct{}
	last atomic.Pointer[cacheEntry[T]]
}

type cacheEntry[T any] struct {
	value  T
	expiry time.Time
}

func newCached[T any](minLifetime time.Duration, read func(context.Context) (T, error)) *cached[T] {
	return &cached[T]{read: read, minLifetime: minLifetime, costFactor: defaultCostFactor, lock: make(chan struct{}, 1)}
}

// peek returns the value, or nil if it has expired.
func (c *cached[T]) peek() *T {
	if last := c.last.Load(); last != nil && time.Now().Before(last.expiry) {
		return &last.value
	}
	return nil
}

// get returns the value, and reads it first if it has expired.
func (c *cached[T]) get(ctx context.Context) (value T, err error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if known := c.peek(); known != nil {
		return *known, nil
	}
	expired := c.last.Load()
	began := time.Now()
	value, err = c.read(ctx)
	if err != nil {
		return value, err
	}
	costLifetime := min(time.Duration(c.costFactor)*time.Since(began), maxCostLifetime)
	entry := &cacheEntry[T]{value: value, expiry: time.Now().Add(max(c.minLifetime, costLifetime))}
	// The swap fails if forget was called during the read. The value may then be from before the change.
	c.last.CompareAndSwap(expired, entry)
	return value, nil
}

// forget drops the value, and also the result of any read in progress.
func (c *cached[T]) forget() { c.last.Store(new(cacheEntry[T])) }
