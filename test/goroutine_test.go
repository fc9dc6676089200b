package test

import (
	"errors"
	"fmt"
	"iter"
	"runtime"
	"sync"
	"testing"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestGoroutineOfAnOrchestrationStallsOnlyItsInstance(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		testEnded := make(chan struct{})
		defer close(testEnded)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			var both sync.WaitGroup
			for n := range 2 {
				both.Go(func() { _, _ = Double.Call(ctx, n).Await() })
			}
			both.Wait()
			return 0, nil
		})
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			results := make(chan int)
			go func() {
				n, _ := Double.Call(ctx, 2).Await()
				results <- n
			}()
			select {
			case <-results:
			case <-testEnded:
			}
			return "", nil
		})
		Child.Register(w.reg, doubleOnce)
		w.patience = executor.YieldLimit / 2 // The watchdog's own limit is not what ends it.
		p := w.serve()
		start(p, Main, "group", 0)
		start(p, Text, "channel", "")
		for _, id := range []string{"group", "channel"} {
			w.mentions(p.stalled(id), "goroutine", "task.Go")
		}
		same(w, "result of another", result(w, start(p, Child, "healthy", 5)), 10)
		same(w, "runs", runs.all(), map[string]int{"5": 1})
		p.stop()

		w.reg = task.NewRegistry()
		w.basics()
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) { return fanOut(ctx, 2) })
		w.patience *= 4
		same(w, "result after the fix", result(w, taskhub.Find(w.serve().Hub, Main, "group")), 2)
	})
}

func TestGoexitInAnOperationFailsOnlyThatOperation(t *testing.T) {
	onEach(t, func(w *world) {
		const Exit = task.Operation[int, int, int]("Exit")
		registerEntities(w.reg)
		Exit.Register(w.reg, Counter, func(_ *task.EntityContext, count *int, _ int) (int, error) {
			*count = 100
			runtime.Goexit()
			return 0, nil
		})
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			k := Counter.Key("k")
			results, err := task.All(Add.Call(ctx, k, 1), Exit.Call(ctx, k, 0), Add.Call(ctx, k, 1))
			return fmt.Sprint(results, errors.Is(err, task.ErrPanic)), nil
		})
		same(w, "result", result(w, start(w.serve(), Text, "a", "")), "[1 0 2] true")
	})
}

func TestPulledSequenceMayTakeSteps(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			next, stop := iter.Pull2(func(yield func(int, error) bool) {
				for n := 1; yield(Double.Call(ctx, n).Await()); {
					n++
				}
			})
			defer stop()
			first, _, _ := next()
			second, err, _ := next()
			return first + second, err
		})
		same(w, "result", result(w, start(w.serve(), Main, "a", 0)), 6)
	})
}
