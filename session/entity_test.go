package session_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestEntityLivesFromItsFirstSignalToItsPurge(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		w.Options.LargePayloadBytes = 1500
		p, a, large := w.Client(), world.Journal.Key("a@/ é"), strings.Repeat("x", 2000)
		world.Signal(p, world.Append, a, large)
		for range 2 {
			w.OK(taskhub.Signal(w.Ctx(), p.Hub, world.Append, a, "k", &taskhub.SignalOptions{Key: "once"}))
		}
		inThreeSeconds := &taskhub.SignalOptions{At: time.Now().Add(3 * time.Second)}
		w.OK(taskhub.Signal(w.Ctx(), p.Hub, world.Append, a, "late", inThreeSeconds))
		world.Signal(p, task.Operation[string, string, int]("APPEND"), task.Entity[string]("JOURNAL").Key("b"), "b")
		world.Signal(p, world.Add, world.Counter.Key("a"), 1)
		p.Work()
		time.Sleep(2 * time.Second)
		world.Same(w, "length before the late signal", len(world.State(p, a)), 2001)
		p.UntilQuiet()
		world.Same(w, "end of the state", world.State(p, a)[2001:], "late")

		var keys []string
		for e, err := range taskhub.ListEntities(w.Ctx(), p.Hub, world.Journal, nil) {
			w.OK(err)
			keys = append(keys, fmt.Sprint(e.ID.Key(), len(e.State)))
		}
		world.Same(w, "entities", keys, []string{"a@/ é2005", "b1"})
		world.Same(w, "orchestrations", p.Statuses(tracking.Query{}), nil)
		w.ErrorIs(p.Purge(w.Ctx(), string(a), nil), taskhub.ErrLive)
		w.ErrorIs(p.Suspend(w.Ctx(), string(a), "", nil), taskhub.ErrInvalid, "entity")
		w.ErrorIs(taskhub.Signal(w.Ctx(), p.Hub, world.Add, "counter", 1, nil), taskhub.ErrInvalid, "a name and a key")

		w.OK(taskhub.DeleteEntity(w.Ctx(), p.Hub, a, nil))
		p.UntilQuiet()
		_, err := taskhub.GetEntity(w.Ctx(), p.Hub, a, nil)
		w.ErrorIs(err, taskhub.ErrNotFound)
		world.Signal(p, world.Append, a, "again")
		p.UntilQuiet()
		world.Same(w, "state after a delete", world.State(p, a), "again")

		w.OK(errors.Join(
			taskhub.DeleteEntity(w.Ctx(), p.Hub, a, nil),
			taskhub.DeleteEntity(w.Ctx(), p.Hub, world.Journal.Key("b"), nil),
			taskhub.DeleteEntity(w.Ctx(), p.Hub, world.Counter.Key("a"), nil),
		))
		p.UntilQuiet()
		n, err := p.PurgeAll(w.Ctx(), tracking.Query{IDPrefix: "@"}, nil)
		w.OK(err)
		world.Same(w, "purged", n, 3)
		p.CheckEmpty(string(a))
	})
}

func TestFailedOperationIsUndoneWithAllThatItSent(t *testing.T) {
	const Spread = task.Operation[int, string, int]("Spread")
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		Spread.Register(w.Registry, world.Counter, func(ctx *task.EntityContext, count *int, how string) (int, error) {
			*count += 100
			_, err := world.Child.Start(ctx, *count, task.ID(how))
			signalErr := world.Append.Signal(ctx, world.Journal.Key(ctx.Key()), how)
			err = errors.Join(err, signalErr, world.Number.Send(ctx, "a", *count))
			switch how {
			case "panic":
				panic("boom")
			case "fail":
				ctx.Delete()
				return 0, world.Negative
			}
			return *count, err
		})
		world.Child.Register(w.Registry, func(_ *task.Context, n int) (int, error) { return n, nil })
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			id := world.Counter.Key("k")
			got, err := task.All(
				world.Add.Call(ctx, id, 1),
				Spread.Call(ctx, id, "fail"),
				Spread.Call(ctx, id, "panic"),
				Spread.Call(ctx, id, "ok"),
				task.Operation[int, history.Payload, int]("Other").Call(ctx, id, history.Payload{}),
				world.Number.Wait(ctx),
			)
			namesOperation := strings.Contains(err.Error(), `no operation "Other"`)
			return fmt.Sprint(got, errors.Is(err, world.Negative), errors.Is(err, task.ErrPanic), namesOperation), nil
		})
		p := w.Serve()
		world.Same(w, "result",
			world.Result(w, world.Start(p, world.Text, "a", "")),
			"[1 0 0 101 0 101] true true true")
		p.UntilQuiet()
		world.Same(w, "journal", world.State(p, world.Journal.Key("k")), "ok")
		world.Same(w, "instances",
			p.Statuses(tracking.Query{}),
			map[string]history.Status{"a": history.Completed, "ok": history.Completed})
	})
}

