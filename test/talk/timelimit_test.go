package talk

import (
	"errors"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// tidy waits for an event. If it is canceled first, it takes as many seconds to clean up as its input says.
func tidy(ctx *task.Context, seconds int) (int, error) {
	n, err := world.WaitOnce(ctx, 0)
	if !errors.Is(err, task.ErrCanceled) {
		return n, err
	}
	cleanup := ctx.WithoutCancel()
	if err := cleanup.Sleep(time.Duration(seconds) * time.Second); err != nil {
		return 0, err
	}
	return 0, errors.Join(err, Words.Send(ctx, "tidied"))
}

const (
	timeLimit = 20 * time.Second
	grace     = 30 * time.Second
)

func startLimited(p *world.Process, o task.Orchestration[int, int], id string, in int) *taskhub.Run[int] {
	p.World.Helper()
	options := taskhub.StartOptions{ID: id, Timeout: timeLimit, Grace: grace}
	run, err := taskhub.Start(p.World.Ctx(), p.Hub, o, in, &options)
	p.World.OK(err)
	return run
}

func checkTimedOut(p *world.Process, run *taskhub.Run[int], status history.Status, after time.Duration) {
	w := p.World
	w.Helper()
	w.ErrorIs(world.Failure(w, run), task.ErrTimeout, "time limit of 20s")
	in := p.StatusOf(run.ID())
	world.Same(w, "status", in.Status, status)
	if took := in.FinishedAt.Sub(in.CreatedAt); took < after || took > after+2*w.TimerSlack()+time.Second {
		w.Errorf("it took %v, and not %v", took, after)
	}
}

func TestTimeLimitCancelsAndThenTerminates(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		metrics := recordMetrics(w)
		world.Main.Register(w.Registry, tidy)
		p := w.Serve()
		quick, slow := startLimited(p, world.Main, "quick", 5), startLimited(p, world.Main, "slow", 3600)
		checkTimedOut(p, quick, history.Canceled, timeLimit+5*time.Second)
		world.Same(w, "clean-up", raw(readAll(p, "quick", taskhub.ReadOptions{})), "tidied")
		checkTimedOut(p, slow, history.Terminated, timeLimit+grace)
		world.Same(w, "timeouts counted", metrics()["orchestration.timeouts{name=Main}"], 2)
	})
}

func TestOwnErrorAfterTheTimeLimitIsATimeoutToo(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := world.WaitOnce(ctx, 0)
			world.Same(w, "timeouts", []bool{errors.Is(err, task.ErrTimeout), errors.Is(ctx.Err(), task.ErrTimeout)},
				[]bool{false, true})
			return 0, world.Negative
		})
		failure := world.Failure(w, startLimited(w.Serve(), world.Main, "a", 0))
		w.ErrorIs(failure, task.ErrTimeout)
		w.ErrorIs(failure, world.Negative)
	})
}

func TestInstanceThatEndsInTimeLeavesNothingBehind(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		world.Main.Register(w.Registry, tidy)
		p := w.Serve()
		o := taskhub.StartOptions{ID: "a", Timeout: 240 * time.Hour}
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &o)
		w.OK(err)
		world.Raise(p, "a", world.Number, 7)
		world.Same(w, "result", world.Result(w, run), 7)
		checkPurgeLeavesNothing(p, "a")
	})
}

func TestTimeLimitBindsAnInstanceThatCannotRun(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const One = task.Limit("One")
		One.Register(w.Registry, task.Bound{Concurrent: 1})
		world.Main.Register(w.Registry, tidy)
		p := w.Serve()
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{ID: "holder", Limit: One.Key("")})
		w.OK(err)
		p.UntilStatus("holder", history.Running)

		pending, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0,
			&taskhub.StartOptions{ID: "pending", Limit: One.Key(""), Timeout: timeLimit})
		w.OK(err)
		stalled := startLimited(p, "Unregistered", "stalled", 0)
		suspended := startLimited(p, world.Main, "suspended", 0)
		p.UntilStatus("suspended", history.Running)
		w.OK(p.Suspend(w.Ctx(), "suspended", "", nil))

		checkTimedOut(p, pending, history.Canceled, timeLimit)
		w.ErrorIs(world.Failure(w, stalled), task.ErrTimeout)
		checkTimedOut(p, suspended, history.Terminated, timeLimit+grace)
		p.CheckHealthy()
	})
}

func TestTimeLimitSpansExecutionsAndCountsFromTheStartTime(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if err := ctx.Sleep(7 * time.Second); err != nil {
				return 0, err
			}
			return world.Main.ContinueAsNew(ctx, 0)
		})
		p := w.Serve()
		o := taskhub.StartOptions{ID: "a", Timeout: timeLimit, At: time.Now().Add(30 * time.Second)}
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &o)
		w.OK(err)
		checkTimedOut(p, run, history.Canceled, 30*time.Second+timeLimit)
	})
}

func TestCleanUpGetsItsGraceAfterAnOutage(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, tidy)
		p := w.Serve()
		run := startLimited(p, world.Main, "a", 5)
		p.UntilWaits("a", "event Number")
		p.RestartAfter(time.Hour)
		w.ErrorIs(world.Failure(w, run), task.ErrTimeout)
		world.Same(w, "status", p.StatusOf("a").Status, history.Canceled)
	})
}

func TestChildTimesOutAndIsRetried(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Child.Register(w.Registry, tidy)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := world.Child.Call(ctx, 1, task.Timeout(timeLimit), task.Retry{MaxAttempts: 2}).Await()
			if errors.Is(err, task.ErrTimeout) && ctx.Err() == nil {
				return 1, nil
			}
			return 0, err
		})
		p := w.Serve()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 0)), 1)
		world.Same(w, "attempts", len(p.Events("a", history.ChildFailed)), 2)
	})
}

func TestRestartAndRewindGiveTheWholeTimeAgain(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		outage := w.RegisterOutage("pay")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := world.Echo.Call(ctx, "pay").Await(); err != nil {
				return 0, err
			}
			return tidy(ctx, 0)
		})
		p := w.Serve()
		run := startLimited(p, world.Main, "a", 0)
		w.ErrorIs(world.Failure(w, run), nil, "pay")
		time.Sleep(2 * timeLimit)
		outage.SetDown("")
		p.MustRewind("a")
		p.UntilWaits("a", "event Number")
		w.ErrorIs(world.Failure(w, run), task.ErrTimeout)

		w.OK(p.Restart(w.Ctx(), "a", nil))
		checkTimedOut(p, taskhub.Find(p.Hub, world.Main, "a"), history.Canceled, timeLimit)
	})
}

func TestDoctorRestoresALostTimeLimit(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, tidy)
		p := w.Serve()
		run := startLimited(p, world.Main, "a", 0)
		p.UntilWaits("a", "event Number")
		p.CheckHealthy()
		p.Stop()
		w.LoseMessages()
		time.Sleep(time.Hour)
		w.Mentions(p.Problems(true)["a"], "time limit")
		p.Work()
		w.ErrorIs(world.Failure(w, run), task.ErrTimeout)
	})
}

func TestBadTimeLimitsAreRefused(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			return world.Child.Call(ctx, 0, task.Grace(time.Second)).Await()
		})
		p := w.Serve()
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{Timeout: -time.Second})
		w.ErrorIs(err, taskhub.ErrInvalid, "give a positive one")
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), nil, "no time limit")
	})
}
