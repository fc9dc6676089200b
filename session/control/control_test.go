package control_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestSuspendedInstanceKeepsWhatReachesIt(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			timer := ctx.Timer(time.Second)
			n, err := world.TwoDigits(ctx, 0)
			if _, timerErr := timer.Await(); err != nil || timerErr != nil {
				return 0, errors.Join(err, timerErr)
			}
			return world.DoubleOnce(ctx, n)
		})
		p := w.Client()
		run := world.Start(p, world.Main, "a", 0)
		world.Start(p, world.Main, "doomed", 0)
		for _, id := range []string{"a", "doomed"} {
			w.OK(p.Suspend(w.Ctx(), id, "before any worker", nil))
			world.Same(w, "status", p.StatusOf(id).Status, history.Suspended)
		}
		w.OK(p.Terminate(w.Ctx(), "doomed", "", nil))
		world.Same(w, "status", p.StatusOf("doomed").Status, history.Terminated)
		p.Work().UntilQuiet()
		w.OK(p.Resume(w.Ctx(), "a", "", nil))
		p.UntilWaits("a", "event Number")

		w.OK(p.Suspend(w.Ctx(), "a", "", nil))
		p.UntilStatus("a", history.Suspended)
		world.Raise(p, "a", world.Number, 1)
		world.Raise(p, "a", world.Number, 2)
		p.UntilQuiet()
		world.Same(w, "listing",
			p.Statuses(tracking.Query{Statuses: []history.Status{history.Suspended}}),
			map[string]history.Status{"a": history.Suspended})
		world.Same(w, "runs while suspended", len(runs.All()), 0)
		w.Mentions(p.Waits("a"), "a resume")
		w.OK(w.Client().Resume(w.Ctx(), "a", "", nil))
		if got := world.Result(w, run); got != 24 && (got != 42 || !w.IsAzure()) {
			w.Errorf("result = %d", got)
		}
		w.ErrorIs(p.Suspend(w.Ctx(), "a", "", nil), taskhub.ErrFinished)
	})
}

func TestTogglingDisturbsNothingAndTheLastToggleWins(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		steps := w.Scaled(500)
		if w.IsAzure() {
			steps = 20
			w.Account.SetFaults(azurite.Faults{Reorder: true})
		}
		runs := w.RegisterSlowDouble(100 * time.Millisecond)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (sum int, _ error) {
			for i := range n {
				d, err := world.DoubleOnce(ctx, i)
				sum += d
				if err != nil {
					return 0, err
				}
			}
			return sum, nil
		})
		w.Serve()
		client := w.Client()
		run := world.Start(client, world.Main, "a", steps)
		for i := range steps / 5 {
			w.OK(client.Suspend(w.Ctx(), "a", "", nil))
			time.Sleep(time.Duration(1+i%2*300) * time.Millisecond)
			w.OK(client.Resume(w.Ctx(), "a", "", nil))
			time.Sleep(170 * time.Millisecond)
		}
		world.Same(w, "result", world.Result(w, run), steps*(steps-1))
		for input, n := range runs.All() {
			world.Same(w, "runs of "+input, n, 1)
		}
	})
}

func TestRequestRepeatsNothingOfAWorkerThatHasJustStarted(t *testing.T) {
	world.On(t, world.Stepwise(world.All()), func(w *world.World) {
		runs := w.RegisterSlowDouble(2 * time.Second)
		world.Main.Register(w.Registry, world.DoubleOnce)
		client := w.Client()
		run := world.Start(client, world.Main, "a", 1)
		client.Intercept(func(c faulty.Call, do func() error) error { // after it has found the partition free
			if c.Op == "Queues.Send" && len(runs.All()) == 0 {
				w.Serve()
				w.Until("the activity runs", func() bool { return len(runs.All()) > 0 })
			}
			return do()
		})
		w.OK(client.Suspend(w.Ctx(), "a", "", nil))
		w.OK(client.Resume(w.Ctx(), "a", "", nil))
		world.Same(w, "result", world.Result(w, run), 2)
		client.UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1})
	})
}

