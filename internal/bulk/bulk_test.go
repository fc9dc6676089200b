package bulk_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestMain(m *testing.M) { world.RunTests(m) }

var failed = tracking.Query{Statuses: []history.Status{history.Failed}}

// pass is what a call of ApplyToAll has reported.
type pass struct {
	changed []string
	refused map[string]string
	err     error
}

func applyToAll(p *world.Process, c bulk.Change, q tracking.Query, token string) pass {
	// On a clock that stands still, each change of a status is dated a microsecond later than the last.
	// The pass must begin after all of them.
	time.Sleep(time.Millisecond)
	result := pass{refused: map[string]string{}}
	var count int
	count, result.err = c.ApplyToAll(p.World.Ctx(), p.Hub, q, bulk.Pass{
		Token:     token,
		OnChanged: func(id, _ string) { result.changed = append(result.changed, id) },
		OnRefused: func(r bulk.Refusal) { result.refused[r.ID] = r.Why },
	})
	world.Same(p.World, "count", count, len(result.changed))
	slices.Sort(result.changed)
	return result
}

func mustChange(p *world.Process, c bulk.Change, q tracking.Query, want ...string) {
	p.World.Helper()
	result := applyToAll(p, c, q, "")
	p.World.OK(result.err)
	world.Same(p.World, c.Verb.Done, result.changed, want)
}

// untilListed waits until n instances are listed with a status.
func untilListed(p *world.Process, status history.Status, n int) {
	p.World.Helper()
	q := tracking.Query{Statuses: []history.Status{status}}
	p.World.Until(fmt.Sprint(n, " are ", status), func() bool { return len(p.Statuses(q)) == n })
}

func chargeAndShip(ctx *task.Context, n int) (int, error) {
	_, err := world.Echoes(ctx, fmt.Sprint("charge ", n), fmt.Sprint("ship ", n))
	return n, err
}

func TestLiveInstancesAreSuspendedResumedAndCanceled(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		world.RegisterEntities(w.Registry)
		p := w.Serve()
		world.StartMany(p, world.Main, "a", 2)
		world.StartMany(p, world.Main, "b", 1)
		world.Signal(p, world.Add, world.Counter.Key("a"), 1)
		untilListed(p, history.Running, 3)

		mustChange(p, bulk.Change{Verb: bulk.Suspend}, tracking.Query{IDPrefix: "a"}, "a0", "a1")
		untilListed(p, history.Suspended, 2)
		mustChange(p, bulk.Change{Verb: bulk.Suspend}, tracking.Query{IDPrefix: "a"})
		mustChange(p, bulk.Change{Verb: bulk.Suspend}, tracking.Query{IDPrefix: "@"})
		mustChange(p, bulk.Change{Verb: bulk.Resume}, tracking.Query{}, "a0", "a1")
		untilListed(p, history.Running, 3)
		mustChange(p, bulk.Change{Verb: bulk.Cancel, Reason: "a bad deploy"}, tracking.Query{}, "a0", "a1", "b0")
		untilListed(p, history.Canceled, 3)
		w.Mentions(p.StatusOf("b0").Failure.Message, "a bad deploy")
	})
}

func TestRewindReachesChildrenOnlyThroughTheirParents(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		outage := w.RegisterOutage("ship")
		world.Child.Register(w.Registry, chargeAndShip)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			_, err := world.Child.Call(ctx, n, task.ID(ctx.InstanceID()+"-child")).Await()
			if n == 0 {
				return 0, nil // This parent has dealt with its child's failure.
			}
			return n, err
		})
		p := w.Serve()
		world.StartMany(p, world.Main, "a", 3)
		untilListed(p, history.Failed, 5)
		untilListed(p, history.Completed, 1)
		outage.SetDown("")

		mustChange(p, bulk.Change{Verb: bulk.Rewind}, tracking.Query{}, "a1", "a2")
		untilListed(p, history.Completed, 5)
		world.Same(w, "still failed", p.Statuses(failed), map[string]history.Status{"a0-child": history.Failed})
		world.Same(w, "runs", outage.Runs.All(), map[string]int{"charge": 3, "ship": 5})
		mustChange(p, bulk.Change{Verb: bulk.Restart}, failed)
	})
}

