package test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

func TestTimeLimitAppliesToEachAttempt(t *testing.T) {
	onEach(t, func(w *world) {
		var keys tally
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			keys.add(task.Info(ctx).Key)
			switch task.Info(ctx).Attempt {
			case 1:
				return 0, sleep(ctx, time.Hour)
			case 2:
				time.Sleep(3 * time.Second) // deaf to its context
				return -1, nil
			default:
				time.Sleep(1500 * time.Millisecond) // late, but within the grace
				return 2 * n, nil
			}
		})
		Main.Register(w.reg, func(ctx *task.Context, attempts int) (int, error) {
			return Double.Call(ctx, 4, task.Timeout(time.Second), task.Retry{MaxAttempts: attempts}).Await()
		})
		p := w.serve()
		once, twice, thrice := start(p, Main, "1", 1), start(p, Main, "2", 2), start(p, Main, "3", 3)
		p.untilWaits("3", "attempt 2 of Double, at")
		p.untilWaits("3", "activity Double, attempt 2")
		w.is(failure(w, once), task.ErrTimeout, "timed out after 1s: context deadline exceeded")
		w.is(failure(w, twice), task.ErrTimeout, "timed out after 1s")
		same(w, "result", result(w, thrice), 8)
		same(w, "keys", len(keys.all()), 3)
	})
}

func TestLimitOnOneActivityHoldsUpNoOther(t *testing.T) {
	onEach(t, func(w *world) {
		var running, most atomic.Int32
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			defer running.Add(-1)
			if now := running.Add(1); now > most.Load() {
				most.Store(now)
			}
			return 2 * n, sleep(ctx, 200*time.Millisecond)
		})
		Echo.Register(w.reg, func(_ context.Context, s string) (string, error) { return s, nil })
		Main.Register(w.reg, fanOut)
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return Echo.Call(ctx, s).Await() })
		w.worker.MaxActivities, w.worker.ActivityLimits = 8, map[string]int{string(Double): 2}
		p, n, began := w.serve(), 30, time.Now()
		limited := start(p, Main, "a", n)
		time.Sleep(100 * time.Millisecond)
		result(w, start(p, Text, "b", ""))
		if time.Since(began) > time.Second {
			w.Errorf("another activity took %v", time.Since(began))
		}
		same(w, "result", result(w, limited), n*(n-1))
		same(w, "most at once", most.Load(), 2)
		if took := time.Since(began); took > 10*time.Second {
			w.Errorf("three seconds of work took %v", took)
		}
	})
}

func TestWorkFindsTheWorkerThatHasIt(t *testing.T) {
	onEachQuick(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			for range n {
				_, echoErr := Echo.Call(ctx, "").Await()
				if _, err := doubleOnce(ctx, 0); errors.Join(err, echoErr) != nil {
					return 0, errors.Join(err, echoErr)
				}
			}
			return n, nil
		})
		p := w.serve()
		w.reg = task.NewRegistry()
		w.slowDouble(0)
		w.serve()
		w.reg = task.NewRegistry()
		Echo.Register(w.reg, func(_ context.Context, s string) (string, error) { return s, nil })
		w.serve()
		n, began := max(w.count(100)/10, 5), time.Now()
		same(w, "result", result(w, start(p, Main, "a", n)), n)
		if each := time.Since(began) / time.Duration(2*n); each > 5*time.Second {
			w.Errorf("a step took %v", each)
		} else {
			w.Log("a step took ", each)
		}
	})
}