// registerPatientDouble registers a Double that runs until its context ends, or for so many seconds, and counts the
// causes.
func registerPatientDouble(w *world.World) *world.Tally {
	causes := new(world.Tally)
	world.Double.Register(w.Registry, func(ctx context.Context, seconds int) (int, error) {
		err := world.Sleep(ctx, time.Duration(seconds)*time.Second)
		causes.Add(fmt.Sprint(seconds, " ", context.Cause(ctx)))
		return seconds, err
	})
	return causes
}

func TestCancelReachesChildrenAndActivitiesAndAllowsCompensation(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		causes := registerPatientDouble(w)
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			safe := ctx.WithoutCancel()
			_, err := task.All(
				world.Double.Call(ctx, 100, task.Retry{}),
				world.Child.Call(ctx, 200, task.ID("child"), task.Retry{}),
				world.Double.Call(safe, 5),
				world.Child.Call(safe, 6, task.ID("shielded")),
			)
			_, undoErr := world.Double.Call(safe, 2).Await()
			return 0, errors.Join(err, undoErr)
		})
		w.Serve()
		client := w.Client()
		run := world.Start(client, world.Main, "a", 0)
		time.Sleep(2 * time.Second)
		for range 2 {
			w.OK(client.Cancel(w.Ctx(), "a", "no longer wanted", nil))
		}
		w.ErrorIs(world.Failure(w, run), task.ErrCanceled)
		world.Same(w, "causes",
			causes.All(),
			map[string]int{"100 canceled": 1, "200 canceled": 1, "5 <nil>": 1, "6 <nil>": 1, "2 <nil>": 1})
		client.UntilQuiet()
		world.Same(w, "listing",
			client.Statuses(tracking.Query{}),
			map[string]history.Status{"a": history.Canceled, "child": history.Canceled, "shielded": history.Completed})
		world.Same(w, "requests", len(client.Events("a", history.CancelRequested)), 1)
	})
}

func TestCancelEndsWhatNeverRanAndWhatNeverWaits(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				_ = ctx.Sleep(time.Hour)
				return world.Main.ContinueAsNew(ctx.WithoutCancel(), 1)
			}
			return world.Main.ContinueAsNew(ctx, n)
		})
		p := w.Client()
		pending := world.Start(p, world.Child, "pending", 0)
		w.OK(p.Cancel(w.Ctx(), "pending", "why", nil))
		w.ErrorIs(world.Failure(w, pending), task.ErrCanceled, "why")

		loop := world.Start(p.Work(), world.Main, "loop", 0)
		p.UntilWaits("loop", "a timer, until 2000-01-01 01:00:0")
		w.OK(p.Cancel(w.Ctx(), "loop", "", nil))
		w.ErrorIs(world.Failure(w, loop), task.ErrCanceled)
		world.Same(w, "input of its last execution", p.StatusOf("loop").Input.Text(), "1")
	})
}

func TestTerminateStopsRunningActivitiesAndSkipsWaitingOnes(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		causes := registerPatientDouble(w)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			safe := ctx.WithoutCancel()
			_, err := task.All(world.Double.Call(safe, 100), world.Double.Call(safe, 100), world.Double.Call(safe, 100))
			return 0, err
		})
		w.WorkerOptions.MaxActivities = 1
		p := w.Serve()
		for i, client := range []*world.Process{p, w.Client()} {
			world.Start(p, world.Main, fmt.Sprint(i), 0)
			time.Sleep(2 * time.Second)
			w.OK(client.Terminate(w.Ctx(), fmt.Sprint(i), "", nil))
			time.Sleep(3 * time.Second)
			world.Same(w, "causes", causes.All(), map[string]int{"100 terminated": i + 1})
			p.UntilQuiet()
		}
	})
}

