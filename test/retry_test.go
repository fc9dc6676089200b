package test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// attempts notes when each attempt of Double began, by instance.
type attempts struct {
	mu    sync.Mutex
	times map[string][]time.Time
}

func (a *attempts) of(id string) []time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.times[id])
}

// deployFailing makes a new registry, whose Text calls a Double that always fails, and then waits for an event.
func deployFailing(w *world.World, a *attempts, policy task.Retry) {
	w.Registry = task.NewRegistry()
	world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.times == nil {
			a.times = map[string][]time.Time{}
		}
		id := task.Info(ctx).InstanceID
		a.times[id] = append(a.times[id], time.Now())
		return 0, fmt.Errorf("attempt %d with %d", task.Info(ctx).Attempt, n)
	})
	world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
		_, failed := world.Double.Call(ctx, 7, policy).Await()
		_, err := world.WaitOnce(ctx, 0)
		return failed.Error(), err
	})
}

func TestChangedRetryPolicyLeavesPastDecisionsStanding(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var a attempts
		deployFailing(w, &a, task.Retry{MaxAttempts: 5, FirstDelay: 10 * time.Second})
		p := w.Serve()
		world.Start(p, world.Text, "fewer", "")
		p.UntilWaits("fewer", "attempt 3 of Double")
		p.Stop()

		deployFailing(w, &a, task.Retry{MaxAttempts: 1})
		p = w.Serve()
		world.Start(p, world.Text, "more", "")
		p.UntilWaits("fewer", "event Number")
		p.Stop()

		deployFailing(w, &a, task.Retry{MaxAttempts: 9})
		p = w.Serve()
		for id, want := range map[string]string{"fewer": "attempt 3 with 7", "more": "attempt 1 with 7"} {
			world.Raise(p, id, world.Number, 0)
			world.Same(w, "result of "+id,
				world.Result(w, taskhub.Find(p.Hub, world.Text, id)),
				"activity Double: "+want)
		}
	})
}

func TestMaxElapsedAloneKeepsRetrying(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var a attempts
		deployFailing(w, &a, task.Retry{MaxElapsed: time.Minute})
		w.UseLongLeases()
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		times := a.of("a")
		if took := times[len(times)-1].Sub(times[0]); len(times) != 6 || took < 31*time.Second || took > time.Minute {
			w.Errorf("it made %d attempts in %v", len(times), took)
		}
	})
}

func TestMaxElapsedHoldsUnderABacklog(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var a attempts
		deployFailing(w, &a, task.Retry{MaxElapsed: 20 * time.Second, FirstDelay: 5 * time.Second, Backoff: 1})
		w.UseLongLeases()
		world.Echo.Register(w.Registry, func(ctx context.Context, _ string) (string, error) {
			return "", world.Sleep(ctx, time.Minute)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := world.Echo.Call(ctx, "").Await()
			return 0, err
		})
		p, free := occupySlot(w)
		run := world.Start(p, world.Text, "a", "")
		time.Sleep(time.Minute) // The time counts from when the first attempt begins.
		free()
		w.Until("the second attempt", func() bool { return len(a.of("a")) == 2 })
		world.Start(p, world.Main, "slow", 0) // The third attempt waits behind this for too long.
		world.Raise(p, "a", world.Number, 0)
		world.Same(w, "result", world.Result(w, run), "activity Double: attempt 2 with 7")
		world.Same(w, "attempts", len(a.of("a")), 2)
	})
}

func TestRetriesOfInstancesThatFailTogetherAreSpread(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var a attempts
		deployFailing(w, &a, task.Retry{MaxAttempts: 2, FirstDelay: 20 * time.Second})
		w.WorkerOptions.CacheSize = -1 // so that each is replayed
		p := w.Serve()
		for i := range 20 {
			world.Start(p, world.Text, fmt.Sprint(i), "")
		}
		var delays []time.Duration
		for i := range 20 {
			p.UntilWaits(fmt.Sprint(i), "event Number")
			times := a.of(fmt.Sprint(i))
			delays = append(delays, times[1].Sub(times[0]))
		}
		least, most := slices.Min(delays), slices.Max(delays)
		if least < 20*time.Second || most > 24*time.Second+2*w.TimerSlack() || most-least < time.Second {
			w.Errorf("the delays are from %v to %v", least, most)
		}
	})
}

