package session_test

import (
	"errors"
	"fmt"
	"iter"
	"runtime"
	"sync"
	"testing"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestGoroutineOfAnOrchestrationStallsOnlyItsInstance(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		testEnded := make(chan struct{})
		defer close(testEnded)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			var both sync.WaitGroup
			for n := range 2 {
				both.Go(func() { _, _ = world.Double.Call(ctx, n).Await() })
			}
			both.Wait()
			return 0, nil
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			results := make(chan int)
			go func() {
				n, _ := world.Double.Call(ctx, 2).Await()
				results <- n
			}()
			select {
			case <-results:
			case <-testEnded:
			}
			return "", nil
		})
		world.Child.Register(w.Registry, world.DoubleOnce)
		w.Patience = executor.YieldLimit / 2 // The watchdog's own limit is not what ends it.
		p := w.Serve()
		world.Start(p, world.Main, "group", 0)
		world.Start(p, world.Text, "channel", "")
		for _, id := range []string{"group", "channel"} {
			w.Mentions(p.UntilStalled(id), "goroutine", "task.Go")
		}
		world.Same(w, "result of another", world.Result(w, world.Start(p, world.Child, "healthy", 5)), 10)
		world.Same(w, "runs", runs.All(), map[string]int{"5": 1})
		p.Stop()

		w.Registry = task.NewRegistry()
		w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) { return world.FanOut(ctx, 2) })
		w.Patience *= 4
		world.Same(w, "result after the fix", world.Result(w, taskhub.Find(w.Serve().Hub, world.Main, "group")), 2)
	})
}

func TestGoexitInAnOperationFailsOnlyThatOperation(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const Exit = task.Operation[int, int, int]("Exit")
		world.RegisterEntities(w.Registry)
		Exit.Register(w.Registry, world.Counter, func(_ *task.EntityContext, count *int, _ int) (int, error) {
			*count = 100
			runtime.Goexit()
			return 0, nil
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			k := world.Counter.Key("k")
			results, err := task.All(world.Add.Call(ctx, k, 1), Exit.Call(ctx, k, 0), world.Add.Call(ctx, k, 1))
			return fmt.Sprint(results, errors.Is(err, task.ErrPanic)), nil
		})
		world.Same(w, "result", world.Result(w, world.Start(w.Serve(), world.Text, "a", "")), "[1 0 2] true")
	})
}

func TestPulledSequenceMayTakeSteps(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			next, stop := iter.Pull2(func(yield func(int, error) bool) {
				for n := 1; yield(world.Double.Call(ctx, n).Await()); {
					n++
				}
			})
			defer stop()
			first, _, _ := next()
			second, err, _ := next()
			return first + second, err
		})
		world.Same(w, "result", world.Result(w, world.Start(w.Serve(), world.Main, "a", 0)), 6)
	})
}