func TestCancelLeavesAChildToItsParent(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			id := task.ID(ctx.InstanceID() + "-child")
			if n == 0 {
				return world.Child.Call(ctx.WithoutCancel(), n, id).Await()
			}
			return world.Child.Call(ctx, n, id).Await()
		})
		p := w.Serve()
		world.StartMany(p, world.Main, "a", 3)
		untilListed(p, history.Running, 6)

		cancel := bulk.Change{Verb: bulk.Cancel}
		picked := []bulk.Run{bulk.RunOf(p.StatusOf("a0-child")), bulk.RunOf(p.StatusOf("a0"))}
		selection, err := cancel.SelectAmong(w.Ctx(), p.Hub, picked)
		w.OK(err)
		world.Same(w, "picked", len(selection.Targets), 1)
		world.Same(w, "left out", selection.LeftOut[0].ID, "a0-child")

		mustChange(p, cancel, tracking.Query{IDPrefix: "a2-child"}, "a2-child")
		w.Until("its parent has ended", func() bool { return p.StatusOf("a2").Status.Finished() })
		mustChange(p, cancel, tracking.Query{}, "a0", "a1")
		p.UntilStatus("a1-child", history.Canceled)
		world.Same(w, "the shielded child is canceled", p.StatusOf("a0-child").CancelRequested, false)
	})
}

func TestRestartKeepsTheOldRunsAndIsDoneOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		outage := w.RegisterOutage("ship")
		world.Main.Register(w.Registry, chargeAndShip)
		p := w.Serve()
		long := strings.Repeat("é", limit.NameChars)
		if w.IsAzure() {
			long = strings.Repeat("e", limit.NameChars)
		}
		world.Start(p, world.Main, "a", 0)
		world.Start(p, world.Main, long, 1)
		untilListed(p, history.Failed, 2)
		outage.SetDown("")

		restart := bulk.Change{Verb: bulk.Restart}
		w.ErrorIs(applyToAll(p, restart, tracking.Query{Name: "Main"}, "").err, taskhub.ErrInvalid, "which statuses")
		mustChange(p, restart, failed, "a", long)
		untilListed(p, history.Completed, 2)
		newID := bulk.RestartID(bulk.RunOf(p.StatusOf("a")))
		world.Same(w, "the new run", p.StatusOf(newID).Status, history.Completed)

		replace := bulk.Change{Verb: bulk.Restart, Replace: true}
		mustChange(p, restart, failed)
		for _, second := range []bulk.Change{replace, {Verb: bulk.Rewind}} {
			dryRun := bulk.Pass{DryRun: true, OnChanged: func(_, _ string) {}}
			counted, err := second.ApplyToAll(w.Ctx(), p.Hub, failed, dryRun)
			w.OK(err)
			world.Same(w, "count of a dry run", counted, 0)
			selection, err := second.SelectMatches(w.Ctx(), p.Hub, failed, 10)
			w.OK(err)
			world.Same(w, "left out", len(selection.LeftOut), 2)

			again := applyToAll(p, second, failed, "")
			w.ErrorIs(again.err, bulk.ErrIncomplete, "2 instances could not be "+second.Verb.Done)
			w.Mentions(again.refused["a"], "restarted already", newID)
		}
		world.Same(w, "charges", outage.Runs.All()["charge"], 4)

		_, err := p.PurgeAll(w.Ctx(), tracking.Query{Statuses: []history.Status{history.Completed}}, nil)
		w.OK(err)
		w.Mentions(applyToAll(p, replace, failed, "").refused["a"], "restarted already", newID)
	})
}

func TestInstanceThatWasRepairedAloneIsNotRepairedAgain(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		outage := w.RegisterOutage("ship")
		world.Main.Register(w.Registry, chargeAndShip)
		p := w.Serve()
		for n, id := range []string{"restarted", "copied", "untouched"} {
			world.Start(p, world.Main, id, n)
		}
		untilListed(p, history.Failed, 3)
		outage.SetDown("")
		w.OK(p.Restart(w.Ctx(), "restarted", &taskhub.RestartOptions{ID: "second-try"}))
		w.OK(p.Reset(w.Ctx(), "copied", 1, &taskhub.ResetOptions{ID: "copy"}))
		untilListed(p, history.Completed, 2)

		result := applyToAll(p, bulk.Change{Verb: bulk.Rewind}, failed, "")
		world.Same(w, "rewound", result.changed, []string{"untouched"})
		w.Mentions(result.refused["restarted"], `"second-try"`)
		w.Mentions(result.refused["copied"], `"copy"`)
		untilListed(p, history.Completed, 3)
	})
}

