package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (p *process) job(name taskhub.JobName) taskhub.Job {
	p.w.Helper()
	jobs, err := p.Jobs(p.w.ctx(), nil)
	p.w.ok(err)
	return jobs[slices.IndexFunc(jobs, func(j taskhub.Job) bool { return j.Name == name })]
}

// ran waits for a job to be idle, with a run that has ended since a time.
func (p *process) ran(name taskhub.JobName, since time.Time) *taskhub.JobRun {
	p.w.Helper()
	var j taskhub.Job
	p.w.until(string(name)+" has run", func() bool {
		j = p.job(name)
		return !j.Queued && j.Running == nil && j.Last != nil && !j.Last.FinishedAt.Before(since)
	})
	return j.Last
}

// runJob returns the summary of a run that must succeed.
func (p *process) runJob(name taskhub.JobName) string {
	p.w.Helper()
	p.w.ok(p.RunJob(p.w.ctx(), name, nil))
	last := p.ran(name, time.Time{})
	same(p.w, "error of "+string(name), last.Error, "")
	return last.Summary
}

// later lets time pass with no worker, which costs nothing, and then starts one.
func (p *process) later(d time.Duration) (woke time.Time) {
	p.w.Helper()
	p.stop()
	time.Sleep(d)
	woke = time.Now()
	p.work()
	return woke
}

func TestRetentionGoesByWhenAnInstanceFinished(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.Partitions = 1
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		old, slow := start(p, Main, "old", 0), start(p, Main, "slow", 0)
		start(p, Main, "live", 0)
		raise(p, "old", Number, 1)
		result(w, old)
		w.is(p.RunJob(w.ctx(), taskhub.RetentionJob, nil), taskhub.ErrInvalid, "retention is off")

		p.ran(taskhub.RepairJob, p.later(3*time.Hour))
		raise(p, "slow", Number, 1)
		result(w, slow)
		same(w, "the job while it is off", p.job(taskhub.RetentionJob), taskhub.Job{Name: taskhub.RetentionJob})
		w.ok(w.client().SetRetention(w.ctx(), 2*time.Hour, nil))
		same(w, "summary", p.ran(taskhub.RetentionJob, time.Time{}).Summary, "instances purged: 1")
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"slow": history.Completed, "live": history.Running})

		p.ran(taskhub.RetentionJob, p.later(2*time.Hour))
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"live": history.Running})
	})
}

func TestHubRepairsItselfWithinTheHour(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, doubleOnce)
		p := w.client()
		run := start(p, Main, "a", 21)
		w.loseMessages()
		last := p.ran(taskhub.RepairJob, p.work().later(time.Hour))
		same(w, "summary", last.Summary, "live instances checked: 1, repairs: 1")
		same(w, "result", result(w, run), 42)
		same(w, "log lines", w.logs.FilterMessage("repaired an instance").Len(), 1)
	})
}

func TestRepairJobNeverRunsAPurgedChildAgain(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return Child.Call(ctx, n, task.ID("child")).Await() })
		Child.Register(w.reg, waitOnce)
		p := w.serve()
		start(p, Main, "a", 0)
		p.quiet()
		p.stop()
		w.ok(p.Terminate(w.ctx(), "child", "", nil))
		w.loseMessages()
		w.ok(p.Purge(w.ctx(), "child", nil))
		w.ok(p.work().RunJob(w.ctx(), taskhub.RepairJob, nil))
		w.mentions(p.ran(taskhub.RepairJob, time.Time{}).Error, "need an operator: 1")
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"a": history.Running})
	})
}

// slowRepairs makes each repair job of some processes last a while, and counts those that overlap.
type slowRepairs struct{ begun, running, overlaps atomic.Int64 }

func (s *slowRepairs) on(p *process, d time.Duration) *process {
	return p.intercept(func(c faulty.Call, do func() error) error {
		if c.Op == "Rows" && s.begun.Add(1)%2 == 1 { // a run lists twice
			if s.running.Add(1) > 1 {
				s.overlaps.Add(1)
			}
			for began := time.Now(); time.Since(began) < d && !p.dead.Load() && p.w.Context().Err() == nil; {
				time.Sleep(100 * time.Millisecond)
			}
			s.running.Add(-1)
		}
		return do()
	})
}

