package tasktest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Main    = task.Orchestration[int, string]("Main")
	Child   = task.Orchestration[int, int]("Child")
	Double  = task.Activity[int, int]("Double")
	Number  = task.Event[int]("Number")
	Counter = task.Entity[int]("Counter")
	Add     = task.Operation[int, int, int]("Add")
)

type orchestration = func(*task.Context, int) (string, error)

func kitFor(t *testing.T, fn orchestration) *Kit {
	reg := task.NewRegistry()
	Main.Register(reg, fn)
	Double.Register(reg, func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	Add.Register(reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
		*count += n
		return *count, nil
	})
	return New(t, reg)
}

func check[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s: %s, want %s", what, text, want)
	}
}

func TestTimersAndEventsComeAtTheirTimes(t *testing.T) {
	kit := kitFor(t, func(ctx *task.Context, _ int) (text string, err error) {
		for range 3 {
			n, err := Number.Wait(ctx, task.Timeout(30*day)).Await()
			text += fmt.Sprintln(ctx.Now().Format(time.DateTime), n, errors.Is(err, task.ErrTimeout))
		}
		return text, task.SetCustomStatus(ctx, "done")
	})
	Raise(kit, 40*day, Number, 2)
	Raise(kit, time.Hour, Number, 1)
	Raise(kit, 100*day, Number, 3) // This comes after the end.
	out, err := Run(kit, Main, 0)
	check(t, "result", out, "2000-01-01 01:00:00 1 false\n2000-01-31 01:00:00 0 true\n2000-02-10 00:00:00 2 false\n")
	check(t, "error", err, "<nil>")
	check(t, "elapsed", kit.Elapsed(), "960h0m0s")
	check(t, "custom status", CustomStatus[string](kit), "done")
}

func TestFakesStandInAndCallsAreRecorded(t *testing.T) {
	kit := kitFor(t, func(ctx *task.Context, n int) (string, error) {
		n, err := Double.Call(ctx, n, task.Retry{FirstDelay: time.Minute, MaxDelay: time.Minute}).Await()
		if err != nil {
			return "", err
		}
		n, err = Child.Call(ctx, n).Await()
		return fmt.Sprint(n), err
	})
	Fake(kit, Double, func(ctx context.Context, n int) (int, error) {
		time.Sleep(time.Hour)
		if task.Info(ctx).Attempt == 1 {
			return 0, errors.New("busy")
		}
		return n + 100, nil
	})
	FakeChild(kit, Child, func(_ *task.Context, n int) (int, error) { return -n, nil })
	out, err := Run(kit, Main, 1)
	check(t, "result", fmt.Sprint(out, err), "-101<nil>")
	check(t, "calls", Calls(kit, Double), "[{1 0s 1} {1 1h1m0s 2}]")
	check(t, "children", ChildCalls(kit, Child), "[{101 2h1m0s 1}]")
	check(t, "steps", kit.Steps(), "[Double Double Child]")
}

func TestEntitiesHaveStateBeforeAndAfter(t *testing.T) {
	a, b := Counter.Key("a"), Counter.Key("b")
	kit := kitFor(t, func(ctx *task.Context, n int) (string, error) {
		sum, err := Add.Call(ctx, a, n).Await()
		return "", errors.Join(err, Add.Signal(ctx, b, sum))
	})
	SetState(kit, a, 40)
	if _, err := Run(kit, Main, 2); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[task.EntityID[int]]string{a: "42 true", b: "42 true", Counter.Key("c"): "0 false"} {
		check(t, string(id), fmt.Sprint(State(kit, id)), want)
	}
}

func TestClientsCanCancelSuspendAndResume(t *testing.T) {
	kit := kitFor(t, func(ctx *task.Context, n int) (string, error) {
		if _, err := Double.Call(ctx, n).Await(); err != nil {
			return "", err
		}
		if err := ctx.Sleep(day); err != nil {
			return "", err
		}
		return Main.ContinueAsNew(ctx, n+1)
	})
	kit.At(36*time.Hour, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		return hub.Suspend(ctx, id, "", nil)
	})
	kit.At(10*day, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		return hub.Resume(ctx, id, "", nil)
	})
	kit.Cancel(10*day + time.Hour)
	if _, err := Run(kit, Main, 0); !errors.Is(err, task.ErrCanceled) {
		t.Errorf("error = %v", err)
	}
	check(t, "calls", Calls(kit, Double), "[{0 0s 1} {1 24h0m0s 1} {2 240h0m0s 1}]")
}

