package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Occupy   = task.Activity[int, int]("Occupy")
	Occupier = task.Orchestration[int, int]("Occupier")
)

// occupy fills the only slot of a worker, and returns what frees it.
func (w *world) occupy() (p *process, free func()) {
	w.worker.MaxActivities = 1
	begun, release := make(chan struct{}), make(chan struct{})
	Occupy.Register(w.reg, func(context.Context, int) (int, error) {
		close(begun)
		<-release
		return 0, nil
	})
	Occupier.Register(w.reg, func(ctx *task.Context, _ int) (int, error) { return Occupy.Call(ctx, 0).Await() })
	p = w.serve()
	start(p, Occupier, "occupier", 0)
	<-begun
	return p, func() { close(release) }
}

func callMany(ctx *task.Context, n int) []*task.Future[int] {
	calls := make([]*task.Future[int], n)
	for i := range calls {
		calls[i] = Double.Call(ctx, i, task.Retry{})
	}
	return calls
}

// countCanceled returns how many of the calls were canceled.
func countCanceled(calls []*task.Future[int]) (n int) {
	for _, f := range calls {
		if _, err := f.Await(); errors.Is(err, task.ErrCanceled) {
			n++
		}
	}
	return n
}

func TestQueuedActivitiesNeverBeginOnceTheyAreCalledOff(t *testing.T) {
	t.Parallel()
	const n = 60
	for name, c := range map[string]struct {
		after  func(*task.Context, []*task.Future[int]) (int, error)
		client func(*process) error
		ends   history.Status
	}{
		"their futures are canceled": {ends: history.Completed, after: func(_ *task.Context, calls []*task.Future[int]) (int, error) {
			for _, f := range calls {
				f.Cancel()
			}
			if canceled := countCanceled(calls); canceled != n {
				return 0, fmt.Errorf("%d were canceled", canceled)
			}
			return 0, nil
		}},
		"the instance fails":     {ends: history.Failed, after: func(*task.Context, []*task.Future[int]) (int, error) { return 0, Negative }},
		"the instance completes": {ends: history.Completed, after: func(*task.Context, []*task.Future[int]) (int, error) { return 0, nil }},
		"it continues as new": {ends: history.Completed, after: func(ctx *task.Context, _ []*task.Future[int]) (int, error) {
			return Main.ContinueAsNew(ctx, 0)
		}},
		"it is canceled": {
			ends:   history.Canceled,
			client: func(p *process) error { return p.Cancel(p.w.ctx(), "a", "", nil) },
			after: func(_ *task.Context, calls []*task.Future[int]) (int, error) {
				_, err := task.All(calls...)
				return 0, err
			},
		},
		"it is terminated": {ends: history.Terminated, client: func(p *process) error { return p.Terminate(p.w.ctx(), "a", "", nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(w *world) {
				runs := w.basics()
				Main.Register(w.reg, func(ctx *task.Context, count int) (int, error) {
					if count == 0 {
						return 0, nil
					}
					calls := callMany(ctx, count)
					_, _ = waitOnce(ctx, 0)
					return c.after(ctx, calls)
				})
				p, free := w.occupy()
				start(p, Main, "a", n)
				p.untilWaits("a", "event Number")
				if client := w.client(); c.client != nil {
					w.ok(c.client(client))
				} else {
					raise(client, "a", Number, 0)
				}
				if w.azure() { // It cannot search its queue, so each is refused when a worker has room for it.
					time.Sleep(3 * time.Second)
				} else {
					p.untilIs("a", c.ends)
					w.until("they have left the queue", func() bool { return p.info().WorkItems == 1 })
				}
				free()
				p.untilIs("a", c.ends)
				p.quiet()
				same(w, "runs", runs.all(), nil)
			})
		})
	}
}

