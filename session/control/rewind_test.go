package control_test

import (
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

// rewindByForce checks that a rewind of the instance "a" is refused for this reason, and then forces the rewind.
func rewindByForce(p *world.Process, reason string) {
	p.World.Helper()
	p.World.ErrorIs(p.Rewind(p.World.Ctx(), "a", "", nil), taskhub.ErrNotRewindable, reason, "force")
	p.World.OK(p.Rewind(p.World.Ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
}

func TestRewindRetriesTheFailedStepAndRepeatsNothingElse(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.LargePayloadBytes = 1500
		o, large := w.RegisterOutage("two"), " "+strings.Repeat("x", 2000)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			id := ctx.NewID()
			one, _ := world.Echoes(ctx, "one "+id+large)
			retry := task.Retry{MaxAttempts: 3, FirstDelay: time.Millisecond}
			two, err := world.Echo.Call(ctx, "two"+large, retry).Await()
			if err != nil {
				_, _ = world.Echoes(ctx, "alert"+large)
				return "", fmt.Errorf("step two: %w", err)
			}
			return fmt.Sprint(strings.Contains(one, id), len(two)), nil
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		w.ErrorIs(p.Rewind(w.Ctx(), "none", "", nil), taskhub.ErrNotFound)
		_ = world.Failure(w, run)
		force := &taskhub.RewindOptions{Force: true} // The alert might have been a compensation.
		w.OK(p.Rewind(w.Ctx(), "a", "", force))
		w.ErrorIs(world.Failure(w, run), nil, "two is down")
		o.Check(w, map[string]int{"one": 1, "two": 6, "alert": 1})

		p.UntilQuiet()
		p.Stop()
		o.SetDown("")
		w.OK(p.Rewind(w.Ctx(), "a", "", force))
		in := p.StatusOf("a")
		world.Same(w, "status", fmt.Sprint(in.Status, in.Failure, in.FinishedAt.IsZero()), "Running<nil> true")
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Running})
		p.Work()
		world.Same(w, "result", world.Result(w, run), "true 2004")
		o.Check(w, map[string]int{"one": 1, "two": 7, "alert": 1})
		world.Same(w, "rewinds", len(p.Events("a", history.ExecutionRewound)), 2)
		w.ErrorIs(p.Rewind(w.Ctx(), "a", "", nil), taskhub.ErrNotRewindable, "Completed")
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "a", nil))
		p.CheckEmpty("a")
	})
}

func TestRewindKeepsWhatOtherBranchesDidAfterTheFailure(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		o := w.RegisterOutage("a1 card")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			all, err := task.All(
				task.Go(ctx, func(ctx *task.Context) (string, error) { return world.Echoes(ctx, "a1", "a2") }),
				task.Go(ctx, func(ctx *task.Context) (string, error) {
					n, _ := world.WaitOnce(ctx, 0)
					paid, err := world.Echoes(ctx, "card")
					if err != nil {
						paid, _ = world.Echoes(ctx, "invoice") // so the card must not be tried again
					}
					count, err := world.Add.Call(ctx, world.Counter.Key("k"), n).Await()
					return fmt.Sprint(paid, count), errors.Join(err, world.Add.Signal(ctx, world.Counter.Key("k"), 10))
				}))
			return fmt.Sprint(all), err
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		p.UntilQuiet()
		world.Raise(p, "a", world.Number, 1)
		_ = world.Failure(w, run)
		o.SetDown("a2")
		p.MustRewind("a")
		w.ErrorIs(world.Failure(w, run), nil, "a2 is down")
		o.SetDown("")
		p.MustRewind("a")
		world.Same(w, "result", world.Result(w, run), "[a1a2 invoice1]")
		o.Check(w, map[string]int{"a1": 2, "a2": 2, "card": 1, "invoice": 1})
		p.UntilQuiet()
		world.Same(w, "count", world.State(p, world.Counter.Key("k")), 11)
	})
}

func TestRewindGoesThroughChildren(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("failed2 purged2")
		world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			if s == "live" {
				_, _ = world.WaitOnce(ctx, 0)
			}
			return world.Echoes(ctx, s+"1", s+"2")
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			child := func(id string) *task.Future[string] { return world.TextChild.Call(ctx, id, task.ID(id)) }
			slow, live := child("slow"), child("live")
			if _, err := task.All(child("done"), child("failed"), child("purged")); err != nil {
				return "", err
			}
			rest, err := task.All(slow, live)
			return fmt.Sprint(rest), err
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		_ = world.Failure(w, run)
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "purged", nil))
		o.SetDown("")
		rewindByForce(p, `child "purged"`)
		p.UntilQuiet()
		w.Mentions(p.Waits("a"), "child "+string(world.TextChild)+" (live)")
		world.Raise(p, "live", world.Number, 0)
		world.Same(w, "result", world.Result(w, run), "[slow1slow2 live1live2]")
		world.Same(w, "runs", o.Runs.All(), map[string]int{
			"done1": 1, "done2": 1, "slow1": 1, "slow2": 1, "live1": 1, "live2": 1,
			"failed1": 1, "failed2": 2, "purged1": 2, "purged2": 2,
		})
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		p.CheckEmpty("a", "failed", "purged")
	})
}

func TestRewindTakesLocksAgain(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		from, to := world.Counter.Key("from"), world.Counter.Key("to")
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				world.Add.Call(ctx.WithoutCancel(), to, 0)
				return 0, world.Negative
			}
			unlock, _ := task.Lock(ctx, from, to)
			defer unlock()
			_, _ = world.Add.Call(ctx, to, n).Await()
			if _, err := world.Add.Call(ctx, from, -n).Await(); err != nil {
				return 0, err
			}
			return world.WaitOnce(ctx, 0)
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 5)
		w.ErrorIs(world.Failure(w, run), world.Negative)
		world.Signal(p, world.Add, from, 7)
		p.UntilQuiet()
		rewindByForce(p, "lost its lock on @counter@from, @counter@to")
		p.UntilWaits("a", "event Number")
		world.Same(w, "what the entity waits for", p.Waits(string(to)), "[a to unlock it]")
		world.Same(w, "balances", []int{world.State(p, from), world.State(p, to)}, []int{2, 5})

		_ = world.Failure(w, world.Start(p, world.Main, "open", 0))
		w.ErrorIs(p.Rewind(w.Ctx(), "open", "", nil), taskhub.ErrNotRewindable, "call to an entity was open")
	})
}

func TestRewindAfterABugInTheOrchestrationIsFixed(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("")
		var bugs atomic.Int32
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			call := world.Echo.Call(ctx, "one "+ctx.NewID())
			if bugs.Load() == 2 {
				panic("in the first episode")
			}
			if _, err := call.Await(); err != nil || bugs.Load() == 1 {
				panic("later")
			}
			return world.Echoes(ctx, "two")
		})
		bugs.Store(2)
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		for range 2 {
			w.ErrorIs(world.Failure(w, run), task.ErrPanic)
			p.UntilQuiet()
			bugs.Add(-1)
			p.MustRewind("a")
		}
		world.Same(w, "result", world.Result(w, run), "two")
		// The first panic had called the step off.
		o.Check(w, map[string]int{"one": 1, "two": 1})
	})
}
