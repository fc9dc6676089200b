package session_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestEventsKeepTheirOrderWhenAReceiveLosesItsReply(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory, world.Custom), func(w *world.World) {
		w.Options.Partitions = 1
		world.Main.Register(w.Registry, world.TwoDigits)
		var lose atomic.Bool
		w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = deaf{hub.Queues, &lose} })
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		p.UntilQuiet()
		lose.Store(true)
		world.Raise(p, "a", world.Number, 1)
		w.Until("it is lost", func() bool { return !lose.Load() })
		world.Raise(p, "a", world.Number, 2)
		world.Same(w, "result", world.Result(w, run), 12)
	})
}

// deaf loses the reply to the next receive that finds something.
type deaf struct {
	storage.Queues
	lose *atomic.Bool
}

func (q deaf) Receive(
	ctx context.Context, from storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	items, err := q.Queues.Receive(ctx, from, lock, limit, filter)
	if len(items) == 0 {
		return items, err
	}
	lose := q.lose.Swap(false)
	if lose {
		return nil, world.ErrInjected
	}
	return items, err
}

// tardy delays the messages that hold a text.
type tardy struct {
	storage.Queues
	text string
}

func (q tardy) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	for i := range out {
		if bytes.Contains(out[i].Body, []byte(q.text)) {
			out[i].Delay = time.Minute
		}
	}
	return q.Queues.Send(ctx, out)
}

func TestSignalAfterARewindDoesNotPassOneFromBefore(t *testing.T) {
	world.On(t, world.Stepwise(world.SoakOnly(world.Custom)), func(w *world.World) {
		w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = tardy{hub.Queues, "before,"} })
		world.RegisterEntities(w.Registry)
		var mended atomic.Bool
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) {
			if mended.Load() {
				return 0, nil
			}
			return 0, world.Negative
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			err := world.Append.Signal(ctx, world.Journal.Key("j"), "before,")
			if _, failed := world.Double.Call(ctx, 0).Await(); failed != nil {
				return 0, failed
			}
			return 0, errors.Join(err, world.Append.Signal(ctx, world.Journal.Key("j"), "after"))
		})
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), world.Negative)
		mended.Store(true)
		w.OK(p.Rewind(w.Ctx(), "a", "", nil))
		p.UntilQuiet()
		world.Same(w, "journal", world.State(p, world.Journal.Key("j")), "before,after")
	})
}

// backwards sends a batch last first, as a back end may.
type backwards struct{ storage.Queues }

func (q backwards) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	slices.Reverse(out)
	items, err := q.Queues.Send(ctx, out)
	slices.Reverse(out)
	slices.Reverse(items)
	return items, err
}

func TestEventsOfOneEpisodeKeepTheirOrder(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = backwards{hub.Queues} })
		world.Main.Register(w.Registry, world.TwoDigits)
		world.Child.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			return 0, errors.Join(world.Number.Send(ctx, "a", 1), world.Number.Send(ctx, "a", 2))
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		world.Start(p, world.Child, "b", 0)
		world.Same(w, "result", world.Result(w, run), 12)
	})
}

// The memory of messages is bounded, so past the window a copy cannot be told from a new one.
func TestCopyFromBeyondTheWindowIsADeadLetterAndNeverCountsTwice(t *testing.T) {
	world.On(t, world.Stepwise(world.SoakOnly(world.Custom)), func(w *world.World) {
		old, n, id := &world.Tap{}, 300, world.Counter.Key("c")
		w.Options.Partitions = 1
		world.RegisterEntities(w.Registry)
		w.Wrap = old.Wrap
		sender := w.Client()
		w.Wrap = nil
		for range n {
			world.Signal(sender, world.Add, id, 1)
		}
		// This signal is as old as the copies, but its age counts from when it is due.
		in27Hours := &taskhub.SignalOptions{At: time.Now().Add(27 * time.Hour)}
		w.OK(taskhub.Signal(w.Ctx(), w.Client().Hub, world.Add, id, 1000, in27Hours))
		after := func(d time.Duration, want int, then func(*world.Process)) {
			time.Sleep(d)
			p := w.Serve()
			world.Signal(p, world.Add, id, 1)
			w.Until("it has counted", func() bool { return world.State(p, id) == want })
			then(p)
			p.Stop()
		}
		old.Sent = old.Sent[:3]
		copies := func(p *world.Process) {
			_, err := w.RawHub().Queues.Send(w.Ctx(), old.Sent)
			w.OK(err)
			w.Until("the copies are gone", func() bool { return p.Queued() == 1 })
		}
		after(0, n+1, func(*world.Process) {})
		after(23*time.Hour, n+2, copies)
		world.Same(w, "dead letters within the window", sender.AllDeadLetters(), nil)
		after(3*time.Hour, n+3, copies)
		after(2*time.Hour, n+1004, (*world.Process).UntilQuiet)
		record, err := w.RawHub().Instances().Load(w.Ctx(), string(id))
		w.OK(err)
		world.Same(w, "IDs remembered", len(record.Seen), 4)
		dead := sender.AllDeadLetters()
		world.Same(w, "dead letters past it", len(dead), 3)
		w.Mentions(dead[0].Reason, "too old")
	})
}