func TestRestartRunsAgainWithInputAndTags(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			m, err := world.WaitOnce(ctx, 0)
			return n + m, err
		})
		p, tags := w.Serve(), map[string]string{"team": "sales"}
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 10, &taskhub.StartOptions{ID: "a", Tags: tags})
		w.OK(err)
		w.ErrorIs(p.Restart(w.Ctx(), "a", nil), taskhub.ErrLive, "another ID")
		w.ErrorIs(p.Restart(w.Ctx(), "none", nil), taskhub.ErrNotFound)
		w.OK(p.Restart(w.Ctx(), "a", &taskhub.RestartOptions{ID: "b"}))
		w.ErrorIs(p.Restart(w.Ctx(), "a", &taskhub.RestartOptions{ID: "b"}), taskhub.ErrExists)
		for i := range 2 {
			world.Raise(p, "b", world.Number, i)
			world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Main, "b")), 10+i)
			world.Same(w, "tags", p.StatusOf("b").Tags, tags)
			w.OK(p.Restart(w.Ctx(), "b", nil))
		}
	})
}

func TestInstancesStartAndSendEventsToEachOther(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		if w.IsAzure() {
			w.Account.SetFaults(azurite.Faults{Duplicate: true})
		}
		world.Child.Register(w.Registry, world.TwoDigits)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			id, err := world.Child.Start(ctx, 0, task.At(ctx.Now().Add(2*time.Second)))
			_, again := world.Child.Start(ctx, 0, task.ID("a"))
			if _, bad := world.Child.Start(ctx, 0, task.ID("@a")); bad == nil || world.Number.Send(ctx, "", 0) == nil {
				return "", errors.New("a bad ID was accepted")
			}
			sent := errors.Join(world.Number.Send(ctx, id, 1), world.Number.Send(ctx, id, 2))
			return id, errors.Join(err, again, sent, ctx.Sleep(time.Second))
		})
		p, began := w.Serve(), time.Now()
		id := world.Result(w, world.Start(p, world.Text, "a", ""))
		w.Mentions(p.Waits(id), "its start time")
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Child, id)), 12)
		world.Same(w, "whether it waited", time.Since(began) >= 2*time.Second, true)
		dead := p.AllDeadLetters()
		world.Same(w, "starts that were refused", len(dead), 1)
		w.Mentions(dead[0].Reason, `instance "a" is already running`)
		w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		world.Same(w, "parent", p.StatusOf(id).Parent, nil)
	})
}

func TestRecursiveTerminateNeedsNoWorker(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs atomic.Int32
		world.Double.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			runs.Add(1)
			return 0, world.Sleep(ctx, time.Hour)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, depth int) (int, error) {
			if depth == 2 {
				return world.DoubleOnce(ctx, 0)
			}
			return world.Main.Call(ctx, depth+1, task.ID(fmt.Sprint(depth+1))).Await()
		})
		client, p := w.Client(), w.Serve()
		world.Start(client, world.Main, "0", 0)
		w.Until("it runs", func() bool { return runs.Load() == 1 })
		w.OK(p.Close())
		w.OK(client.Terminate(w.Ctx(), "0", "", &taskhub.TerminateOptions{Recursive: true}))
		world.Same(w, "terminated",
			len(client.Statuses(tracking.Query{Statuses: []history.Status{history.Terminated}})),
			3)
		w.Serve().UntilQuiet()
		world.Same(w, "runs", runs.Load(), 1)
	})
}

func TestActivityThatRanBeforeACrashCanReportAfterACancel(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		var runs atomic.Int32
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) {
			runs.Add(1)
			time.Sleep(time.Second)
			return 7, nil
		})
		world.Main.Register(w.Registry, world.DoubleOnce)
		client, p := w.Client(), w.Serve()
		run := world.Start(client, world.Main, "a", 0)
		w.Until("it runs", func() bool { return runs.Load() == 1 })
		p.Kill()
		w.OK(client.Cancel(w.Ctx(), "a", "", nil))
		time.Sleep(10 * time.Second)
		w.Serve()
		world.Same(w, "result", world.Result(w, run), 7)
	})
}
