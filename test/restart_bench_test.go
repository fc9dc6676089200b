//go:build unix

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkFailoverByRestart kills a real worker with default options, and at once starts another. It times until the
// new worker holds every partition, runs every activity that was running, and has finished a new orchestration. It
// reports the worst of its rounds, in seconds and as a share of the store's default lease.
func BenchmarkFailoverByRestart(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) {
		path := filepath.Join(b.TempDir(), "taskhub.db")
		benchmarkRestart(b, sqlite.File(path), path)
	})
	b.Run("postgres", func(b *testing.B) {
		url := pgtest.NewServer(b).URL("postgres")
		benchmarkRestart(b, postgres.URL(url), url)
	})
}

// restartBench is a hub with one worker process at a time.
type restartBench struct {
	*testing.B
	hub           *taskhub.Hub
	dir, location string
}

func benchmarkRestart(b *testing.B, store taskhub.Storage, location string) {
	r := restartBench{B: b, dir: b.TempDir(), location: location}
	var err error
	r.hub, err = taskhub.Open(b.Context(), store, &taskhub.Options{Partitions: 13})
	r.check(err)
	defer r.hub.Close()

	const running = 16
	var worst time.Duration
	worker := r.startWorker("first")
	for round := 0; b.Loop(); round++ {
		// Each round has activities of its own, since those that were in hand at two deaths start one at a time.
		before := r.activitiesOf(worker)
		var ids []string
		for i := range running {
			ids = append(ids, fmt.Sprint("long-", round, "-", i))
			r.start(ids[i], anHourInMilliseconds)
		}
		r.await(func() bool { return r.activitiesOf(worker) == before+running })
		time.Sleep(time.Second / 2) // The worker has run for a while, as most have that are killed.

		began := time.Now()
		r.kill(worker)
		id := fmt.Sprint("worker-", round)
		worker = r.startWorker(id)
		r.await(func() bool { return r.activitiesOf(worker) >= running && r.holdsAll(id) })
		_, err := r.start(id, 0).Result(b.Context())
		r.check(err)
		worst = max(worst, time.Since(began))

		for _, id := range ids {
			r.check(r.hub.Terminate(b.Context(), id, "", nil))
		}
		r.await(func() bool { return r.workItems() == 0 })
	}
	r.kill(worker)
	b.ReportMetric(worst.Seconds(), "s/restart")
	b.ReportMetric(worst.Seconds()/storage.TraitsOf(store).LeaseDuration.Seconds(), "leases/restart")
}

func (r restartBench) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r restartBench) await(holds func() bool) {
	r.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			r.Fatal("the work has not gone on within a minute")
		}
	}
}

func (r restartBench) startWorker(id string) *exec.Cmd {
	cmd := workerCommand(r, r.dir, "worker", "--worker-id", id, "--store", r.location)
	r.check(cmd.Start())
	return cmd
}

func (r restartBench) kill(worker *exec.Cmd) {
	r.check(worker.Process.Kill())
	_ = worker.Wait() // The error says that it was killed.
}

func (r restartBench) start(id string, milliseconds int) *taskhub.Run[int] {
	run, err := taskhub.Start(r.Context(), r.hub, world.Main, milliseconds, &taskhub.StartOptions{ID: id})
	r.check(err)
	return run
}

// activitiesOf counts the activities that a process has begun.
func (r restartBench) activitiesOf(worker *exec.Cmd) int {
	ledger, _ := os.ReadFile(filepath.Join(r.dir, "ledger")) // The first worker may not have created it yet.
	return strings.Count(string(ledger), fmt.Sprint(" ", worker.Process.Pid, " "))
}

func (r restartBench) workItems() int {
	info, err := r.hub.Info(r.Context(), nil)
	r.check(err)
	return info.WorkItems
}

func (r restartBench) holdsAll(workerID string) bool {
	info, err := r.hub.Info(r.Context(), nil)
	r.check(err)
	for _, p := range info.Partitions {
		if p.Owner != workerID {
			return false
		}
	}
	return true
}
