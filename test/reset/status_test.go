package reset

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

// The worker that has heard of the stop must still run the activities of the new execution.
func TestResetTakesBackALaterStop(t *testing.T) {
	stops := map[history.Status]func(*world.Process) error{
		history.Canceled:   func(p *world.Process) error { return p.Cancel(p.World.Ctx(), "a", "", nil) },
		history.Terminated: func(p *world.Process) error { return p.Terminate(p.World.Ctx(), "a", "", nil) },
	}
	for status, stop := range stops {
		t.Run(string(status), func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				doubles := w.RegisterSlowDouble(10 * time.Second)
				o := w.RegisterOutage("")
				world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
					slow := world.Double.Call(ctx, 4)
					_, _ = world.Echoes(ctx, "one", "two")
					n, err := slow.Await()
					return fmt.Sprint(n), err
				})
				p := w.Serve()
				world.Start(p, world.Text, "a", "")
				w.Until("two has run", func() bool { return o.Runs.All()["two"] == 1 })
				w.OK(stop(p))
				p.UntilStatus("a", status)
				p.UntilQuiet()
				w.Mentions(planOf(p, 2, nil), "goes on, kept, runs again")
				mustReset(p, 2, nil)
				world.Same(w, "canceling", p.StatusOf("a").CancelRequested, false)
				checkOutput(p, "a", "8")
				world.Same(w, "runs of Double", doubles.All(), map[string]int{"4": 2})
				checkRuns(w, o, map[string]string{"one": "1/1", "two": "2/2"})
				checkSettled(p)
			})
		})
	}
}

func TestResetIntoACleanUpKeepsTheCancelAndRenewsTheTimeLimit(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		o := w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			out, err := echoes("one", "?")(ctx, "")
			if err != nil {
				_, _ = world.Echoes(ctx.WithoutCancel(), "undo")
			}
			return out, err
		})
		p := w.Serve()
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, "", &taskhub.StartOptions{ID: "a", Timeout: time.Minute})
		w.OK(err)
		w.ErrorIs(world.Failure(w, run), task.ErrTimeout)
		w.Mentions(planOf(p, 1, nil), "came before the cut, and stands")
		mustReset(p, 1, nil)
		w.ErrorIs(world.Failure(w, run), task.ErrTimeout)
		checkRuns(w, o, map[string]string{"one": "1/1", "undo": "2/2"})

		w.Mentions(planOf(p, 0, nil), "is taken back")
		reset := time.Now()
		mustReset(p, 0, nil)
		w.ErrorIs(world.Failure(w, run), task.ErrTimeout)
		world.Same(w, "it has had its whole time", time.Since(reset) >= time.Minute, true)
	})
}

func TestResetLeavesAnInstanceSuspended(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("")
		world.Text.Register(w.Registry, echoes("one", "two", "?", "?"))
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		w.OK(p.Suspend(w.Ctx(), "a", "", nil))
		p.UntilStatus("a", history.Suspended)
		world.Raise(p, "a", world.Number, 1)
		p.UntilQuiet()
		mustReset(p, 1, nil)
		world.Raise(p, "a", world.Number, 2)
		checkSettled(p)
		world.Same(w, "status", p.StatusOf("a").Status, history.Suspended)
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "1/1"})
		mustReset(p, 1, nil)
		w.OK(p.Resume(w.Ctx(), "a", "", nil))
		checkOutput(p, "a", "one two 1 2")
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "2/2"})
	})
}

func TestResetReachesOnlyTheCurrentExecution(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		o := w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, round string) (string, error) {
			if round == "" {
				_ = task.SetCustomStatus(ctx, "from the first")
				_, _ = echoes("first", "first", "?")(ctx, "")
				return world.Text.ContinueAsNew(ctx, "second")
			}
			return echoes(round)(ctx, "")
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		plan, err := p.PlanReset(w.Ctx(), "a", 0, nil)
		w.OK(err)
		world.Raise(p, "a", world.Number, 1)
		checkOutput(p, "a", "second")
		checkRefused(p, 0, &taskhub.ResetOptions{PlanToken: plan.Token}, taskhub.ErrInvalid, "what you were shown")
		checkRefused(p, 1, nil, taskhub.ErrInvalid, "no step 1", "current execution")
		mustReset(p, 0, nil)
		checkOutput(p, "a", "second")
		checkRuns(w, o, map[string]string{"first": "2/2", "second": "2/2"})
		world.Same(w, "custom status", p.StatusOf("a").CustomStatus.Text(), `"from the first"`)
	})
}

