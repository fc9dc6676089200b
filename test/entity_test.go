package test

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
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Counter = task.Entity[int]("Counter")
	Add     = task.Operation[int, int, int]("Add")
	Set     = task.Operation[int, int, int]("Set")
	Journal = task.Entity[string]("Journal")
	Append  = task.Operation[string, string, int]("Append")

	Negative = task.ErrorCode("Negative")
)

func registerEntities(reg *task.Registry) {
	Add.Register(reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
		*count += n
		if *count < 0 {
			return 0, Negative
		}
		return *count, nil
	})
	Set.Register(reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
		*count = n
		return n, nil
	})
	Append.Register(reg, Journal, func(_ *task.EntityContext, text *string, s string) (int, error) {
		*text += s
		return len(*text), nil
	})
}

func signal[S, In, Out any](p *process, op task.Operation[S, In, Out], id task.EntityID[S], in In) {
	p.w.Helper()
	p.w.ok(taskhub.Signal(p.w.ctx(), p.Hub, op, id, in, nil))
}

// state returns the zero value for an entity that has none.
func state[S any](p *process, id task.EntityID[S]) S {
	p.w.Helper()
	e, err := taskhub.GetEntity(p.w.ctx(), p.Hub, id, nil)
	if !errors.Is(err, taskhub.ErrNotFound) {
		p.w.ok(err)
	}
	return e.State
}

// waits returns in words what an instance is waiting for.
func (p *process) waits(id string) string {
	p.w.Helper()
	waits, err := p.Explain(p.w.ctx(), id, nil)
	p.w.ok(err)
	return fmt.Sprint(waits)
}

func (p *process) untilWaits(id, text string) {
	p.w.Helper()
	p.w.until(id+" waits for "+text, func() bool { return strings.Contains(p.waits(id), text) })
}

func TestEntityLivesFromItsFirstSignalToItsPurge(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		w.options.LargePayloadBytes = 1500
		p, a, large := w.client(), Journal.Key("a@/ é"), strings.Repeat("x", 2000)
		signal(p, Append, a, large)
		for range 2 {
			w.ok(taskhub.Signal(w.ctx(), p.Hub, Append, a, "k", &taskhub.SignalOptions{Key: "once"}))
		}
		w.ok(taskhub.Signal(w.ctx(), p.Hub, Append, a, "late", &taskhub.SignalOptions{At: time.Now().Add(3 * time.Second)}))
		signal(p, task.Operation[string, string, int]("APPEND"), task.Entity[string]("JOURNAL").Key("b"), "b")
		signal(p, Add, Counter.Key("a"), 1)
		p.work()
		time.Sleep(2 * time.Second)
		same(w, "length before the late signal", len(state(p, a)), 2001)
		p.quiet()
		same(w, "end of the state", state(p, a)[2001:], "late")

		var keys []string
		for e, err := range taskhub.ListEntities(w.ctx(), p.Hub, Journal, nil) {
			w.ok(err)
			keys = append(keys, fmt.Sprint(e.ID.Key(), len(e.State)))
		}
		same(w, "entities", keys, []string{"a@/ é2005", "b1"})
		same(w, "orchestrations", p.list(tracking.Query{}), nil)
		w.is(p.Purge(w.ctx(), string(a), nil), taskhub.ErrLive)
		w.is(p.Suspend(w.ctx(), string(a), "", nil), taskhub.ErrInvalid, "entity")
		w.is(taskhub.Signal(w.ctx(), p.Hub, Add, "counter", 1, nil), taskhub.ErrInvalid, "a name and a key")

		w.ok(taskhub.DeleteEntity(w.ctx(), p.Hub, a, nil))
		p.quiet()
		_, err := taskhub.GetEntity(w.ctx(), p.Hub, a, nil)
		w.is(err, taskhub.ErrNotFound)
		signal(p, Append, a, "again")
		p.quiet()
		same(w, "state after a delete", state(p, a), "again")

		w.ok(errors.Join(taskhub.DeleteEntity(w.ctx(), p.Hub, a, nil),
			taskhub.DeleteEntity(w.ctx(), p.Hub, Journal.Key("b"), nil), taskhub.DeleteEntity(w.ctx(), p.Hub, Counter.Key("a"), nil)))
		p.quiet()
		n, err := p.PurgeAll(w.ctx(), tracking.Query{IDPrefix: "@"}, nil)
		w.ok(err)
		same(w, "purged", n, 3)
		p.empty(string(a))
	})
}