func TestRewindOfAParentStopsAtAChildThatWasRestarted(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		outage := w.RegisterOutage("ship")
		world.Child.Register(w.Registry, chargeAndShip)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Child.Call(ctx, n, task.ID("child")).Await()
		})
		p := w.Serve()
		world.Start(p, world.Main, "parent", 0)
		untilListed(p, history.Failed, 2)
		outage.SetDown("")
		w.OK(p.Restart(w.Ctx(), "child", &taskhub.RestartOptions{ID: "second-try"}))

		result := applyToAll(p, bulk.Change{Verb: bulk.Rewind}, failed, "")
		w.Mentions(result.refused["parent"], `restarted as "second-try"`)
		mustChange(p, bulk.Change{Verb: bulk.Rewind, Force: true}, failed, "parent")
		untilListed(p, history.Completed, 3)
	})
}

func TestRewindAndRestartAtOnceNeverBothTakeARun(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		outage := w.RegisterOutage("ship")
		world.Main.Register(w.Registry, chargeAndShip)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		untilListed(p, history.Failed, 1)
		outage.SetDown("")

		// The restart has made all its checks, and is about to start the new instance.
		var rewind pass
		var once sync.Once
		restarter := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Commit" {
				once.Do(func() { rewind = applyToAll(p, bulk.Change{Verb: bulk.Rewind}, failed, "") })
			}
			return do()
		})
		mustChange(restarter, bulk.Change{Verb: bulk.Restart}, failed, "a")
		w.Mentions(rewind.refused["a"], "somebody else")
		isClaim := func(name string) bool { return strings.Contains(name, "claim-") }
		world.Same(w, "a claim is left", slices.ContainsFunc(w.BlobNames(), isClaim), false)
	})
}

func TestRepairThatIsSentAgainCountsAsDone(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterOutage("ship")
		world.Main.Register(w.Registry, chargeAndShip)
		p := w.Serve()
		changes := []bulk.Change{{Verb: bulk.Rewind}, {Verb: bulk.Restart}, {Verb: bulk.Restart, Replace: true}}
		for i, change := range changes {
			id := fmt.Sprint("run-", i)
			world.Start(p, world.Main, id, i)
			p.UntilStatus(id, history.Failed)
			runs := []bulk.Run{bulk.RunOf(p.StatusOf(id))}
			for _, want := range []bulk.State{bulk.Changed, bulk.InEffect} {
				outcomes, err := change.Apply(w.Ctx(), p.Hub, runs, failed)
				w.OK(err)
				world.Same(w, "outcome for "+id, outcomes[0].State, want)
			}
		}
	})
}

func TestOnlyConfirmedInstancesAreChanged(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "confirmed", 0)
		world.Start(p, world.Main, "late", 0)
		untilListed(p, history.Running, 2)
		change := func(verb *bulk.Verb) {
			var changed []string
			_, err := bulk.Change{Verb: verb}.ApplyToAll(w.Ctx(), p.Hub, tracking.Query{}, bulk.Pass{
				Confirmed: map[string]bool{"confirmed": true},
				OnChanged: func(id, _ string) { changed = append(changed, id) },
			})
			w.OK(err)
			world.Same(w, verb.Done, changed, []string{"confirmed"})
		}
		change(bulk.Suspend)
		change(bulk.Terminate)
		w.OK(p.Terminate(w.Ctx(), "late", "", nil))
		untilListed(p, history.Terminated, 2)
		change(bulk.Purge)
	})
}

func TestPassThatIsResumedRestartsNothingTwice(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const n = 130
		outage := w.RegisterOutage("ship")
		world.Main.Register(w.Registry, chargeAndShip)
		p := w.Serve()
		world.StartMany(p, world.Main, "a", n)
		untilListed(p, history.Failed, n)

		var reads atomic.Int64
		client := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Head" && reads.Add(1)%150 == 0 {
				return world.ErrInjected
			}
			return do()
		})
		stops := 0
		for token := ""; ; stops++ {
			result := applyToAll(client, bulk.Change{Verb: bulk.Restart, Replace: true}, failed, token)
			time.Sleep(time.Second)
			untilListed(p, history.Failed, n) // Those that were restarted match again.
			stopped, isStopped := errors.AsType[*taskhub.Interrupted](result.err)
			if !isStopped {
				w.OK(result.err)
				break
			}
			token = stopped.Token
		}
		world.Same(w, "it was interrupted", stops > 0, true)
		world.Same(w, "charges", outage.Runs.All()["charge"], 2*n)
	})
}

