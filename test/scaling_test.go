package test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

var managers = []taskhub.PartitionManager{taskhub.TableManager, taskhub.BlobManager, taskhub.LegacyBlobManager}

// useManager gives the workers started from now on a manager, and a lease that the store allows it.
func useManager(w *world.World, m taskhub.PartitionManager) (lease time.Duration) {
	w.WorkerOptions.PartitionManager, lease = m, 4*time.Second
	if w.IsAzure() && m != taskhub.TableManager {
		lease = 15 * time.Second
	}
	w.WorkerOptions.LeaseDuration = lease
	return lease
}

func TestWorkersShareAndTakeOver(t *testing.T) {
	t.Parallel()
	for _, m := range managers {
		t.Run(string(m), func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				lease := useManager(w, m)
				w.Options.Partitions = 13
				world.Main.Register(w.Registry, world.WaitOnce)
				a := w.Serve()
				time.Sleep(10 * time.Millisecond)
				world.Same(w, "shares of a lone worker", a.PartitionsByOwner(), map[string]int{a.Worker.ID(): 13})
				const n = 26
				world.StartMany(a, world.Main, "", n)
				b, c := w.Serve(), w.Serve()
				time.Sleep(5 * lease)
				world.Same(w, "shares", slices.Sorted(maps.Values(a.PartitionsByOwner())), []int{4, 4, 5})

				b.Kill()
				c.Stop()
				for i := range n {
					world.Raise(a, fmt.Sprint(i), world.Number, i)
				}
				w.Patience = lease * 5 / 4
				a.UntilQuiet()
				for i := range n {
					world.Same(w, "result", world.Result(w, taskhub.Find(a.Hub, world.Main, fmt.Sprint(i))), i)
				}
			})
		})
	}
}

func TestAnotherManagerIsRefusedWhileOneIsLive(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		client := w.Client()
		for i, live := range managers {
			useManager(w, live)
			p := w.Serve()
			world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "", i)), 2*i)
			world.Same(w, "live manager", client.HubInfo().PartitionManager, live)
			for _, other := range managers {
				if other != live {
					_, err := client.StartWorker(w.Ctx(), w.Registry, &taskhub.WorkerOptions{PartitionManager: other})
					w.ErrorIs(err, nil, p.Worker.ID(), fmt.Sprintf("uses %s, not %s", live, other))
				}
			}
			p.Stop()
		}
		_, err := client.StartWorker(w.Ctx(), w.Registry, &taskhub.WorkerOptions{PartitionManager: "safe"})
		w.ErrorIs(err, taskhub.ErrInvalid, "table, blob or legacy-blob")
		if w.IsAzure() {
			_, err = client.StartWorker(w.Ctx(), w.Registry, &taskhub.WorkerOptions{
				PartitionManager: taskhub.BlobManager,
				LeaseDuration:    5 * time.Second,
			})
			w.ErrorIs(err, taskhub.ErrInvalid, "15s to 1m")
		}
	})
}

func TestDeletingTheHubEndsWorkersOfEveryManager(t *testing.T) {
	t.Parallel()
	for _, m := range managers {
		t.Run(string(m), func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				useManager(w, m)
				world.Main.Register(w.Registry, world.WaitOnce)
				holder := w.Serve()
				time.Sleep(time.Second)
				w.WorkerOptions.App = "green"
				standby := w.Serve()
				w.OK(w.Client().Delete(w.Ctx(), nil))
				w.ErrorIs(holder.Worker.Wait(), taskhub.ErrNoHub)
				w.ErrorIs(standby.Worker.Wait(), taskhub.ErrNoHub)
				if w.IsAzure() {
					world.Same(w, "containers", w.Account.Resources("blob"), nil)
				}
			})
		})
	}
}

func TestWorkerWithOnlyActivitiesHoldsNoPartitions(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs, activities := w.RegisterBasics(), w.Registry
		helper := w.Serve()
		run := world.Start(helper, world.Main, "a", 21)
		time.Sleep(10 * time.Second)
		info := helper.HubInfo()
		world.Same(w, "owners", helper.PartitionsByOwner(), map[string]int{"": 4})
		world.Same(w, "app", info.App, "")
		world.Same(w, "backlog of the instance's partition", info.Partitions[0].Backlog, 1)

		w.Registry = task.NewRegistry()
		world.Main.Register(w.Registry, world.DoubleOnce)
		owner := w.Serve()
		world.Same(w, "result", world.Result(w, run), 42)
		world.Same(w, "runs", runs.All(), map[string]int{"21": 1})
		world.Same(w, "owners", helper.PartitionsByOwner(), map[string]int{owner.Worker.ID(): 4})

		world.Main.Register(activities, world.DoubleOnce)
		w.Until("it takes its share", func() bool { return helper.PartitionsByOwner()[helper.Worker.ID()] == 2 })
	})
}

