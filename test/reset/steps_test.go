package reset

import (
	"context"
	"errors"
	"fmt"
	"strconv"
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

func TestResetKeepsEarlierResultsAndLaterEvents(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.LargePayloadBytes = 1500
		o, large := w.RegisterOutage(""), " "+strings.Repeat("x", 2000)
		world.Text.Register(w.Registry, echoes("one"+large, "two"+large, "?", "three"))
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		world.Raise(p, "a", world.Number, 7)
		want := "one" + large + " two" + large + " 7 three"
		checkOutput(p, "a", want)

		p.UntilQuiet()
		p.Stop()
		world.Same(w, "plan", planOf(p, 1, nil), "kept, runs again, runs again.")
		mustReset(p, 1, &taskhub.ResetOptions{Reason: "a bad deploy"})
		in := p.StatusOf("a")
		world.Same(w, "status", fmt.Sprint(in.Status, in.Output.IsZero(), in.FinishedAt.IsZero()), "Runningtrue true")
		world.Same(w, "listing", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Running})
		p.CheckHealthy()
		p.Work()
		checkOutput(p, "a", want)
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "2/2", "three": "2/2"})
		world.Same(w, "reason", p.Events("a", history.ExecutionReset)[0].Payload.Text(), "a bad deploy")

		mustReset(p, 0, nil)
		checkOutput(p, "a", want)
		checkRuns(w, o, map[string]string{"one": "2/2", "two": "3/3", "three": "3/3"})
		checkSettled(p)
		w.OK(p.Purge(w.Ctx(), "a", nil))
		p.CheckEmpty("a")
	})
}

func TestResetInAFanOutKeepsTheCallsBeforeTheCut(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.LargePayloadBytes = 1500
		o := w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			// The inputs depend on the clock and on generated IDs, and two calls are alike.
			call := func(word string) *task.Future[string] {
				return world.Echo.Call(ctx, fmt.Sprint(word, " ", ctx.NewID(), ctx.Now(), strings.Repeat("x", 2000)))
			}
			all, err := task.All(call("one"), call("slow"), world.Echo.Call(ctx, "twin"),
				world.Echo.Call(ctx, "twin"), call("last"))
			return strings.Join(all, "|"), err
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		first := strings.Split(world.Result(w, run), "|")
		p.UntilQuiet()
		world.Same(w, "plan", planOf(p, 3, nil), "kept, kept, kept, runs again, runs again.")
		mustReset(p, 3, nil)
		second := strings.Split(world.Result(w, run), "|")
		checkRuns(w, o, map[string]string{"one": "1/1", "slow": "1/1", "twin": "3/3", "last": "2/2"})
		world.Same(w, "results before the cut", second[:4], first[:4])
		world.Same(w, "the ID after the cut is the old one", second[4] == first[4], false)

		// A second cut in the same episode keeps the ID that the first has made, and a replay agrees.
		p.UntilQuiet()
		mustReset(p, 4, nil)
		third := strings.Split(world.Result(w, run), "|")
		checkRuns(w, o, map[string]string{"one": "1/1", "slow": "1/1", "twin": "3/3", "last": "3/3"})
		world.Same(w, "the ID is an old one", third[4] == first[4] || third[4] == second[4], false)
		checkSettled(p)
	})
}

func TestResetSendsOpenStepsAgainAndIgnoresTheAbandonedExecution(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const Hold = task.Activity[string, string]("Hold")
		var runs, keys world.Tally
		var release atomic.Bool
		Hold.Register(w.Registry, func(ctx context.Context, name string) (string, error) {
			keys.Add(task.Info(ctx).Key)
			run := runs.Add(name)
			for !release.Load() {
				time.Sleep(time.Second)
			}
			time.Sleep(time.Duration(run) * 2 * time.Second) // The abandoned result comes first.
			return fmt.Sprint(name, run), nil
		})
		o := w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			early, deadline := Hold.Call(ctx, "early"), ctx.Timer(20*time.Second)
			_, _ = world.Echoes(ctx, "one")
			all, err := task.All(early, Hold.Call(ctx, "late"),
				world.Echo.Call(ctx.WithoutCancel(), "queued", task.Queue("idle")))
			_, _ = deadline.Await()
			return fmt.Sprint(all), err
		})
		p := w.Serve()
		began := time.Now()
		world.Start(p, world.Text, "a", "")
		w.Until("both run", func() bool { return len(runs.All()) == 2 })
		time.Sleep(5 * time.Second)
		world.Same(w, "plan", planOf(p, 3, nil), "goes on, goes on, kept, runs again, runs again.")
		mustReset(p, 3, nil)
		w.Until("both run again", func() bool { return runs.All()["early"]+runs.All()["late"] == 4 })
		release.Store(true)
		w.WorkerOptions.Queues = []string{"idle"}
		w.Serve()
		checkOutput(p, "a", "[early2 late2 queued]")
		world.Same(w, "the timer has kept its time", time.Since(began) < 24*time.Second, true)
		checkSettled(p)
		world.Same(w, "keys of Hold", len(keys.All()), 3)
		checkRuns(w, o, map[string]string{"one": "1/1", "queued": "1/1"})
	})
}

