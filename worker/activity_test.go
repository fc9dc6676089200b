package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

func TestTimeLimitAppliesToEachAttempt(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var keys world.Tally
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			keys.Add(task.Info(ctx).Key)
			switch task.Info(ctx).Attempt {
			case 1:
				return 0, world.Sleep(ctx, time.Hour)
			case 2:
				// This attempt ignores its context.
				time.Sleep(3 * time.Second)
				return -1, nil
			default:
				time.Sleep(1500 * time.Millisecond) // late, but within the grace
				return 2 * n, nil
			}
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, attempts int) (int, error) {
			return world.Double.Call(ctx, 4, task.Timeout(time.Second), task.Retry{MaxAttempts: attempts}).Await()
		})
		p := w.Serve()
		once := world.Start(p, world.Main, "1", 1)
		twice := world.Start(p, world.Main, "2", 2)
		thrice := world.Start(p, world.Main, "3", 3)
		p.UntilWaits("3", "attempt 2 of Double, at")
		p.UntilWaits("3", "activity Double, attempt 2")
		w.ErrorIs(world.Failure(w, once), task.ErrTimeout, "timed out after 1s: context deadline exceeded")
		w.ErrorIs(world.Failure(w, twice), task.ErrTimeout, "timed out after 1s")
		world.Same(w, "result", world.Result(w, thrice), 8)
		world.Same(w, "keys", len(keys.All()), 3)
	})
}

func TestLimitOnOneActivityHoldsUpNoOther(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var running, most atomic.Int32
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			defer running.Add(-1)
			if now := running.Add(1); now > most.Load() {
				most.Store(now)
			}
			return 2 * n, world.Sleep(ctx, 200*time.Millisecond)
		})
		world.Echo.Register(w.Registry, func(_ context.Context, s string) (string, error) { return s, nil })
		world.Main.Register(w.Registry, world.FanOut)
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echo.Call(ctx, s).Await()
		})
		w.WorkerOptions.MaxActivities, w.WorkerOptions.ActivityLimits = 8, map[string]int{string(world.Double): 2}
		p, n, began := w.Serve(), 30, time.Now()
		limited := world.Start(p, world.Main, "a", n)
		time.Sleep(100 * time.Millisecond)
		world.Result(w, world.Start(p, world.Text, "b", ""))
		if time.Since(began) > time.Second {
			w.Errorf("another activity took %v", time.Since(began))
		}
		world.Same(w, "result", world.Result(w, limited), n*(n-1))
		world.Same(w, "most at once", most.Load(), 2)
		if took := time.Since(began); took > 10*time.Second {
			w.Errorf("three seconds of work took %v", took)
		}
	})
}

func TestWorkFindsTheWorkerThatHasIt(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			for range n {
				_, echoErr := world.Echo.Call(ctx, "").Await()
				if _, err := world.DoubleOnce(ctx, 0); errors.Join(err, echoErr) != nil {
					return 0, errors.Join(err, echoErr)
				}
			}
			return n, nil
		})
		p := w.Serve()
		w.Registry = task.NewRegistry()
		w.RegisterSlowDouble(0)
		w.Serve()
		w.Registry = task.NewRegistry()
		world.Echo.Register(w.Registry, func(_ context.Context, s string) (string, error) { return s, nil })
		w.Serve()
		n, began := max(w.Scaled(100)/10, 5), time.Now()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", n)), n)
		if each := time.Since(began) / time.Duration(2*n); each > 5*time.Second {
			w.Errorf("a step took %v", each)
		} else {
			w.Log("a step took ", each)
		}
	})
}
