//go:build unix

package talk

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These benchmarks run on SQLite and on PostgreSQL, with default options.

const (
	// Chain makes three calls in turn. Writer calls Speak, and Ticker calls Tick.
	Chain  = task.Orchestration[int, int]("Chain")
	Writer = task.Orchestration[int, int]("Writer")
	Ticker = task.Orchestration[time.Duration, int]("Ticker")
	// Tick writes the time to Ticks, with so long between two items.
	Tick  = task.Activity[time.Duration, int]("Tick")
	Ticks = task.Stream[time.Time]("Ticks")

	callers   = 64
	benchTime = 4 * time.Second
)

// bench is a new hub with a worker.
type bench struct {
	*testing.B
	store taskhub.Storage
	hub   *taskhub.Hub
}

func onEachStore(b *testing.B, measure func(*bench)) {
	b.Run("sqlite", func(b *testing.B) { measure(newBench(b, sqlite.File(filepath.Join(b.TempDir(), "hub.db")))) })
	b.Run("postgres", func(b *testing.B) { measure(newBench(b, postgres.URL(pgtest.NewServer(b).URL("postgres")))) })
}

func newBench(b *testing.B, store taskhub.Storage) *bench {
	reg := task.NewRegistry()
	Adder.Register(reg, adder)
	Speak.Register(reg, writeNumbers)
	world.Main.Register(reg, world.WaitOnce)
	Writer.Register(reg, func(ctx *task.Context, n int) (int, error) { return Speak.Call(ctx, n).Await() })
	Ticker.Register(reg, func(ctx *task.Context, d time.Duration) (int, error) { return Tick.Call(ctx, d).Await() })
	Tick.Register(reg, func(ctx context.Context, pause time.Duration) (_ int, err error) {
		for began := time.Now(); time.Since(began) < 2*benchTime && err == nil; {
			time.Sleep(pause)
			err = Ticks.Write(ctx, time.Now())
		}
		return 0, err
	})
	Chain.Register(reg, func(ctx *task.Context, _ int) (_ int, err error) {
		for i := 0; i < 3 && err == nil; i++ {
			_, err = Speak.Call(ctx, 0).Await()
		}
		return 0, err
	})
	h := &bench{B: b, store: store}
	h.hub = h.open()
	_, err := h.hub.StartWorker(b.Context(), reg, nil)
	h.ok(err)
	h.chain(0)
	return h
}

// open returns a hub that shares nothing with the others but the store, as that of another process would.
func (h *bench) open() *taskhub.Hub {
	hub, err := taskhub.Open(h.Context(), h.store, nil)
	h.ok(err)
	h.Cleanup(func() { h.ok(hub.Close()) })
	return hub
}

func (h *bench) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func startOn[In any](h *bench, o task.Orchestration[In, int], id string, in In) *taskhub.Run[int] {
	run, err := taskhub.Start(h.Context(), h.hub, o, in, &taskhub.StartOptions{ID: id})
	h.ok(err)
	return run
}

func (h *bench) chain(int) {
	_, err := startOn(h, Chain, "", 0).Result(h.Context())
	h.ok(err)
}

// ask has the instance continue as new now and then, as one that lives long must.
func (h *bench) ask(id string) {
	total, err := taskhub.Ask(h.Context(), h.hub, id, Add, 1, nil)
	if err == nil && total%2000 == 0 {
		_, err = taskhub.Ask(h.Context(), h.hub, id, Add, replyAndContinue, nil)
	}
	h.ok(err)
}