func TestRequestQueuesBehindTheRunInProgress(t *testing.T) {
	onEachQuick(t, func(w *world) {
		var repairs slowRepairs
		w.basics()
		Main.Register(w.reg, doubleOnce)
		client := w.client()
		time.Sleep(time.Hour)
		for range 3 {
			repairs.on(w.client(), 30*time.Second).work()
		}
		w.until("the job is due, and runs", func() bool { return repairs.running.Load() == 1 })
		time.Sleep(15 * time.Second)
		shares, asked := client.shares(), time.Now()
		w.ok(errors.Join(client.RunJob(w.ctx(), taskhub.RepairJob, nil), client.RunJob(w.ctx(), taskhub.RepairJob, nil)))
		j := client.job(taskhub.RepairJob)
		same(w, "queued, requested, and at once", []bool{j.Queued, j.Running.Requested, time.Since(asked) < time.Second}, []bool{true, false, true})
		same(w, "live work meanwhile", result(w, start(client, Main, "a", 1)), 2)

		same(w, "requested", client.ran(taskhub.RepairJob, asked).Requested, true)
		same(w, "runs and overlaps", []int64{repairs.begun.Load() / 2, repairs.overlaps.Load()}, []int64{2, 0})
		same(w, "shares, many leases later", client.shares(), shares)
		w.mentions(client.runJob(taskhub.RebalanceJob), "holds 2", "holds 1")
	})
}

func TestJobOfAWorkerThatHasGoneRunsOnAnother(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.worker.ID = "a"
		first := new(slowRepairs).on(w.client(), time.Hour).work()
		w.ok(first.RunJob(w.ctx(), taskhub.RepairJob, nil))
		w.until("it runs", func() bool { return first.job(taskhub.RepairJob).Running != nil })
		w.worker.ID = "b"
		second := w.serve()
		first.kill()
		same(w, "worker", second.ran(taskhub.RepairJob, time.Time{}).Worker, "b")
	})
}

func TestOrphansAreCollectedAndNothingElse(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.LargePayloadBytes, w.options.Partitions = 1500, 1
		large := strings.Repeat("x", 2000)
		w.basics()
		registerEntities(w.reg)
		Child.Register(w.reg, doubleOnce)
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return Child.Call(ctx, n, task.ID("purged")).Await() })
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			s, err := Echo.Call(ctx, s).Await()
			_, waitErr := waitOnce(ctx, 0)
			return s, errors.Join(err, waitErr)
		})
		// The worker comes later. If it lost a race with the last write of a start, it would leave orphans of its own.
		p := w.client()
		live, done := start(p, Text, "live", large), start(p, Text, "done", large)
		later, err := taskhub.Start(w.ctx(), p.Hub, Text, large, &taskhub.StartOptions{ID: "later", At: time.Now().Add(30 * time.Hour)})
		w.ok(err)
		p.work()
		raise(p, "done", Number, 0)
		signal(p, Append, Journal.Key("j"), large)
		result(w, done)
		result(w, start(p, Main, "parent", 0))
		w.until("only the later start is queued", func() bool { return p.queued() == 1 })
		w.ok(p.Purge(w.ctx(), "purged", nil)) // a child leaves a tombstone
		time.Sleep(time.Second)

		// What a crash leaves: blobs like the real ones, of an ID that is gone and of an earlier user of one.
		hub, needed, orphans := w.raw(), w.blobs(), 0
		put := func(name string) { w.ok(hub.Blobs.Put(w.ctx(), storage.Blob{Name: name, Data: []byte("x")})) }
		for _, name := range needed {
			if owner, file, _ := storage.BlobOwner(name); owner.InstanceID == "live" {
				put(storage.BlobPrefix(history.Address{InstanceID: "gone", Incarnation: owner.Incarnation}) + file)
				put(storage.BlobPrefix(history.Address{InstanceID: "live", Incarnation: ids.New()}) + file)
				orphans += 2
			}
		}
		put("somebody/else.txt")
		w.mentions(p.runJob(taskhub.OrphansJob), "blobs deleted: 0 of", "tombstones deleted: 0")

		summary := p.ran(taskhub.OrphansJob, p.later(25*time.Hour)).Summary
		same(w, "blobs", slices.Sorted(slices.Values(w.blobs())), slices.Sorted(slices.Values(append(needed, "somebody/else.txt"))))
		w.mentions(summary, fmt.Sprint("blobs deleted: ", max(orphans, 1), " of"), fmt.Sprint("tombstones deleted: ", map[bool]int{true: 1}[w.stepwise]))
		head, err := hub.Instances().Head(w.ctx(), "purged")
		w.ok(err)
		same(w, "tombstone", head.Revision, "")

		p.later(6 * time.Hour)
		raise(p, "live", Number, 0)
		raise(p, "later", Number, 0)
		same(w, "payloads", []string{result(w, live), result(w, done), result(w, later), state(p, Journal.Key("j"))}, slices.Repeat([]string{large}, 4))
	})
}

