package test

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkWaitingCallers reports the share of a core that callers take while they wait in Run.Result, each for an
// instance of its own, and nothing changes. It leaves out the idle worker's share and the database server's.
func BenchmarkWaitingCallers(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { measureWaiting(b, sqlite.File(filepath.Join(b.TempDir(), "hub.db"))) })
	b.Run("postgres", func(b *testing.B) { measureWaiting(b, postgres.URL(pgtest.NewServer(b).URL("postgres"))) })
	b.Run("memory", func(b *testing.B) { measureWaiting(b, memory.New()) })
}

func measureWaiting(b *testing.B, store taskhub.Storage) {
	const callers = 10_000
	open := func() *taskhub.Hub {
		hub, err := taskhub.Open(b.Context(), store, nil)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = hub.Close() })
		return hub
	}
	withWorker := open()
	registry := task.NewRegistry()
	world.Main.Register(registry, world.WaitOnce)
	if _, err := withWorker.StartWorker(b.Context(), registry, nil); err != nil {
		b.Fatal(err)
	}
	ids := make(chan string, callers)
	inFlight(64, callers, func() {
		run, err := taskhub.Start(b.Context(), withWorker, world.Main, 0, nil)
		if err == nil {
			_, err = withWorker.Wait(b.Context(), run.ID(), &taskhub.WaitOptions{Started: true})
		}
		if err != nil {
			b.Error(err)
			return
		}
		ids <- run.ID()
	})
	close(ids)
	var all []string
	for id := range ids {
		all = append(all, id)
	}

	without := idleShareOfACore(b)
	b.ReportMetric(0, "ns/op")
	report := func(where string, hub *taskhub.Hub, ids []string) {
		share := shareWhileWaiting(b, hub, ids) - without
		b.ReportMetric(100*share, fmt.Sprintf("%d-%s-%%core", len(ids), where))
	}
	report("beside-worker", withWorker, all[:len(all)/10])
	report("beside-worker", withWorker, all)
	report("elsewhere", open(), all)
}

func shareWhileWaiting(b *testing.B, hub *taskhub.Hub, ids []string) float64 {
	ctx, stop := context.WithCancel(b.Context())
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer stop()
	for _, id := range ids {
		waiting.Go(func() {
			_, err := taskhub.Find(hub, world.Main, id).Result(ctx)
			if ctx.Err() == nil {
				b.Error("a wait has ended: ", err)
			}
		})
	}
	return idleShareOfACore(b)
}

// idleShareOfACore lets the polls slow down, and then measures the process.
func idleShareOfACore(b *testing.B) float64 {
	const settling, measuring = 6 * time.Second, 5 * time.Second
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	time.Sleep(settling)
	runtime.GC()
	before := used()
	time.Sleep(measuring)
	return float64(used()-before) / float64(measuring)
}
