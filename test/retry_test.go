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

// failing makes a new registry, whose Text calls a Double that always fails, and then waits for an event.
func (w *world) failing(a *attempts, policy task.Retry) {
	w.reg = task.NewRegistry()
	Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.times == nil {
			a.times = map[string][]time.Time{}
		}
		id := task.Info(ctx).InstanceID
		a.times[id] = append(a.times[id], time.Now())
		return 0, fmt.Errorf("attempt %d with %d", task.Info(ctx).Attempt, n)
	})
	Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
		_, failed := Double.Call(ctx, 7, policy).Await()
		_, err := waitOnce(ctx, 0)
		return failed.Error(), err
	})
}

func TestChangedRetryPolicyLeavesPastDecisionsStanding(t *testing.T) {
	onEach(t, func(w *world) {
		var a attempts
		w.failing(&a, task.Retry{MaxAttempts: 5, FirstDelay: 10 * time.Second})
		p := w.serve()
		start(p, Text, "fewer", "")
		p.untilWaits("fewer", "attempt 3 of Double")
		p.stop()

		w.failing(&a, task.Retry{MaxAttempts: 1})
		p = w.serve()
		start(p, Text, "more", "")
		p.untilWaits("fewer", "event Number")
		p.stop()

		w.failing(&a, task.Retry{MaxAttempts: 9})
		p = w.serve()
		for id, want := range map[string]string{"fewer": "attempt 3 with 7", "more": "attempt 1 with 7"} {
			raise(p, id, Number, 0)
			same(w, "result of "+id, result(w, taskhub.Find(p.Hub, Text, id)), "activity Double: "+want)
		}
	})
}

func TestMaxElapsedAloneKeepsRetrying(t *testing.T) {
	onEach(t, func(w *world) {
		var a attempts
		w.failing(&a, task.Retry{MaxElapsed: time.Minute})
		w.unhurried()
		p := w.serve()
		start(p, Text, "a", "")
		p.untilWaits("a", "event Number")
		times := a.of("a")
		if took := times[len(times)-1].Sub(times[0]); len(times) != 6 || took < 31*time.Second || took > time.Minute {
			w.Errorf("it made %d attempts in %v", len(times), took)
		}
	})
}

func TestMaxElapsedHoldsUnderABacklog(t *testing.T) {
	onEach(t, func(w *world) {
		var a attempts
		w.failing(&a, task.Retry{MaxElapsed: 20 * time.Second, FirstDelay: 5 * time.Second, Backoff: 1})
		w.unhurried()
		Echo.Register(w.reg, func(ctx context.Context, _ string) (string, error) { return "", sleep(ctx, time.Minute) })
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			_, err := Echo.Call(ctx, "").Await()
			return 0, err
		})
		p, free := w.occupy()
		run := start(p, Text, "a", "")
		time.Sleep(time.Minute) // The time counts from when the first attempt begins.
		free()
		w.until("the second attempt", func() bool { return len(a.of("a")) == 2 })
		start(p, Main, "slow", 0) // The third attempt waits behind this for too long.
		raise(p, "a", Number, 0)
		same(w, "result", result(w, run), "activity Double: attempt 2 with 7")
		same(w, "attempts", len(a.of("a")), 2)
	})
}

func TestRetriesOfInstancesThatFailTogetherAreSpread(t *testing.T) {
	onEach(t, func(w *world) {
		var a attempts
		w.failing(&a, task.Retry{MaxAttempts: 2, FirstDelay: 20 * time.Second})
		w.worker.CacheSize = -1 // so that each is replayed
		p := w.serve()
		for i := range 20 {
			start(p, Text, fmt.Sprint(i), "")
		}
		var delays []time.Duration
		for i := range 20 {
			p.untilWaits(fmt.Sprint(i), "event Number")
			times := a.of(fmt.Sprint(i))
			delays = append(delays, times[1].Sub(times[0]))
		}
		least, most := slices.Min(delays), slices.Max(delays)
		if least < 20*time.Second || most > 24*time.Second+2*w.grain() || most-least < time.Second {
			w.Errorf("the delays are from %v to %v", least, most)
		}
	})
}