func median(all []time.Duration) time.Duration {
	slices.Sort(all)
	return all[len(all)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// rate returns how many calls a second the callers make together. Each call is given its caller's number.
func rate(call func(caller int)) float64 {
	var calls atomic.Int64
	var running sync.WaitGroup
	began := time.Now()
	for caller := range callers {
		running.Go(func() {
			for time.Since(began) < benchTime {
				call(caller)
				calls.Add(1)
			}
		})
	}
	running.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds()
}

// The commit stores one small message, in a queue that nobody reads.
func BenchmarkRequestAlone(b *testing.B) {
	onEachStore(b, func(h *bench) {
		spec := storage.Spec{Info: storage.Info{Name: h.hub.Name()}, Log: zap.NewNop()}
		raw, err := storage.Open(h.Context(), h.store, spec)
		h.ok(err)
		defer raw.Close()
		message := []storage.Outgoing{{Queue: storage.Named("unread"), Body: make([]byte, 300)}}
		startOn(h, Adder, "a", 0)
		var commits, requests []time.Duration
		for range 10 {
			for range 200 {
				began := time.Now()
				_, err := raw.Queues.Send(h.Context(), message)
				h.ok(err)
				commits = append(commits, time.Since(began))
			}
			for range 200 {
				began := time.Now()
				h.ask("a")
				requests = append(requests, time.Since(began))
			}
		}
		h.ReportMetric(milliseconds(median(commits)), "commit-ms")
		h.ReportMetric(milliseconds(median(requests)), "request-ms")
		h.ReportMetric(float64(median(requests))/float64(median(commits)), "request/commit")
	})
}

func BenchmarkRequestRate(b *testing.B) {
	onEachStore(b, func(h *bench) {
		for caller := range callers {
			startOn(h, Adder, fmt.Sprint(caller), 0)
		}
		chains := rate(h.chain)
		ofEach := rate(func(caller int) { h.ask(fmt.Sprint(caller)) })
		ofOne := rate(func(int) { h.ask("0") })
		h.ReportMetric(chains, "chains/s")
		h.ReportMetric(ofEach/chains, "replies-of-64/chain")
		h.ReportMetric(ofOne/chains, "replies-of-one/chain")
	})
}

// The time runs until the instance has finished, and so until all the items can be read.
func BenchmarkStreamRate(b *testing.B) {
	onEachStore(b, func(h *bench) {
		const items = 500_000
		began := time.Now()
		_, err := startOn(h, Writer, "a", items).Result(h.Context())
		h.ok(err)
		h.ReportMetric(items/time.Since(began).Seconds(), "written/s")

		began = time.Now()
		read := 0
		for _, err := range taskhub.Read(h.Context(), h.hub, "a", Words, nil) {
			h.ok(err)
			read++
		}
		if read != items {
			h.Fatalf("%d items are read", read)
		}
		h.ReportMetric(items/time.Since(began).Seconds(), "read/s")
	})
}

func BenchmarkStreamDelay(b *testing.B) {
	onEachStore(b, func(h *bench) {
		elsewhere := h.open()
		pauses := map[string]time.Duration{"dense": 7 * time.Millisecond, "sparse": 410 * time.Millisecond}
		for name, pause := range pauses {
			startOn(h, Ticker, name, pause)
			var delays []time.Duration
			for item, err := range taskhub.Read(h.Context(), elsewhere, name, Ticks, nil) {
				h.ok(err)
				delays = append(delays, time.Since(item.Value))
			}
			h.ReportMetric(milliseconds(median(delays)), name+"-ms")
		}
	})
}

// Each reader follows an instance of its own. The share is what the readers add to this process.
func BenchmarkIdleReaders(b *testing.B) {
	onEachStore(b, func(h *bench) {
		const readers = 1000
		for i := range readers {
			startOn(h, world.Main, fmt.Sprint(i), 0)
		}
		without := h.idleShare()
		for name, hub := range map[string]*taskhub.Hub{"beside-worker": h.hub, "elsewhere": h.open()} {
			ctx, stop := context.WithCancel(h.Context())
			var reading sync.WaitGroup
			for i := range readers {
				reading.Go(func() {
					for _, err := range taskhub.Read(ctx, hub, fmt.Sprint(i), Words, nil) {
						if ctx.Err() == nil {
							h.Error("an idle reader has woken: ", err)
						}
					}
				})
			}
			h.ReportMetric(100*(h.idleShare()-without), name+"-%core")
			stop()
			reading.Wait()
		}
	})
}

// idleShare lets things settle, and then returns the share of a core that the process takes.
func (h *bench) idleShare() float64 {
	used := func() time.Duration {
		var usage syscall.Rusage
		h.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	time.Sleep(3 * time.Second)
	before := used()
	time.Sleep(benchTime)
	return float64(used()-before) / float64(benchTime)
}