func TestFileShrinksAndIsCopiedWhileWorkGoesOn(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		dir := w.TempDir()
		path, copied := filepath.Join(dir, "hub.db"), filepath.Join(dir, "it's a copy.db")
		w.store = sqlite.File(path)
		w.slowDouble(time.Second)
		Main.Register(w.reg, fanOut)
		Text.Register(w.reg, func(_ *task.Context, s string) (string, error) { return s, nil })
		p := w.serve()
		for i := range 100 {
			start(p, Text, fmt.Sprint("big", i), strings.Repeat("x", 20_000))
		}
		p.quiet()
		start(p, Main, "a", 10)
		p.untilWaits("a", "Double")
		w.ok(p.Backup(w.ctx(), copied, nil))
		w.is(p.Backup(w.ctx(), path, nil), taskhub.ErrInvalid, "exists")
		gone, cancel := context.WithCancel(w.ctx())
		cancel()
		w.is(p.Backup(gone, copied+"2", nil), context.Canceled)
		left, err := filepath.Glob(copied + "2*")
		w.ok(err)
		same(w, "what a backup that was cut off has left", left, nil)

		_, err = p.PurgeAll(w.ctx(), tracking.Query{IDPrefix: "big"}, nil)
		w.ok(err)
		w.mentions(p.runJob(taskhub.CompactJob), "MiB freed")
		w.ok(p.Close())
		if info, err := os.Stat(path); err != nil || info.Size() > 500_000 {
			w.Fatalf("the file has %d bytes after compaction: %v", info.Size(), err)
		}

		w.store = sqlite.File(copied)
		restored := w.client()
		restored.healthy()
		same(w, "result from the copy", result(w, taskhub.Find(restored.work().Hub, Main, "a")), 90)
		same(w, "instances in the copy", len(restored.list(tracking.Query{})), 101)
	})
}

func TestRetentionLeavesAnEntityItsMemoryOfSignals(t *testing.T) {
	on(t, backEnds[:2], func(w *world) {
		w.options.Partitions = 1
		runs := new(tally)
		Add.Register(w.reg, Counter, func(c *task.EntityContext, _ *int, _ int) (int, error) {
			c.Delete()
			return runs.add("add"), nil
		})
		p := w.serve()
		w.ok(p.SetRetention(w.ctx(), time.Hour, nil))
		for range 2 {
			w.ok(taskhub.Signal(w.ctx(), p.Hub, Add, Counter.Key("a"), 5, &taskhub.SignalOptions{Key: "k"}))
			p.quiet()
			same(w, "summary", p.ran(taskhub.RetentionJob, p.later(2*time.Hour)).Summary, "instances purged: 0")
		}
		same(w, "runs", runs.all(), map[string]int{"add": 1})
		same(w, "summary after a day", p.ran(taskhub.RetentionJob, p.later(25*time.Hour)).Summary, "instances purged: 1")
	})
}