func TestEntityThatCannotRunLosesNothing(t *testing.T) {
	const Double = task.Operation[int, int, int]("Double")
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			return world.Append.Call(ctx, "@other@k", "").Await()
		})
		p, id := w.Serve(), world.Counter.Key("k")
		world.Signal(p, world.Add, id, 2)
		run := world.Start(p, world.Main, "a", 0)
		w.Until("both stall", func() bool { return len(p.Statuses(tracking.Query{Stalled: true})) == 2 })
		w.Mentions(p.UntilStalled(string(id)), "entity counter is not registered on worker")
		w.Mentions(p.Waits("a"), "operation Append of @other@k", "that is stalled: entity other")
		w.OK(p.Terminate(w.Ctx(), "@other@k", "a slip", nil))
		w.ErrorIs(world.Failure(w, run), task.ErrTerminated, "a slip")

		// The signal is untyped, as a person would send it.
		world.Signal(p, task.Operation[int, history.Payload, int](Double), id, history.TextPayload("0"))
		world.RegisterEntities(w.Registry)
		p.UntilQuiet()
		world.Same(w, "state", fmt.Sprint(world.State(p, id), p.StatusOf(string(id)).Stalled), "2")
		dead := p.AllDeadLetters()
		world.Same(w, "dead letters", len(dead), 1)
		Double.Register(w.Registry, world.Counter, func(_ *task.EntityContext, count *int, _ int) (int, error) {
			*count *= 2
			return 0, nil
		})
		w.OK(p.RetryDeadLetter(w.Ctx(), dead[0].ID, nil))
		p.UntilQuiet()
		world.Same(w, "state", world.State(p, id), 4)
	})
}

func TestOperationsOfOneSenderKeepTheirOrderAndCountOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		if w.IsAzure() {
			w.Account.SetFaults(azurite.Faults{Reorder: true, Duplicate: true})
		}
		const letters = "abcdefghijklmnopqrstuvwxyz"
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			for _, r := range letters[13*n:][:13] {
				if err := world.Append.Signal(ctx, world.Journal.Key("k"), string(r)); err != nil {
					return 0, err
				}
			}
			if n == 0 {
				return world.Main.ContinueAsNew(ctx, 1)
			}
			return world.Append.Call(ctx, world.Journal.Key("k"), ".").Await()
		})
		p := w.Serve()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 0)), 27)
		p.UntilQuiet()
		world.Same(w, "journal", world.State(p, world.Journal.Key("k")), letters+".")
	})
}

func TestEntityLosesNoOperationWhileWorkersComeAndGo(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		client, p, id, n := w.Client(), w.Serve(), world.Counter.Key("k"), w.Scaled(5000)
		for i := 1; i <= n; i++ {
			world.Signal(client, world.Add, id, 1)
			if i%(n/4) == 0 {
				next := w.Serve()
				time.Sleep(10 * time.Millisecond)
				if i%(n/2) == 0 {
					p.Stop()
				} else {
					p.Kill()
				}
				p = next
			}
		}
		client.UntilQuiet()
		world.Same(w, "count", world.State(client, id), n)
	})
}

func TestTransfersKeepTheTotalWhileWorkersAreKilled(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		world.Transfer.Register(w.Registry, world.RunTransfer)
		client, a, b := w.Client(), w.Serve(), w.Serve()
		n := w.Scaled(200)
		if w.IsAzure() {
			n /= 12
		}
		n = max(n, 10)
		audit := world.OpenAccounts(client, n)
		for _, done := range []int{1, n / 2} {
			w.Until("some are done", func() bool {
				return len(client.Statuses(tracking.Query{Statuses: []history.Status{history.Completed}})) >= done
			})
			a.Kill()
			a, b = b, w.Serve()
		}
		audit()
	})
}

