package session_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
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

// serveWithLockHeld starts a worker, and has the instance "holder" lock an entity until it gets an event. The entity is
// busy at first.
func serveWithLockHeld(w *world.World, k task.EntityID[int]) *world.Process {
	world.RegisterEntities(w.Registry)
	Next.Register(w.Registry, world.Counter, func(_ *task.EntityContext, count *int, in numbered) (int, error) {
		if in.N != *count {
			return 0, fmt.Errorf("number %d came in place of %d", in.N, *count)
		}
		*count++
		return *count, nil
	})
	busy := make(chan struct{}, 1)
	Dawdle.Register(w.Registry, world.Counter, func(*task.EntityContext, *int, int) (int, error) {
		busy <- struct{}{}
		time.Sleep(3 * time.Second)
		return 0, nil
	})
	world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
		_, _ = task.Lock(ctx, k)
		_, _ = Dawdle.Call(ctx, k, 0).Await()
		_, _ = world.WaitOnce(ctx, 0)
		// The holder's call must overtake all the operations that wait for the lock.
		return world.Add.Call(ctx, k, 0).Await()
	})
	w.UseLongLeases()
	p := w.Serve()
	world.Start(p, world.Child, "holder", 0)
	<-busy
	return p
}

func untilBacklog(p *world.Process, k task.EntityID[int], n int) {
	p.World.Helper()
	p.World.Until(fmt.Sprint(n, " operations wait"), func() bool { return p.StatusOf(string(k)).Backlog == n })
}

// checkOverflows insists that an entity has more waiting than its queue holds.
func checkOverflows(w *world.World, k task.EntityID[int]) {
	w.Helper()
	hub := w.RawHub()
	head, err := hub.Instances().Head(w.Ctx(), string(k))
	w.OK(err)
	w.OK(largemessage.New(hub).ResolveState(w.Ctx(), &head.State))
	w.Mentions(head.State.Text(), `"needs":2`, `"overflow":`)
}

func TestEntityKeepsTheOrderOfAnOrchestrationPastAFullQueue(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		k, signals, others, padding := world.Counter.Key("k"), 10_500, 1_100, ""
		if w.IsAzure() || world.RaceDetector { // Fewer and larger ones fill the queue too.
			signals, others, padding = 40, 10, strings.Repeat("x", 500<<10)
		}
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for n := range signals {
				_ = Next.Signal(ctx, k, numbered{n, padding})
			}
			for n := range others {
				_ = world.Add.Signal(ctx, world.Counter.Key(fmt.Sprint(n)), 1)
			}
			_ = ctx.Sleep(0)
			return Next.Call(ctx, k, numbered{N: signals}).Await()
		})
		p := serveWithLockHeld(w, k)
		run := world.Start(p, world.Main, "a", 0)
		untilBacklog(p, k, signals+1)
		checkOverflows(w, k)
		world.Raise(p, "holder", world.Number, 0)
		world.Same(w, "operations that ran in order", world.Result(w, run), signals+1)
	})
}

func TestEntityKeepsTheOrderOfAClientPastAFullQueue(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		k, signals, padding := world.Counter.Key("k"), 150, strings.Repeat("x", 500<<10)
		if w.IsAzure() || world.RaceDetector {
			signals = 45
		}
		p := serveWithLockHeld(w, k)
		for n := range signals {
			world.Signal(p, Next, k, numbered{n, padding})
		}
		untilBacklog(p, k, signals)
		checkOverflows(w, k)
		p.Stop()
		p = w.Serve()
		world.Raise(p, "holder", world.Number, 0)
		w.Until("all have run", func() bool { return world.State(p, k) == signals })
		p.UntilQuiet()
		world.Same(w, "blobs", w.BlobNames(), nil)
	})
}

func TestLocksAndTerminateReachIntoTheOverflow(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		k, padding := world.Counter.Key("k"), strings.Repeat("x", 6<<20)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			unlock, err := task.Lock(ctx, k)
			defer unlock()
			return 0, err
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, err := world.Add.Call(ctx, k, 100).Await()
			return "", err
		})
		p := serveWithLockHeld(w, k)
		for n := range 4 {
			world.Signal(p, Next, k, numbered{n, padding})
		}
		gaveUp := world.Start(p, world.Main, "gave up", 0)
		untilBacklog(p, k, 5)
		checkOverflows(w, k)
		patient, call := world.Start(p, world.Main, "patient", 0), world.Start(p, world.Text, "call", "")
		untilBacklog(p, k, 7)
		w.OK(p.Cancel(w.Ctx(), "gave up", "", nil))
		w.ErrorIs(world.Failure(w, gaveUp), task.ErrCanceled)

		w.OK(p.Terminate(w.Ctx(), string(k), "enough", nil))
		w.ErrorIs(world.Failure(w, call), task.ErrTerminated, "enough")
		world.Result(w, patient)
		p.UntilQuiet()
		world.Same(w, "failed signals", len(p.AllDeadLetters()), 4)
		world.Same(w, "state and holder", fmt.Sprint(world.State(p, k), p.StatusOf(string(k)).LockedBy), "0")
	})
}

// headBytes returns the size of what each commit of an entity writes.
func headBytes(w *world.World, k task.EntityID[int]) int {
	w.Helper()
	hub := w.RawHub()
	head, err := hub.Instances().Head(w.Ctx(), string(k))
	w.OK(err)
	w.OK(largemessage.New(hub).ResolveState(w.Ctx(), &head.State))
	return len(head.State.Text())
}

func TestLockedEntityKeepsItsBacklogOutOfItsHead(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const signals = 400
		k := world.Counter.Key("k")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for n := range signals {
				_ = Next.Signal(ctx, k, numbered{N: n})
			}
			unwanted := world.Add.Call(ctx, k, 1000)
			for n := range signals {
				_ = Next.Signal(ctx, k, numbered{N: signals + n})
			}
			_, _ = world.WaitOnce(ctx, 0)
			unwanted.Cancel()
			return unwanted.Await()
		})
		p := serveWithLockHeld(w, k)
		run := world.Start(p, world.Main, "a", 0)
		untilBacklog(p, k, 2*signals+1)
		if size := headBytes(w, k); size > 40<<10 {
			w.Errorf("the head has %d bytes", size)
		}

		// The call is called off while it lies in a page, and while the lock is still held.
		world.Raise(p, "a", world.Number, 0)
		w.ErrorIs(world.Failure(w, run), task.ErrCanceled)
		world.Raise(p, "holder", world.Number, 0)
		w.Until("all have run in order", func() bool { return world.State(p, k) == 2*signals })
		p.UntilQuiet()
		world.Same(w, "blobs", w.BlobNames(), nil)
	})
}
