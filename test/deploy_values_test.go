package test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The two builds of a rolling deploy differ in the type of an order.
type (
	oldOrder   struct{ Amount int }
	widerOrder struct{ Amount float64 }
	// largerOrder has a field that oldOrder lacks.
	largerOrder struct {
		Amount   int
		Currency string
	}
)

// deployOrders makes a new registry that passes an order of type T through each kind of step. Each result is the order
// as its code saw it.
func deployOrders[T any](w *world.World) {
	w.Registry = task.NewRegistry()
	see := func(order T) (string, error) { return fmt.Sprint(order), nil }
	task.Orchestration[T, string]("Input").Register(w.Registry, func(_ *task.Context, order T) (string, error) {
		return see(order)
	})
	task.Orchestration[int, string]("Event").Register(w.Registry, func(ctx *task.Context, _ int) (string, error) {
		order, _ := task.Event[T]("Order").Wait(ctx).Await()
		return see(order)
	})
	task.Orchestration[int, string]("Result").Register(w.Registry, func(ctx *task.Context, _ int) (string, error) {
		order, _ := task.Activity[int, T]("Fetch").Call(ctx, 0).Await()
		return see(order)
	})
	task.Activity[T, string]("See").Register(w.Registry, func(_ context.Context, order T) (string, error) {
		return see(order)
	})
	seeOrder := task.Operation[string, T, string]("See")
	seeOrder.Register(w.Registry, world.Journal, func(_ *task.EntityContext, seen *string, order T) (string, error) {
		*seen += fmt.Sprint(order)
		return "", nil
	})
	task.Operation[T, int, int]("Touch").Register(w.Registry, "Order", func(*task.EntityContext, *T, int) (int, error) {
		return 0, nil
	})
}

// oldCodeStallsOn has new code write an order in every place, and old code meet it.
func oldCodeStallsOn[T comparable](w *world.World, order T) {
	const Caller = task.Orchestration[int, string]("Caller")
	stored := task.Entity[T]("Order").Key("k")
	// These instances stand for what newer workers have done.
	newer := func() {
		task.Activity[int, T]("Fetch").Register(w.Registry, func(context.Context, int) (T, error) { return order, nil })
		put := task.Operation[T, T, int]("Put")
		put.Register(w.Registry, "Order", func(_ *task.EntityContext, state *T, v T) (int, error) {
			*state = v
			return 0, nil
		})
		Caller.Register(w.Registry, func(ctx *task.Context, _ int) (string, error) {
			return task.Activity[T, string]("See").Call(ctx, order).Await()
		})
	}
	deployOrders[oldOrder](w)
	newer()
	w.UseLongLeases()
	p := w.Serve()
	world.Start(p, task.Orchestration[T, string]("Input"), "input", order)
	world.Start(p, task.Orchestration[int, string]("Event"), "event", 0)
	world.Raise(p, "event", "Order", order)
	world.Start(p, task.Orchestration[int, string]("Result"), "result", 0)
	world.Start(p, Caller, "activity", 0)
	world.Signal(p, task.Operation[string, T, string]("See"), world.Journal.Key("k"), order)
	world.Signal(p, task.Operation[T, T, int]("Put"), stored, order)
	world.Signal(p, task.Operation[T, int, int]("Touch"), stored, 0)
	ids := []string{"input", "event", "result", "activity", string(world.Journal.Key("k")), string(stored)}
	for _, id := range ids {
		w.Mentions(p.UntilStalled(id), "cannot be read", "oldOrder", "deploy code that can")
	}
	p.Stop()

	deployOrders[T](w)
	newer()
	p = w.Serve()
	orchestrations := map[string]task.Orchestration[int, string]{
		"input":    "Input",
		"event":    "Event",
		"result":   "Result",
		"activity": Caller,
	}
	for id, name := range orchestrations {
		world.Same(w, "result of "+id, world.Result(w, taskhub.Find(p.Hub, name, id)), fmt.Sprint(order))
	}
	p.UntilQuiet()
	world.Same(w, "what the operation saw", world.State(p, world.Journal.Key("k")), fmt.Sprint(order))
	world.Same(w, "state", world.State(p, stored), order)
	world.Same(w, "dead letters", len(p.AllDeadLetters()), 0)
}

