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
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Occupy   = task.Activity[int, int]("Occupy")
	Occupier = task.Orchestration[int, int]("Occupier")
)

// occupySlot starts a worker and fills its only slot for activities. The function that it returns frees the slot.
func occupySlot(w *world.World) (p *world.Process, free func()) {
	w.WorkerOptions.MaxActivities = 1
	begun, release := make(chan struct{}), make(chan struct{})
	Occupy.Register(w.Registry, func(context.Context, int) (int, error) {
		close(begun)
		<-release
		return 0, nil
	})
	Occupier.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) { return Occupy.Call(ctx, 0).Await() })
	p = w.Serve()
	world.Start(p, Occupier, "occupier", 0)
	<-begun
	return p, func() { close(release) }
}

func callMany(ctx *task.Context, n int) []*task.Future[int] {
	calls := make([]*task.Future[int], n)
	for i := range calls {
		calls[i] = world.Double.Call(ctx, i, task.Retry{})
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
		client func(*world.Process) error
		ends   history.Status
	}{
		"their futures are canceled": {
			ends: history.Completed,
			after: func(_ *task.Context, calls []*task.Future[int]) (int, error) {
				for _, f := range calls {
					f.Cancel()
				}
				if canceled := countCanceled(calls); canceled != n {
					return 0, fmt.Errorf("%d were canceled", canceled)
				}
				return 0, nil
			},
		},
		"the instance fails": {
			ends:  history.Failed,
			after: func(*task.Context, []*task.Future[int]) (int, error) { return 0, world.Negative },
		},
		"the instance completes": {
			ends:  history.Completed,
			after: func(*task.Context, []*task.Future[int]) (int, error) { return 0, nil },
		},
		"it continues as new": {
			ends: history.Completed,
			after: func(ctx *task.Context, _ []*task.Future[int]) (int, error) {
				return world.Main.ContinueAsNew(ctx, 0)
			},
		},
		"it is canceled": {
			ends:   history.Canceled,
			client: func(p *world.Process) error { return p.Cancel(p.World.Ctx(), "a", "", nil) },
			after: func(_ *task.Context, calls []*task.Future[int]) (int, error) {
				_, err := task.All(calls...)
				return 0, err
			},
		},
		"it is terminated": {ends: history.Terminated, client: func(p *world.Process) error {
			return p.Terminate(p.World.Ctx(), "a", "", nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				runs := w.RegisterBasics()
				world.Main.Register(w.Registry, func(ctx *task.Context, count int) (int, error) {
					if count == 0 {
						return 0, nil
					}
					calls := callMany(ctx, count)
					_, _ = world.WaitOnce(ctx, 0)
					return c.after(ctx, calls)
				})
				p, free := occupySlot(w)
				world.Start(p, world.Main, "a", n)
				p.UntilWaits("a", "event Number")
				if client := w.Client(); c.client != nil {
					w.OK(c.client(client))
				} else {
					world.Raise(client, "a", world.Number, 0)
				}
				if w.IsAzure() {
					// Azure cannot search its queue, so each activity is refused only when a worker has room for it.
					time.Sleep(3 * time.Second)
				} else {
					p.UntilStatus("a", c.ends)
					w.Until("they have left the queue", func() bool { return p.HubInfo().WorkItems == 1 })
				}
				free()
				p.UntilStatus("a", c.ends)
				p.UntilQuiet()
				world.Same(w, "runs", runs.All(), nil)
			})
		})
	}
}

func TestCallsOfAnEpisodeThatFailsOrCancelsThemAreNeverSent(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.RegisterEntities(w.Registry)
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, fail int) (int, error) {
			calls := []*task.Future[int]{
				world.Double.Call(ctx, 1),
				world.Child.Call(ctx, 2),
				world.Add.Call(ctx, world.Counter.Key("k"), 3),
			}
			if fail == 1 {
				return 0, world.Negative
			}
			for _, f := range calls {
				f.Cancel()
			}
			return countCanceled(calls), nil
		})
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "fails", 1)), world.Negative)
		world.Same(w, "calls that were canceled", world.Result(w, world.Start(p, world.Main, "cancels", 0)), 3)
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), nil)
		world.Same(w, "instances", len(p.Statuses(tracking.Query{})), 2)
		world.Same(w, "state", world.State(p, world.Counter.Key("k")), 0)
	})
}

func TestShieldedAndLastCallsOutlastTheEnd(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			world.Double.Call(ctx, 1)
			world.Double.Call(ctx.WithoutCancel(), 2)
			_ = ctx.Sleep(time.Second)
			world.Double.Call(ctx, 3)
			return 0, nil
		})
		p, free := occupySlot(w)
		world.Result(w, world.Start(p, world.Main, "a", 0))
		free()
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"2": 1, "3": 1})
		world.Same(w, "warnings", w.CountLogs("calls that it did not await"), 1)
	})
}

func TestActivitiesHeldBackByALimitNeverBeginAfterACancel(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(time.Minute)
		world.Main.Register(w.Registry, world.FanOut)
		w.WorkerOptions.ActivityLimits = map[string]int{string(world.Double): 1}
		w.UseLongLeases()
		p := w.Serve()
		world.Start(p, world.Main, "a", w.Scaled(2000))
		time.Sleep(7 * time.Second) // so that some have been put back
		w.OK(w.Client().Cancel(w.Ctx(), "a", "", nil))
		p.UntilStatus("a", history.Canceled)
		p.UntilQuiet()
		world.Same(w, "activities that ran", len(runs.All()), 1)
	})
}

