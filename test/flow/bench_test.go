package flow

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These benchmarks run on SQLite and on PostgreSQL, with default options. Each reports ratios that it takes in one run.

const (
	// Flood makes so many calls of Nap side by side. Chain makes three that take no time, in turn.
	Flood = task.Orchestration[flood, int]("Flood")
	Chain = task.Orchestration[int, int]("Chain")
	Nap   = task.Activity[time.Duration, int]("Nap")
)

type flood struct {
	Calls int
	Takes time.Duration
	// Keys is how many keys of PerTenant the calls are spread over. With 0 they have no limit.
	Keys int
}

// bench is a new hub with a worker.
type bench struct {
	*testing.B
	hub   *taskhub.Hub
	naps  atomic.Int64
	onNap func(number int64)
}

func onEachStore(b *testing.B, measure func(b *testing.B, open func() *bench)) {
	b.Run("sqlite", func(b *testing.B) {
		measure(b, func() *bench { return newBench(b, sqlite.File(filepath.Join(b.TempDir(), "hub.db")), "") })
	})
	b.Run("postgres", func(b *testing.B) {
		url := pgtest.NewServer(b).URL("postgres")
		hubs := 0
		measure(b, func() *bench {
			hubs++
			return newBench(b, postgres.URL(url), fmt.Sprint("hub", hubs))
		})
	})
}

func newBench(b *testing.B, store taskhub.Storage, name string) *bench {
	h, reg := &bench{B: b, onNap: func(int64) {}}, task.NewRegistry()
	Nap.Register(reg, func(_ context.Context, d time.Duration) (int, error) {
		h.onNap(h.naps.Add(1))
		time.Sleep(d)
		return 1, nil
	})
	Chain.Register(reg, func(ctx *task.Context, _ int) (int, error) {
		for range 3 {
			if _, err := Nap.Call(ctx, 0).Await(); err != nil {
				return 0, err
			}
		}
		return 3, nil
	})
	Flood.Register(reg, func(ctx *task.Context, f flood) (int, error) {
		calls := make([]*task.Future[int], f.Calls)
		for i := range calls {
			var options []task.ActivityOption
			if f.Keys > 0 {
				options = append(options, PerTenant.Key(strconv.Itoa(i%f.Keys)))
			}
			calls[i] = Nap.Call(ctx, f.Takes, options...)
		}
		done, err := task.All(calls...)
		return len(done), err
	})

	var err error
	h.hub, err = taskhub.Open(b.Context(), store, &taskhub.Options{Name: name})
	h.ok(err)
	b.Cleanup(h.close)
	_, err = h.hub.StartWorker(b.Context(), reg, nil)
	h.ok(err)
	return h
}

func (h *bench) close() { h.ok(h.hub.Close()) }

func (h *bench) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// timeFlood returns how many seconds a flood takes under a bound, and closes the hub. Meanwhile is called over and over
// once the activities have begun, unless it is nil.
func (h *bench) timeFlood(f flood, bound task.Bound, meanwhile func()) float64 {
	defer h.close()
	h.ok(h.hub.SetLimit(h.Context(), PerTenant, bound, nil))
	before, began := h.naps.Load(), time.Now()
	run, err := taskhub.Start(h.Context(), h.hub, Flood, f, nil)
	h.ok(err)
	for meanwhile != nil && h.naps.Load()-before < int64(f.Calls) {
		time.Sleep(50 * time.Millisecond)
		if h.naps.Load() > before {
			meanwhile()
		}
	}
	if done, err := run.Result(h.Context()); done != f.Calls {
		h.Fatalf("%d calls are done: %v", done, err)
	}
	return time.Since(began).Seconds()
}

// timeChain returns how many seconds three steps take.
func (h *bench) timeChain() float64 {
	began := time.Now()
	run, err := taskhub.Start(h.Context(), h.hub, Chain, 0, nil)
	h.ok(err)
	_, err = run.Result(h.Context())
	h.ok(err)
	return time.Since(began).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkFairness runs three steps every 50 ms, on an idle hub and then beside a fan-out.
func BenchmarkFairness(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func() *bench) {
		f := flood{Calls: 100_000, Takes: 5 * time.Millisecond}
		alone := open().timeFlood(f, task.Bound{}, nil)
		h := open()
		var idle, beside []float64
		for range 40 {
			time.Sleep(50 * time.Millisecond)
			idle = append(idle, h.timeChain())
		}
		shared := h.timeFlood(f, task.Bound{}, func() { beside = append(beside, h.timeChain()) })
		b.ReportMetric(1000*median(idle), "idle-ms")
		b.ReportMetric(median(beside)/median(idle), "beside/idle")
		b.ReportMetric(alone, "fan-out-s")
		b.ReportMetric(shared/alone, "shared/alone")
	})
}

// BenchmarkWaitingCalls takes ten times as many calls, under one key and under a key each.
func BenchmarkWaitingCalls(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func() *bench) {
		const few, many = 10_000, 100_000
		bound := task.Bound{Concurrent: 128}
		unlimited := open().timeFlood(flood{Calls: few}, bound, nil)
		oneKey := open().timeFlood(flood{Calls: few, Keys: 1}, bound, nil)
		ownKeys := open().timeFlood(flood{Calls: few, Keys: few}, bound, nil)
		b.ReportMetric(few/oneKey, "calls/s")
		b.ReportMetric(unlimited/oneKey, "limited/unlimited")
		b.ReportMetric(unlimited/ownKeys, "own-keys/unlimited")
		b.ReportMetric(open().timeFlood(flood{Calls: many, Keys: 1}, bound, nil)/oneKey, "many/few")
		b.ReportMetric(open().timeFlood(flood{Calls: many, Keys: many}, bound, nil)/ownKeys, "many-keys/few-keys")
	})
}

// BenchmarkRate compares the rate at which calls begin with the bound. A period's calls may begin together, so it times
// whole periods: from the last call of the first to the last call of all.
func BenchmarkRate(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func() *bench) {
		const rate, periods = 1000, 20
		h := open()
		var firstPeriodEnded, lastPeriodEnded time.Time
		h.onNap = func(number int64) {
			switch number {
			case rate:
				firstPeriodEnded = time.Now()
			case rate * (periods + 1):
				lastPeriodEnded = time.Now()
			}
		}
		h.timeFlood(flood{Calls: rate * (periods + 1), Keys: 1}, task.Bound{Rate: rate, Per: time.Second}, nil)
		b.ReportMetric(periods/lastPeriodEnded.Sub(firstPeriodEnded).Seconds(), "reached/bound")
	})
}
