package flow

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The clock of these tests is fake, and moves only while everything waits. So a bound on it counts the activities and
// the pauses that an instance has waited for, whatever the speed of the machine.

func checkWithin(w *world.World, what string, began time.Time, most time.Duration) {
	w.Helper()
	if took := time.Since(began); took > most {
		w.Errorf("%s took %v, want at most %v", what, took, most)
	}
}

// ThreeSteps calls Work three times in turn.
const ThreeSteps = task.Orchestration[int, int]("ThreeSteps")

func registerThreeSteps(w *world.World) {
	ThreeSteps.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
		for range 3 {
			if _, err := Work.Call(ctx, job{Name: "step", Key: "step"}).Await(); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
}

func TestFanOutDelaysOthersByAboutOneActivityAtEachStep(t *testing.T) {
	work := []job{{Key: "none", Seconds: 1}}
	for name, call := range map[string]func(ctx *task.Context, key task.LimitKey){
		"calls":           func(ctx *task.Context, _ task.LimitKey) { Work.Call(ctx, work[0]) },
		"calls by key":    func(ctx *task.Context, key task.LimitKey) { Work.Call(ctx, work[0], key) },
		"children":        func(ctx *task.Context, _ task.LimitKey) { Caller.Call(ctx, work) },
		"children by key": func(ctx *task.Context, key task.LimitKey) { Caller.Call(ctx, work, key) },
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, sorting, func(w *world.World) {
				m := register(w, task.Bound{Concurrent: 1})
				registerThreeSteps(w)
				world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
					for i := range n {
						call(ctx, PerTenant.Key(strconv.Itoa(i)))
					}
					return world.WaitOnce(ctx, 0)
				})
				w.WorkerOptions.MaxActivities = 4
				p := w.Serve()
				world.Start(p, world.Main, "flood", 120)
				m.untilBegun(w, 8)

				began := time.Now()
				world.Result(w, world.Start(p, ThreeSteps, "small", 0))
				checkWithin(w, "three steps", began, 6*time.Second)
			})
		})
	}
}

func TestInstancesOfOneKeyShareTheirTurns(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		m := register(w, task.Bound{})
		registerThreeSteps(w)
		w.WorkerOptions.MaxActivities = 2
		p := w.Serve()
		for range 100 {
			_, err := taskhub.Start(w.Ctx(), p.Hub, Caller, []job{{Key: "none", Seconds: 1}}, new(underLimit(0)))
			w.OK(err)
		}
		m.untilBegun(w, 6)

		began := time.Now()
		world.Result(w, world.Start(p, ThreeSteps, "other tenant", 0))
		checkWithin(w, "three steps", began, 9*time.Second)
	})
}

// registerBlocking registers a Main that makes n calls, and blocks on the first result until the test ends.
func registerBlocking(w *world.World) (blocked *atomic.Int32, release func()) {
	blocked, released := new(atomic.Int32), make(chan struct{})
	w.RegisterBasics()
	world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
		calls := make([]*task.Future[string], n)
		for i := range calls {
			calls[i] = Work.Call(ctx, job{Key: "none", Seconds: min(i, 1)})
		}
		_, _ = calls[0].Await()
		blocked.Add(1)
		<-released
		done, err := task.All(calls...)
		return len(done), err
	})
	release = sync.OnceFunc(func() { close(released) })
	w.Cleanup(release)
	return blocked, release
}

func TestBlockedOrchestratorWithManyResultsSlowsOnlyItself(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		const calls = 3000
		m := register(w)
		registerThreeSteps(w)
		w.Options.Partitions = 1
		_, release := registerBlocking(w)
		w.WorkerOptions.MaxActivities = calls
		p := w.Serve()
		run := world.Start(p, world.Main, "blocked", calls)
		m.untilBegun(w, calls)
		time.Sleep(2 * time.Second)

		began := time.Now()
		client := w.Client()
		for i := range 4 {
			world.Result(w, world.Start(client, ThreeSteps, fmt.Sprint("small", i), 0))
			world.Result(w, world.Start(client, Caller, fmt.Sprint("wide", i), jobs(300, job{Key: "none"})))
		}
		checkWithin(w, "eight instances", began, 4*time.Second)
		release()
		world.Same(w, "results", world.Result(w, run), calls)
	})
}

// None of them has many results, but together they have more than a worker's buffer holds.
func TestResultsOfManyBlockedOrchestratorsDoNotFillTheWorker(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		const instances, calls = 120, controlqueue.CrowdedFrom - 1
		m := register(w)
		registerThreeSteps(w)
		registerBlocking(w)
		w.WorkerOptions.MaxActivities = instances * calls
		p := w.Serve()
		for i := range instances {
			world.Start(p, world.Main, fmt.Sprint(i), calls)
		}
		m.untilBegun(w, instances*calls)
		time.Sleep(3 * time.Second)

		began := time.Now()
		world.Result(w, world.Start(p, ThreeSteps, "other", 0))
		checkWithin(w, "three steps", began, time.Second)
	})
}

func TestManyBlockedOrchestratorsSlowOnlyTheirOwnKind(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w)
		registerThreeSteps(w)
		blocked, release := registerBlocking(w)
		w.WorkerOptions.MaxOrchestrations = 4
		p := w.Serve()
		var runs []*taskhub.Run[int]
		for i := range 12 {
			runs = append(runs, world.Start(p, world.Main, fmt.Sprint(i), 1))
		}
		w.Until("every runner is blocked", func() bool { return blocked.Load() >= 4 })

		began := time.Now()
		world.Result(w, world.Start(p, ThreeSteps, "other", 0))
		checkWithin(w, "three steps", began, 2*time.Second+4*w.TimerSlack())
		if n := blocked.Load(); n > 8 {
			w.Errorf("%d are blocked at once", n)
		}
		release()
		for _, run := range runs {
			world.Result(w, run)
		}
	})
}

// A commit takes a millisecond for each of its events here, so that the timers make a backlog.
func TestFloodOfTimersSlowsOnlyItself(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		const timers = 4 * controlqueue.BufferMessages
		register(w)
		registerThreeSteps(w)
		var fired atomic.Int32
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			all := make([]*task.Future[struct{}], n)
			for i := range all {
				all[i] = ctx.Timer(time.Minute)
			}
			for _, timer := range all {
				_, _ = timer.Await()
				fired.Add(1)
			}
			return n, nil
		})
		w.Options.Partitions = 1
		w.Patience = 3 * time.Minute
		p, client := w.Serve(), w.Client()
		p.Intercept(func(call faulty.Call, do func() error) error {
			if call.Change != nil {
				time.Sleep(time.Duration(len(call.Change.Events)) * time.Millisecond)
			}
			return do()
		})
		run := world.Start(p, world.Main, "flood", timers)
		w.Until("the timers fire", func() bool { return fired.Load() > 0 })

		world.Result(w, world.Start(client, ThreeSteps, "small", 0))
		if n := fired.Load(); n > timers/2 {
			w.Errorf("three steps have waited for %d timers", n)
		}
		world.Same(w, "timers", world.Result(w, run), timers)
	})
}
