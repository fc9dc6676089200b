package session_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

// startBehindEvents starts the instance "a" with no worker. It raises the numbers below count, and an event that
// nothing reads after the first of them.
func startBehindEvents(w *world.World, count int) *world.Process {
	p := w.Client()
	world.Start(p, world.Main, "a", 0)
	for n := range count {
		world.Raise(p, "a", world.Number, n)
		if n == 0 {
			world.Raise(p, "a", "other", 7)
		}
	}
	return p
}

func TestLoopThatContinuesAfterEachEventSharesCommits(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		// The executions that read a multiple of signalEvery take a step, and so need turns of their own.
		const count, signalEvery = 60, 20
		journal := world.Journal.Key("k")
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, func(ctx *task.Context, read int) (int, error) {
			n, err := world.Number.Wait(ctx).Await()
			if err != nil || n != read {
				return 0, fmt.Errorf("execution %d has read %d: %w", read, n, err)
			}
			if n%signalEvery == 0 {
				_ = world.Append.Signal(ctx, journal, fmt.Sprint(n, " "))
			}
			_ = task.SetCustomStatus(ctx, read)
			if read == count-2 {
				return read, nil
			}
			return world.Main.ContinueAsNew(ctx, read+1)
		})
		p := startBehindEvents(w, count)
		var commits atomic.Int64
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Apply" || c.Op == "Commit" {
				commits.Add(1)
			}
			return do()
		})
		p.Work().UntilStatus("a", history.Completed)
		if n := commits.Load(); n == 0 || n > count/3 {
			w.Errorf("%d executions took %d commits", count-1, n)
		}

		p.UntilQuiet()
		world.Same(w, "signals", world.State(p, journal), "0 20 40 ")
		world.Same(w, "custom status", p.StatusOf("a").CustomStatus.Text(), "58")
		world.Same(w, "unread", p.StatusOf("a").Unread, map[string]int{"other": 1, "Number": 1})
		world.Same(w, "history", raisedEvents(p), []string{"other=7", "Number=58", "Number=59"})
		p.CheckHealthy()
	})
}

func TestExecutionThatWaitsInTheMiddleOfALoopKeepsItsEventsOverARestart(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, digits int) (int, error) {
			n, ok, err := world.Number.Poll(ctx)
			if !ok {
				return digits, err
			}
			if n == 3 {
				_, _ = task.Event[int]("go").Wait(ctx).Await()
			}
			return world.Main.ContinueAsNew(ctx, 10*digits+n)
		})
		p := startBehindEvents(w, 0)
		w.OK(p.Suspend(w.Ctx(), "a", "", nil)) // So the first poll finds all the events there.
		for n := range 7 {
			world.Raise(p, "a", world.Number, n)
		}
		p.Work()
		w.Until("all are held", func() bool { return p.StatusOf("a").Unread["Number"] == 7 })
		w.OK(p.Resume(w.Ctx(), "a", "", nil))
		p.UntilWaits("a", "event go")
		world.Same(w, "unread", p.StatusOf("a").Unread, map[string]int{"Number": 3})
		p.Stop()

		p = w.Serve()
		world.Raise(p, "a", "go", 0)
		p.UntilStatus("a", history.Completed)
		world.Same(w, "digits", p.StatusOf("a").Output.Text(), "123456")
	})
}

func TestExecutionThatStallsInTheMiddleOfALoopKeepsWhatCameBefore(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, read int) (int, error) {
			_, _ = world.Number.Wait(ctx).Await()
			return world.Main.ContinueAsNew(ctx, read+1)
		})
		p := startBehindEvents(w, 3)
		world.Raise(p, "a", task.Event[string](world.Number), "three")
		world.Raise(p, "a", world.Number, 4)
		w.Mentions(p.Work().UntilStalled("a"), "event Number cannot be read")
		w.Until("the last event is held", func() bool { return p.StatusOf("a").Unread["Number"] == 2 })
		world.Same(w, "input", p.StatusOf("a").Input.Text(), "3")
		world.Same(w, "history", raisedEvents(p), []string{"other=7", `Number="three"`, "Number=4"})
	})
}

func TestLoopRunsTheLastCallsOfEachExecutionOnceAndCanBeRewound(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.RegisterEntities(w.Registry)
		world.Child.Register(w.Registry, world.DoubleOnce)
		var isMended atomic.Bool
		k := world.Counter.Key("k")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			world.Double.Call(ctx, -1).Cancel()
			n, _ := world.Number.Wait(ctx).Await()
			if n == 3 && !isMended.Load() {
				return 0, errors.New("not yet")
			}
			if n == 5 {
				return n, nil
			}
			world.Double.Call(ctx, n)
			world.Child.Call(ctx, 10+n)
			world.Add.Call(ctx, k, 1)
			return world.Main.ContinueAsNew(ctx, 0)
		})
		p := startBehindEvents(w, 6)
		p.Work().UntilStatus("a", history.Failed)
		p.UntilQuiet()
		isMended.Store(true)
		p.MustRewind("a")
		p.UntilStatus("a", history.Completed)
		p.UntilQuiet()
		want := map[string]int{}
		for n := range 5 {
			want[fmt.Sprint(n)] = 1
			want[fmt.Sprint(10+n)] = 1
		}
		world.Same(w, "runs", runs.All(), want)
		world.Same(w, "operations", world.State(p, k), 5)
		p.CheckHealthy()
	})
}