func TestResetRefusesWhatItCannotTakeBack(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		world.RegisterEntities(w.Registry)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = world.DoubleOnce(ctx, 1)
			return echoes("one", "?", "two", "?")(ctx, "")
		})
		p := w.Client()
		world.Start(p, world.Text, "a", "")
		checkRefused(p, 0, nil, taskhub.ErrNotResettable, "has taken no step")
		p.Work()
		p.UntilWaits("a", "event Number")
		world.Signal(p, world.Add, world.Counter.Key("k"), 1)
		w.ErrorIs(p.Reset(w.Ctx(), "none", 0, nil), taskhub.ErrNotFound)
		w.ErrorIs(p.Reset(w.Ctx(), "@counter@k", 0, nil), taskhub.ErrInvalid, "an entity")
		w.ErrorIs(p.Reset(w.Ctx(), "@@schedule@s", 0, nil), taskhub.ErrInvalid, "own records")
		checkRefused(p, -1, nil, taskhub.ErrInvalid, "no step -1")
		checkRefused(p, 0, &taskhub.ResetOptions{ID: "a"}, taskhub.ErrInvalid, "an ID of its own")
		checkRefused(p, 0, &taskhub.ResetOptions{ID: "@b"}, taskhub.ErrInvalid)
		both := &taskhub.ResetOptions{Version: "2", Unversioned: true}
		checkRefused(p, 0, both, taskhub.ErrInvalid, "one or the other")
		other := &taskhub.ResetOptions{Expect: taskhub.Expected{ExecutionID: "other"}}
		checkRefused(p, 0, other, taskhub.ErrInvalid, "since you saw it")

		step, _, err := p.FindStep(w.Ctx(), "a", "Echo", nil)
		w.OK(err)
		world.Same(w, "step", step, 1)
		plan, err := p.PlanReset(w.Ctx(), "a", step, nil)
		w.OK(err)
		world.Raise(p, "a", world.Number, 1)
		p.UntilQuiet()
		checkRefused(p, step, &taskhub.ResetOptions{PlanToken: plan.Token}, taskhub.ErrInvalid, "what you were shown")
		_, _, err = p.FindStep(w.Ctx(), "a", "Echo", nil)
		w.ErrorIs(err, taskhub.ErrInvalid, `steps 1, 2 are all named "Echo"`)
		_, _, err = p.FindStep(w.Ctx(), "a", "Ship", nil)
		w.ErrorIs(err, taskhub.ErrInvalid, `no step named "Ship"`)
	})
}

func TestResetIsRefusedWhileACanceledCallMayBeRunning(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterSlowDouble(20 * time.Second)
		w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			slow := world.Double.Call(ctx, 4)
			_ = ctx.Sleep(time.Second)
			slow.Cancel()
			_, _ = world.Echoes(ctx, "one", "two")
			n, err := slow.Await()
			return fmt.Sprint(n), err
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		time.Sleep(5 * time.Second)
		checkRefused(p, 3, nil, taskhub.ErrNotResettable, "step 0 (Double) has been canceled", "try again")
		// The code takes step 2 together with the cancel.
		checkRefused(p, 2, nil, taskhub.ErrNotResettable, "step 0 (Double) has been canceled", "try again")
		checkOutput(p, "a", "8")
		mustReset(p, 3, nil)
		checkOutput(p, "a", "8")
	})
}

// The instance takes a step whenever it can, so a turn comes between the read and the commit of a reset.
func TestResetRacesRunningTurns(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var keys world.Tally
		const steps = 12
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			if n < 2 {
				keys.Add(task.Info(ctx).Key)
			}
			return 2 * n, world.Sleep(ctx, 300*time.Millisecond)
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			sum := 0
			for n := range steps {
				doubled, err := world.DoubleOnce(ctx, n)
				if err != nil {
					return "", err
				}
				sum += doubled
			}
			return fmt.Sprint(sum), nil
		})
		p, client := w.Serve(), w.Client()
		world.Start(p, world.Text, "a", "")
		var delays atomic.Int32
		client.Intercept(func(call faulty.Call, do func() error) error {
			if call.Op == "Commit" && delays.Add(1)%3 != 0 {
				time.Sleep(700 * time.Millisecond)
			}
			return do()
		})
		for range 2 {
			w.Until("it has passed step 2", func() bool { return len(p.Events("a", history.TaskScheduled)) > 3 })
			w.OK(client.Reset(w.Ctx(), "a", 2, nil))
		}
		checkOutput(p, "a", fmt.Sprint(steps*(steps-1)))
		world.Same(w, "keys before the cut", len(keys.All()), 2)
		world.Same(w, "a reset has lost a race", delays.Load() > 2, true)
		checkSettled(p)
	})
}

