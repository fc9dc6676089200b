package move

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

// cutter lets a number of storage calls pass, and then cuts its process off for good.
type cutter struct {
	left atomic.Int64
	// lands says that the call at the cut takes effect, and only its reply is lost.
	lands bool
}

func (c *cutter) hook(_ faulty.Call, do func() error) error {
	switch left := c.left.Add(-1); {
	case left >= 0:
		return do()
	case left == -1 && c.lands:
		return errors.Join(do(), world.ErrInjected)
	default:
		return world.ErrInjected
	}
}

func (c *cutter) hasCut() bool { return c.left.Load() < 0 }

// wrap returns the world as the process sees it. Opening and deleting a hub count as calls too.
func (c *cutter) wrap(w *world.World) *world.World {
	hooked := faulty.Altered(faulty.Store(w.Store, c.hook), func(hub *storage.Hub) {
		deleteHub := hub.Delete
		hub.Delete = func(ctx context.Context) error {
			return c.hook(faulty.Call{}, func() error { return deleteHub(ctx) })
		}
	})
	seen := *w
	seen.Store = storage.NewStore(func(ctx context.Context, spec storage.Spec) (hub *storage.Hub, _ error) {
		err := c.hook(faulty.Call{}, func() (err error) {
			hub, err = storage.Open(ctx, hooked, spec)
			return err
		})
		if err != nil && hub != nil {
			return nil, errors.Join(err, hub.Close())
		}
		return hub, err
	})
	return &seen
}

// cutOff runs a move or an undo that is cut off at its nth call, and reports whether it had so many.
func cutOff(from, to *world.World, n int, lands bool, run func(from, to *world.World) error) (wasCut bool) {
	c := &cutter{lands: lands}
	c.left.Store(int64(n))
	err := run(c.wrap(from), c.wrap(to))
	if !c.hasCut() {
		from.OK(err)
	}
	if tryOpen(from) == nil && tryOpen(to) == nil {
		from.Fatalf("both hubs open after a cut at call %d", n)
	}
	return c.hasCut()
}

func move(from, to *world.World) error {
	_, err := tryMove(from, to, taskhub.MoveOptions{})
	return err
}

func undo(from, to *world.World) error {
	_, err := tryUndo(from, to, false)
	return err
}

// fillSmallHub leaves a timer, a blob, an event and a delayed signal in a hub.
func fillSmallHub(w *world.World) {
	p := w.Serve()
	world.Start(p, Sleeper, "sleeper", 3)
	world.Start(p, world.Main, "digits", 0)
	world.Raise(p, "digits", world.Number, 1)
	w.OK(taskhub.Signal(w.Ctx(), p.Hub, world.Append, world.Journal.Key("j"), large,
		&taskhub.SignalOptions{At: time.Now().Add(day)}))
	p.UntilWaits("sleeper", "timer")
	time.Sleep(time.Second)
	p.Stop()
	world.Raise(p, "digits", world.Number, 2)
	w.OK(p.Close())
}

func finishSmallHub(w *world.World) {
	time.Sleep(4 * day)
	p := w.Serve()
	world.Same(w, "the digits", world.Result(w, taskhub.Find(p.Hub, world.Main, "digits")), 12)
	world.Same(w, "the sleeper", world.Result(w, taskhub.Find(p.Hub, Sleeper, "sleeper")), 3)
	p.UntilQuiet()
	world.Same(w, "the delayed signal", world.State(p, world.Journal.Key("j")), large)
	world.Same(w, "the dead letters", p.AllDeadLetters(), nil)
	w.OK(p.Close())
}

// One hub is cut off at each call in turn, and undone each time, so it also shows that undone moves leave no trace.
func TestMoveThatIsCutOffAnywhereCanBeUndone(t *testing.T) {
	routes := []route{{world.SQLite, world.Memory}, {world.Memory, world.SQLite}, {world.SQLite, world.PostgreSQL}}
	if world.Soak {
		routes = everyRoute()
	}
	on(t, routes, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		for n := 0; ; n++ {
			cutOff(from, to, n/2, n%2 == 1, move)
			if tryOpen(to) == nil {
				break
			}
			from.OK(undo(from, to))
			from.OK(tryOpen(from))
			from.ErrorIs(tryOpen(to), taskhub.ErrNoHub)
		}
		from.ErrorIs(undo(from, to), taskhub.ErrInvalid, "too late")
		from.OK(move(from, to))
		finishSmallHub(to)
	})
}

// Each run is cut off one call later than the one before it, and so starts from what that one has left.
func TestMoveThatIsCutOffAnywhereCanBeRunAgain(t *testing.T) {
	routes := []route{{world.SQLite, world.Memory}, {world.Memory, world.PostgreSQL}, {world.Azure, world.SQLite}}
	if world.Soak {
		routes = everyRoute()
	}
	on(t, routes, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		stride := 1
		if from.IsAzure() && !world.Soak {
			stride = 7
		}
		n := 0
		for cutOff(from, to, n/2, n%2 == 1, move) {
			n += stride
		}
		from.ErrorIs(tryOpen(from), taskhub.ErrMoved, "has moved")
		finishSmallHub(to)
	})
}

// stopAtFence makes a move that ends as it is about to replace a fence in a state.
func stopAtFence(from, to *world.World, state storage.FenceState) {
	stop := func(w *world.World) *world.World {
		seen := *w
		seen.Store = faulty.Altered(w.Store, func(hub *storage.Hub) { hub.Fences = stoppingFences{hub.Fences, state} })
		return &seen
	}
	from.ErrorIs(move(stop(from), stop(to)), world.ErrInjected, "run the move again")
}

type stoppingFences struct {
	storage.Fences
	state storage.FenceState
}