func TestFailedOperationIsUndoneWithAllThatItSent(t *testing.T) {
	const Spread = task.Operation[int, string, int]("Spread")
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		Spread.Register(w.reg, Counter, func(ctx *task.EntityContext, count *int, how string) (int, error) {
			*count += 100
			_, err := Child.Start(ctx, *count, task.ID(how))
			err = errors.Join(err, Append.Signal(ctx, Journal.Key(ctx.Key()), how), Number.Send(ctx, "a", *count))
			switch how {
			case "panic":
				panic("boom")
			case "fail":
				ctx.Delete()
				return 0, Negative
			}
			return *count, err
		})
		Child.Register(w.reg, func(_ *task.Context, n int) (int, error) { return n, nil })
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			id := Counter.Key("k")
			got, err := task.All(Add.Call(ctx, id, 1), Spread.Call(ctx, id, "fail"), Spread.Call(ctx, id, "panic"), Spread.Call(ctx, id, "ok"),
				task.Operation[int, history.Payload, int]("Other").Call(ctx, id, history.Payload{}), Number.Wait(ctx))
			return fmt.Sprint(got, errors.Is(err, Negative), errors.Is(err, task.ErrPanic), strings.Contains(err.Error(), `no operation "Other"`)), nil
		})
		p := w.serve()
		same(w, "result", result(w, start(p, Text, "a", "")), "[1 0 0 101 0 101] true true true")
		p.quiet()
		same(w, "journal", state(p, Journal.Key("k")), "ok")
		same(w, "instances", p.list(tracking.Query{}), map[string]history.Status{"a": history.Completed, "ok": history.Completed})
	})
}

func TestEntityThatCannotRunLosesNothing(t *testing.T) {
	const Double = task.Operation[int, int, int]("Double")
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) { return Append.Call(ctx, "@other@k", "").Await() })
		p, id := w.serve(), Counter.Key("k")
		signal(p, Add, id, 2)
		run := start(p, Main, "a", 0)
		w.until("both stall", func() bool { return len(p.list(tracking.Query{Stalled: true})) == 2 })
		w.mentions(p.stalled(string(id)), "entity counter is not registered on worker")
		w.mentions(p.waits("a"), "operation Append of @other@k", "that is stalled: entity other")
		w.ok(p.Terminate(w.ctx(), "@other@k", "a slip", nil))
		w.is(failure(w, run), task.ErrTerminated, "a slip")

		signal(p, task.Operation[int, history.Payload, int](Double), id, history.TextPayload("0")) // as a person would send it
		registerEntities(w.reg)
		p.quiet()
		same(w, "state", fmt.Sprint(state(p, id), p.status(string(id)).Stalled), "2")
		dead := p.deadLetters()
		same(w, "dead letters", len(dead), 1)
		Double.Register(w.reg, Counter, func(_ *task.EntityContext, count *int, _ int) (int, error) { *count *= 2; return 0, nil })
		w.ok(p.RetryDeadLetter(w.ctx(), dead[0].ID, nil))
		p.quiet()
		same(w, "state", state(p, id), 4)
	})
}

func TestOperationsOfOneSenderKeepTheirOrderAndCountOnce(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		if w.azure() {
			w.account.Play(azurite.Mischief{Reorder: true, Duplicate: true})
		}
		const letters = "abcdefghijklmnopqrstuvwxyz"
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			for _, r := range letters[13*n:][:13] {
				if err := Append.Signal(ctx, Journal.Key("k"), string(r)); err != nil {
					return 0, err
				}
			}
			if n == 0 {
				return Main.ContinueAsNew(ctx, 1)
			}
			return Append.Call(ctx, Journal.Key("k"), ".").Await()
		})
		p := w.serve()
		same(w, "result", result(w, start(p, Main, "a", 0)), 27)
		p.quiet()
		same(w, "journal", state(p, Journal.Key("k")), letters+".")
	})
}

func TestEntityLosesNoOperationWhileWorkersComeAndGo(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		client, p, id, n := w.client(), w.serve(), Counter.Key("k"), w.count(5000)
		for i := 1; i <= n; i++ {
			signal(client, Add, id, 1)
			if i%(n/4) == 0 {
				next := w.serve()
				time.Sleep(10 * time.Millisecond)
				if i%(n/2) == 0 {
					p.stop()
				} else {
					p.kill()
				}
				p = next
			}
		}
		client.quiet()
		same(w, "count", state(client, id), n)
	})
}

// Transfer moves one unit between two of five accounts, by reading and then
// writing both. Only its locks keep the total.
const Transfer = task.Orchestration[int, int]("Transfer")

func account(n int) task.EntityID[int] { return Counter.Key(fmt.Sprint(n % 5)) }

func transfer(ctx *task.Context, n int) (int, error) {
	from, to := account(n), account(n+1+n/5%4)
	unlock, err := task.Lock(ctx, from, to)
	if err != nil {
		return 0, err
	}
	defer unlock()
	had, err := task.All(Add.Call(ctx, from, 0), Add.Call(ctx, to, 0))
	if err = errors.Join(err, ctx.Sleep(10*time.Millisecond)); err == nil {
		_, err = task.All(Set.Call(ctx, from, had[0]-1), Set.Call(ctx, to, had[1]+1))
	}
	return 0, err
}

