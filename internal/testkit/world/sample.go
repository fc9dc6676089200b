package world

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/task"
)

// These are the names that most tests share. Each test registers the code that it wants under them.
const (
	Main      = task.Orchestration[int, int]("Main")
	Child     = task.Orchestration[int, int]("Child")
	Text      = task.Orchestration[string, string]("Text")
	TextChild = task.Orchestration[string, string]("TextChild")
	Double    = task.Activity[int, int]("Double")
	Echo      = task.Activity[string, string]("Echo")
	Number    = task.Event[int]("Number")
)

// RegisterBasics registers Double and Echo, and counts the runs of Double by input.
func (w *World) RegisterBasics() *Tally {
	runs := new(Tally)
	Double.Register(w.Registry, func(_ context.Context, n int) (int, error) {
		runs.Add(fmt.Sprint(n))
		return 2 * n, nil
	})
	Echo.Register(w.Registry, func(_ context.Context, s string) (string, error) { return s, nil })
	return runs
}

// RegisterSlowDouble registers a Double that takes a while, and counts its runs by input.
func (w *World) RegisterSlowDouble(d time.Duration) *Tally {
	runs := new(Tally)
	Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
		runs.Add(fmt.Sprint(n))
		return 2 * n, Sleep(ctx, d)
	})
	return runs
}

// Sleep lets an activity wait for d, or until its context ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// DoubleOnce is an orchestration that returns the result of one call of Double.
func DoubleOnce(ctx *task.Context, n int) (int, error) { return Double.Call(ctx, n).Await() }

// WaitOnce is an orchestration that returns the value of one event Number.
func WaitOnce(ctx *task.Context, _ int) (int, error) { return Number.Wait(ctx).Await() }

// TwoDigits is an orchestration that makes a number of two events, in the order in which they came.
func TwoDigits(ctx *task.Context, _ int) (int, error) {
	both, err := task.All(Number.Wait(ctx), Number.Wait(ctx))
	return 10*both[0] + both[1], err
}

// FanOut is an orchestration that doubles the numbers below n side by side, and returns their sum, n*(n-1).
func FanOut(ctx *task.Context, n int) (sum int, err error) {
	calls := make([]*task.Future[int], n)
	for i := range calls {
		calls[i] = Double.Call(ctx, i)
	}
	results, err := task.All(calls...)
	for _, r := range results {
		sum += r
	}
	return sum, err
}

// Echoes calls Echo with each input in turn, and joins the results.
func Echoes(ctx *task.Context, inputs ...string) (all string, _ error) {
	for _, in := range inputs {
		out, err := Echo.Call(ctx, in).Await()
		if err != nil {
			return "", err
		}
		all += out
	}
	return all, nil
}

// InOrder is the name for [TakeInOrder]. Its input is the next event that it expects, and its limit.
const InOrder = task.Orchestration[[2]int, int]("Counter")

// TakeInOrder expects the events 0, 1, 2 and so on up to its limit, and continues as new after every third.
func TakeInOrder(ctx *task.Context, state [2]int) (int, error) {
	next, limit := state[0], state[1]
	for range 3 {
		if next == limit {
			return next, nil
		}
		got, err := Number.Wait(ctx).Await()
		if got != next || err != nil {
			return 0, fmt.Errorf("got event %d, %w; want %d", got, err, next)
		}
		next++
	}
	// The next execution must not mistake this timer for a step of its own.
	ctx.Timer(50 * time.Millisecond)
	return InOrder.ContinueAsNew(ctx, [2]int{next, limit})
}
