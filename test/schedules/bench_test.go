//go:build unix

package schedules

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These benchmarks run on SQLite and on PostgreSQL, with default options.

const (
	// Chain makes so many calls of Step in turn. Scheduled makes one, of Count.
	Chain     = task.Orchestration[int, int]("Chain")
	Step      = task.Activity[int, int]("Step")
	Scheduled = task.Orchestration[int, int]("Scheduled")
	Count     = task.Activity[int, int]("Count")

	callers = 64
)

// bench is a new hub with a worker.
type bench struct {
	*testing.B
	hub *taskhub.Hub
	// counted counts the runs of Count.
	counted atomic.Int64
}

func onEachStore(b *testing.B, measure func(*bench)) {
	b.Run("sqlite", func(b *testing.B) { measure(newBench(b, sqlite.File(filepath.Join(b.TempDir(), "hub.db")))) })
	b.Run("postgres", func(b *testing.B) { measure(newBench(b, postgres.URL(pgtest.NewServer(b).URL("postgres")))) })
}

func newBench(b *testing.B, store taskhub.Storage) *bench {
	h := &bench{B: b}
	reg := task.NewRegistry()
	Step.Register(reg, func(_ context.Context, n int) (int, error) { return n, nil })
	Count.Register(reg, func(context.Context, int) (int, error) { return int(h.counted.Add(1)), nil })
	Scheduled.Register(reg, func(ctx *task.Context, n int) (int, error) { return Count.Call(ctx, n).Await() })
	Chain.Register(reg, func(ctx *task.Context, steps int) (_ int, err error) {
		for i := 0; i < steps && err == nil; i++ {
			_, err = Step.Call(ctx, i).Await()
		}
		return 0, err
	})
	var err error
	h.hub, err = taskhub.Open(b.Context(), store, nil)
	h.ok(err)
	b.Cleanup(func() { h.ok(h.hub.Close()) })
	_, err = h.hub.StartWorker(b.Context(), reg, nil)
	h.ok(err)
	h.timeChain()
	return h
}

func (h *bench) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// timeChain returns the milliseconds of three steps.
func (h *bench) timeChain() float64 {
	began := time.Now()
	run, err := taskhub.Start(h.Context(), h.hub, Chain, 3, nil)
	h.ok(err)
	_, err = run.Result(h.Context())
	h.ok(err)
	return time.Since(began).Seconds() * 1000
}

func (h *bench) setMany(count int, s task.Schedule) {
	var group errgroup.Group
	group.SetLimit(callers)
	for i := range count {
		group.Go(func() error {
			return taskhub.SetSchedule(h.Context(), h.hub, fmt.Sprint("tenant-", i), Scheduled, s, i, nil)
		})
	}
	h.ok(group.Wait())
}

// idleShare returns the share of a core that the process takes, and the milliseconds of a look at all the queues.
func (h *bench) idleShare() (share, look float64) {
	used := func() time.Duration {
		var usage syscall.Rusage
		h.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	debug.FreeOSMemory()
	time.Sleep(5 * time.Second)
	const idleTime = 15 * time.Second
	before := used()
	time.Sleep(idleTime)
	share = float64(used()-before) / float64(idleTime)

	looks := make([]float64, 101)
	for i := range looks {
		began := time.Now()
		_, err := h.hub.Demand(h.Context(), nil)
		h.ok(err)
		looks[i] = time.Since(began).Seconds() * 1000
	}
	return share, workload.Median(looks)
}

func BenchmarkIdleSchedules(b *testing.B) {
	onEachStore(b, func(h *bench) {
		month := time.Now().AddDate(0, 6, 0).Month()
		inHalfAYear := task.Schedule{Cron: fmt.Sprintf("30 2 1 %d *", month), Zone: "Europe/Berlin"}
		h.setMany(10, inHalfAYear)
		fewShare, fewLook := h.idleShare()
		h.setMany(100_000, inHalfAYear)
		manyShare, manyLook := h.idleShare()
		h.ReportMetric(100*fewShare, "%core-10")
		h.ReportMetric(manyShare/fewShare, "core-ratio")
		h.ReportMetric(manyLook/fewLook, "look-ratio")

		began := time.Now()
		h.ok(h.hub.RunJob(h.Context(), taskhub.RepairJob, nil))
		for isDone := false; !isDone; time.Sleep(50 * time.Millisecond) {
			jobs, err := h.hub.Jobs(h.Context(), nil)
			h.ok(err)
			isDone = slices.ContainsFunc(jobs, func(j taskhub.Job) bool { return j.Last != nil })
		}
		h.ReportMetric(time.Since(began).Seconds(), "s-repair-job")
		for _, prefix := range []string{"", "@"} {
			began = time.Now()
			_, err := h.hub.ListPage(h.Context(), tracking.Query{IDPrefix: prefix}, nil)
			h.ok(err)
			h.ReportMetric(time.Since(began).Seconds()*1000, "ms-list"+prefix)
		}
	})
}

// load is other work. It returns the time of each of its runs, once isDone reports true.
type load func(h *bench, isDone func() bool) []float64

// paced starts a run every 20 ms.
func paced(h *bench, isDone func() bool) (times []float64) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for ; !isDone(); time.Sleep(20 * time.Millisecond) {
		running.Go(func() {
			took := h.timeChain()
			mu.Lock()
			defer mu.Unlock()
			times = append(times, took)
		})
	}
	running.Wait()
	return times
}

// saturating keeps 64 runs in flight.
func saturating(h *bench, isDone func() bool) []float64 {
	times := make([][]float64, callers)
	var running sync.WaitGroup
	for i := range times {
		running.Go(func() {
			for !isDone() {
				times[i] = append(times[i], h.timeChain())
			}
		})
	}
	running.Wait()
	return slices.Concat(times...)
}

func BenchmarkSchedulesThatAreDueTogether(b *testing.B) {
	for name, other := range map[string]load{"paced": paced, "saturating": saturating} {
		b.Run(name, func(b *testing.B) { onEachStore(b, func(h *bench) { h.measureBurst(other) }) })
	}
}

func (h *bench) measureBurst(other load) {
	const schedules, calmTime = 10_000, 5 * time.Second
	due := time.Now().Add(time.Minute + 3*calmTime).Truncate(time.Minute).UTC()
	h.setMany(schedules, task.Schedule{Cron: fmt.Sprintf("%d %d * * *", due.Minute(), due.Hour())})
	time.Sleep(time.Until(due.Add(-calmTime)))
	calm := other(h, func() bool { return time.Now().After(due) })
	busy := other(h, func() bool { return h.counted.Load() == schedules })
	took := time.Since(due)
	h.ReportMetric(took.Seconds(), "s-until-all-ran")
	h.ReportMetric(workload.Median(busy), "ms-other")
	h.ReportMetric(slices.Max(busy), "ms-other-slowest")
	h.ReportMetric(workload.Median(busy)/workload.Median(calm), "time-ratio")
	h.ReportMetric(float64(len(busy))/took.Seconds()/(float64(len(calm))/calmTime.Seconds()), "rate-ratio")
}
