package taskhub_test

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
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestRetentionGoesByWhenAnInstanceFinished(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions = 1
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		old, slow := world.Start(p, world.Main, "old", 0), world.Start(p, world.Main, "slow", 0)
		world.Start(p, world.Main, "live", 0)
		world.Raise(p, "old", world.Number, 1)
		world.Result(w, old)
		w.ErrorIs(p.RunJob(w.Ctx(), taskhub.RetentionJob, nil), taskhub.ErrInvalid, "retention is off")

		p.UntilJobRan(taskhub.RepairJob, p.RestartAfter(3*time.Hour))
		world.Raise(p, "slow", world.Number, 1)
		world.Result(w, slow)
		world.Same(w, "the job while it is off", p.Job(taskhub.RetentionJob), taskhub.Job{Name: taskhub.RetentionJob})
		w.OK(w.Client().SetRetention(w.Ctx(), 2*time.Hour, nil))
		world.Same(w, "summary", p.UntilJobRan(taskhub.RetentionJob, time.Time{}).Summary, "instances purged: 1")
		world.Same(w, "listing",
			p.Statuses(tracking.Query{}),
			map[string]history.Status{"slow": history.Completed, "live": history.Running})

		p.UntilJobRan(taskhub.RetentionJob, p.RestartAfter(2*time.Hour))
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"live": history.Running})
	})
}

func TestHubRepairsItselfWithinTheHour(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Client()
		run := world.Start(p, world.Main, "a", 21)
		w.LoseMessages()
		last := p.UntilJobRan(taskhub.RepairJob, p.Work().RestartAfter(time.Hour))
		world.Same(w, "summary", last.Summary, "live instances checked: 1, repairs: 1")
		world.Same(w, "result", world.Result(w, run), 42)
		world.Same(w, "log lines", w.Logs.FilterMessage("repaired an instance").Len(), 1)
	})
}

func TestRepairJobNeverRunsAPurgedChildAgain(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Child.Call(ctx, n, task.ID("child")).Await()
		})
		world.Child.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilQuiet()
		p.Stop()
		w.OK(p.Terminate(w.Ctx(), "child", "", nil))
		w.LoseMessages()
		w.OK(p.Purge(w.Ctx(), "child", nil))
		w.OK(p.Work().RunJob(w.Ctx(), taskhub.RepairJob, nil))
		w.Mentions(p.UntilJobRan(taskhub.RepairJob, time.Time{}).Error, "need an operator: 1")
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Running})
	})
}

// listingsPerRepair counts the listings of a repair job: orchestrations, entities and the keys of limits.
const listingsPerRepair = 3

// slowRepairs makes each repair job of some processes last a while, and counts those that overlap.
type slowRepairs struct{ begun, running, overlaps atomic.Int64 }

func (s *slowRepairs) on(p *world.Process, d time.Duration) *world.Process {
	return p.Intercept(func(c faulty.Call, do func() error) error {
		if c.Op != "Rows" {
			return do()
		}

		listing := s.begun.Add(1)
		if listing%listingsPerRepair == 1 {
			running := s.running.Add(1)
			if running > 1 {
				s.overlaps.Add(1)
			}
			for began := time.Now(); time.Since(began) < d && !p.Dead.Load() && p.World.Context().Err() == nil; {
				time.Sleep(100 * time.Millisecond)
			}
			s.running.Add(-1)
		}
		return do()
	})
}