func TestFaultyCodeFailsTheTest(t *testing.T) {
	var runs atomic.Int64
	double := func(ctx *task.Context, n int) (string, error) {
		_, err := Double.Call(ctx, n).Await()
		return "", err
	}
	for name, c := range map[string]struct {
		fn   orchestration
		want []string
	}{
		"a step that depends on a global": {func(ctx *task.Context, n int) (string, error) {
			if runs.Add(1) > 1 {
				return double(ctx, n)
			}
			return "", ctx.Sleep(time.Second)
		}, []string{"replay mismatch", "Double", nonDeterministic}},
		"a random input": {func(ctx *task.Context, _ int) (string, error) {
			return double(ctx, rand.IntN(1e9))
		}, []string{nonDeterministic, "first:", "then:"}},
		"the order of a map": {func(ctx *task.Context, _ int) (string, error) {
			for n := range map[int]bool{1: true, 2: true} {
				Double.Call(ctx, n)
			}
			return double(ctx, 0)
		}, []string{nonDeterministic}},
		"the real clock": {func(*task.Context, int) (string, error) {
			return time.Now().Weekday().String(), nil
		}, []string{nonDeterministic, "Saturday", "Sunday"}},
		"real time that has passed": {func(ctx *task.Context, _ int) (string, error) {
			began := time.Now()
			err := ctx.Sleep(day)
			return fmt.Sprint(time.Since(began) > time.Hour), err
		}, []string{nonDeterministic}},
		"the real hour": {func(*task.Context, int) (string, error) {
			return fmt.Sprint(time.Now().Hour() >= 12), nil
		}, []string{nonDeterministic}},
		"a real sleep": {func(*task.Context, int) (string, error) {
			time.Sleep(time.Second)
			return "", nil
		}, []string{"1s on the real clock"}},
		"an unknown activity": {func(ctx *task.Context, _ int) (string, error) {
			return task.Activity[int, string]("Missing").Call(ctx, 0).Await()
		}, []string{"activity Missing is not registered", "give it a fake"}},
		"an unknown child": {func(ctx *task.Context, _ int) (string, error) {
			_, err := Child.Call(ctx, 0).Await()
			return "", err
		}, []string{"Child is not registered", "give it a fake"}},
		"an event that never comes": {func(ctx *task.Context, _ int) (string, error) {
			_, err := Number.Wait(ctx).Await()
			return "", err
		}, []string{"has not finished after 1825 days", "waiting for event Number"}},
		"a wait on a channel": {func(*task.Context, int) (string, error) {
			return <-make(chan string), nil
		}, []string{"without waiting on a future", "kit_test.go"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, problem := run(kitFor(t, c.fn), Main, 0)
			for _, want := range c.want {
				if problem == nil || !strings.Contains(problem.Error(), want) {
					t.Errorf("problem = %v, want %q in it", problem, want)
				}
			}
		})
	}
}

func TestKitRunsOnce(t *testing.T) {
	kit := kitFor(t, func(*task.Context, int) (string, error) { panic("boom") })
	if _, err := Run(kit, Main, 0); !errors.Is(err, task.ErrPanic) {
		t.Errorf("error = %v", err)
	}
	if _, problem := run(kit, Main, 0); problem == nil {
		t.Error("it ran twice")
	}
}

func TestLimitsHoldAndEveryQueueIsServed(t *testing.T) {
	const Daily = task.Limit("Daily")
	reg := task.NewRegistry()
	Daily.Register(reg, task.Bound{Rate: 1, Per: day})
	Double.Register(reg, func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	Main.Register(reg, func(ctx *task.Context, _ int) (string, error) {
		results, err := task.All(
			Double.Call(ctx, 1, Daily.Key(""), task.Queue("gpu")),
			Double.Call(ctx, 2, Daily.Key(""), task.Priority(1)),
		)
		return fmt.Sprint(results), err
	})
	kit := New(t, reg)
	out, err := Run(kit, Main, 0)
	check(t, "result", fmt.Sprint(out, err), "[2 4]<nil>")
	check(t, "elapsed", kit.Elapsed(), "24h0m0s")
}