func TestDeadTimersLeaveTheQueue(t *testing.T) {
	onEach(t, func(w *world) {
		const month = 30 * 24 * time.Hour
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			for range n {
				_, _ = task.First(ctx, Number.Wait(ctx), ctx.Timer(month))
			}
			canceled := ctx.Timer(month)
			_, _ = Number.Wait(ctx, task.Timeout(month)).Await()
			canceled.Cancel()
			_, err := task.Event[int]("End").Wait(ctx).Await()
			return 0, err
		})
		p := w.serve()
		run := start(p, Main, "a", 10)
		start(p, Main, "terminated", 1)
		for range 11 {
			raise(p, "a", Number, 0)
			time.Sleep(w.grain())
		}
		p.untilWaits("a", "event End")
		w.ok(p.Terminate(w.ctx(), "terminated", "", nil))
		if !w.azure() { // It cannot find them.
			w.until("only the losers of races are left", func() bool { return p.queued() == 10 })
		}
		report, err := p.Doctor(w.ctx(), nil)
		w.ok(err)
		same(w, "problems", report.Problems, 0)
		raise(p, "a", "End", 0)
		result(w, run)
		if !w.azure() {
			p.quiet()
		}
	})
}

func TestTimerThatNewCodeNoLongerCancelsStillFires(t *testing.T) {
	onEach(t, func(w *world) {
		deploy := func(cancel bool) *process {
			w.reg = task.NewRegistry()
			Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
				timer := ctx.Timer(2 * time.Minute)
				_, _ = waitOnce(ctx, 0)
				if cancel {
					timer.Cancel()
				}
				_, _ = waitOnce(ctx, 0)
				_, err := timer.Await()
				return 1, err
			})
			return w.serve()
		}
		w.unhurried()
		p, began := deploy(true), time.Now()
		start(p, Main, "a", 0)
		p.untilWaits("a", "event Number")
		raise(p, "a", Number, 0)
		time.Sleep(2 * time.Second)
		p.stop()
		p = deploy(false)
		raise(p, "a", Number, 0)
		result(w, taskhub.Find(p.Hub, Main, "a"))
		same(w, "whether it waited", time.Since(began) >= 2*time.Minute, true)
	})
}

func TestAnyTimeIsAValidTimerThatDoesNotFireEarly(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		far := []time.Time{time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), time.Unix(1<<62, 0), time.Unix(math.MaxInt64, 999999999)}
		Child.Register(w.reg, func(*task.Context, int) (int, error) { return 0, nil })
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			if _, err := task.All(ctx.TimerAt(time.Time{}), ctx.TimerAt(time.Unix(-1<<62, 0)), ctx.Timer(math.MinInt64)); err != nil {
				return 0, err
			}
			never := []task.Awaitable{ctx.Timer(math.MaxInt64), task.Event[int]("Never").Wait(ctx, task.Timeout(math.MaxInt64))}
			for _, at := range far {
				never = append(never, ctx.TimerAt(at))
				if err := Add.Signal(ctx, Counter.Key("k"), 1, task.At(at)); err != nil {
					return 0, err
				}
			}
			_, err := task.First(ctx, never...)
			return 0, err
		})
		p := w.serve()
		start(p, Main, "a", 0)
		for i, at := range far {
			_, err := taskhub.Start(w.ctx(), p.Hub, Child, 0, &taskhub.StartOptions{ID: fmt.Sprint(i), At: at})
			w.ok(err)
			w.ok(taskhub.Signal(w.ctx(), p.Hub, Add, Counter.Key("k"), 1, &taskhub.SignalOptions{At: at}))
		}
		p.untilWaits("a", "event Never")
		time.Sleep(10 * time.Second)
		same(w, "status", p.status("a").Status, history.Running)
		same(w, "status of a start", p.status("2").Status, history.Pending)
		same(w, "state", state(p, Counter.Key("k")), 0)
	})
}
