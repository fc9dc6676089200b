package test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestOutageDuringRecoveryStrandsNothing(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterSlowDouble(time.Second)
		world.Main.Register(w.Registry, world.DoubleOnce)
		a := w.Serve()
		world.StartMany(a, world.Main, "", 250)
		time.Sleep(500 * time.Millisecond)
		a.Kill()

		// The outage begins when the successor first loads an instance.
		var began atomic.Pointer[time.Time]
		w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" {
				began.CompareAndSwap(nil, new(time.Now()))
			}
			if at := began.Load(); at != nil && time.Since(*at) < 2*time.Second {
				return world.ErrInjected
			}
			return do()
		}).Work()
		client := w.Client()
		for i := range 250 {
			world.Same(w, "result", world.Result(w, taskhub.Find(client.Hub, world.Main, fmt.Sprint(i))), 2*i)
		}
		world.Same(w, "whether there was an outage", began.Load() != nil, true)
	})
}

// freezeAt holds up every storage call of a process, from the first that matches, until thaw is called.
func freezeAt(p *world.Process, match func(faulty.Call) bool) (frozen func() bool, thaw func()) {
	var stopped atomic.Bool
	thawed := make(chan struct{})
	p.Intercept(func(c faulty.Call, do func() error) error {
		if stopped.Load() || match(c) {
			stopped.Store(true)
			<-thawed
		}
		return do()
	})
	thaw = sync.OnceFunc(func() { close(thawed) })
	p.World.Cleanup(thaw)
	return stopped.Load, thaw
}

func isEpisode(c faulty.Call) bool { return c.Change != nil && len(c.Change.Events) > 0 }

func TestThawedWorkerCommitsAndSendsNothingStale(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		n := w.Scaled(1000)
		// Each worker's code marks its activities, which replay does not check.
		deploy := func(mark string) {
			w.Registry = task.NewRegistry()
			world.Echo.Register(w.Registry, func(_ context.Context, s string) (string, error) {
				runs.Add(s)
				return s, nil
			})
			world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
				calls := make([]*task.Future[string], n)
				for i := range calls {
					calls[i] = world.Echo.Call(ctx, mark)
				}
				results, err := task.All(calls...)
				if err == nil {
					_, err = world.Number.Wait(ctx).Await()
				}
				return len(results), err
			})
		}
		client, a := w.Client(), w.Client()
		run := world.Start(client, world.Main, "a", n)
		frozen, thaw := freezeAt(a, isEpisode)
		deploy("a")
		a.Work()
		w.Until("the first worker is frozen in its checkpoint", frozen)
		deploy("b")
		w.Serve()
		w.Until("the second has taken over", func() bool { return runs.All()["b"] == n })
		thaw()
		time.Sleep(10 * time.Second)
		world.Raise(client, "a", world.Number, 0)

		world.Same(w, "result", world.Result(w, run), n)
		client.UntilQuiet()
		world.Same(w, "activity runs", runs.All(), map[string]int{"b": n})
		world.Same(w, "steps and results",
			[]int{len(client.Events("a", history.TaskScheduled)), len(client.Events("a", history.TaskCompleted))},
			[]int{n, n})
	})
}