func TestCallsOfAnEpisodeThatFailsOrCancelsThemAreNeverSent(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		registerEntities(w.reg)
		Child.Register(w.reg, doubleOnce)
		Main.Register(w.reg, func(ctx *task.Context, fail int) (int, error) {
			calls := []*task.Future[int]{Double.Call(ctx, 1), Child.Call(ctx, 2), Add.Call(ctx, Counter.Key("k"), 3)}
			if fail == 1 {
				return 0, Negative
			}
			for _, f := range calls {
				f.Cancel()
			}
			return countCanceled(calls), nil
		})
		p := w.serve()
		w.is(failure(w, start(p, Main, "fails", 1)), Negative)
		same(w, "calls that were canceled", result(w, start(p, Main, "cancels", 0)), 3)
		p.quiet()
		same(w, "runs", runs.all(), nil)
		same(w, "instances", len(p.list(tracking.Query{})), 2)
		same(w, "state", state(p, Counter.Key("k")), 0)
	})
}

func TestShieldedAndLastCallsOutlastTheEnd(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			Double.Call(ctx, 1)
			Double.Call(ctx.WithoutCancel(), 2)
			_ = ctx.Sleep(time.Second)
			Double.Call(ctx, 3)
			return 0, nil
		})
		p, free := w.occupy()
		result(w, start(p, Main, "a", 0))
		free()
		p.quiet()
		same(w, "runs", runs.all(), map[string]int{"2": 1, "3": 1})
		same(w, "warnings", w.logs.FilterMessageSnippet("calls that it did not await").Len(), 1)
	})
}

func TestActivitiesHeldBackByALimitNeverBeginAfterACancel(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.slowDouble(time.Minute)
		Main.Register(w.reg, fanOut)
		w.worker.ActivityLimits = map[string]int{string(Double): 1}
		w.unhurried()
		p := w.serve()
		start(p, Main, "a", w.count(2000))
		time.Sleep(7 * time.Second) // so that some have been put back
		w.ok(w.client().Cancel(w.ctx(), "a", "", nil))
		p.untilIs("a", history.Canceled)
		p.quiet()
		same(w, "activities that ran", len(runs.all()), 1)
	})
}

func TestCancelDoesNotWaitForAnActivityThatHasNoWorker(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, doubleOnce)
		w.unhurried()
		p := w.serve()
		run := start(p, Main, "a", 1)
		w.mentions(p.stalled("a"), "not registered")
		time.Sleep(time.Minute) // Its back-off has grown.
		began := time.Now()
		w.ok(p.Cancel(w.ctx(), "a", "", nil))
		w.is(failure(w, run), task.ErrCanceled)
		same(w, "status", p.status("a").Status, history.Canceled)
		if took := time.Since(began); took > time.Second && !w.azure() {
			w.Errorf("it took %v of the fake clock", took)
		}
		runs := w.basics()
		p.quiet()
		same(w, "runs", runs.all(), nil)
	})
}

func TestCanceledCallThatHasBegunReportsItsRealOutcome(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.slowDouble(3 * time.Second)
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			call := Double.Call(ctx, n)
			_ = ctx.Sleep(time.Second)
			call.Cancel()
			return call.Await()
		})
		p := w.serve()
		run := start(p, Main, "a", 4)
		time.Sleep(2500 * time.Millisecond)
		p.kill() // The next worker cannot tell how far it had got.
		w.serve()
		same(w, "result", result(w, taskhub.Find(w.client().Hub, Main, run.ID())), 8)
		same(w, "runs", runs.all(), map[string]int{"4": 2})
	})
}

