package test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// mebibytes reads a line such as VmHWM from the kernel's account of a process.
func mebibytes(pid int, name string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(fmt.Errorf("no %s of process %d", name, pid), err)
	}
	kb, err := strconv.ParseFloat(string(match[1]), 64)
	return kb / 1024, err
}

// BenchmarkMemory reports the peak of a worker process that meets a backlog of starts: of instances
// that finish, and of ones that wait for an event. It also does so for a tenth as many.
func BenchmarkMemory(b *testing.B) {
	for name, l := range map[string]load{
		"backlog": {world.Main, 0, 10_000, history.Completed},
		"waiting": {world.Child, 0, 10_000, history.Running},
	} {
		b.Run(name, func(b *testing.B) {
			few := peakOf(b, l)
			l.instances *= 10
			many := peakOf(b, l)
			b.ReportMetric(many, "peak-MiB")
			b.ReportMetric(many/few, "100k/10k")
		})
	}
}

// BenchmarkMemoryOfLargeWork reports the peak of a worker process with default options that meets 200 results of 10
// MiB, or waiting instances that are large. The results come as fast as they can be made, or after a pause and so all
// at once. A history holds only 1 GiB, so the one fan-out ends by failing.
func BenchmarkMemoryOfLargeWork(b *testing.B) {
	const most = 1536 // MiB
	for _, c := range []struct {
		name string
		load load
	}{
		{"results", load{OneResult, 0, 200, history.Completed}},
		{"results-at-once", load{OneResult, 500, 200, history.Completed}},
		{"fan-out", load{FanOfResults, 0, 1, history.Failed}},
		{"fan-out-at-once", load{FanOfResults, 500, 1, history.Failed}},
		{"statuses", load{LargeStatus, 0, 1500, history.Running}},
		{"branches", load{ManyBranches, 0, 600, history.Running}},
	} {
		b.Run(c.name, func(b *testing.B) {
			peak := peakOf(b, c.load)
			b.ReportMetric(peak, "peak-MiB")
			if peak > most {
				b.Errorf("the peak is %.0f MiB, and must be within %d", peak, most)
			}
		})
	}
}

// load is a backlog of starts, with the status that each instance comes to.
type load struct {
	orchestration    task.Orchestration[int, int]
	input, instances int
	want             history.Status
}

func peakOf(b *testing.B, l load) float64 {
	n, want := l.instances, l.want
	dir := b.TempDir()
	hub := benchFileAt(b, filepath.Join(dir, "taskhub.db"))
	inFlight(64, n, func() {
		if _, err := taskhub.Start(b.Context(), hub, l.orchestration, l.input, nil); err != nil {
			b.Error(err)
		}
	})
	worker := workerCommand(b, dir, "worker")
	must(b, worker.Start())
	defer func() { _, _ = worker.Process.Kill(), worker.Wait() }()
	for left := 1; left > 0; time.Sleep(200 * time.Millisecond) {
		info, err := hub.Info(b.Context(), nil)
		must(b, err)
		left = info.WorkItems
		for _, p := range info.Partitions {
			left += p.Messages
		}
	}
	found := 0
	query := tracking.Query{Statuses: []history.Status{want}}
	for _, err := range hub.List(b.Context(), query, &taskhub.ListOptions{OmitPayloads: true}) {
		must(b, err)
		found++
	}
	if found != n {
		b.Fatalf("%d of %d instances are %s", found, n, want)
	}
	peak, err := mebibytes(worker.Process.Pid, "VmHWM")
	must(b, err)
	return peak
}

var endurance = flag.Duration("endurance", 30*time.Minute, "how long BenchmarkEndurance runs")

// BenchmarkEndurance keeps a worker under an even load, with purges beside it. It reports the
// peaks of the last quarter of the time, and each as a multiple of that of the second quarter.
func BenchmarkEndurance(b *testing.B) {
	path := filepath.Join(b.TempDir(), "bench.db")
	hub, reg := benchFileAt(b, path), task.NewRegistry()
	world.RegisterEntities(reg)
	world.Double.Register(reg, func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	world.Child.Register(reg, world.DoubleOnce)
	world.Main.Register(reg, func(ctx *task.Context, n int) (int, error) {
		if _, err := world.Add.Call(ctx, world.Counter.Key(fmt.Sprint(n%10)), 1).Await(); err != nil {
			return 0, err
		}
		return everything(ctx, n)
	})
	if _, err := hub.StartWorker(b.Context(), reg, nil); err != nil {
		b.Fatal(err)
	}
	var done atomic.Int64
	one := func() {
		n := int(done.Add(1))
		run, err := taskhub.Start(b.Context(), hub, world.Main, n, nil)
		if err == nil {
			err = taskhub.Raise(b.Context(), hub, run.ID(), world.Number, 1, nil)
		}
		if err == nil {
			var got int
			got, err = run.Result(b.Context())
			if err == nil && got != 6*n+7 {
				b.Errorf("result = %d, want %d", got, 6*n+7)
			}
		}
		if err == nil {
			err = hub.Purge(b.Context(), run.ID(), &taskhub.PurgeOptions{Recursive: true})
		}
		if err != nil {
			b.Error(err)
		}
	}
	size := func(info fs.FileInfo, err error) float64 {
		must(b, err)
		return float64(info.Size()) / (1 << 20)
	}
	var samples [4]map[string][]float64
	for began, quarter := time.Now(), 0; quarter < 4 && !b.Failed(); quarter = int(4 * time.Since(began) / *endurance) {
		inFlight(200, 1000, one)
		resident, err := mebibytes(os.Getpid(), "VmRSS")
		must(b, err)
		for unit, value := range map[string]float64{
			"resident-MiB": resident, "goroutines": float64(runtime.NumGoroutine()),
			"log-MiB": size(os.Stat(path + "-wal")), "file-MiB": size(os.Stat(path)),
		} {
			if samples[quarter] == nil {
				samples[quarter] = map[string][]float64{}
			}
			samples[quarter][unit] = append(samples[quarter][unit], value)
		}
	}
	b.ReportMetric(float64(done.Load()), "instances")
	for unit, last := range samples[3] {
		b.ReportMetric(slices.Max(last), unit)
		b.ReportMetric(slices.Max(last)/slices.Max(samples[1][unit]), unit+"-growth")
	}
}
