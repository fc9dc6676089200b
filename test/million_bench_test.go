//go:build linux

package test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const million = 1_000_000

// fillFile stores copies of a finished three-step instance. One in 100 has failed, one in
// 50,000 has another name, and each has one of four regions and a customer of its own.
func fillFile(b *testing.B, path string) {
	hub := benchHubAt(b, path)
	raw := storagetest.Open(b, sqlite.File(path), "taskhub")
	run, err := taskhub.Start(b.Context(), hub, benchChain, 3, nil)
	must(b, err)
	_, err = run.Result(b.Context())
	must(b, err)
	model, err := raw.Atomic.Load(b.Context(), run.ID())
	must(b, err)
	_, err = hub.PurgeAll(b.Context(), tracking.Query{}, nil)
	must(b, errors.Join(err, hub.Close()))

	var next atomic.Int64
	first := time.Now().Add(-million * time.Second).UTC().Truncate(time.Second)
	inFlight(1024, million, func() {
		i, head := next.Add(1), model.Head
		in := &head.Instance
		head.Revision = ""
		in.ID = fmt.Sprintf("order-%07d", i)
		in.CreatedAt = first.Add(time.Duration(i) * time.Second)
		in.Tags = map[string]string{"region": fmt.Sprint(i % 4), "customer": fmt.Sprint(i)}
		in.Input = history.TextPayload(fmt.Sprintf(`{"id":%q,"item":"kettle","quantity":2}`, in.ID))
		in.FinishedAt = in.CreatedAt
		if i%100 == 1 {
			in.Status, in.Failure = history.Failed, &history.Failure{Type: "Refused", Message: "the card was refused"}
		}
		if i%50_000 == 7 {
			in.Name = "Rare"
		}
		change := &tracking.Change{Head: head, Events: model.History}
		_, err := raw.Atomic.Apply(b.Context(), storage.Transaction{Instance: in.ID, Change: change})
		if err != nil {
			b.Error(err)
		}
	})
	must(b, raw.Close())
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkMillion wants -benchtime 1x, and 3 GB of disk.
func BenchmarkMillion(b *testing.B) {
	path := filepath.Join(b.TempDir(), "million.db")
	fillFile(b, path)
	b.Run("page", func(b *testing.B) { benchPages(b, path) })
	b.Run("dashboard", func(b *testing.B) { benchDashboard(b, path) })
	b.Run("export", func(b *testing.B) { benchExport(b, path) })
	b.Run("purge", func(b *testing.B) { benchPurge(b, path) })
}

// benchPages times the first 100 matches, or finding that there are fewer, on a hub that has just been opened.
func benchPages(b *testing.B, path string) {
	type statuses = []history.Status
	type tags = map[string]string
	failed, old := statuses{history.Failed}, time.Now().Add(-million/2*time.Second)
	for _, c := range []struct {
		name  string
		query tracking.Query
		want  int
	}{
		{"none", tracking.Query{}, 100},
		{"failed", tracking.Query{Statuses: failed}, 100},
		{"live", tracking.Query{Statuses: statuses{history.Pending, history.Running, history.Suspended}}, 0},
		{"stalled", tracking.Query{Stalled: true}, 0},
		{"rare-name", tracking.Query{Name: "Rare"}, 20},
		{"rare-tag", tracking.Query{Tags: tags{"customer": "17"}}, 1},
		{"common-tag", tracking.Query{Tags: tags{"region": "2"}}, 100},
		{"prefix", tracking.Query{IDPrefix: "order-05"}, 100},
		{"until", tracking.Query{Until: old}, 100},
		{
			"failed+name+tag+until",
			tracking.Query{Statuses: failed, Name: "Chain", Tags: tags{"region": "1"}, Until: old},
			100,
		},
		{"prefix+failed", tracking.Query{IDPrefix: "order-", Statuses: failed}, 100},
		{"prefix+rare-name", tracking.Query{IDPrefix: "order-", Name: "Rare"}, 20},
		{"disjoint", tracking.Query{Statuses: failed, Tags: tags{"region": "2"}}, 0},
		{"prefix+late-half", tracking.Query{IDPrefix: "order-", Since: old}, 100},
	} {
		b.Run(c.name, func(b *testing.B) {
			var times []time.Duration
			for range 5 {
				hub, n := benchFileAt(b, path), 0
				began := time.Now()
				for _, err := range hub.List(b.Context(), c.query, nil) {
					must(b, err)
					n++
					if n == 100 {
						break
					}
				}
				times = append(times, time.Since(began))
				must(b, hub.Close())
				if n != c.want {
					b.Fatalf("listed %d, want %d", n, c.want)
				}
			}
			slices.Sort(times)
			b.ReportMetric(times[2].Seconds()*1000, "median-ms")
		})
	}
}

// benchDashboard times the first page, counts and all, and the page of causes, on a hub that has just been opened.
func benchDashboard(b *testing.B, path string) {
	for name, address := range map[string]string{"all": "", "failed+tag": "?status=failed&tag=region=1"} {
		b.Run(name, func(b *testing.B) {
			var times []time.Duration
			for range 5 {
				hub := benchFileAt(b, path)
				open, began := browse(b, hub), time.Now()
				page := open(address)
				times = append(times, time.Since(began))
				must(b, hub.Close())
				if !strings.Contains(page, "<strong>990,000<") || !strings.Contains(page, "order-0999") {
					b.Fatalf("the page is wrong: %.5000s", page)
				}
			}
			slices.Sort(times)
			b.ReportMetric(times[2].Seconds()*1000, "median-ms")
		})
	}
	b.Run("causes", func(b *testing.B) {
		hub := benchFileAt(b, path)
		open := browse(b, hub)
		for b.Loop() {
			page := open("causes")
			if !strings.Contains(page, "10,000 failed</a>") {
				b.Fatalf("the page is wrong: %.5000s", page)
			}
		}
		must(b, hub.Close())
	})
}

// benchExport runs the command, and reads its output from a pipe.
func benchExport(b *testing.B, path string) {
	cmd := workerCommand(b, filepath.Dir(path), "export", "--store", path)
	out, err := cmd.StdoutPipe()
	must(b, err)
	began := time.Now()
	must(b, cmd.Start())
	rows, peak := 0, 0.0
	for lines := bufio.NewScanner(out); lines.Scan(); {
		rows++
		if rows%50_000 == 49_000 {
			// The process may have ended already.
			if mib, err := mebibytes(cmd.Process.Pid, "VmHWM"); err == nil {
				peak = mib
			}
		}
	}
	must(b, cmd.Wait())
	if rows != million || peak == 0 {
		b.Fatalf("exported %d rows in %v MiB", rows, peak)
	}
	b.ReportMetric(million/time.Since(began).Seconds(), "rows/s")
	b.ReportMetric(peak, "peak-MiB")
}

// benchPurge keeps 64 orchestrations in flight: alone, beside a purge of a fifth of the hub, and alone again.
func benchPurge(b *testing.B, path string) {
	hub := benchHubAt(b, path)
	during := func(other func()) (rate float64) {
		var over atomic.Bool
		var done atomic.Int64
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() {
				for !over.Load() {
					benchRun(b, hub, benchChain, 3)
					done.Add(1)
				}
			})
		}
		began := time.Now()
		other()
		rate = float64(done.Load()) / time.Since(began).Seconds()
		over.Store(true)
		wg.Wait()
		return rate
	}
	pause := func() { time.Sleep(10 * time.Second) }
	const fifth = million / 5
	last, err := hub.Status(b.Context(), fmt.Sprintf("order-%07d", fifth), nil)
	must(b, err)
	alone := during(pause)
	beside := during(func() {
		began := time.Now()
		n, err := hub.PurgeAll(b.Context(), tracking.Query{Until: last.CreatedAt}, nil)
		if err != nil || n != fifth {
			b.Errorf("purged %d: %v", n, err)
		}
		b.ReportMetric(float64(n)/time.Since(began).Seconds(), "purged/s")
	})
	alone = (alone + during(pause)) / 2
	b.ReportMetric(alone, "live-alone/s")
	b.ReportMetric(beside/alone, "live-beside/alone")
}

