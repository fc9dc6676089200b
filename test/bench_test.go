package test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	benchChain  = task.Orchestration[int, int]("Chain")
	benchFanOut = task.Orchestration[int, int]("FanOut")
	benchStep   = task.Activity[int, int]("Step")
)

// benchHub runs a worker on a new SQLite file, with every option at its default.
func benchHub(b *testing.B) *taskhub.Hub {
	return benchHubAt(b, filepath.Join(b.TempDir(), "bench.db"))
}

func benchHubAt(b *testing.B, path string) *taskhub.Hub {
	reg := task.NewRegistry()
	benchStep.Register(reg, func(_ context.Context, n int) (int, error) { return n + 1, nil })
	benchChain.Register(reg, func(ctx *task.Context, steps int) (n int, err error) {
		for i := 0; i < steps && err == nil; i++ {
			n, err = benchStep.Call(ctx, n).Await()
		}
		return n, err
	})
	benchFanOut.Register(reg, func(ctx *task.Context, steps int) (sum int, err error) {
		calls := make([]*task.Future[int], steps)
		for i := range calls {
			calls[i] = benchStep.Call(ctx, 0)
		}
		results, err := task.All(calls...)
		for _, n := range results {
			sum += n
		}
		return sum, err
	})
	hub := benchFileAt(b, path)
	if _, err := hub.StartWorker(b.Context(), reg, nil); err != nil {
		b.Fatal(err)
	}
	benchRun(b, hub, benchChain, 1) // the worker has its leases once this is done
	return hub
}

func benchFile(b *testing.B) *taskhub.Hub {
	return benchFileAt(b, filepath.Join(b.TempDir(), "bench.db"))
}

func benchFileAt(b *testing.B, path string) *taskhub.Hub {
	hub, err := taskhub.Open(b.Context(), sqlite.File(path), nil)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = hub.Close() })
	return hub
}

// inFlight calls run so many times, so many at once, and returns how long that took.
func inFlight(atOnce, times int, run func()) time.Duration {
	began := time.Now()
	var started atomic.Int64
	var wg sync.WaitGroup
	for range atOnce {
		wg.Go(func() {
			for started.Add(1) <= int64(times) {
				run()
			}
		})
	}
	wg.Wait()
	return time.Since(began)
}

func benchRun(b *testing.B, hub *taskhub.Hub, o task.Orchestration[int, int], steps int) {
	run, err := taskhub.Start(b.Context(), hub, o, steps, nil)
	if err != nil {
		b.Error(err)
		return
	}
	if got, err := run.Result(b.Context()); err != nil || got != steps {
		b.Errorf("result = %d, %v; want %d", got, err, steps)
	}
}

func BenchmarkThreeSteps64InFlight(b *testing.B) {
	hub := benchHub(b)
	b.ResetTimer()
	inFlight(64, b.N, func() { benchRun(b, hub, benchChain, 3) })
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "orchestrations/s")
}

func BenchmarkThreeStepsOneAtATime(b *testing.B) {
	hub := benchHub(b)
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		benchRun(b, hub, benchChain, 3)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

// BenchmarkGrowth reports what a step costs in a history ten times as long, as a
// multiple of its cost in the shorter one.
func BenchmarkGrowth(b *testing.B) {
	for _, o := range []task.Orchestration[int, int]{benchChain, benchFanOut} {
		const short, long = 1000, 10_000
		b.Run(fmt.Sprint(o), func(b *testing.B) {
			hub := benchHub(b)
			took := map[int]time.Duration{}
			for b.Loop() {
				for _, steps := range []int{short, long} {
					began := time.Now()
					benchRun(b, hub, o, steps)
					took[steps] += time.Since(began)
				}
			}
			b.ReportMetric(took[long].Seconds()*1e6/long/float64(b.N), "µs/step")
			b.ReportMetric(took[long].Seconds()/long/(took[short].Seconds()/short), "long/short")
		})
	}
}