func TestLocksEndHoweverTheirHolderDoes(t *testing.T) {
	const Holder = task.Orchestration[string, int]("Holder")
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		a, b := world.Counter.Key("a"), world.Counter.Key("b")
		Holder.Register(w.Registry, func(ctx *task.Context, how string) (int, error) {
			if how == "continued" {
				return 0, nil
			}
			if _, err := task.Lock(ctx, b, a); err != nil {
				return 0, err
			}
			if _, err := world.Number.Wait(ctx).Await(); err != nil || how == "return" {
				return 0, err
			} else if how == "continue" {
				return Holder.ContinueAsNew(ctx, "continued")
			}
			panic("boom")
		})
		p := w.Serve()
		end := func(id string) {
			switch how, _, _ := strings.Cut(id, " "); how {
			case "terminate":
				w.OK(p.Terminate(w.Ctx(), id, "", nil))
			case "cancel":
				w.OK(p.Cancel(w.Ctx(), id, "", nil))
			default:
				world.Raise(p, id, world.Number, 0)
			}
			_, err := p.Wait(w.Ctx(), id, nil)
			w.OK(err)
		}
		for i, how := range []string{"terminate", "cancel", "return", "continue", "panic"} {
			world.Start(p, Holder, how, how)
			p.UntilWaits(how, "event Number")
			world.Signal(p, world.Add, b, 1)
			if i < 2 {
				world.Start(p, Holder, how+" the waiter", "")
				p.UntilWaits(how+" the waiter", "the lock on @counter@a, which "+how+" holds")
				end(how + " the waiter")
			}
			p.UntilQuiet()
			world.Same(w, "count under the lock", world.State(p, b), i)
			world.Same(w, "what the entity waits for", p.Waits(string(b)), "["+how+" to unlock it]")
			end(how)
			p.UntilQuiet()
			world.Same(w, "count after "+how, world.State(p, b), i+1)
			world.Same(w, "status of an entity that was only locked", p.StatusOf(string(a)).Status, history.Completed)
		}
	})
}

func TestTerminatedEntityTellsItsHolderAndKeepsItsSignals(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		k := world.Counter.Key("k")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, _ = task.Lock(ctx, k)
			_, _ = world.WaitOnce(ctx, 0)
			return world.Add.Call(ctx, k, 1).Await()
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		p.UntilWaits("a", "event Number")
		world.Signal(p, world.Add, k, 7)
		p.UntilQuiet()
		w.OK(p.Terminate(w.Ctx(), string(k), "stuck", nil))
		p.UntilQuiet()
		world.Raise(p, "a", world.Number, 0)
		w.ErrorIs(world.Failure(w, run), task.ErrLockBroken)
		world.Signal(p, world.Add, k, -1)
		p.UntilQuiet()

		var reasons string
		for _, dead := range p.AllDeadLetters() {
			reasons += dead.Reason
			if strings.Contains(dead.Reason, "stuck") {
				w.OK(p.RetryDeadLetter(w.Ctx(), dead.ID, nil))
			}
		}
		w.Mentions(reasons, "terminated: stuck", "failed: Negative")
		p.UntilQuiet()
		world.Same(w, "count", world.State(p, k), 7)
	})
}

func TestSignalThatSucceedsOnItsSecondDeliveryIsNoDeadLetter(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		var tries atomic.Int32
		world.Add.Register(w.Registry, world.Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
			*count += n
			nth := tries.Add(1)
			if nth == 1 {
				return 0, world.Negative
			}
			return 0, nil
		})
		p := w.Client()
		p.Intercept(func(call faulty.Call, do func() error) error {
			if call.Change != nil && tries.Load() == 1 {
				tries.Add(1)
				return world.ErrInjected
			}
			return do()
		})
		world.Signal(p, world.Add, world.Counter.Key("k"), 5)
		p.Work().UntilQuiet()
		world.Same(w, "count and dead letters",
			[]int{world.State(p, world.Counter.Key("k")), len(p.AllDeadLetters())},
			[]int{5, 0})
	})
}