func TestRequestQueuesBehindTheRunInProgress(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		if w.IsAzure() {
			w.Account.SetFaults(azurite.Faults{Reorder: true}) // A short page would count as a further listing.
		}
		var repairs slowRepairs
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		client := w.Client()
		time.Sleep(time.Hour)
		for range 3 {
			repairs.on(w.Client(), 30*time.Second).Work()
		}
		w.Until("the job is due, and runs", func() bool { return repairs.running.Load() == 1 })
		time.Sleep(15 * time.Second)
		shares, asked := client.PartitionsByOwner(), time.Now()
		w.OK(client.RunJob(w.Ctx(), taskhub.RepairJob, nil))
		w.OK(client.RunJob(w.Ctx(), taskhub.RepairJob, nil))
		j := client.Job(taskhub.RepairJob)
		world.Same(w, "queued, requested, and at once",
			[]bool{j.Queued, j.Running.Requested, time.Since(asked) < time.Second},
			[]bool{true, false, true})
		world.Same(w, "live work meanwhile", world.Result(w, world.Start(client, world.Main, "a", 1)), 2)

		world.Same(w, "requested", client.UntilJobRan(taskhub.RepairJob, asked).Requested, true)
		runs := repairs.begun.Load() / listingsPerRepair
		world.Same(w, "runs and overlaps", []int64{runs, repairs.overlaps.Load()}, []int64{2, 0})
		world.Same(w, "shares, many leases later", client.PartitionsByOwner(), shares)
		w.Mentions(client.MustRunJob(taskhub.RebalanceJob), "holds 2", "holds 1")
	})
}

func TestJobOfAWorkerThatHasGoneRunsOnAnother(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.WorkerOptions.ID = "a"
		first := new(slowRepairs).on(w.Client(), time.Hour).Work()
		w.OK(first.RunJob(w.Ctx(), taskhub.RepairJob, nil))
		w.Until("it runs", func() bool { return first.Job(taskhub.RepairJob).Running != nil })
		w.WorkerOptions.ID = "b"
		second := w.Serve()
		first.Kill()
		world.Same(w, "worker", second.UntilJobRan(taskhub.RepairJob, time.Time{}).Worker, "b")
	})
}

func TestOrphansAreCollectedAndNothingElse(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.LargePayloadBytes, w.Options.Partitions = 1500, 1
		large := strings.Repeat("x", 2000)
		w.RegisterBasics()
		world.RegisterEntities(w.Registry)
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Child.Call(ctx, n, task.ID("purged")).Await()
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			s, err := world.Echo.Call(ctx, s).Await()
			_, waitErr := world.WaitOnce(ctx, 0)
			return s, errors.Join(err, waitErr)
		})
		// The worker comes later. If it lost a race with the last write of a start, it would leave orphans of its own.
		p := w.Client()
		live, done := world.Start(p, world.Text, "live", large), world.Start(p, world.Text, "done", large)
		later, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, large, &taskhub.StartOptions{
			ID: "later",
			At: time.Now().Add(30 * time.Hour),
		})
		w.OK(err)
		p.Work()
		world.Raise(p, "done", world.Number, 0)
		world.Signal(p, world.Append, world.Journal.Key("j"), large)
		world.Result(w, done)
		world.Result(w, world.Start(p, world.Main, "parent", 0))
		w.Until("only the later start is queued", func() bool { return p.Queued() == 1 })
		w.OK(p.Purge(w.Ctx(), "purged", nil)) // a child leaves a tombstone
		time.Sleep(time.Second)

		// These blobs are what a crash leaves. They belong to an ID that is gone, and to an earlier user of a live ID.
		hub, needed, orphans := w.RawHub(), w.BlobNames(), 0
		put := func(name string) { w.OK(hub.Blobs.Put(w.Ctx(), storage.Blob{Name: name, Data: []byte("x")})) }
		for _, name := range needed {
			if owner, file, _ := storage.BlobOwner(name); owner.InstanceID == "live" {
				put(storage.BlobPrefix(history.Address{InstanceID: "gone", Incarnation: owner.Incarnation}) + file)
				put(storage.BlobPrefix(history.Address{InstanceID: "live", Incarnation: ids.New()}) + file)
				orphans += 2
			}
		}
		put("somebody/else.txt")
		w.Mentions(p.MustRunJob(taskhub.OrphansJob), "blobs deleted: 0 of", "tombstones deleted: 0")

		summary := p.UntilJobRan(taskhub.OrphansJob, p.RestartAfter(25*time.Hour)).Summary
		world.Same(w, "blobs",
			slices.Sorted(slices.Values(w.BlobNames())),
			slices.Sorted(slices.Values(append(needed, "somebody/else.txt"))))
		tombstones := 0
		if w.BackEnd.Stepwise {
			tombstones = 1
		}
		w.Mentions(summary, fmt.Sprint("blobs deleted: ", max(orphans, 1), " of"))
		w.Mentions(summary, fmt.Sprint("tombstones deleted: ", tombstones))
		head, err := hub.Instances().Head(w.Ctx(), "purged")
		w.OK(err)
		world.Same(w, "tombstone", head.Revision, "")

		p.RestartAfter(6 * time.Hour)
		world.Raise(p, "live", world.Number, 0)
		world.Raise(p, "later", world.Number, 0)
		payloads := []string{
			world.Result(w, live),
			world.Result(w, done),
			world.Result(w, later),
			world.State(p, world.Journal.Key("j")),
		}
		world.Same(w, "payloads", payloads, slices.Repeat([]string{large}, 4))
	})
}