func TestEventInTheHandsOfTwoWorkersCountsOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions, w.WorkerOptions.CacheSize = 1, -1
		world.Main.Register(w.Registry, world.TwoDigits)
		client, a := w.Client(), w.Serve()
		run := world.Start(client, world.Main, "a", 0)
		client.UntilQuiet()
		// The first worker gets the event but reads the history only after the second has consumed it.
		var once sync.Once
		consumed := make(chan struct{})
		a.Intercept(func(c faulty.Call, do func() error) error {
			switch c.Op {
			case "Load":
				once.Do(func() { <-consumed })
			case "Queues.Update":
				return world.ErrInjected // on Azure nobody else gets a message while its lock is renewed
			}
			return do()
		})
		world.Raise(client, "a", world.Number, 1)
		time.Sleep(time.Second)
		b := w.Serve()
		// Safety must not rest on the lease, so the test takes the lease away without telling its holder.
		leases := w.RawHub().Leases
		w.Until("the second worker has consumed it", func() bool {
			if all, err := leases.List(w.Ctx()); err == nil && all[0].Owner == a.Worker.ID() {
				all[0].Owner, all[0].NextOwner = "", b.Worker.ID()
				_ = leases.Swap(w.Ctx(), all[0])
			}
			return len(client.Events("a", history.EventRaised)) == 1
		})
		close(consumed)
		time.Sleep(10 * time.Second)
		world.Raise(client, "a", world.Number, 2)
		world.Same(w, "result", world.Result(w, run), 12)
	})
}

func TestLongActivityOutlivesItsLock(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.WorkerOptions.LockDuration = 2 * time.Second
		type began struct {
			on  *world.Process
			key string
			at  time.Time
		}
		starts := make(chan began, 10)
		for range 2 {
			p := w.Client()
			w.Registry = task.NewRegistry()
			world.Main.Register(w.Registry, world.DoubleOnce)
			world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
				starts <- began{p, task.Info(ctx).Key, time.Now()}
				return 2 * n, world.Sleep(ctx, 10*time.Second)
			})
			p.Work()
		}
		client := w.Client()
		world.Same(w, "result", world.Result(w, world.Start(client, world.Main, "a", 1)), 2)
		world.Same(w, "runs", len(starts), 1)
		<-starts

		run := world.Start(client, world.Main, "b", 2)
		first := <-starts
		time.Sleep(5 * time.Second)
		died := time.Now()
		first.on.Kill() // This may return late, since it awaits a renewal that is under way.
		second := <-starts
		world.Same(w, "key on redelivery", second.key, first.key)
		if gap := second.at.Sub(died); gap > 2500*time.Millisecond {
			w.Errorf("it restarted after %v", gap)
		}
		world.Same(w, "result", world.Result(w, run), 4)
	})
}

func TestStopDrains(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(20 * time.Second)
		world.Main.Register(w.Registry, world.FanOut)
		w.WorkerOptions.MaxActivities = 2
		a := w.Serve()
		run := world.Start(a, world.Main, "a", 4)
		time.Sleep(time.Second)
		a.Stop()
		world.Same(w, "activities begun", len(runs.All()), 2)
		w.Serve()
		world.Same(w, "result", world.Result(w, run), 12)
		world.Same(w, "runs", runs.All(), map[string]int{"0": 1, "1": 1, "2": 1, "3": 1})
	})
}

func TestStopKeepsItsDeadlineAndIsNoFailure(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		// So many crashes would make a dead letter.
		const stops = 10
		var runs world.Tally
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			nth := runs.Add(fmt.Sprint(n))
			if nth > stops {
				return 2 * n, nil
			}
			if n == 0 {
				// This activity ignores the context that the worker gives it.
				ctx = w.Context()
			}
			<-ctx.Done()
			return 0, ctx.Err()
		})
		world.Main.Register(w.Registry, world.FanOut)
		client := w.Client()
		run := world.Start(client, world.Main, "a", 2)
		for round := 1; round <= stops; round++ {
			p := w.Serve()
			w.Until("both are running", func() bool { return runs.All()["0"] == round && runs.All()["1"] == round })
			began := time.Now()
			w.ErrorIs(p.Worker.Stop(w.Within(time.Second)), context.DeadlineExceeded)
			if took := time.Since(began); took > 1300*time.Millisecond {
				w.Errorf("the stop took %v", took)
			}
			world.Same(w, "owners", client.PartitionsByOwner(), map[string]int{"": 4})
		}
		w.Patience = time.Second
		w.Serve()
		world.Same(w, "result", world.Result(w, run), 2)
		world.Same(w, "failures", client.Events("a", history.TaskFailed), nil)
	})
}