func TestDeadTimersLeaveTheQueue(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const month = 30 * 24 * time.Hour
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			for range n {
				_, _ = task.First(ctx, world.Number.Wait(ctx), ctx.Timer(month))
			}
			canceled := ctx.Timer(month)
			_, _ = world.Number.Wait(ctx, task.Timeout(month)).Await()
			canceled.Cancel()
			_, err := task.Event[int]("End").Wait(ctx).Await()
			return 0, err
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 10)
		world.Start(p, world.Main, "terminated", 1)
		for range 11 {
			world.Raise(p, "a", world.Number, 0)
			time.Sleep(w.TimerSlack())
		}
		p.UntilWaits("a", "event End")
		w.OK(p.Terminate(w.Ctx(), "terminated", "", nil))
		if !w.IsAzure() {
			// Azure cannot search its queues for the dead timers.
			w.Until("only the losers of races are left", func() bool { return p.Queued() == 10 })
		}
		report, err := p.Doctor(w.Ctx(), nil)
		w.OK(err)
		world.Same(w, "problems", report.Problems, 0)
		world.Raise(p, "a", "End", 0)
		world.Result(w, run)
		if !w.IsAzure() {
			p.UntilQuiet()
		}
	})
}

func TestTimerThatNewCodeNoLongerCancelsStillFires(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		deploy := func(cancel bool) *world.Process {
			w.Registry = task.NewRegistry()
			world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
				timer := ctx.Timer(2 * time.Minute)
				_, _ = world.WaitOnce(ctx, 0)
				if cancel {
					timer.Cancel()
				}
				_, _ = world.WaitOnce(ctx, 0)
				_, err := timer.Await()
				return 1, err
			})
			return w.Serve()
		}
		w.UseLongLeases()
		p, began := deploy(true), time.Now()
		world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "event Number")
		world.Raise(p, "a", world.Number, 0)
		time.Sleep(2 * time.Second)
		p.Stop()
		p = deploy(false)
		world.Raise(p, "a", world.Number, 0)
		world.Result(w, taskhub.Find(p.Hub, world.Main, "a"))
		world.Same(w, "whether it waited", time.Since(began) >= 2*time.Minute, true)
	})
}

func TestAnyTimeIsAValidTimerThatDoesNotFireEarly(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		far := []time.Time{
			time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
			time.Unix(1<<62, 0),
			time.Unix(math.MaxInt64, 999999999),
		}
		world.Child.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, nil })
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, pastErr := task.All(
				ctx.TimerAt(time.Time{}),
				ctx.TimerAt(time.Unix(-1<<62, 0)),
				ctx.Timer(math.MinInt64),
			)
			if pastErr != nil {
				return 0, pastErr
			}
			never := []task.Awaitable{
				ctx.Timer(math.MaxInt64),
				task.Event[int]("Never").Wait(ctx, task.Timeout(math.MaxInt64)),
			}
			for _, at := range far {
				never = append(never, ctx.TimerAt(at))
				if err := world.Add.Signal(ctx, world.Counter.Key("k"), 1, task.At(at)); err != nil {
					return 0, err
				}
			}
			_, err := task.First(ctx, never...)
			return 0, err
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		for i, at := range far {
			_, err := taskhub.Start(w.Ctx(), p.Hub, world.Child, 0, &taskhub.StartOptions{ID: fmt.Sprint(i), At: at})
			w.OK(err)
			w.OK(taskhub.Signal(w.Ctx(), p.Hub, world.Add, world.Counter.Key("k"), 1, &taskhub.SignalOptions{At: at}))
		}
		p.UntilWaits("a", "event Never")
		time.Sleep(10 * time.Second)
		world.Same(w, "status", p.StatusOf("a").Status, history.Running)
		world.Same(w, "status of a start", p.StatusOf("2").Status, history.Pending)
		world.Same(w, "state", world.State(p, world.Counter.Key("k")), 0)
	})
}
