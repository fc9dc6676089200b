package flow

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func underLimit(priority int) taskhub.StartOptions {
	return taskhub.StartOptions{Limit: PerTenant.Key("acme"), Priority: priority}
}

func TestInstancesArePendingUntilTheyHaveAPlace(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		for i, id := range []string{"a", "b", "c"} {
			startSession(p, id, underLimit(0))
			untilUse(p, 1, i)
		}
		startSession(p, "urgent", underLimit(1))
		p.UntilWaits("c", `a place under limit PerTenant, key "acme", with 2 ahead (a holds a place)`)
		world.Same(w, "status", p.StatusOf("c").Status, history.Pending)
		p.CheckHealthy()

		// An event that comes early waits with its instance.
		for _, id := range []string{"c", "b", "urgent", "a"} {
			world.Raise(p, id, world.Number, 7)
		}
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, Session, "c")), 7)
		world.Same(w, "order", m.order(), "a urgent b c")
		checkAtRest(p)
	})
}

// The instances lie in different partitions, and no worker runs while they are started.
func TestStartsOfOneClientRunInOrder(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Client()
		names := strings.Fields("k c x a t m b z")
		var last *taskhub.Run[int]
		for _, id := range names {
			last = startSession(p, id, underLimit(0))
			world.Raise(p, id, world.Number, 1)
		}
		p.Work()
		world.Result(w, last)
		world.Same(w, "order", m.order(), strings.Join(names, " "))
	})
}

func TestChildrenRunInTheOrderOfTheirCalls(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			var children []*task.Future[int]
			for _, j := range jobs(n, job{Key: "none", Seconds: 1}) {
				children = append(children, Caller.Call(ctx, []job{j}, PerTenant.Key("acme")))
			}
			done, err := task.All(children...)
			return len(done), err
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "parent", 6)
		p.UntilWaits("parent", "which waits for a place under limit PerTenant")
		world.Result(w, run)
		world.Same(w, "order", m.order(), "0 1 2 3 4 5")
		world.Same(w, "most at once", m.peaks()["none"], 1)
		checkAtRest(p)
	})
}

func TestDescendantsBorrowThePlaceOfAnAncestor(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		key := PerTenant.Key("acme")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := world.WaitOnce(ctx, 0); err != nil {
				return 0, err
			}
			own := Work.Call(ctx, job{Name: "own", Key: "acme", Seconds: 1}, key)
			done, err := world.Child.Call(ctx, 0).Await()
			_, ownErr := own.Await()
			return done, errors.Join(err, ownErr)
		})
		world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			return Caller.Call(ctx, jobs(3, job{Name: "deep", Key: "acme", Seconds: 1}), key).Await()
		})
		p := w.Serve()
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{ID: "top", Limit: key})
		w.OK(err)
		untilUse(p, 1, 0)
		stranger := world.Start(p, Caller, "stranger", []job{{Name: "stranger", Key: "acme"}})
		untilUse(p, 1, 1)

		world.Raise(p, "top", world.Number, 0)
		m.untilBegun(w, 2)
		world.Same(w, "places in use while the one is lent", useOf(p).InUse, 1)
		world.Same(w, "calls done", world.Result(w, run)+world.Result(w, stranger), 4)
		world.Same(w, "order", m.order(), "own deep0 deep1 deep2 stranger")
		world.Same(w, "most at once", m.peaks()["acme"], 1)
		checkAtRest(p)
	})
}

func TestDescendantBorrowsFromAnEarlierAncestorOnceItsParentHasEnded(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		key := PerTenant.Key("acme")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			world.Child.Call(ctx, 0, key)
			return world.WaitOnce(ctx, 0)
		})
		world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for _, j := range jobs(3, job{Key: "none", Seconds: 2}) {
				Caller.Call(ctx.WithoutCancel(), []job{j}, key)
			}
			return 0, nil
		})
		_, err := taskhub.Start(w.Ctx(), w.Serve().Hub, world.Main, 0, &taskhub.StartOptions{Limit: key})
		w.OK(err)
		m.untilBegun(w, 3)
		world.Same(w, "most at once", m.peaks()["none"], 1)
	})
}

func TestInstanceKeepsItsPlaceWhenItContinuesAsNew(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		world.Main.Register(w.Registry, func(ctx *task.Context, rounds int) (int, error) {
			_, err := Work.Call(ctx, job{Name: "round", Key: "none", Seconds: 2}).Await()
			if err != nil || rounds == 1 {
				return 0, err
			}
			return world.Main.ContinueAsNew(ctx, rounds-1)
		})
		p := w.Serve()
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 3, new(underLimit(0)))
		w.OK(err)
		m.untilBegun(w, 1)
		startSession(p, "next", underLimit(0))
		m.untilBegun(w, 4)
		world.Same(w, "order", m.order(), "round round round next")
	})
}

func TestDelayedStartTakesNoPlaceBeforeItsTime(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		later := underLimit(0)
		later.At = time.Now().Add(10 * time.Second)
		startSession(p, "later", later)
		startSession(p, "now", underLimit(0))
		p.UntilWaits("later", "a place under limit")
		world.Raise(p, "now", world.Number, 0)
		m.untilBegun(w, 2)
		world.Same(w, "order", m.order(), "now later")
	})
}

func TestRateCountsTheStartsOfInstances(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		bound := task.Bound{Rate: 2, Per: 5 * time.Second}
		m := register(w, bound)
		p := w.Serve()
		for i := range 6 {
			startSession(p, fmt.Sprint(i), underLimit(0))
		}
		m.untilBegun(w, 6)
		bound.Per -= time.Second // An instance begins a moment after it has its place.
		checkRate(w, m.beginnings(), bound)
		untilUse(p, 0, 0) // They are all live, and a rate does not count those.
	})
}

func TestRewoundAndRestartedInstancesWaitAgain(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		outage := w.RegisterOutage("down")
		world.Text.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			return world.Echoes(ctx, in)
		})
		p := w.Serve()
		o := underLimit(3)
		o.ID = "failed"
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, "down", &o)
		w.OK(err)
		w.Mentions(world.Failure(w, run).Error(), "down")
		outage.SetDown("")

		for i, again := range []func() error{
			func() error { return p.Rewind(w.Ctx(), "failed", "", nil) },
			func() error { return p.Restart(w.Ctx(), "failed", nil) },
		} {
			holder := fmt.Sprint("holder", i)
			startSession(p, holder, underLimit(0))
			p.UntilWaits(holder, "event Number")
			w.OK(again())
			p.UntilWaits("failed", "a place under limit")
			world.Same(w, "priority", p.StatusOf("failed").Priority, 3)
			world.Raise(p, holder, world.Number, 0)
			p.UntilStatus("failed", history.Completed)
			checkAtRest(p)
		}
	})
}
