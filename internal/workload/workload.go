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

// Rate counts three-step orchestrations a second, with so many in flight.
func Rate(inFlight int) Workload {
	run := func(ctx context.Context, e Engine, d time.Duration) (float64, error) {
		began := time.Now()
		n, err := repeat(ctx, inFlight, d, func(ctx context.Context) error { return runAndCheck(ctx, e.Chain, 3) })
		return float64(n) / time.Since(began).Seconds(), err
	}
	return Workload{Name: "rate", Title: fmt.Sprintf("three steps, %d in flight", inFlight), Unit: "/s", Run: run}
}

// Latency gives the median time of a three-step orchestration on its own.
func Latency() Workload {
	return Workload{Name: "latency", Title: "three steps, one at a time", Unit: "ms", Run: medianTime(0)}
}

// IdleLatency is [Latency] with a pause before each orchestration, in which every poll slows to its longest interval.
func IdleLatency() Workload {
	return Workload{Name: "idle", Title: "three steps on an idle hub", Unit: "ms", Run: medianTime(time.Second / 2)}
}

func medianTime(pause time.Duration) func(context.Context, Engine, time.Duration) (float64, error) {
	return func(ctx context.Context, e Engine, d time.Duration) (float64, error) {
		var times []float64
		_, err := repeat(ctx, 1, d, func(ctx context.Context) error {
			time.Sleep(pause)
			ms, err := timed(ctx, e.Chain, 3)
			times = append(times, ms)
			return err
		})
		return Median(times), err
	}
}

// Chain times one long orchestration.
func Chain(steps int) Workload {
	run := func(ctx context.Context, e Engine, _ time.Duration) (float64, error) {
		return timed(ctx, e.Chain, steps)
	}
	return Workload{Name: "chain", Title: fmt.Sprintf("a chain of %d", steps), Unit: "ms", Run: run}
}

// FanOut times one wide orchestration.
func FanOut(steps int) Workload {
	run := func(ctx context.Context, e Engine, _ time.Duration) (float64, error) {
		return timed(ctx, e.FanOut, steps)
	}
	return Workload{Name: "fan-out", Title: fmt.Sprintf("a fan-out of %d", steps), Unit: "ms", Run: run}
}

// Signals counts the signals a second that one entity takes. The time runs until the entity has counted the last one.
// The engine must be a [Counter] that has not been used.
func Signals(senders int) Workload {
	run := func(ctx context.Context, e Engine, d time.Duration) (float64, error) {
		c := e.(Counter)
		began := time.Now()
		n, err := repeat(ctx, senders, d, c.Signal)
		if err != nil {
			return 0, err
		}
		err = c.AwaitCount(ctx, n)
		return float64(n) / time.Since(began).Seconds(), err
	}
	title := fmt.Sprintf("signals to one entity, %d senders", senders)
	return Workload{Name: "signals", Title: title, Unit: "/s", Run: run}
}

// repeat has so many goroutines call fn, each at least once and until d has passed. It returns the number of calls.
func repeat(ctx context.Context, goroutines int, d time.Duration, fn func(context.Context) error) (int, error) {
	var calls atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(d)
	for range goroutines {
		group.Go(func() error {
			for {
				calls.Add(1)
				if err := fn(ctx); err != nil {
					return err
				}
				if !time.Now().Before(end) {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return int(calls.Load()), err
}

// orchestration is one of the methods of an [Engine].
type orchestration func(ctx context.Context, steps int) (sum int, err error)

func runAndCheck(ctx context.Context, run orchestration, steps int) error {
	sum, err := run(ctx, steps)
	if err != nil {
		return err
	}
	if sum != steps {
		return fmt.Errorf("an orchestration of %d steps has counted %d", steps, sum)
	}
	return nil
}

func timed(ctx context.Context, run orchestration, steps int) (ms float64, _ error) {
	began := time.Now()
	err := runAndCheck(ctx, run, steps)
	return time.Since(began).Seconds() * 1000, err
}

// Median returns the middle one of some values, or the upper of two.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Format returns a measurement with its unit, to at least three digits.
func Format(value float64, unit string) string {
	if unit != "/s" {
		unit = " " + unit
	}
	if value < 100 {
		return fmt.Sprintf("%.3g%s", value, unit)
	}
	return fmt.Sprintf("%.0f%s", value, unit)
}
