package session_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func onStepwise(t *testing.T, test func(*world.World)) {
	world.On(t, world.Stepwise(world.SoakOnly(world.Custom)), test)
}

func doubleThrice(ctx *task.Context, n int) (_ int, err error) {
	for i := 0; i < 3 && err == nil; i++ {
		n, err = world.Double.Call(ctx, n).Await()
	}
	return n, err
}

// countCalls counts a process's storage calls from now on.
func countCalls(p *world.Process) *world.Tally {
	calls := new(world.Tally)
	p.Intercept(func(c faulty.Call, do func() error) error {
		calls.Add(c.Op)
		return do()
	})
	return calls
}

// serveSettled starts a worker, and waits until it has its partitions and polls slowly.
func serveSettled(w *world.World) *world.Process {
	p := w.Serve()
	time.Sleep(2 * time.Second)
	return p
}

func TestALocalRunIsNeverReadAndSendsNoActivity(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, doubleThrice)
		p := serveSettled(w)
		calls := countCalls(p)
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 1)), 8)
		for op, n := range calls.All() {
			if op == "Head" || op == "Load" || (op == "Queues.Send" && n > 1) {
				w.Errorf("%s was called %d times", op, n)
			}
		}
		p.UntilQuiet()
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Completed})
	})
}

func TestAnUnsentActivitySurvivesAKillAtAnyMoment(t *testing.T) {
	// The kill comes while the first activity is unsent, while the second is, and once the second is stored.
	for _, after := range []time.Duration{200 * time.Millisecond, 700 * time.Millisecond, 1100 * time.Millisecond} {
		t.Run(fmt.Sprint(after), func(t *testing.T) {
			onStepwise(t, func(w *world.World) {
				runs := w.RegisterSlowDouble(600 * time.Millisecond)
				world.Main.Register(w.Registry, doubleThrice)
				p := serveSettled(w)
				world.Start(p, world.Main, "a", 1)
				time.Sleep(after)
				p.Kill()
				next := w.Serve()
				world.Same(w, "result", world.Result(w, taskhub.Find(next.Hub, world.Main, "a")), 8)
				next.UntilQuiet()
				want := map[string]int{"1": 1, "2": 2, "4": 1}
				if after < 600*time.Millisecond {
					want["1"], want["2"] = 2, 1
				}
				world.Same(w, "runs", runs.All(), want)
			})
		})
	}
}

func TestALongActivityIsStoredWithinASecondAndRunsOnce(t *testing.T) {
	onStepwise(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(10 * time.Second)
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := serveSettled(w)
		run := world.Start(p, world.Main, "a", 1)
		time.Sleep(900 * time.Millisecond)
		world.Same(w, "work items and all messages", []int{p.HubInfo().WorkItems, p.Queued()}, []int{0, 1})
		time.Sleep(200 * time.Millisecond)
		world.Same(w, "work items and all messages", []int{p.HubInfo().WorkItems, p.Queued()}, []int{1, 1})
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Running})
		world.Same(w, "result", world.Result(w, run), 2)
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1})
	})
}

func TestAnActivityThatHasBegunReportsItsOutcomeAfterACancelAndAKill(t *testing.T) {
	for name, others := range map[string]int{"alone": 0, "among too many to keep unsent": 20} {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				world.Double.Register(w.Registry, func(_ context.Context, n int) (int, error) {
					time.Sleep(700 * time.Millisecond)
					return 2 * n, nil
				})
				world.Main.Register(w.Registry, world.FanOut)
				p, n := serveSettled(w), 1+others
				world.Start(p, world.Main, "a", n)
				time.Sleep(100 * time.Millisecond)
				w.OK(p.Cancel(w.Ctx(), "a", "", nil))
				time.Sleep(200 * time.Millisecond)
				p.Kill()
				time.Sleep(time.Second)
				world.Same(w, "result", world.Result(w, taskhub.Find(w.Serve().Hub, world.Main, "a")), n*(n-1))
			})
		})
	}
}

func TestAnUnsentActivityDoesNotKeepAFinishedActivityInItsQueue(t *testing.T) {
	onStepwise(t, func(w *world.World) {
		runs := w.RegisterSlowDouble(1500 * time.Millisecond)
		world.Main.Register(w.Registry, doubleThrice)
		p := serveSettled(w)
		world.Start(p, world.Main, "a", 1)
		time.Sleep(2 * time.Second)
		p.Kill()
		world.Result(w, taskhub.Find(w.Serve().Hub, world.Main, "a"))
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1, "2": 2, "4": 1})
	})
}

// Another worker may have deleted the message that this one holds, and be relying on the copy.
func TestNotEvenADuplicateIsDeletedWhileAnActivityIsUnsent(t *testing.T) {
	onStepwise(t, func(w *world.World) {
		w.RegisterSlowDouble(10 * time.Second)
		world.Main.Register(w.Registry, world.DoubleOnce)
		p, watcher := serveSettled(w), w.Client()
		world.Start(p, world.Main, "a", 1)
		var deletions atomic.Int64
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op != "Queues.Delete" {
				return do()
			}
			deletion := deletions.Add(1)
			if deletion == 1 && watcher.HubInfo().WorkItems != 1 {
				w.Error("a message was deleted while the activity was in no queue")
			}
			return do()
		})
		for range 2 {
			w.OK(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 1, &taskhub.RaiseOptions{Key: "same"}))
			time.Sleep(400 * time.Millisecond)
		}
		world.Same(w, "whether the duplicate is deleted", deletions.Load() > 0, true)
	})
}

func TestAResultIsNeverLateForAnEndThatItHasMissed(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
		p := serveSettled(w)
		atOnce := func() context.Context { return w.Within(10 * time.Millisecond) }
		ended, purged := world.Start(p, world.Main, "ended", 1), world.Start(p, world.Main, "purged", 2)
		time.Sleep(10 * time.Millisecond)
		w.OK(p.Purge(w.Ctx(), "purged", nil))
		joined, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 3, &taskhub.StartOptions{
			ID:       "ended",
			IfExists: taskhub.Join,
		})
		w.OK(err)
		for _, run := range []*taskhub.Run[int]{ended, ended, joined} {
			n, err := run.Result(atOnce())
			w.OK(err)
			world.Same(w, "result", n, 1)
		}
		_, err = purged.Result(atOnce())
		w.ErrorIs(err, taskhub.ErrNotFound)
	})
}