func TestResetGivesNewTimersTheirWholeLength(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = world.Echoes(ctx, "ask")
			n, err := world.Number.Wait(ctx, task.Timeout(10*time.Second)).Await()
			return fmt.Sprint(n), err
		})
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, world.Text, "a", "")), task.ErrTimeout)
		p.Stop()
		mustReset(p, 1, nil)
		time.Sleep(time.Minute)
		p.Work()
		p.UntilWaits("a", "event Number")
		time.Sleep(5 * time.Second)
		world.Raise(p, "a", world.Number, 3)
		checkOutput(p, "a", "3")
	})
}

func TestResetKeepsTheRetriesOfACallBeforeTheCut(t *testing.T) {
	const Flaky = task.Activity[int, string]("Flaky")
	// Step 2 shares its episode with the first attempt's failure or with nothing, and step 1 with the first attempt.
	for _, cut := range []string{"one", "two"} {
		t.Run(cut, func(t *testing.T) {
			world.OnEachQuick(t, func(w *world.World) {
				var attempts world.Tally
				Flaky.Register(w.Registry, func(ctx context.Context, _ int) (string, error) {
					if attempts.Add(task.Info(ctx).Key) < 3 {
						return "", errors.Join(world.Sleep(ctx, time.Second), errors.New("not yet"))
					}
					return "done", nil
				})
				o := w.RegisterOutage("")
				world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
					flaky := Flaky.Call(ctx, 0, task.Retry{MaxAttempts: 3, FirstDelay: time.Second})
					_, _ = world.Echoes(ctx, "one", "two")
					return flaky.Await()
				})
				p := w.Serve()
				world.Start(p, world.Text, "a", "")
				checkOutput(p, "a", "done")
				checkRefused(p, 4, nil, taskhub.ErrInvalid, "a retry of step 0")
				mustReset(p, stepOf(p, cut), nil)
				checkOutput(p, "a", "done")
				for key, n := range attempts.All() {
					world.Same(w, "attempts under "+key, n, 3)
				}
				world.Same(w, "keys", len(attempts.All()), 1)
				world.Same(w, "runs of two", o.Runs.All()["two"], 2)

				mustReset(p, 0, nil)
				checkOutput(p, "a", "done")
				world.Same(w, "keys", len(attempts.All()), 2)
				checkSettled(p)
			})
		})
	}
}

// One call is still in its pause, and so must not get the pause of another call, which is over.
func TestResetKeepsARetryBesideACallThatStillPauses(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		o := w.RegisterOutage("")
		var attempts world.Tally
		world.Double.Register(w.Registry, func(_ context.Context, seconds int) (int, error) {
			time.Sleep(time.Duration(seconds) * time.Second)
			if attempts.Add(fmt.Sprint(seconds)) == 1 {
				return 0, errors.New("not yet")
			}
			return seconds, nil
		})
		world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			seconds, _ := strconv.Atoi(s)
			if _, err := world.DoubleOnce(ctx, seconds); err != nil {
				return "", err
			}
			return world.Echoes(ctx, "child"+s)
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			all, err := task.All(
				world.TextChild.Call(ctx, "1", task.Retry{MaxAttempts: 2, FirstDelay: 40 * time.Second}),
				world.TextChild.Call(ctx, "2", task.Retry{MaxAttempts: 2, FirstDelay: time.Second}),
				world.Echo.Call(ctx, "cut"))
			return fmt.Sprint(all), err
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		time.Sleep(15 * time.Second)
		w.Mentions(planOf(p, 2, nil), "goes on, kept, runs again.")
		mustReset(p, 2, nil)
		checkOutput(p, "a", "[child1 child2 cut]")
		checkRuns(w, o, map[string]string{"child1": "1/1", "child2": "1/1", "cut": "2/2"})
		checkSettled(p)
	})
}

func TestPlanKeepsTheTimerOfAWaitThatEndsAtTheCut(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			// On Azure the timer's message stays in the queue until it is due, and the test waits for that.
			_, _ = world.Number.Wait(ctx, task.Timeout(time.Minute)).Await()
			return world.Echoes(ctx, "one")
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		world.Raise(p, "a", world.Number, 1)
		checkOutput(p, "a", "one")
		world.Same(w, "plan", planOf(p, 1, nil), "kept, runs again.")
		mustReset(p, 1, nil)
		checkOutput(p, "a", "one")
		checkSettled(p)
	})
}