func TestOperationsKeepTheirOrderPastAFullInbox(t *testing.T) {
	const Next, n = task.Operation[int, int, int]("Next"), 10_010
	if world.RaceDetector {
		// The test takes too long under the race detector.
		return
	}
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		k := world.Counter.Key("k")
		Next.Register(w.Registry, world.Counter, func(_ *task.EntityContext, last *int, n int) (int, error) {
			if n == *last+1 {
				*last = n
			}
			return *last, nil
		})
		world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, _ = task.Lock(ctx, k)
			return 0, ctx.Sleep(20 * time.Second)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for i := range n {
				_ = Next.Signal(ctx, k, i+1)
			}
			// After this the inbox has room again, while some operations are still hidden.
			_ = ctx.Sleep(19500 * time.Millisecond)
			return Next.Call(ctx, k, n+1).Await()
		})
		p := w.Serve()
		world.Start(p, world.Child, "holder", 0)
		time.Sleep(time.Second)
		world.Same(w, "operations in order", world.Result(w, world.Start(p, world.Main, "a", 0)), n+1)
	})
}

func TestBusyEntitiesAndOrchestrationsDoNotStarveEachOther(t *testing.T) {
	const Slow = task.Operation[int, int, int]("Slow")
	for _, b := range world.Only(world.SQLite, world.Memory) {
		b.Run(t, func(w *world.World) {
			var running, most atomic.Int32
			Slow.Register(w.Registry, world.Counter, func(ctx *task.EntityContext, count *int, _ int) (int, error) {
				defer running.Add(-1)
				most.Store(max(most.Load(), running.Add(1)))
				*count++
				return 0, world.Sleep(ctx, 10*time.Millisecond)
			})
			w.RegisterBasics()
			world.Main.Register(w.Registry, world.DoubleOnce)
			w.WorkerOptions.MaxEntities, w.WorkerOptions.MaxOrchestrations, w.Options.Partitions = 1, 1, 1
			p, each := w.Client(), world.Scale(1500)
			for i := range 3 * each {
				world.Signal(p, Slow, world.Counter.Key(fmt.Sprint(i%3)), 0)
			}
			run, began := world.Start(p, world.Main, "a", 1), time.Now()
			p.Work()
			world.Result(w, run)
			if time.Since(began) > 3*time.Second {
				w.Errorf("an orchestration took %v behind the entities", time.Since(began))
			}
			p.UntilQuiet()
			count := func(key string) int { return world.State(p, world.Counter.Key(key)) }
			world.Same(w, "counts", []int{count("0"), count("1"), count("2")}, []int{each, each, each})
			world.Same(w, "entities at once", most.Load(), 1)
		})
	}
}

func TestOperationThatBlocksStallsItsEntityWithItsStack(t *testing.T) {
	world.Memory.Run(t, func(w *world.World) {
		var tries atomic.Int32
		world.Add.Register(w.Registry, world.Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
			*count += n
			nth := tries.Add(1)
			if nth == 1 {
				time.Sleep(70 * time.Second)
			}
			return 0, nil
		})
		p := w.Serve()
		world.Signal(p, world.Add, world.Counter.Key("k"), 1)
		time.Sleep(time.Minute + 100*time.Millisecond)
		w.Mentions(p.StatusOf("@counter@k").Stalled, "an operation ran or blocked", "entity_test.go:")
		p.UntilQuiet()
		world.Same(w, "count", world.State(p, world.Counter.Key("k")), 1)
	})
}

func TestLockWhoseReleaseWasLostCanBeFreed(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		world.RegisterEntities(w.Registry)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := task.Lock(ctx, world.Counter.Key("a")); err != nil {
				return 0, err
			}
			return world.WaitOnce(ctx, 0)
		})
		p := w.Serve()
		world.Start(p, world.Main, "holder", 0)
		p.UntilWaits("holder", "event")
		release := func(want bool) {
			w.Helper()
			asked, err := control.ReleaseOrphanedLock(w.Ctx(), *inside.Of(p.Hub), "@counter@a")
			w.OK(err)
			world.Same(w, "asked to release", asked, want)
		}
		release(false)
		p.Stop()
		w.OK(p.Terminate(w.Ctx(), "holder", "", nil))
		w.LoseMessages()
		world.Signal(p.Work(), world.Add, world.Counter.Key("a"), 1)
		p.UntilQuiet()
		world.Same(w, "holder", p.StatusOf("@counter@a").LockedBy, "holder")
		release(true)
		w.Until("the signal runs", func() bool { return world.State(p, world.Counter.Key("a")) == 1 })
	})
}