// Each call of a client in turn is the last before that client dies, either before or after the call has landed.
func TestResetThatIsCutOffHappensWhollyOrNotAtAll(t *testing.T) {
	for _, copyID := range []string{"", "b"} {
		t.Run("copy="+copyID, func(t *testing.T) {
			world.OnEachQuick(t, func(w *world.World) {
				o := w.RegisterOutage("")
				world.Text.Register(w.Registry, echoes("one", "two"))
				p := w.Serve()
				world.Result(w, world.Start(p, world.Text, "a", ""))
				runs := 1
				for fault, died := 0, true; died; fault++ {
					p.UntilQuiet()
					before := p.StatusOf("a").ExecutionID
					died = resetUntilCall(w, 1+fault/2, fault%2 == 1, copyID)
					p.UntilQuiet()
					_, copyErr := p.Status(w.Ctx(), "b", nil)
					hasLanded := copyErr == nil || p.StatusOf("a").ExecutionID != before
					world.Same(w, "it has succeeded and has not landed", !died && !hasLanded, false)
					if hasLanded {
						runs++
					}
					checkRuns(w, o, map[string]string{"one": "1/1", "two": fmt.Sprint(runs, "/", runs)})
					if copyErr == nil {
						checkOutput(p, "b", "one two")
						w.OK(p.Purge(w.Ctx(), "b", nil))
					}
					checkOutput(p, "a", "one two")
				}
			})
		})
	}
}

// resetUntilCall resets the instance "a" from a process that dies at one of its storage calls, if it makes so many.
func resetUntilCall(w *world.World, last int, lands bool, copyID string) (died bool) {
	client := w.Client()
	var calls atomic.Int32
	client.Intercept(func(_ faulty.Call, do func() error) error {
		if int(calls.Add(1)) < last {
			return do()
		}
		client.Dead.Store(true)
		if lands {
			_ = do()
		}
		return world.ErrInjected
	})
	err := client.Reset(w.Ctx(), "a", 1, &taskhub.ResetOptions{ID: copyID})
	if client.Dead.Load() {
		return true
	}
	w.OK(err)
	return false
}

// The client dies just after its commit, and the doctor looks before the notice has come due.
func TestDoctorLeavesAnUnsettledResetToItsNotice(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.RegisterOutage("")
		world.Text.Register(w.Registry, echoes("one", "two"))
		p, client := w.Serve(), w.Client()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		p.UntilQuiet()
		before := p.StatusOf("a").ExecutionID
		client.Intercept(func(call faulty.Call, do func() error) error {
			if call.Op == "Commit" {
				defer client.Dead.Store(true)
			}
			return do()
		})
		_ = client.Reset(w.Ctx(), "a", 1, nil)
		world.Same(w, "the reset has landed", p.StatusOf("a").ExecutionID != before, true)
		p.CheckHealthy()
		checkOutput(p, "a", "one two")
		checkSettled(p)
	})
}

// The commit comes only after the notice that was to cover it has been used up.
func TestResetThatIsHeldUpDoesNotLandWithoutItsNotice(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.RegisterOutage("")
		world.Text.Register(w.Registry, echoes("one", "two"))
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		p.UntilQuiet()
		for _, copyID := range []string{"", "b"} {
			client := w.Client()
			client.Intercept(func(call faulty.Call, do func() error) error {
				if call.Op == "Commit" {
					time.Sleep(time.Minute)
					defer client.Dead.Store(true)
				}
				return do()
			})
			_ = client.Reset(w.Ctx(), "a", 1, &taskhub.ResetOptions{ID: copyID})
			checkSettled(p)
			world.Same(w, "instances", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Completed})
		}
	})
}

// The worker dies when it has committed an episode, and has sent nothing of it.
func TestResetSendsWhatAnUnsettledCommitOwesToOthers(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.Azure), func(w *world.World) {
		world.RegisterEntities(w.Registry)
		o := w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			if err := world.Add.Signal(ctx, world.Counter.Key("k"), 1); err != nil {
				return "", err
			}
			return world.Echoes(ctx, "one")
		})
		p, dying := w.Client(), w.Client()
		world.Start(p, world.Text, "a", "")
		dying.Intercept(func(call faulty.Call, do func() error) error {
			err := do()
			if call.Op == "Commit" {
				dying.Dead.Store(true)
				return world.ErrInjected
			}
			return err
		}).Work()
		w.Until("the worker has died", dying.Dead.Load)
		dying.Kill()
		mustReset(p, 1, nil)
		p.Work()
		checkOutput(p, "a", "one")
		checkSettled(p)
		world.Same(w, "count", world.State(p, world.Counter.Key("k")), 1)
		checkRuns(w, o, map[string]string{"one": "1/1"})
	})
}