func TestChildThatHasNotBegunIsCalledOffAndARewindRevivesIt(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		var mended atomic.Bool
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			canceled, left := Child.Call(ctx, 1, task.ID("canceled")), Child.Call(ctx, 2, task.ID("left"))
			_, _ = waitOnce(ctx, 0)
			canceled.Cancel()
			if _, err := canceled.Await(); !errors.Is(err, task.ErrCanceled) {
				return 0, fmt.Errorf("the canceled child gave %w", err)
			}
			if !mended.Load() {
				return 0, Negative
			}
			return left.Await()
		})
		w.unhurried()
		p := w.serve()
		run := start(p, Main, "a", 0)
		w.until("both children stall", func() bool { return len(p.list(tracking.Query{Stalled: true})) == 2 })
		raise(p, "a", Number, 0)
		w.is(failure(w, run), Negative)
		Child.Register(w.reg, doubleOnce)
		p.untilIs("left", history.Canceled)
		p.quiet()
		same(w, "runs", runs.all(), nil)

		mended.Store(true)
		p.rewind()
		same(w, "result", result(w, run), 4)
		same(w, "runs", runs.all(), map[string]int{"2": 1})
	})
}

func TestOperationBehindALockIsCalledOff(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		k := Counter.Key("k")
		Child.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			_, _ = task.Lock(ctx, k)
			return waitOnce(ctx, 0)
		})
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			call := Add.Call(ctx, k, n)
			_, _ = waitOnce(ctx, 0)
			call.Cancel()
			return call.Await()
		})
		p := w.serve()
		start(p, Child, "holder", 0)
		p.untilWaits("holder", "event Number")
		canceled := start(p, Main, "canceled", 1)
		start(p, Main, "terminated", 10)
		start(p, Main, "wanted", 100)
		w.until("all three wait", func() bool { return p.status(string(k)).Backlog == 3 })

		raise(p, "canceled", Number, 0)
		w.is(failure(w, canceled), task.ErrCanceled, "before it began")
		w.ok(p.Terminate(w.ctx(), "terminated", "", nil))
		p.untilIs("terminated", history.Terminated)
		raise(p, "holder", Number, 0)
		p.quiet()
		same(w, "state", state(p, k), 100)
	})
}

func TestChildDoesNotReplaceAStranger(t *testing.T) {
	onEach(t, func(w *world) {
		Child.Register(w.reg, func(_ *task.Context, n int) (int, error) { return n, nil })
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, refused := Child.Call(ctx, 1, task.ID("stranger")).Await()
			_, _ = Child.Start(ctx, 2, task.ID("stranger"))
			_, first := Child.Call(ctx, 3, task.ID("own")).Await()
			_, again := Child.Call(ctx, 4, task.ID("own")).Await()
			_, asked := Child.Call(ctx, 5, task.ID("unwanted"), task.Replace).Await()
			for n := range 2 {
				_, _ = Child.Start(ctx, 6+n, task.ID("started"))
				_ = ctx.Sleep(2 * time.Second)
			}
			return fmt.Sprint(errors.Is(refused, task.ErrChildExists)), errors.Join(first, again, asked)
		})
		p := w.serve()
		result(w, start(p, Child, "stranger", 9))
		result(w, start(p, Child, "unwanted", 9))
		same(w, "whether it was refused", result(w, start(p, Text, "a", "")), "true")
		p.quiet()
		var outputs []string
		for _, id := range []string{"stranger", "own", "unwanted", "started"} {
			outputs = append(outputs, p.status(id).Output.Text())
		}
		same(w, "outputs", strings.Join(outputs, " "), "9 4 5 7")
		dead := p.deadLetters()
		same(w, "refused starts", len(dead), 1)
		w.mentions(dead[0].Reason, "task.Replace")
	})
}

func TestCallThatLosesARaceInItsOwnEpisodeNeverBegins(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			_, err := task.First(ctx, Double.Call(ctx, 1), Number.Wait(ctx))
			return 0, err
		})
		client := w.client()
		run := start(client, Main, "a", 0)
		w.ok(taskhub.Raise(w.ctx(), client.Hub, "a", Number, 1, nil))
		w.serve()
		result(w, run)
		time.Sleep(time.Minute)
		same(w, "runs", len(runs.all()), 0)
	})
}