// BenchmarkMoveOfAMillion runs the command from SQLite to PostgreSQL. It wants -benchtime 1x, and 8 GB of disk.
func BenchmarkMoveOfAMillion(b *testing.B) {
	path := filepath.Join(b.TempDir(), "million.db")
	fillFile(b, path)
	to := pgtest.NewServer(b).URL("postgres")
	cmd := workerCommand(b, filepath.Dir(path), "hub", "move", "--store", path, "--to", to, "--json")
	var report bytes.Buffer
	cmd.Stdout = &report
	progress, err := cmd.StderrPipe()
	must(b, err)
	began := time.Now()
	must(b, cmd.Start())
	peak := 0.0
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		b.Logf("%4.0f s: %s", time.Since(began).Seconds(), lines.Text())
		// The process may have ended already.
		if mib, err := mebibytes(cmd.Process.Pid, "VmHWM"); err == nil {
			peak = mib
		}
	}
	must(b, cmd.Wait())
	if !strings.Contains(report.String(), fmt.Sprintf(`"instances":%d,`, million)) || peak == 0 {
		b.Fatalf("moved %s in %v MiB", &report, peak)
	}
	b.ReportMetric(million/time.Since(began).Seconds(), "instances/s")
	b.ReportMetric(peak, "peak-MiB")
}