func TestManyStopsUnderOneActivityDoNotConvictIt(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(time.Minute)
		world.Main.Register(w.Registry, world.DoubleOnce)
		client := w.Client()
		run := world.Start(client, world.Main, "a", 1)
		for n := range 2 * (queue.SuspectAfter + queue.MaxCrashes) {
			p := w.Serve()
			w.Until("it runs again", func() bool { return runs.All()["1"] > n })
			w.ErrorIs(p.Worker.Stop(w.Within(time.Second)), context.DeadlineExceeded)
		}
		w.Serve()
		world.Same(w, "result", world.Result(w, run), 2)
	})
}

func TestStopKeepsResultsThatWereOnlyInMemory(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.WorkerOptions.CacheSize = -1
		runs := w.RegisterSlowDouble(time.Second)
		world.Main.Register(w.Registry, world.FanOut)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 3)
		time.Sleep(500 * time.Millisecond)
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" {
				// The turn that would record the results outlasts the worker.
				_ = world.Sleep(w.Context(), time.Hour)
				return world.ErrInjected
			}
			return do()
		})
		time.Sleep(time.Second)
		w.ErrorIs(p.Worker.Stop(w.Within(time.Second)), context.DeadlineExceeded)
		p.Hook.Store(nil)
		w.Serve()
		world.Same(w, "result", world.Result(w, run), 6)
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"0": 1, "1": 1, "2": 1})
	})
}

func TestWorkerThatCannotRenewStopsReading(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		p.UntilQuiet()
		var healed atomic.Bool
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Leases.Swap" && !healed.Load() {
				return world.ErrInjected
			}
			return do()
		})
		w.Until("its leases have ended", func() bool { return p.PartitionsByOwner()[""] == 4 })
		world.Raise(p, "a", world.Number, 1)
		time.Sleep(10 * time.Second)
		world.Same(w, "status", p.StatusOf("a").Status, history.Running)
		healed.Store(true)
		world.Same(w, "result", world.Result(w, run), 1)
	})
}

// countedSigns counts the looks at the workers' signs of life.
type countedSigns struct {
	storage.Signs
	calls *world.Tally
}

func (s countedSigns) List(ctx context.Context) (map[storage.Sign]storage.SignState, error) {
	s.calls.Add("Signs.List")
	return s.Signs.List(ctx)
}

func TestIdleHubKeepsItsBudgetAndStartsAtOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		w.Options.MaxPollInterval = 250 * time.Millisecond
		world.Main.Register(w.Registry, world.DoubleOnce)
		var calls world.Tally
		w.Wrap = world.Altered(func(hub *storage.Hub) {
			if hub.NoticesDeaths() {
				hub.Signs = countedSigns{hub.Signs, &calls}
			}
		})
		p := w.Serve()
		time.Sleep(5 * time.Second)
		p.Intercept(func(c faulty.Call, do func() error) error {
			calls.Add(c.Op)
			return do()
		})
		minutes := world.Scale(10)
		if w.IsAzure() {
			// Package azure tests Azure's own budget.
			minutes = 1
		}
		time.Sleep(time.Duration(minutes) * time.Minute)
		// These are the budgets that the docs give, per second.
		budget := map[string]int{
			"Queues.Receive":    20,
			"Queues.Peek":       1,
			"Leases.List":       1,
			"Leases.Swap":       1,
			"TimedLeases.Renew": 1,
			"Board.Read":        1,
			"Signs.List":        5,
		}
		for op, n := range calls.All() {
			allowed := budget[op] * (60*minutes + 1)
			if op == "Blobs.Put" {
				allowed = 4*minutes + 1 // The worker says every 15 s that it is live.
			}
			if n > allowed {
				w.Errorf("%d calls of %s in %d minutes", n, op, minutes)
			}
		}
		began := time.Now()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 1)), 2)
		world.Same(w, "time spent waiting for anything", time.Since(began), 0)
	})
}
