// Package workload holds the benchmarks that the bench command runs on a user's
// store, and that the bench module runs on taskhub and its peers. Every result is checked.
package workload

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Engine runs an orchestration to its end, and returns the sum of its steps. Each step gives one.
type Engine interface {
	// Chain takes the steps one after another, and FanOut side by side.
	Chain(ctx context.Context, steps int) (int, error)
	FanOut(ctx context.Context, steps int) (int, error)
}

// Counter is an engine with entities.
type Counter interface {
	// Signal has one entity count, and AwaitCount waits until it has reached n.
	Signal(ctx context.Context) error
	AwaitCount(ctx context.Context, n int) error
}

// Workload is one measurement.
type Workload struct {
	Name, Title, Unit string
	// Run takes about d, unless the workload is one orchestration.
	Run func(ctx context.Context, e Engine, d time.Duration) (float64, error)
}

// Rate keeps so many three-step orchestrations in flight.
func Rate(inFlight int) Workload {
	return Workload{"rate", fmt.Sprintf("three steps, %d in flight", inFlight), "/s", func(ctx context.Context, e Engine, d time.Duration) (float64, error) {
		began := time.Now()
		n, err := repeat(ctx, inFlight, d, func(ctx context.Context) error { return check(ctx, e.Chain, 3) })
		return float64(n) / time.Since(began).Seconds(), err
	}}
}

// Latency gives the median time of a three-step orchestration on its own.
func Latency() Workload {
	return Workload{"latency", "three steps, one at a time", "ms", func(ctx context.Context, e Engine, d time.Duration) (float64, error) {
		var times []float64
		_, err := repeat(ctx, 1, d, func(ctx context.Context) error {
			ms, err := timed(ctx, e.Chain, 3)
			times = append(times, ms)
			return err
		})
		return Median(times), err
	}}
}

// Chain times one long orchestration.
func Chain(steps int) Workload {
	return Workload{"chain", fmt.Sprintf("a chain of %d", steps), "ms", func(ctx context.Context, e Engine, _ time.Duration) (float64, error) {
		return timed(ctx, e.Chain, steps)
	}}
}

// FanOut times one wide orchestration.
func FanOut(steps int) Workload {
	return Workload{"fan-out", fmt.Sprintf("a fan-out of %d", steps), "ms", func(ctx context.Context, e Engine, _ time.Duration) (float64, error) {
		return timed(ctx, e.FanOut, steps)
	}}
}

// Signals counts until the entity has run the last of them. It needs a [Counter] that has not been used.
func Signals(senders int) Workload {
	return Workload{"signals", fmt.Sprintf("signals to one entity, %d senders", senders), "/s", func(ctx context.Context, e Engine, d time.Duration) (float64, error) {
		c, began := e.(Counter), time.Now()
		n, err := repeat(ctx, senders, d, c.Signal)
		if err == nil {
			err = c.AwaitCount(ctx, n)
		}
		return float64(n) / time.Since(began).Seconds(), err
	}}
}

// repeat has each of some goroutines call fn at least once and until d has passed, and counts the calls.
func repeat(ctx context.Context, atOnce int, d time.Duration, fn func(context.Context) error) (int, error) {
	var calls atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(d)
	for range atOnce {
		group.Go(func() (err error) {
			for again := true; again && err == nil; again = time.Now().Before(end) {
				calls.Add(1)
				err = fn(ctx)
			}
			return err
		})
	}
	err := group.Wait()
	return int(calls.Load()), err
}

func check(ctx context.Context, run func(context.Context, int) (int, error), steps int) error {
	sum, err := run(ctx, steps)
	if err == nil && sum != steps {
		return fmt.Errorf("an orchestration of %d steps has counted %d", steps, sum)
	}
	return err
}

func timed(ctx context.Context, run func(context.Context, int) (int, error), steps int) (ms float64, _ error) {
	began := time.Now()
	err := check(ctx, run, steps)
	return time.Since(began).Seconds() * 1000, err
}

// Median returns the middle one of some values, or the upper of two.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Format words a measurement.
func Format(value float64, unit string) string {
	if unit != "/s" {
		unit = " " + unit
	}
	if value < 100 {
		return fmt.Sprintf("%.3g%s", value, unit)
	}
	return fmt.Sprintf("%.0f%s", value, unit)
}