func TestOldCodeStallsOnAValueOfAWiderType(t *testing.T) {
	world.OnEach(t, func(w *world.World) { oldCodeStallsOn(w, widerOrder{2.5}) })
}

func TestOldCodeStallsOnAFieldThatItWouldDrop(t *testing.T) {
	world.OnEach(t, func(w *world.World) { oldCodeStallsOn(w, largerOrder{2, "EUR"}) })
}

func TestEntityWaitsForAnOperationThatNewerCodeCalls(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const Newer = task.Operation[int, int, int]("Newer")
		world.RegisterEntities(w.Registry)
		k := world.Counter.Key("k")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			results, err := task.All(world.Add.Call(ctx, k, 1), Newer.Call(ctx, k, 0), world.Add.Call(ctx, k, 1))
			return results[2], err
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		w.Until("the entity stalls", func() bool {
			return world.State(p, k) == 1 && p.StatusOf(string(k)).Stalled != ""
		})
		w.Mentions(p.UntilStalled(string(k)), `no operation "Newer"`)
		Newer.Register(w.Registry, world.Counter, func(_ *task.EntityContext, count *int, _ int) (int, error) {
			*count *= 10
			return 0, nil
		})
		world.Same(w, "result", world.Result(w, run), 11)
	})
}

func TestRollbackStallsOnWhatNewerCodeHasPlayed(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		deploy := func(patch func(*task.Context) bool) *world.Process {
			w.Registry = task.NewRegistry()
			world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
				discount := patch(ctx)
				_, _ = world.WaitOnce(ctx, 0)
				return fmt.Sprint(discount), nil
			})
			return w.Serve()
		}
		p := deploy(func(ctx *task.Context) bool { return ctx.Patched("discount") })
		world.Start(p, world.Text, "patched", "")
		p.UntilWaits("patched", "event Number")
		p.Stop()

		p = deploy(func(*task.Context) bool { return false })
		world.Raise(p, "patched", world.Number, 0)
		w.Mentions(p.UntilStalled("patched"), `patch "discount"`, "RetirePatch")
		p.Stop()

		p = deploy(func(ctx *task.Context) bool { ctx.RetirePatch("discount"); return true })
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Text, "patched")), "true")
		world.Start(p, world.Text, "retired", "")
		p.UntilWaits("retired", "event Number")
		p.Stop()

		p = deploy(func(*task.Context) bool { return true })
		world.Raise(p, "retired", world.Number, 0)
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Text, "retired")), "true")
	})
}

func TestEventThatPeopleMistypeNeverPassesForAnAnswer(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const Approved, Typed = task.Event[bool]("Approved"), task.Event[history.Payload]("Approved")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			yes, err := Approved.Wait(ctx, task.Timeout(time.Minute)).Await()
			_, _ = world.WaitOnce(ctx, 0)
			return fmt.Sprint(yes, err), nil
		})
		w.WorkerOptions.CacheSize = -1 // so that what was passed over is replayed
		w.UseLongLeases()
		p := w.Serve()
		corrected, abandoned := world.Start(p, world.Text, "corrected", ""), world.Start(p, world.Text, "abandoned", "")
		for _, id := range []string{"corrected", "abandoned"} {
			for _, nothing := range []history.Payload{{}, history.TextPayload("null"), history.TextPayload("")} {
				world.Raise(p, id, Typed, nothing)
			}
			w.Until("all three are unread", func() bool { return p.StatusOf(id).Unread["Approved"] == 3 })
			w.Mentions(p.Waits(id), "event Approved")
			world.Raise(p, id, Typed, history.TextPayload(`"yes"`))
			w.Mentions(p.UntilStalled(id), "event Approved", "raise it again")
			world.Raise(p, id, world.Number, 0)
		}
		world.Raise(p, "corrected", Typed, history.TextPayload("true"))
		world.Same(w, "result", world.Result(w, corrected), "true <nil>")
		world.Same(w, "result", world.Result(w, abandoned), "false event Approved: Timeout")
	})
}

func TestPeopleMaySendMoreFieldsThanTheCodeReads(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		deployOrders[oldOrder](w)
		order := history.TextPayload(`{"Amount":2,"Note":"hi"}`)
		run := world.Start(w.Serve(), task.Orchestration[history.Payload, string]("Input"), "a", order)
		world.Same(w, "result", world.Result(w, run), "{2}")
	})
}