// openAccounts gives the accounts their money and starts n transfers. It returns a function that checks them.
func openAccounts(p *process, n int) (audit func()) {
	want := make([]int, 5)
	for i := range want {
		want[i] = 1000
		signal(p, Set, account(i), 1000)
	}
	p.quiet()
	for i := range n {
		start(p, Transfer, fmt.Sprint(i), i)
		want[i%5]--
		want[(i+1+i/5%4)%5]++
	}
	return func() {
		for i := range n {
			result(p.w, taskhub.Find(p.Hub, Transfer, fmt.Sprint(i)))
		}
		p.quiet()
		for i := range want {
			same(p.w, "balance", state(p, account(i)), want[i])
			same(p.w, "locks", p.waits(string(account(i))), "[]")
		}
	}
}

func TestTransfersKeepTheTotalWhileWorkersAreKilled(t *testing.T) {
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		Transfer.Register(w.reg, transfer)
		client, a, b, n := w.client(), w.serve(), w.serve(), max(w.count(200)/map[bool]int{false: 1, true: 12}[w.azure()], 10)
		audit := openAccounts(client, n)
		for _, done := range []int{1, n / 2} {
			w.until("some are done", func() bool {
				return len(client.list(tracking.Query{Statuses: []history.Status{history.Completed}})) >= done
			})
			a.kill()
			a, b = b, w.serve()
		}
		audit()
	})
}

func TestLocksEndHoweverTheirHolderDoes(t *testing.T) {
	const Holder = task.Orchestration[string, int]("Holder")
	onEach(t, func(w *world) {
		registerEntities(w.reg)
		a, b := Counter.Key("a"), Counter.Key("b")
		Holder.Register(w.reg, func(ctx *task.Context, how string) (int, error) {
			if how == "continued" {
				return 0, nil
			}
			if _, err := task.Lock(ctx, b, a); err != nil {
				return 0, err
			}
			if _, err := Number.Wait(ctx).Await(); err != nil || how == "return" {
				return 0, err
			} else if how == "continue" {
				return Holder.ContinueAsNew(ctx, "continued")
			}
			panic("boom")
		})
		p := w.serve()
		end := func(id string) {
			switch how, _, _ := strings.Cut(id, " "); how {
			case "terminate":
				w.ok(p.Terminate(w.ctx(), id, "", nil))
			case "cancel":
				w.ok(p.Cancel(w.ctx(), id, "", nil))
			default:
				raise(p, id, Number, 0)
			}
			_, err := p.Wait(w.ctx(), id, nil)
			w.ok(err)
		}
		for i, how := range []string{"terminate", "cancel", "return", "continue", "panic"} {
			start(p, Holder, how, how)
			p.untilWaits(how, "event Number")
			signal(p, Add, b, 1)
			if i < 2 {
				start(p, Holder, how+" the waiter", "")
				p.untilWaits(how+" the waiter", "the lock on @counter@a, which "+how+" holds")
				end(how + " the waiter")
			}
			p.quiet()
			same(w, "count under the lock", state(p, b), i)
			same(w, "what the entity waits for", p.waits(string(b)), "["+how+" to unlock it]")
			end(how)
			p.quiet()
			same(w, "count after "+how, state(p, b), i+1)
			same(w, "status of an entity that was only locked", p.status(string(a)).Status, history.Completed)
		}
	})
}

func TestTerminatedEntityTellsItsHolderAndKeepsItsSignals(t *testing.T) {
	onEachQuick(t, func(w *world) {
		registerEntities(w.reg)
		k := Counter.Key("k")
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			_, _ = task.Lock(ctx, k)
			_, _ = waitOnce(ctx, 0)
			return Add.Call(ctx, k, 1).Await()
		})
		p := w.serve()
		run := start(p, Main, "a", 0)
		p.untilWaits("a", "event Number")
		signal(p, Add, k, 7)
		p.quiet()
		w.ok(p.Terminate(w.ctx(), string(k), "stuck", nil))
		p.quiet()
		raise(p, "a", Number, 0)
		w.is(failure(w, run), task.ErrLockBroken)
		signal(p, Add, k, -1)
		p.quiet()

		var reasons string
		for _, dead := range p.deadLetters() {
			reasons += dead.Reason
			if strings.Contains(dead.Reason, "stuck") {
				w.ok(p.RetryDeadLetter(w.ctx(), dead.ID, nil))
			}
		}
		w.mentions(reasons, "terminated: stuck", "failed: Negative")
		p.quiet()
		same(w, "count", state(p, k), 7)
	})
}

