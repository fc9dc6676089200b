package growth

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These benchmarks run on SQLite, with default options. Each does a job at one size and at ten times that size, and
// reports the ratios of the processor time and of the bytes written. What clients send is stored before the worker
// starts, and is not counted, so the worker always meets the whole backlog.

// cost is what the process has used.
type cost struct {
	processor time.Duration
	written   int64
}

// bench is a new hub, which has no worker yet.
type bench struct {
	*testing.B
	hub *taskhub.Hub
}

// job stores the work of one size, and returns the runs that end when that work is done. Their results add up to size.
type job func(h *bench, size int) []*taskhub.Run[int]

// compareSizes takes the median of three runs of the small size, since a short run varies most.
func compareSizes(b *testing.B, size int, prepare job) {
	var times []time.Duration
	var bytes []int64
	for range 3 {
		small := measure(b, size, prepare)
		times = append(times, small.processor)
		bytes = append(bytes, small.written)
	}
	slices.Sort(times)
	slices.Sort(bytes)
	large := measure(b, 10*size, prepare)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(large.processor.Seconds(), "large-cpu-s")
	b.ReportMetric(float64(large.written)/(1<<20), "large-MiB")
	b.ReportMetric(float64(large.processor)/float64(times[1]), "cpu-large/small")
	b.ReportMetric(float64(large.written)/float64(bytes[1]), "written-large/small")
}

func measure(b *testing.B, size int, prepare job) cost {
	h := &bench{B: b}
	var err error
	h.hub, err = taskhub.Open(b.Context(), sqlite.File(filepath.Join(b.TempDir(), "hub.db")), nil)
	h.ok(err)
	defer func() { h.ok(h.hub.Close()) }()
	runs := prepare(h, size)

	runtime.GC()
	before := h.used()
	_, err = h.hub.StartWorker(b.Context(), newRegistry(), nil)
	h.ok(err)
	done := 0
	for _, run := range runs {
		result, err := run.Result(b.Context())
		h.ok(err)
		done += result
	}
	after := h.used()
	if done != size {
		b.Fatalf("%d of %d are done", done, size)
	}
	return cost{after.processor - before.processor, after.written - before.written}
}

func (h *bench) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *bench) used() cost {
	var usage syscall.Rusage
	h.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	used := cost{processor: time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
	counters, err := os.ReadFile("/proc/self/io")
	h.ok(err)
	_, err = fmt.Sscanf(string(counters), "rchar: %d\nwchar: %d", new(int64), &used.written)
	h.ok(err)
	return used
}

// each calls fn with each number below count. The calls run side by side, so that they share commits.
func (h *bench) each(count int, fn func(i int) error) {
	var group errgroup.Group
	group.SetLimit(64)
	for i := range count {
		group.Go(func() error { return fn(i) })
	}
	h.ok(group.Wait())
}

func startMany[In any](h *bench, count int, o task.Orchestration[In, int], in In) []*taskhub.Run[int] {
	runs := make([]*taskhub.Run[int], count)
	h.each(count, func(i int) (err error) {
		runs[i], err = taskhub.Start(h.Context(), h.hub, o, in, &taskhub.StartOptions{ID: strconv.Itoa(i)})
		return err
	})
	return runs
}

// raiseItems raises events on the first instance of startMany.
func (h *bench) raiseItems(count int) {
	h.each(count, func(i int) error { return taskhub.Raise(h.Context(), h.hub, "0", Item, i, nil) })
}

func BenchmarkLocksOfOneEntity(b *testing.B) {
	compareSizes(b, 250, func(h *bench, size int) []*taskhub.Run[int] { return startMany(h, size, LockAndCount, 0) })
}

func BenchmarkEventsOverContinueAsNew(b *testing.B) {
	compareSizes(b, 400, func(h *bench, size int) []*taskhub.Run[int] {
		runs := startMany(h, 1, ReadAndContinue, progress{Total: size})
		h.raiseItems(size)
		return runs
	})
}

// Here each execution commits while it waits for its activity, and so stores all the unread events.
func BenchmarkEventsOverContinueAsNewWithACall(b *testing.B) {
	compareSizes(b, 100, func(h *bench, size int) []*taskhub.Run[int] {
		runs := startMany(h, 1, ReadAndContinue, progress{Total: size, Calls: true})
		h.raiseItems(size)
		return runs
	})
}

func BenchmarkFirstInALoop(b *testing.B) {
	compareSizes(b, 2000, func(h *bench, size int) []*taskhub.Run[int] { return startMany(h, 1, TakeFirst, size) })
}

func BenchmarkSignalsThatGrowAState(b *testing.B) {
	compareSizes(b, 500, func(h *bench, size int) []*taskhub.Run[int] { return startMany(h, 1, SignalKeys, size) })
}

func BenchmarkBranchesOnOneEvent(b *testing.B) {
	compareSizes(b, 900, func(h *bench, size int) []*taskhub.Run[int] {
		runs := startMany(h, 1, WaitInBranches, size)
		h.raiseItems(size)
		return runs
	})
}

func BenchmarkTimersOfOneInstance(b *testing.B) {
	compareSizes(b, 10_000, func(h *bench, size int) []*taskhub.Run[int] {
		return startMany(h, 1, AwaitTimers, timers{Count: size, Due: time.Now().Add(3 * time.Second)})
	})
}

func BenchmarkTimersOfManyInstances(b *testing.B) {
	compareSizes(b, 1000, func(h *bench, size int) []*taskhub.Run[int] {
		due := time.Now().Add(time.Second + time.Duration(size)*time.Millisecond/2)
		return startMany(h, size, AwaitTimers, timers{Count: 1, Due: due})
	})
}
