package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/task"
)

// numbered is an operation's input, with its place in the order of sending.
type numbered struct {
	N       int
	Padding string
}

// Next counts the operations that came in order, and fails any other.
const Next = task.Operation[int, numbered, int]("Next")

// Dawdle lets the messages that come meanwhile gather in one batch, where large ones count in full.
const Dawdle = task.Operation[int, int, int]("Dawdle")

// holding starts a worker, and has the instance "holder" lock an entity until it gets an event. The entity is busy at first.
func (w *world) holding(k task.EntityID[int]) *process {
	registerEntities(w.reg)
	Next.Register(w.reg, Counter, func(_ *task.EntityContext, count *int, in numbered) (int, error) {
		if in.N != *count {
			return 0, fmt.Errorf("number %d came in place of %d", in.N, *count)
		}
		*count++
		return *count, nil
	})
	busy := make(chan struct{}, 1)
	Dawdle.Register(w.reg, Counter, func(*task.EntityContext, *int, int) (int, error) {
		busy <- struct{}{}
		time.Sleep(3 * time.Second)
		return 0, nil
	})
	Child.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
		_, _ = task.Lock(ctx, k)
		_, _ = Dawdle.Call(ctx, k, 0).Await()
		_, _ = waitOnce(ctx, 0)
		return Add.Call(ctx, k, 0).Await() // This must pass all that waits.
	})
	w.unhurried()
	p := w.serve()
	start(p, Child, "holder", 0)
	<-busy
	return p
}

func (p *process) untilBacklog(k task.EntityID[int], n int) {
	p.w.Helper()
	p.w.until(fmt.Sprint(n, " operations wait"), func() bool { return p.status(string(k)).Backlog == n })
}

// overflows insists that an entity has more waiting than its queue holds.
func (w *world) overflows(k task.EntityID[int]) {
	w.Helper()
	hub := w.raw()
	head, err := hub.Instances().Head(w.ctx(), string(k))
	w.ok(err)
	w.ok(largemessage.New(hub).ResolveState(w.ctx(), &head.State))
	w.mentions(head.State.Text(), `"needs":2`, `"overflow":`)
}

func TestEntityKeepsTheOrderOfAnOrchestrationPastAFullQueue(t *testing.T) {
	onEach(t, func(w *world) {
		k, signals, others, padding := Counter.Key("k"), 10_500, 1_100, ""
		if w.azure() || raceDetector { // Fewer and larger ones fill the queue too.
			signals, others, padding = 40, 10, strings.Repeat("x", 500<<10)
		}
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			for n := range signals {
				_ = Next.Signal(ctx, k, numbered{n, padding})
			}
			for n := range others {
				_ = Add.Signal(ctx, Counter.Key(fmt.Sprint(n)), 1)
			}
			_ = ctx.Sleep(0)
			return Next.Call(ctx, k, numbered{N: signals}).Await()
		})
		p := w.holding(k)
		run := start(p, Main, "a", 0)
		p.untilBacklog(k, signals+1)
		w.overflows(k)
		raise(p, "holder", Number, 0)
		same(w, "operations that ran in order", result(w, run), signals+1)
	})
}

func TestEntityKeepsTheOrderOfAClientPastAFullQueue(t *testing.T) {
	onEach(t, func(w *world) {
		k, signals, padding := Counter.Key("k"), 150, strings.Repeat("x", 500<<10)
		if w.azure() || raceDetector {
			signals = 45
		}
		p := w.holding(k)
		for n := range signals {
			signal(p, Next, k, numbered{n, padding})
		}
		p.untilBacklog(k, signals)
		w.overflows(k)
		p.stop()
		p = w.serve()
		raise(p, "holder", Number, 0)
		w.until("all have run", func() bool { return state(p, k) == signals })
		p.quiet()
		same(w, "blobs", w.blobs(), nil)
	})
}

func TestLocksAndTerminateReachIntoTheOverflow(t *testing.T) {
	onEachQuick(t, func(w *world) {
		k, padding := Counter.Key("k"), strings.Repeat("x", 6<<20)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			unlock, err := task.Lock(ctx, k)
			defer unlock()
			return 0, err
		})
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, err := Add.Call(ctx, k, 100).Await()
			return "", err
		})
		p := w.holding(k)
		for n := range 4 {
			signal(p, Next, k, numbered{n, padding})
		}
		gaveUp := start(p, Main, "gave up", 0)
		p.untilBacklog(k, 5)
		w.overflows(k)
		patient, call := start(p, Main, "patient", 0), start(p, Text, "call", "")
		p.untilBacklog(k, 7)
		w.ok(p.Cancel(w.ctx(), "gave up", "", nil))
		w.is(failure(w, gaveUp), task.ErrCanceled)

		w.ok(p.Terminate(w.ctx(), string(k), "enough", nil))
		w.is(failure(w, call), task.ErrTerminated, "enough")
		result(w, patient)
		p.quiet()
		same(w, "failed signals", len(p.deadLetters()), 4)
		same(w, "state and holder", fmt.Sprint(state(p, k), p.status(string(k)).LockedBy), "0")
	})
}