func TestSignalThatSucceedsOnItsSecondDeliveryIsNoDeadLetter(t *testing.T) {
	on(t, backEnds[:2], func(w *world) {
		var tries atomic.Int32
		Add.Register(w.reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
			*count += n
			if tries.Add(1) == 1 {
				return 0, Negative
			}
			return 0, nil
		})
		p := w.client()
		p.intercept(func(call faulty.Call, do func() error) error {
			if call.Change != nil && tries.Load() == 1 {
				tries.Add(1)
				return errInjected
			}
			return do()
		})
		signal(p, Add, Counter.Key("k"), 5)
		p.work().quiet()
		same(w, "count and dead letters", []int{state(p, Counter.Key("k")), len(p.deadLetters())}, []int{5, 0})
	})
}

func TestOperationsKeepTheirOrderPastAFullDesk(t *testing.T) {
	const Next, n = task.Operation[int, int, int]("Next"), 10_010
	if raceDetector {
		return // it takes too long there
	}
	on(t, backEnds[:1], func(w *world) {
		k := Counter.Key("k")
		Next.Register(w.reg, Counter, func(_ *task.EntityContext, last *int, n int) (int, error) {
			if n == *last+1 {
				*last = n
			}
			return *last, nil
		})
		Child.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			_, _ = task.Lock(ctx, k)
			return 0, ctx.Sleep(20 * time.Second)
		})
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			for i := range n {
				_ = Next.Signal(ctx, k, i+1)
			}
			_ = ctx.Sleep(19500 * time.Millisecond) // the desk has room again, and some are still hidden
			return Next.Call(ctx, k, n+1).Await()
		})
		p := w.serve()
		start(p, Child, "holder", 0)
		time.Sleep(time.Second)
		same(w, "operations in order", result(w, start(p, Main, "a", 0)), n+1)
	})
}

func TestBusyEntitiesAndOrchestrationsDoNotStarveEachOther(t *testing.T) {
	const Slow = task.Operation[int, int, int]("Slow")
	for _, b := range backEnds[:2] {
		b.run(t, func(w *world) {
			var running, most atomic.Int32
			Slow.Register(w.reg, Counter, func(ctx *task.EntityContext, count *int, _ int) (int, error) {
				defer running.Add(-1)
				most.Store(max(most.Load(), running.Add(1)))
				*count++
				return 0, sleep(ctx, 10*time.Millisecond)
			})
			w.basics()
			Main.Register(w.reg, doubleOnce)
			w.worker.MaxEntities, w.worker.MaxOrchestrations, w.options.Partitions = 1, 1, 1
			p, each := w.client(), scale(1500)
			for i := range 3 * each {
				signal(p, Slow, Counter.Key(fmt.Sprint(i%3)), 0)
			}
			run, began := start(p, Main, "a", 1), time.Now()
			p.work()
			result(w, run)
			if time.Since(began) > 3*time.Second {
				w.Errorf("an orchestration took %v behind the entities", time.Since(began))
			}
			p.quiet()
			same(w, "counts", []int{state(p, Counter.Key("0")), state(p, Counter.Key("1")), state(p, Counter.Key("2"))}, []int{each, each, each})
			same(w, "entities at once", most.Load(), 1)
		})
	}
}

func TestOperationThatBlocksStallsItsEntityWithItsStack(t *testing.T) {
	backEnds[1].run(t, func(w *world) {
		var tries atomic.Int32
		Add.Register(w.reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
			*count += n
			if tries.Add(1) == 1 {
				time.Sleep(70 * time.Second)
			}
			return 0, nil
		})
		p := w.serve()
		signal(p, Add, Counter.Key("k"), 1)
		time.Sleep(time.Minute + 100*time.Millisecond)
		w.mentions(p.status("@counter@k").Stalled, "an operation ran or blocked", "entity_test.go:")
		p.quiet()
		same(w, "count", state(p, Counter.Key("k")), 1)
	})
}

func TestLockWhoseReleaseWasLostCanBeFreed(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		registerEntities(w.reg)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			if _, err := task.Lock(ctx, Counter.Key("a")); err != nil {
				return 0, err
			}
			return waitOnce(ctx, 0)
		})
		p := w.serve()
		start(p, Main, "holder", 0)
		p.untilWaits("holder", "event")
		release := func(want bool) {
			w.Helper()
			asked, err := control.ReleaseOrphanedLock(w.ctx(), *inside.Of(p.Hub), "@counter@a")
			w.ok(err)
			same(w, "asked to release", asked, want)
		}
		release(false)
		p.stop()
		w.ok(p.Terminate(w.ctx(), "holder", "", nil))
		w.loseMessages()
		signal(p.work(), Add, Counter.Key("a"), 1)
		p.quiet()
		same(w, "holder", p.status("@counter@a").LockedBy, "holder")
		release(true)
		w.until("the signal runs", func() bool { return state(p, Counter.Key("a")) == 1 })
	})
}
