package session_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const generatedID = ""

func onAtomic(t *testing.T, test func(*world.World)) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), test)
}

func kindsOf(p *world.Process, id string) (kinds []history.Kind) {
	for e, err := range p.History(p.World.Ctx(), id, nil) {
		p.World.OK(err)
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

func TestStartUnderAGeneratedIDSharesTheCommitOfItsFirstEpisode(t *testing.T) {
	onAtomic(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, doubleThrice)
		p := serveSettled(w)
		calls := countCalls(p)
		offered := world.Start(p, world.Main, generatedID, 1)
		world.Same(w, "result", world.Result(w, offered), 8)
		world.Same(w, "commits under a generated ID", calls.All()["Commit"], 4)

		world.Result(w, world.Start(p, world.Main, "given", 1))
		world.Same(w, "commits with those under a given ID", calls.All()["Commit"], 4+5)
		world.Same(w, "history", kindsOf(p, offered.ID()), kindsOf(p, "given"))
		p.UntilQuiet()
		p.CheckHealthy()
	})
}

// registerSlowStart registers an orchestration whose first episode takes 300 ms, and counts its beginnings.
func registerSlowStart(w *world.World) *atomic.Int64 {
	beginnings := new(atomic.Int64)
	world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
		beginnings.Add(1)
		time.Sleep(300 * time.Millisecond)
		return world.DoubleOnce(ctx, n)
	})
	return beginnings
}

func TestStartDoesNotWaitForASlowFirstEpisodeWhichStillRunsOnce(t *testing.T) {
	onAtomic(t, func(w *world.World) {
		runs := w.RegisterBasics()
		beginnings := registerSlowStart(w)
		p := serveSettled(w)
		run := world.Start(p, world.Main, generatedID, 1)
		world.Same(w, "status after the start", w.Client().StatusOf(run.ID()).Status, history.Pending)
		world.Same(w, "result", world.Result(w, run), 2)
		world.Same(w, "beginnings", beginnings.Load(), 1)
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1})
		world.Same(w, "episodes", len(p.Events(run.ID(), history.OrchestratorStarted)), 2)
		p.UntilQuiet()
		p.CheckHealthy()
	})
}

func TestTerminateDuringASlowFirstEpisodeHolds(t *testing.T) {
	onAtomic(t, func(w *world.World) {
		runs := w.RegisterBasics()
		registerSlowStart(w)
		p := serveSettled(w)
		run := world.Start(p, world.Main, generatedID, 1)
		w.OK(p.Terminate(w.Ctx(), run.ID(), "", nil))
		time.Sleep(time.Second)
		p.UntilQuiet()
		world.Same(w, "status", p.StatusOf(run.ID()).Status, history.Terminated)
		world.Same(w, "activities that have run", len(runs.All()), 0)
	})
}

func TestOfferedStartSurvivesAKillOnceItHasReturned(t *testing.T) {
	onAtomic(t, func(w *world.World) {
		w.RegisterBasics()
		registerSlowStart(w)
		p := serveSettled(w)
		run := world.Start(p, world.Main, generatedID, 1)
		p.Kill()
		world.Same(w, "result", world.Result(w, taskhub.Find(w.Serve().Hub, world.Main, run.ID())), 2)
	})
}

func TestOfferedStartTakesEffectOnceIfItsCommitFails(t *testing.T) {
	for name, lands := range map[string]bool{"before it lands": false, "after it lands": true} {
		t.Run(name, func(t *testing.T) {
			onAtomic(t, func(w *world.World) {
				runs := w.RegisterBasics()
				world.Main.Register(w.Registry, world.DoubleOnce)
				p := serveSettled(w)
				var commits atomic.Int64
				p.Intercept(func(c faulty.Call, do func() error) error {
					if c.Op != "Commit" || commits.Add(1) > 1 {
						return do()
					}
					if lands {
						w.OK(do())
					}
					return errors.New("the connection has broken")
				})
				run := world.Start(p, world.Main, generatedID, 1)
				world.Same(w, "result", world.Result(w, run), 2)
				world.Same(w, "runs", runs.All(), map[string]int{"1": 1})
				p.UntilQuiet()
			})
		})
	}
}

func TestStartFailsIfNoCommitOfItLands(t *testing.T) {
	onAtomic(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		broken := errors.New("the disk has broken")
		p := serveSettled(w).Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Commit" {
				return broken
			}
			return do()
		})
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 1, nil)
		w.ErrorIs(err, broken)
		time.Sleep(time.Second)
		world.Same(w, "activities that have run", len(runs.All()), 0)
	})
}

func TestOfferedStartThatEndsInItsFirstEpisodeGivesItsResult(t *testing.T) {
	onAtomic(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
		p := serveSettled(w)
		run := world.Start(p, world.Main, generatedID, 7)
		n, err := run.Result(w.Within(10 * time.Millisecond))
		w.OK(err)
		world.Same(w, "result", n, 7)
		world.Same(w, "whether it has ended", slices.Contains(kindsOf(p, run.ID()), history.ExecutionCompleted), true)
	})
}
