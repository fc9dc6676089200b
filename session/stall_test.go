package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestChangedCodeStallsUntilRolledBack(t *testing.T) {
	const Triple = task.Activity[int, int]("Triple")
	// program takes a step for each name, waits for two events, and takes one more step.
	program := func(steps ...task.Activity[int, int]) func(*task.Context, int) (int, error) {
		return func(ctx *task.Context, n int) (_ int, err error) {
			for _, step := range steps {
				n, err = step.Call(ctx, n).Await()
				if err != nil {
					return 0, err
				}
			}
			events, err := task.All(world.Number.Wait(ctx), world.Number.Wait(ctx))
			if err != nil {
				return 0, err
			}
			return world.Double.Call(ctx, n+10*events[0]+100*events[1]).Await()
		}
	}
	const atDouble = "step 1 (history event 6): the history has activity Double, but the code "
	const atWait = "step 2 (history event 10): the history has no further step before the code has to wait, " +
		"but the code "
	for want, changed := range map[string]func(*task.Context, int) (int, error){
		atDouble + "asks for activity Triple": program(world.Double, Triple),
		atWait + "asks for activity Triple":   program(world.Double, world.Double, Triple),
		atDouble + "waits":                    program(world.Double),
		atDouble + "returns":                  world.DoubleOnce,
	} {
		t.Run(want[len(want)-20:], func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				w.UseLongLeases()
				runs, good := w.RegisterBasics(), w.Registry
				world.Main.Register(good, program(world.Double, world.Double))
				p := w.Serve()
				run := world.Start(p, world.Main, "a", 1)
				p.UntilQuiet()
				p.Stop()

				w.Registry = task.NewRegistry()
				strays := w.RegisterBasics()
				Triple.Register(w.Registry, func(context.Context, int) (int, error) {
					return strays.Add("Triple"), nil
				})
				world.Main.Register(w.Registry, changed)
				p.Work()
				world.Raise(p, "a", world.Number, 1)
				w.Mentions(p.UntilStalled("a"), want, p.Worker.ID())
				world.Raise(p, "a", world.Number, 2)
				time.Sleep(3 * time.Minute)
				world.Same(w, "status", p.StatusOf("a").Status, history.Running)
				world.Same(w, "messages while it is stalled", p.Queued(), 1)
				world.Same(w, "log lines", w.CountLogs("instance stalled"), 1)
				p.Stop()

				w.Registry, w.Patience = good, time.Second
				if w.IsAzure() {
					w.Patience += time.Minute // what was put back stays hidden for its time
				}
				p.Work()
				world.Same(w, "result", world.Result(w, run), 428)
				world.Same(w, "reason at the end", p.StatusOf("a").Stalled, "")
				world.Same(w, "events recorded", len(p.Events("a", history.EventRaised)), 2)
				world.Same(w, "activities of the changed code", strays.All(), nil)
				world.Same(w, "activities", runs.All(), map[string]int{"1": 1, "2": 1, "214": 1})
			})
		})
	}
}

func TestUnknownOrchestrationWaitsForItsCode(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Text.Register(w.Registry, func(*task.Context, string) (string, error) { return "", nil })
		p := w.Serve()
		run, doomed := world.Start(p, world.Main, "a", 0), world.Start(p, world.Child, "b", 0)
		w.Mentions(p.UntilStalled("a"), "orchestration Main is not registered")
		world.Raise(p, "a", world.Number, 5)
		time.Sleep(10 * time.Second)
		world.Same(w, "status", p.StatusOf("a").Status, history.Pending)
		w.OK(p.Terminate(w.Ctx(), "b", "", nil))
		w.ErrorIs(world.Failure(w, doomed), task.ErrTerminated)
		world.Same(w, "reason after termination", p.StatusOf("b").Stalled, "")

		world.Main.Register(w.Registry, world.WaitOnce)
		world.Same(w, "result", world.Result(w, run), 5)
		p.UntilQuiet()
	})
}

func TestUnknownActivitiesSlowNothing(t *testing.T) {
	const Later = task.Activity[int, int]("Later")
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		w.UseLongLeases()
		w.WorkerOptions.MaxActivities = 4
		register := func() {
			world.Main.Register(w.Registry, world.FanOut)
			world.Child.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
				return Later.Call(ctx, n).Await()
			})
		}
		register()
		p, n := w.Serve(), w.Scaled(1000)
		world.StartMany(p, world.Child, "unknown", 11)
		began := time.Now()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "good", n)), n*(n-1))
		if waited := time.Since(began); waited > 100*time.Millisecond {
			w.Errorf("the good activities waited for %v of the fake clock", waited)
		}
		for i := range 11 {
			w.Mentions(p.UntilStalled(fmt.Sprint("unknown", i)), "activity Later (step 0) is not registered")
		}
		world.Same(w, "warnings", w.CountLogs("activity is not registered"), 11)

		// The work item of an instance that is gone does not go round for ever.
		w.OK(p.Terminate(w.Ctx(), "unknown10", "", nil))
		w.ErrorIs(world.Failure(w, taskhub.Find(p.Hub, world.Child, "unknown10")), task.ErrTerminated)
		w.OK(p.Purge(w.Ctx(), "unknown10", nil))
		w.Until("it is withdrawn", func() bool { return p.HubInfo().WorkItems == 10 })
		// The worker now retries at a steady pace, which must not keep the work from the next worker.
		time.Sleep(time.Minute)

		w.Registry = task.NewRegistry()
		register()
		Later.Register(w.Registry, func(_ context.Context, n int) (int, error) { return -n, nil })
		w.Serve()
		for i := range 10 {
			id := fmt.Sprint("unknown", i)
			world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Child, id)), -i)
			world.Same(w, "reason at the end", p.StatusOf(id).Stalled, "")
		}
	})
}