func TestConfirmedRunsAreJudgedAgain(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.StartMany(p, world.Main, "a", 5)
		untilListed(p, history.Running, 5)
		running := tracking.Query{Statuses: []history.Status{history.Running}}
		terminate := bulk.Change{Verb: bulk.Terminate}
		_, err := terminate.SelectMatches(w.Ctx(), p.Hub, running, 4)
		w.ErrorIs(err, bulk.ErrTooMany)
		selection, err := terminate.SelectMatches(w.Ctx(), p.Hub, running, 5)
		w.OK(err)

		world.Raise(p, "a0", world.Number, 1)
		w.OK(p.Suspend(w.Ctx(), "a1", "", nil))
		w.OK(p.Terminate(w.Ctx(), "a2", "", nil))
		w.OK(p.Terminate(w.Ctx(), "a3", "", nil))
		untilListed(p, history.Running, 1)
		w.OK(p.Restart(w.Ctx(), "a3", nil))
		world.Start(p, world.Main, "later", 0)

		var runs []bulk.Run
		for _, target := range selection.Targets {
			runs = append(runs, target.Run)
		}
		outcomes, err := terminate.Apply(w.Ctx(), p.Hub, runs, running)
		w.OK(err)
		got := map[string]string{}
		for _, o := range outcomes {
			got[o.ID] = fmt.Sprint(o.State, o.Why)
		}
		world.Same(w, "outcomes", got, map[string]string{
			"a0": fmt.Sprint(bulk.MovedOn, "it is completed"),
			"a1": fmt.Sprint(bulk.MovedOn, "it no longer matches the filter"),
			"a2": fmt.Sprint(bulk.InEffect),
			"a3": fmt.Sprint(bulk.MovedOn, "it has been restarted or replaced meanwhile"),
			"a4": fmt.Sprint(bulk.Changed),
		})
		untilListed(p, history.Terminated, 2)
		untilListed(p, history.Running, 2)
	})
}

func TestStoppedRewindsGoOnOnlyByForce(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		outage := w.RegisterOutage("ship")
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			_, err := chargeAndShip(ctx, n)
			if err != nil {
				_, _ = world.Echoes(ctx, "alert")
			}
			return n, err
		})
		p := w.Serve()
		world.StartMany(p, world.Main, "a", 2)
		world.Start(p, world.Child, "unknown", 0)
		untilListed(p, history.Failed, 2)
		outage.SetDown("")
		mustChange(p, bulk.Change{Verb: bulk.Rewind}, failed, "a0", "a1")
		stalled := tracking.Query{Stalled: true}
		w.Until("all are stalled", func() bool { return len(p.Statuses(stalled)) == 3 })

		unforced := applyToAll(p, bulk.Change{Verb: bulk.Rewind}, stalled, "")
		w.ErrorIs(unforced.err, bulk.ErrIncomplete, "only a forced one goes on")
		world.Same(w, "refused", len(unforced.refused), 2)
		mustChange(p, bulk.Change{Verb: bulk.Rewind, Force: true}, stalled, "a0", "a1")
		untilListed(p, history.Completed, 2)
	})
}

func TestVerbRefusesAFilterThatSelectsNothingForIt(t *testing.T) {
	for _, c := range []struct {
		q    tracking.Query
		want string
	}{
		{tracking.Query{}, "suspend resume rewind cancel terminate purge"},
		{failed, "rewind restart purge"},
		{tracking.Query{Cause: "failed-0123456789ab"}, "rewind restart purge"},
		{tracking.Query{Stalled: true}, "suspend resume rewind cancel terminate"},
		{tracking.Query{Statuses: []history.Status{history.Running}}, "suspend cancel terminate"},
	} {
		var taken []string
		for _, verb := range bulk.Verbs {
			if _, err := verb.Narrow(c.q); err == nil {
				taken = append(taken, verb.Name)
			}
		}
		world.Same(t, fmt.Sprintf("verbs for %+v", c.q), strings.Join(taken, " "), c.want)
	}
}
