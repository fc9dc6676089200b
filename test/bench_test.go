package test

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These are the names that package workload registers.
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
	hub := benchFileAt(b, path)
	if _, err := workload.StartWorker(b.Context(), hub); err != nil {
		b.Fatal(err)
	}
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

// inFlight calls run the given number of times, with atOnce calls at a time, and returns how long that took.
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