func TestResetMovesAStalledInstanceToOtherCode(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("")
		var isRolledBack atomic.Bool
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = world.Echoes(ctx, "one")
			if !isRolledBack.Load() && ctx.Patched("bad") {
				_ = ctx.Sleep(time.Millisecond)
				_, _ = world.Echoes(ctx, "bad")
			}
			return echoes("?", "two", "?")(ctx, "")
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			out, err := echoes("one", "?", "three")(ctx, "")
			return fmt.Sprint(out, " ", ctx.Version(), " ", ctx.Patched("new")), err
		}, task.Version("2"))
		world.Text.SetDefault(w.Registry, "")
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		isRolledBack.Store(true)
		p.RestartAfter(0)
		world.Raise(p, "a", world.Number, 5)
		w.Mentions(p.UntilStalled("a"), "replay mismatch")

		// A reset whose code stalls can be made again to the same step, although the history no longer lists that.
		mustReset(p, 1, &taskhub.ResetOptions{Version: "typo"})
		w.Mentions(p.UntilStalled("a"), "version typo")
		w.Mentions(planOf(p, 1, nil), "kept, runs again. An earlier reset has removed the steps after step 1.")
		mustReset(p, 1, &taskhub.ResetOptions{Unversioned: true})
		p.UntilQuiet()
		w.Mentions(p.Waits("a"), "event Number")
		world.Same(w, "patches", len(p.Events("a", history.PatchMarked)), 0)
		mustReset(p, 1, &taskhub.ResetOptions{Version: "2"})
		checkOutput(p, "a", "one 5 three 2 true")
		checkRuns(w, o, map[string]string{"one": "1/1", "bad": "1/1", "two": "1/1", "three": "1/1"})
		checkSettled(p)
	})
}

func TestResetStopsCodeThatWouldRepeatAStepBeforeTheCut(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("")
		fanOut := func(second string) func(*task.Context, string) (string, error) {
			return func(ctx *task.Context, _ string) (string, error) {
				all, err := task.All(
					world.Echo.Call(ctx, "one"), world.Echo.Call(ctx, second), world.Echo.Call(ctx, "three"))
				return fmt.Sprint(all), err
			}
		}
		world.Text.Register(w.Registry, fanOut("two 200"), task.Version("2"))
		world.Text.Register(w.Registry, fanOut("two 100"), task.Version("1"))
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		mustReset(p, 2, &taskhub.ResetOptions{Version: "2"})
		w.Mentions(p.UntilStalled("a"), "its reset has stopped", "step 1 (Echo)", "reset it to step 1")
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "1/1", "three": "1/1"})
		mustReset(p, 1, nil)
		checkOutput(p, "a", "[one two 200 three]")
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "2/2", "three": "2/2"})
		checkSettled(p)
	})
}

func TestResetKnowsAKeptCallWhoseInputHasANewField(t *testing.T) {
	type before struct{ Cents int }
	type after struct {
		Cents int
		Note  string
	}
	world.OnEachQuick(t, func(w *world.World) {
		const Charge = task.Activity[after, int]("Charge")
		var runs world.Tally
		Charge.Register(w.Registry, func(_ context.Context, in after) (int, error) {
			if runs.Add(fmt.Sprint(in.Cents)) == 1 && in.Cents == 1 {
				return 0, errors.New("not yet")
			}
			return in.Cents, nil
		})
		retry := task.Retry{MaxAttempts: 2}
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			all, err := task.All(Charge.Call(ctx, after{1, "new"}, retry), Charge.Call(ctx, after{2, "new"}))
			return fmt.Sprint(all), err
		}, task.Version("2"))
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			const old = task.Activity[before, int](Charge)
			all, err := task.All(old.Call(ctx, before{1}, retry), old.Call(ctx, before{2}))
			return fmt.Sprint(all), err
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		mustReset(p, 1, &taskhub.ResetOptions{Version: "2"})
		checkOutput(p, "a", "[1 2]")
		world.Same(w, "runs", runs.All(), map[string]int{"1": 2, "2": 2})
	})
}

func TestResetAndRewindFollowEachOther(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		o := w.RegisterOutage("three")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = world.Echoes(ctx, "one "+ctx.NewID())
			_, _ = world.Echoes(ctx, "two "+ctx.NewID())
			return world.Echoes(ctx, "three")
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		_ = world.Failure(w, run)
		mustReset(p, 1, nil)
		_ = world.Failure(w, run)
		p.MustRewind("a")
		_ = world.Failure(w, run)
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "2/2", "three": "3/2"})

		p.Stop()
		p.MustRewind("a") // No worker catches up on this one.
		o.SetDown("")
		mustReset(p, 1, nil)
		p.Work()
		checkOutput(p, "a", "three")
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "3/3", "three": "4/3"})
		checkSettled(p)
	})
}