func TestFileShrinksAndIsCopiedWhileWorkGoesOn(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		dir := w.TempDir()
		path, copied := filepath.Join(dir, "hub.db"), filepath.Join(dir, "it's a copy.db")
		w.Store = sqlite.File(path)
		w.RegisterSlowDouble(time.Second)
		world.Main.Register(w.Registry, world.FanOut)
		world.Text.Register(w.Registry, func(_ *task.Context, s string) (string, error) { return s, nil })
		p := w.Serve()
		for i := range 100 {
			world.Start(p, world.Text, fmt.Sprint("big", i), strings.Repeat("x", 20_000))
		}
		p.UntilQuiet()
		world.Start(p, world.Main, "a", 10)
		p.UntilWaits("a", "Double")
		w.OK(p.Backup(w.Ctx(), copied, nil))
		w.ErrorIs(p.Backup(w.Ctx(), path, nil), taskhub.ErrInvalid, "exists")
		gone, cancel := context.WithCancel(w.Ctx())
		cancel()
		w.ErrorIs(p.Backup(gone, copied+"2", nil), context.Canceled)
		left, err := filepath.Glob(copied + "2*")
		w.OK(err)
		world.Same(w, "what a backup that was cut off has left", left, nil)

		_, err = p.PurgeAll(w.Ctx(), tracking.Query{IDPrefix: "big"}, nil)
		w.OK(err)
		w.Mentions(p.MustRunJob(taskhub.CompactJob), "MiB freed")
		w.OK(p.Close())
		if info, err := os.Stat(path); err != nil || info.Size() > 500_000 {
			w.Fatalf("the file has %d bytes after compaction: %v", info.Size(), err)
		}

		w.Store = sqlite.File(copied)
		restored := w.Client()
		restored.CheckHealthy()
		world.Same(w, "result from the copy", world.Result(w, taskhub.Find(restored.Work().Hub, world.Main, "a")), 90)
		world.Same(w, "instances in the copy", len(restored.Statuses(tracking.Query{})), 101)
	})
}

func TestRetentionLeavesAnEntityItsMemoryOfSignals(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		w.Options.Partitions = 1
		runs := new(world.Tally)
		world.Add.Register(w.Registry, world.Counter, func(c *task.EntityContext, _ *int, _ int) (int, error) {
			c.Delete()
			return runs.Add("add"), nil
		})
		p := w.Serve()
		w.OK(p.SetRetention(w.Ctx(), time.Hour, nil))
		for range 2 {
			w.OK(taskhub.Signal(w.Ctx(), p.Hub, world.Add, world.Counter.Key("a"), 5, &taskhub.SignalOptions{Key: "k"}))
			p.UntilQuiet()
			world.Same(w, "summary",
				p.UntilJobRan(taskhub.RetentionJob, p.RestartAfter(2*time.Hour)).Summary,
				"instances purged: 0")
		}
		world.Same(w, "runs", runs.All(), map[string]int{"add": 1})
		world.Same(w, "summary after a day",
			p.UntilJobRan(taskhub.RetentionJob, p.RestartAfter(25*time.Hour)).Summary,
			"instances purged: 1")
	})
}
