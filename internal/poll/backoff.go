package poll

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Backoff returns delays that double from first to about longest.
func Backoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.1,
	}
}

// Retries returns the delays between tries at a store that is failing.
func Retries() *backoff.ExponentialBackOff { return Backoff(20*time.Millisecond, 3*time.Second) }

// Retry calls try until it succeeds or ctx ends, with the delays of [Retries]. It passes each error to failed.
func Retry(ctx context.Context, try func() error, failed func(error)) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(Retries()),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { failed(err) }))
	return err
}

// Doubled returns first, doubled n times, but at most longest. It is the
// back-off of a message, whose count of tries is all the state that it has.
func Doubled(first time.Duration, n int, longest time.Duration) time.Duration {
	doublings := min(max(n, 0), 20) // More could overflow.
	return min(first<<doublings, longest)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