func (f stoppingFences) Swap(ctx context.Context, old, next storage.Fence) error {
	if old.State == f.state && next.State != f.state {
		return world.ErrInjected
	}
	return f.Fences.Swap(ctx, old, next)
}

func TestUndoThatIsCutOffAnywhereCanBeRunAgain(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		for _, state := range []storage.FenceState{storage.Leaving, storage.Arriving} {
			for n, wasCut := 0, true; wasCut; n++ {
				stopAtFence(from, to, state)
				from.ErrorIs(tryOpen(from), taskhub.ErrMoved, "run it again or undo it")
				from.ErrorIs(tryOpen(to), taskhub.ErrMoved, "has not finished")
				wasCut = cutOff(from, to, n/2, n%2 == 1, undo)
				from.OK(undo(from, to))
				from.OK(tryOpen(from))
				from.ErrorIs(tryOpen(to), taskhub.ErrNoHub)
			}
		}
		finishSmallHub(from)
	})
}

func TestMoveThatHasBeenOvertakenOpensNothing(t *testing.T) {
	on(t, []route{{world.SQLite, world.PostgreSQL}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		undoAtTheEnd := func(p taskhub.MoveProgress) {
			if p.Stage == "Verifying" && p.Done == p.Total {
				// This undo is given the wrong target, and so cannot delete the right one.
				from.OK(undo(from, from.Elsewhere(world.Memory)))
			}
		}
		_, err := tryMove(from, to, taskhub.MoveOptions{OnProgress: undoAtTheEnd})
		from.Mentions(err.Error(), "another move or undo")
		from.ErrorIs(tryOpen(to), taskhub.ErrMoved)
		from.ErrorIs(move(from, to), taskhub.ErrInvalid, "delete it first")
		from.OK(taskhub.DeleteMoved(from.Ctx(), to.Store, &to.Options))
		from.OK(move(from, to))
		finishSmallHub(to)
	})
}

func TestFinishedMoveIsUndoneOnlyByForceAndWithoutItsTarget(t *testing.T) {
	on(t, []route{{world.PostgreSQL, world.SQLite}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		mustMove(from, to, taskhub.MoveOptions{})
		world.Same(from, "the second run has copied nothing", mustMove(from, to, taskhub.MoveOptions{}).WasCopied, true)
		from.ErrorIs(move(from, from.Elsewhere(world.SQLite)), taskhub.ErrMoved, "not the target that was given")
		_, err := tryUndo(from, to, true)
		from.ErrorIs(err, taskhub.ErrInvalid, "too late")

		_, err = tryUndo(from, from.Elsewhere(world.SQLite), true)
		from.ErrorIs(err, taskhub.ErrInvalid, "may be running")
		wrongName := &taskhub.UndoMoveOptions{Hub: from.Options, TargetName: "other", Force: true}
		_, err = taskhub.UndoMove(from.Ctx(), from.Store, to.Store, wrongName)
		from.ErrorIs(err, taskhub.ErrInvalid, "may be running")

		to.OK(to.Client().Delete(to.Ctx(), nil))
		from.ErrorIs(undo(from, to), taskhub.ErrInvalid, "force")
		undone, err := tryUndo(from, to, true)
		from.OK(err)
		world.Same(from, "undone", undone, true)
		finishSmallHub(from)
	})
}

func TestSourceCanBeDeletedOnlyOnceItsTargetHasOpened(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}, {world.Azure, world.SQLite}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		deleteSource := func() error { return taskhub.DeleteMoved(from.Ctx(), from.Store, &from.Options) }
		from.ErrorIs(deleteSource(), taskhub.ErrInvalid, "no move has closed it")
		for _, state := range []storage.FenceState{storage.Leaving, storage.Arriving, storage.Copied} {
			stopAtFence(from, to, state)
			from.ErrorIs(deleteSource(), taskhub.ErrMoved)
		}
		from.OK(move(from, to))
		from.OK(deleteSource())
		from.ErrorIs(tryOpen(from), taskhub.ErrNoHub)
		finishSmallHub(to)
	})
}

func TestSecondRunKeepsThePartitionsAndNamesAStrayCopy(t *testing.T) {
	on(t, []route{{world.SQLite, world.SQLite}}, func(from, to *world.World) {
		from.Client()
		stray := from.Elsewhere(world.SQLite)
		cutBeforeTheEnd := func(to *world.World) {
			ctx, cancel := context.WithCancel(from.Ctx())
			defer cancel()
			o := &taskhub.MoveOptions{Hub: from.Options, TargetPartitions: 9, OnProgress: func(p taskhub.MoveProgress) {
				if p.Stage == "Copying" {
					cancel()
				}
			}}
			_, err := taskhub.Move(ctx, from.Store, to.Store, o)
			from.ErrorIs(err, context.Canceled)
		}
		cutBeforeTheEnd(stray)
		cutBeforeTheEnd(to)
		world.Same(from, "partitions", mustMove(from, to, taskhub.MoveOptions{}).Partitions, 9)
		world.Same(from, "warnings of a stray copy", from.Logs.FilterFieldKey("copy").Len(), 1)
	})
}

func TestMoveCanBeFinishedOrUndoneThroughAnotherAddressOfTheSource(t *testing.T) {
	on(t, []route{{world.SQLite, world.Memory}}, func(from, to *world.World) {
		from.Client()
		alias := *from
		alias.Store = faulty.Altered(from.Store, func(hub *storage.Hub) { hub.Location = "another address" })
		stopAtFence(from, to, storage.Arriving)
		from.OK(undo(&alias, to))
		from.OK(tryOpen(from))
		stopAtFence(from, to, storage.Arriving)
		from.OK(move(&alias, to))
		from.OK(tryOpen(to))
	})
}
