package test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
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

// deployOrders makes a new registry that passes an order of type T through each kind of step. Each result is the order as its code saw it.
func deployOrders[T any](w *world) {
	w.reg = task.NewRegistry()
	see := func(order T) (string, error) { return fmt.Sprint(order), nil }
	task.Orchestration[T, string]("Input").Register(w.reg, func(_ *task.Context, order T) (string, error) { return see(order) })
	task.Orchestration[int, string]("Event").Register(w.reg, func(ctx *task.Context, _ int) (string, error) {
		order, _ := task.Event[T]("Order").Wait(ctx).Await()
		return see(order)
	})
	task.Orchestration[int, string]("Result").Register(w.reg, func(ctx *task.Context, _ int) (string, error) {
		order, _ := task.Activity[int, T]("Fetch").Call(ctx, 0).Await()
		return see(order)
	})
	task.Activity[T, string]("See").Register(w.reg, func(_ context.Context, order T) (string, error) { return see(order) })
	task.Operation[string, T, string]("See").Register(w.reg, Journal, func(_ *task.EntityContext, seen *string, order T) (string, error) {
		*seen += fmt.Sprint(order)
		return "", nil
	})
	task.Operation[T, int, int]("Touch").Register(w.reg, "Order", func(*task.EntityContext, *T, int) (int, error) { return 0, nil })
}

// oldCodeStallsOn has new code write an order in every place, and old code meet it.
func oldCodeStallsOn[T comparable](w *world, order T) {
	const Caller = task.Orchestration[int, string]("Caller")
	stored := task.Entity[T]("Order").Key("k")
	// These stand for what newer workers have done.
	newer := func() {
		task.Activity[int, T]("Fetch").Register(w.reg, func(context.Context, int) (T, error) { return order, nil })
		task.Operation[T, T, int]("Put").Register(w.reg, "Order", func(_ *task.EntityContext, state *T, v T) (int, error) { *state = v; return 0, nil })
		Caller.Register(w.reg, func(ctx *task.Context, _ int) (string, error) {
			return task.Activity[T, string]("See").Call(ctx, order).Await()
		})
	}
	deployOrders[oldOrder](w)
	newer()
	w.unhurried()
	p := w.serve()
	start(p, task.Orchestration[T, string]("Input"), "input", order)
	start(p, task.Orchestration[int, string]("Event"), "event", 0)
	raise(p, "event", "Order", order)
	start(p, task.Orchestration[int, string]("Result"), "result", 0)
	start(p, Caller, "activity", 0)
	signal(p, task.Operation[string, T, string]("See"), Journal.Key("k"), order)
	signal(p, task.Operation[T, T, int]("Put"), stored, order)
	signal(p, task.Operation[T, int, int]("Touch"), stored, 0)
	for _, id := range []string{"input", "event", "result", "activity", string(Journal.Key("k")), string(stored)} {
		w.mentions(p.stalled(id), "cannot be read", "oldOrder", "deploy code that can")
	}
	p.stop()

	deployOrders[T](w)
	newer()
	p = w.serve()
	for id, name := range map[string]task.Orchestration[int, string]{"input": "Input", "event": "Event", "result": "Result", "activity": Caller} {
		same(w, "result of "+id, result(w, taskhub.Find(p.Hub, name, id)), fmt.Sprint(order))
	}
	p.quiet()
	same(w, "what the operation saw", state(p, Journal.Key("k")), fmt.Sprint(order))
	same(w, "state", state(p, stored), order)
	same(w, "dead letters", len(p.deadLetters()), 0)
}

func TestOldCodeStallsOnAValueOfAWiderType(t *testing.T) {
	onEach(t, func(w *world) { oldCodeStallsOn(w, widerOrder{2.5}) })
}

func TestOldCodeStallsOnAFieldThatItWouldDrop(t *testing.T) {
	onEach(t, func(w *world) { oldCodeStallsOn(w, largerOrder{2, "EUR"}) })
}