func TestCancelDoesNotWaitForAnActivityThatHasNoWorker(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.DoubleOnce)
		w.UseLongLeases()
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 1)
		w.Mentions(p.UntilStalled("a"), "not registered")
		// The back-off of the stalled activity grows meanwhile.
		time.Sleep(time.Minute)
		began := time.Now()
		w.OK(p.Cancel(w.Ctx(), "a", "", nil))
		w.ErrorIs(world.Failure(w, run), task.ErrCanceled)
		world.Same(w, "status", p.StatusOf("a").Status, history.Canceled)
		if took := time.Since(began); took > time.Second && !w.IsAzure() {
			w.Errorf("it took %v of the fake clock", took)
		}
		runs := w.RegisterBasics()
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), nil)
	})
}

func TestCanceledCallThatHasBegunReportsItsRealOutcome(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(3 * time.Second)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			call := world.Double.Call(ctx, n)
			_ = ctx.Sleep(time.Second)
			call.Cancel()
			return call.Await()
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 4)
		time.Sleep(2500 * time.Millisecond)
		// The next worker cannot tell how far the activity had got.
		p.Kill()
		w.Serve()
		world.Same(w, "result", world.Result(w, taskhub.Find(w.Client().Hub, world.Main, run.ID())), 8)
		world.Same(w, "runs", runs.All(), map[string]int{"4": 2})
	})
}

func TestChildThatHasNotBegunIsCalledOffAndARewindRevivesIt(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		var mended atomic.Bool
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			canceled, left := world.Child.Call(ctx, 1, task.ID("canceled")), world.Child.Call(ctx, 2, task.ID("left"))
			_, _ = world.WaitOnce(ctx, 0)
			canceled.Cancel()
			if _, err := canceled.Await(); !errors.Is(err, task.ErrCanceled) {
				return 0, fmt.Errorf("the canceled child gave %w", err)
			}
			if !mended.Load() {
				return 0, world.Negative
			}
			return left.Await()
		})
		w.UseLongLeases()
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		w.Until("both children stall", func() bool { return len(p.Statuses(tracking.Query{Stalled: true})) == 2 })
		world.Raise(p, "a", world.Number, 0)
		w.ErrorIs(world.Failure(w, run), world.Negative)
		world.Child.Register(w.Registry, world.DoubleOnce)
		p.UntilStatus("left", history.Canceled)
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), nil)

		mended.Store(true)
		p.MustRewind("a")
		world.Same(w, "result", world.Result(w, run), 4)
		world.Same(w, "runs", runs.All(), map[string]int{"2": 1})
	})
}

func TestOperationBehindALockIsCalledOff(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		k := world.Counter.Key("k")
		world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, _ = task.Lock(ctx, k)
			return world.WaitOnce(ctx, 0)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			call := world.Add.Call(ctx, k, n)
			_, _ = world.WaitOnce(ctx, 0)
			call.Cancel()
			return call.Await()
		})
		p := w.Serve()
		world.Start(p, world.Child, "holder", 0)
		p.UntilWaits("holder", "event Number")
		canceled := world.Start(p, world.Main, "canceled", 1)
		world.Start(p, world.Main, "terminated", 10)
		world.Start(p, world.Main, "wanted", 100)
		w.Until("all three wait", func() bool { return p.StatusOf(string(k)).Backlog == 3 })

		world.Raise(p, "canceled", world.Number, 0)
		w.ErrorIs(world.Failure(w, canceled), task.ErrCanceled, "before it began")
		w.OK(p.Terminate(w.Ctx(), "terminated", "", nil))
		p.UntilStatus("terminated", history.Terminated)
		world.Raise(p, "holder", world.Number, 0)
		p.UntilQuiet()
		world.Same(w, "state", world.State(p, k), 100)
	})
}

func TestChildDoesNotReplaceAStranger(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Child.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, refused := world.Child.Call(ctx, 1, task.ID("stranger")).Await()
			_, _ = world.Child.Start(ctx, 2, task.ID("stranger"))
			_, first := world.Child.Call(ctx, 3, task.ID("own")).Await()
			_, again := world.Child.Call(ctx, 4, task.ID("own")).Await()
			_, asked := world.Child.Call(ctx, 5, task.ID("unwanted"), task.Replace).Await()
			for n := range 2 {
				_, _ = world.Child.Start(ctx, 6+n, task.ID("started"))
				_ = ctx.Sleep(2 * time.Second)
			}
			return fmt.Sprint(errors.Is(refused, task.ErrChildExists)), errors.Join(first, again, asked)
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Child, "stranger", 9))
		world.Result(w, world.Start(p, world.Child, "unwanted", 9))
		world.Same(w, "whether it was refused", world.Result(w, world.Start(p, world.Text, "a", "")), "true")
		p.UntilQuiet()
		var outputs []string
		for _, id := range []string{"stranger", "own", "unwanted", "started"} {
			outputs = append(outputs, p.StatusOf(id).Output.Text())
		}
		world.Same(w, "outputs", strings.Join(outputs, " "), "9 4 5 7")
		dead := p.AllDeadLetters()
		world.Same(w, "refused starts", len(dead), 1)
		w.Mentions(dead[0].Reason, "task.Replace")
	})
}

func TestCallThatLosesARaceInItsOwnEpisodeNeverBegins(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := task.First(ctx, world.Double.Call(ctx, 1), world.Number.Wait(ctx))
			return 0, err
		})
		client := w.Client()
		// The start is delayed so that the event is there for the first episode, however the two are received.
		later := taskhub.StartOptions{ID: "a", At: time.Now().Add(10 * time.Second)}
		run, err := taskhub.Start(w.Ctx(), client.Hub, world.Main, 0, &later)
		w.OK(err)
		w.OK(taskhub.Raise(w.Ctx(), client.Hub, "a", world.Number, 1, nil))
		w.Serve()
		world.Result(w, run)
		time.Sleep(time.Minute)
		world.Same(w, "runs", len(runs.All()), 0)
	})
}
