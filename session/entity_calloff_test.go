package session_test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// In these tests a caller's notice that its call is off reaches the entity before the call can be refused. The caller
// must get its answer all the same, while the entity is still locked or stalled.

// Linger keeps its entity busy for that many seconds.
const Linger = task.Operation[string, int, int]("Linger")

var lockedJournal = world.Journal.Key("j")

// registerCanceledCall registers Main, which sends a signal and makes a call, with these texts. It cancels the call
// after a second.
func registerCanceledCall(w *world.World, signal, call string) {
	world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
		if signal != "" {
			_ = world.Append.Signal(ctx, lockedJournal, signal)
		}
		unwanted := world.Append.Call(ctx, lockedJournal, call)
		_ = ctx.Sleep(time.Second)
		unwanted.Cancel()
		_, err := unwanted.Await()
		return 0, err
	})
}

// serveWithLateMessages starts a worker whose messages come a minute late if they hold "comes late". Main is as in
// registerCanceledCall, and Child takes the lock and keeps it.
func serveWithLateMessages(w *world.World, signal, call string) *world.Process {
	w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = tardy{hub.Queues, "comes late"} })
	world.RegisterEntities(w.Registry)
	Linger.Register(w.Registry, world.Journal, func(_ *task.EntityContext, _ *string, seconds int) (int, error) {
		time.Sleep(time.Duration(seconds) * time.Second)
		return 0, nil
	})
	registerCanceledCall(w, signal, call)
	world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
		if _, err := task.Lock(ctx, lockedJournal); err != nil {
			return 0, err
		}
		return world.WaitOnce(ctx, 0)
	})
	return w.Serve()
}

func takeJournalLock(p *world.Process) {
	world.Start(p, world.Child, "holder", 0)
	p.UntilWaits("holder", "Number")
}

// checkRefusedUnderLock checks that the run has heard of its canceled call, and that the call never runs.
func checkRefusedUnderLock(p *world.Process, run *taskhub.Run[int], wantJournal string) {
	w := p.World
	w.ErrorIs(world.Failure(w, run), task.ErrCanceled)
	w.Until("the lock is held", func() bool { return p.StatusOf(string(lockedJournal)).LockedBy == "holder" })
	world.Raise(p, "holder", world.Number, 0)
	p.UntilQuiet()
	world.Same(w, "journal", world.State(p, lockedJournal), wantJournal)
}

func TestLockedEntityRefusesACanceledCallThatComesAfterItsNotice(t *testing.T) {
	world.On(t, world.Stepwise(world.SoakOnly(world.Custom)), func(w *world.World) {
		p := serveWithLateMessages(w, "", "comes late")
		takeJournalLock(p)
		checkRefusedUnderLock(p, world.Start(p, world.Main, "a", 0), "")
	})
}

func TestLockedEntityRefusesACanceledCallThatHadToWaitForAnEarlierSignal(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		p := serveWithLateMessages(w, "comes late", "unwanted")
		takeJournalLock(p)
		checkRefusedUnderLock(p, world.Start(p, world.Main, "a", 0), "comes late")
	})
}

func TestLockedEntityRefusesALateCanceledCallBehindALongBacklog(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		const signals = 200
		p := serveWithLateMessages(w, "", "comes late")
		takeJournalLock(p)
		run := world.Start(p, world.Main, "a", 0)
		time.Sleep(10 * time.Second)
		for range signals {
			world.Signal(p, world.Append, lockedJournal, "")
		}
		checkRefusedUnderLock(p, run, "")
	})
}

func TestEntityRefusesALateCanceledCallBehindARequestForItsLock(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		p := serveWithLateMessages(w, "", "comes late")
		run := world.Start(p, world.Main, "a", 0)
		// While the entity is busy, a signal, the request and the call gather for one turn, in that order.
		time.Sleep(50 * time.Second)
		world.Signal(p, Linger, lockedJournal, 20)
		time.Sleep(2 * time.Second)
		world.Signal(p, world.Append, lockedJournal, "signal")
		world.Start(p, world.Child, "holder", 0)
		checkRefusedUnderLock(p, run, "signal")
	})
}

func TestStalledEntityRefusesALateCanceledCallBehindALongBacklog(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = tardy{hub.Queues, "comes late"} })
		registerCanceledCall(w, "", "comes late") // No worker has the entity's code.
		p := w.Serve()
		for range 200 {
			world.Signal(p, world.Append, lockedJournal, "")
		}
		time.Sleep(5 * time.Second)
		p.UntilStalled(string(lockedJournal))
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), task.ErrCanceled)
	})
}