func TestEntityWaitsForAnOperationThatNewerCodeCalls(t *testing.T) {
	onEach(t, func(w *world) {
		const Newer = task.Operation[int, int, int]("Newer")
		registerEntities(w.reg)
		k := Counter.Key("k")
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			results, err := task.All(Add.Call(ctx, k, 1), Newer.Call(ctx, k, 0), Add.Call(ctx, k, 1))
			return results[2], err
		})
		p := w.serve()
		run := start(p, Main, "a", 0)
		w.until("the entity stalls", func() bool { return state(p, k) == 1 && p.status(string(k)).Stalled != "" })
		w.mentions(p.stalled(string(k)), `no operation "Newer"`)
		Newer.Register(w.reg, Counter, func(_ *task.EntityContext, count *int, _ int) (int, error) { *count *= 10; return 0, nil })
		same(w, "result", result(w, run), 11)
	})
}

func TestRollbackStallsOnWhatNewerCodeHasPlayed(t *testing.T) {
	onEach(t, func(w *world) {
		deploy := func(patch func(*task.Context) bool) *process {
			w.reg = task.NewRegistry()
			Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
				discount := patch(ctx)
				_, _ = waitOnce(ctx, 0)
				return fmt.Sprint(discount), nil
			})
			return w.serve()
		}
		p := deploy(func(ctx *task.Context) bool { return ctx.Patched("discount") })
		start(p, Text, "patched", "")
		p.untilWaits("patched", "event Number")
		p.stop()

		p = deploy(func(*task.Context) bool { return false })
		raise(p, "patched", Number, 0)
		w.mentions(p.stalled("patched"), `patch "discount"`, "RetirePatch")
		p.stop()

		p = deploy(func(ctx *task.Context) bool { ctx.RetirePatch("discount"); return true })
		same(w, "result", result(w, taskhub.Find(p.Hub, Text, "patched")), "true")
		start(p, Text, "retired", "")
		p.untilWaits("retired", "event Number")
		p.stop()

		p = deploy(func(*task.Context) bool { return true })
		raise(p, "retired", Number, 0)
		same(w, "result", result(w, taskhub.Find(p.Hub, Text, "retired")), "true")
	})
}

func TestEventThatPeopleMistypeNeverPassesForAnAnswer(t *testing.T) {
	onEach(t, func(w *world) {
		const Approved, Typed = task.Event[bool]("Approved"), task.Event[history.Payload]("Approved")
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			yes, err := Approved.Wait(ctx, task.Timeout(time.Minute)).Await()
			_, _ = waitOnce(ctx, 0)
			return fmt.Sprint(yes, err), nil
		})
		w.worker.CacheSize = -1 // so that what was passed over is replayed
		w.unhurried()
		p := w.serve()
		corrected, abandoned := start(p, Text, "corrected", ""), start(p, Text, "abandoned", "")
		for _, id := range []string{"corrected", "abandoned"} {
			for _, nothing := range []history.Payload{{}, history.TextPayload("null"), history.TextPayload("")} {
				raise(p, id, Typed, nothing)
			}
			w.until("all three are unread", func() bool { return p.status(id).Unread["Approved"] == 3 })
			w.mentions(p.waits(id), "event Approved")
			raise(p, id, Typed, history.TextPayload(`"yes"`))
			w.mentions(p.stalled(id), "event Approved", "raise it again")
			raise(p, id, Number, 0)
		}
		raise(p, "corrected", Typed, history.TextPayload("true"))
		same(w, "result", result(w, corrected), "true <nil>")
		same(w, "result", result(w, abandoned), "false event Approved: Timeout")
	})
}

func TestPeopleMaySendMoreFieldsThanTheCodeReads(t *testing.T) {
	onEach(t, func(w *world) {
		deployOrders[oldOrder](w)
		run := start(w.serve(), task.Orchestration[history.Payload, string]("Input"), "a", history.TextPayload(`{"Amount":2,"Note":"hi"}`))
		same(w, "result", result(w, run), "{2}")
	})
}