func TestHandoverReturnsBufferedMessagesAtOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions, w.WorkerOptions.MaxOrchestrations, w.WorkerOptions.LockDuration = 1, 1, time.Hour
		world.Main.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
		client := w.Client()
		world.StartMany(client, world.Main, "", 20)
		slow := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if isEpisode(c) {
				time.Sleep(300 * time.Millisecond)
			}
			return do()
		}).Work()
		time.Sleep(time.Second)
		w.Serve()
		world.Same(w, "backlog while all is in the buffer", client.HubInfo().Partitions[0].Backlog, 0)
		w.Patience = 2 * time.Second
		slow.Stop()
		client.UntilQuiet()
		world.Same(w, "result", world.Result(w, taskhub.Find(client.Hub, world.Main, "19")), 19)
	})
}

// steps doubles n three times, with a timer of a second after each, and returns 8n.
func steps(ctx *task.Context, n int) (_ int, err error) {
	for i := 0; i < 3 && err == nil; i++ {
		before := ctx.Now()
		n, err = world.Double.Call(ctx, n).Await()
		if err == nil {
			err = ctx.Sleep(time.Second)
		}
		if err == nil && ctx.Now().Sub(before) < time.Second {
			err = fmt.Errorf("the time went from %v to %v", before, ctx.Now())
		}
	}
	return n, err
}

// checkFinished checks the results and histories of instances of steps, which are named by their inputs.
func checkFinished(p *world.Process, n int) {
	p.World.Helper()
	for i := range n {
		id := fmt.Sprint(i)
		world.Same(p.World, "result", world.Result(p.World, taskhub.Find(p.Hub, world.Main, id)), 8*i)
		kinds := map[history.Kind]int{}
		for e, err := range p.History(p.World.Ctx(), id, nil) {
			p.World.OK(err)
			kinds[e.Kind]++
		}
		world.Same(p.World, "starts, calls, results, timers and ends of "+id, []int{
			kinds[history.ExecutionStarted],
			kinds[history.TaskScheduled],
			kinds[history.TaskCompleted],
			kinds[history.TimerFired],
			kinds[history.ExecutionCompleted],
		}, []int{1, 3, 3, 3, 1})
	}
}

func TestSwapAwayAndBackLosesNothing(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(2 * time.Second)
		world.Main.Register(w.Registry, steps)
		apps := map[string]*world.Process{}
		for _, app := range []string{"blue", "green"} {
			w.WorkerOptions.App, w.WorkerOptions.ID = app, app+"-1"
			apps[app] = w.Serve()
			time.Sleep(time.Second)
		}
		client := w.Client()
		world.Same(w, "owners", client.PartitionsByOwner(), map[string]int{"blue-1": 4})
		const n = 8
		world.StartMany(client, world.Main, "", n)
		for _, app := range []string{"green", "blue"} {
			time.Sleep(time.Second)
			w.OK(client.Swap(w.Ctx(), app, nil))
			world.Same(w, "owners", client.PartitionsByOwner(), map[string]int{app + "-1": 4})
			world.Same(w, "app", client.HubInfo().App, app)
		}
		checkFinished(client, n)
		world.Same(w, "runs of one call", runs.All()["7"], 1)

		w.ErrorIs(client.Swap(w.Within(time.Second), "red", nil), context.DeadlineExceeded)
		world.Same(w, "the wish of a swap that was called off", client.HubInfo().NextApp, "")
		w.ErrorIs(client.Swap(w.Ctx(), "", nil), taskhub.ErrInvalid)
		apps["blue"].Kill()
		world.Same(w, "result after the holder has died",
			world.Result(w, world.Start(client, world.Main, "late", 1)),
			8)
		world.Same(w, "app", client.HubInfo().App, "green")
	})
}

func TestClocksApartCostNoCorrectness(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterSlowDouble(time.Second)
		world.Main.Register(w.Registry, steps)
		skewed := func(skew time.Duration) *world.Process {
			w.Wrap = world.Altered(func(hub *storage.Hub) { faulty.Skew(hub, skew) })
			return w.Client()
		}
		const n = 12
		client, behind := skewed(30*time.Second), skewed(0).Work()
		world.StartMany(client, world.Main, "", n/2)
		time.Sleep(500 * time.Millisecond)
		// A worker whose clock is ahead takes the live leases for expired ones.
		ahead := skewed(30 * time.Second).Work()
		for i := n / 2; i < n; i++ {
			world.Start(behind, world.Main, fmt.Sprint(i), i)
		}
		time.Sleep(3 * time.Second)
		ahead.Kill()
		checkFinished(client, n)
		client.UntilQuiet()
	})
}