func TestCodeThatNeverYieldsStallsAlone(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.UseLongLeases()
		hang := make(chan struct{})
		var entries world.Tally
		w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			entries.Add(ctx.InstanceID())
			<-hang
			return n, nil
		})
		world.Child.Register(w.Registry, world.DoubleOnce)
		w.WorkerOptions.MaxOrchestrations = 2
		p := w.Serve()
		run, doomed := world.Start(p, world.Main, "a", 1), world.Start(p, world.Main, "b", 2)
		w.Mentions(p.UntilStalled("a"), "without waiting on a future", "activities", "stall_test.go:")
		world.Same(w, "result of a healthy one", world.Result(w, world.Start(p, world.Child, "c", 1)), 2)
		w.OK(p.Terminate(w.Ctx(), "b", "", nil))
		w.ErrorIs(world.Failure(w, doomed), task.ErrTerminated)
		time.Sleep(5 * time.Minute)
		world.Same(w, "goroutines left hanging", entries.All(), map[string]int{"a": 1, "b": 1})
		close(hang)
		world.Same(w, "result", world.Result(w, run), 1)
	})
}

func TestInstanceThatCannotCommitLeavesRoomForOthers(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const n = 2500 // more results than a worker holds
		w.UseLongLeases()
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, world.FanOut)
		world.Child.Register(w.Registry, world.DoubleOnce)
		p := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Head.Instance.ID == "bad" && c.Change.Keep() > 0 {
				return world.ErrInjected
			}
			return do()
		}).Work()
		bad := world.Start(p, world.Main, "bad", n)
		w.Until("its activities have run", func() bool { return len(runs.All()) == n })
		_, err := world.Start(p, world.Child, "healthy", -1).Result(w.Within(10 * time.Second))
		w.OK(err)
		p.Hook.Store(nil)
		world.Same(w, "result", world.Result(w, bad), n*(n-1))
	})
}

func TestCorruptInstanceSaysSoAndCanBeRepairedOrEnded(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.WorkerOptions.CacheSize = -1
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		run, doomed := world.Start(p, world.Main, "a", 0), world.Start(p, world.Main, "b", 0)
		p.UntilQuiet()
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" {
				return tracking.ErrCorrupt
			}
			return do()
		})
		world.Raise(p, "a", world.Number, 1)
		w.Mentions(p.UntilStalled("a"), "corrupt", "dead letters")
		w.OK(p.Terminate(w.Ctx(), "b", "", nil))
		w.ErrorIs(world.Failure(w, doomed), task.ErrTerminated)
		w.OK(p.Purge(w.Ctx(), "b", nil))
		p.UntilQuiet()

		p.Hook.Store(nil)
		dead := p.AllDeadLetters()
		world.Same(w, "dead letters", len(dead), 1)
		w.OK(p.RetryDeadLetter(w.Ctx(), dead[0].ID, nil))
		world.Same(w, "result", world.Result(w, run), 1)
	})
}

func TestLogsHoldNoPayloadAndReplayLogsNothing(t *testing.T) {
	const Secret = task.Event[string]("Secret")
	world.OnEach(t, func(w *world.World) {
		w.WorkerOptions.CacheSize = -1
		world.Echo.Register(w.Registry, func(_ context.Context, s string) (string, error) { return "", errors.New(s) })
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			defer ctx.Logger().Info("leaving")
			ctx.Logger().Info("entering")
			return world.Echo.Call(ctx, s, task.Retry{}).Await()
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "hunter2")
		world.Raise(p, "a", Secret, "hunter2")
		w.ErrorIs(world.Failure(w, run), nil, "hunter2")
		p.UntilQuiet()
		for _, line := range []string{"entering", "leaving", "instance failed"} {
			world.Same(w, "lines of "+line, w.CountLogs(line), 1)
		}
		for _, e := range w.Logs.All() {
			if line := fmt.Sprint(e.Message, e.ContextMap()); strings.Contains(line, "hunter2") {
				w.Error("logged", line)
			}
		}
	})
}
