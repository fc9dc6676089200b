package test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestEventsKeepTheirOrderWhenAReceiveLosesItsReply(t *testing.T) {
	on(t, backEnds[:3], func(w *world) {
		w.options.Partitions = 1
		Main.Register(w.reg, twoDigits)
		var lose atomic.Bool
		w.wrap = altered(func(hub *storage.Hub) { hub.Queues = deaf{hub.Queues, &lose} })
		p := w.serve()
		run := start(p, Main, "a", 0)
		p.quiet()
		lose.Store(true)
		raise(p, "a", Number, 1)
		w.until("it is lost", func() bool { return !lose.Load() })
		raise(p, "a", Number, 2)
		same(w, "result", result(w, run), 12)
	})
}

// deaf loses the reply to the next receive that finds something.
type deaf struct {
	storage.Queues
	lose *atomic.Bool
}

func (q deaf) Receive(ctx context.Context, from storage.Queue, lock storage.Lock, limit int) ([]storage.Item, error) {
	items, err := q.Queues.Receive(ctx, from, lock, limit)
	if len(items) > 0 && q.lose.Swap(false) {
		return nil, errInjected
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
	on(t, soakOnly("custom")[1:], func(w *world) {
		w.wrap = altered(func(hub *storage.Hub) { hub.Queues = tardy{hub.Queues, "before,"} })
		registerEntities(w.reg)
		var mended atomic.Bool
		Double.Register(w.reg, func(context.Context, int) (int, error) {
			return 0, map[bool]error{false: Negative}[mended.Load()]
		})
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			err := Append.Signal(ctx, Journal.Key("j"), "before,")
			if _, failed := Double.Call(ctx, 0).Await(); failed != nil {
				return 0, failed
			}
			return 0, errors.Join(err, Append.Signal(ctx, Journal.Key("j"), "after"))
		})
		p := w.serve()
		w.is(failure(w, start(p, Main, "a", 0)), Negative)
		mended.Store(true)
		w.ok(p.Rewind(w.ctx(), "a", "", nil))
		p.quiet()
		same(w, "journal", state(p, Journal.Key("j")), "before,after")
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
	onEach(t, func(w *world) {
		w.wrap = altered(func(hub *storage.Hub) { hub.Queues = backwards{hub.Queues} })
		Main.Register(w.reg, twoDigits)
		Child.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			return 0, errors.Join(Number.Send(ctx, "a", 1), Number.Send(ctx, "a", 2))
		})
		p := w.serve()
		run := start(p, Main, "a", 0)
		start(p, Child, "b", 0)
		same(w, "result", result(w, run), 12)
	})
}

// The memory of messages is bounded, so past the window a copy cannot be told from a new one.
func TestCopyFromBeyondTheWindowIsADeadLetterAndNeverCountsTwice(t *testing.T) {
	on(t, soakOnly("custom")[1:], func(w *world) {
		old, n, id := &tap{}, 300, Counter.Key("c")
		w.options.Partitions = 1
		registerEntities(w.reg)
		w.wrap = old.on
		sender := w.client()
		w.wrap = nil
		for range n {
			signal(sender, Add, id, 1)
		}
		// This one is as old, but counts from when it is due.
		w.ok(taskhub.Signal(w.ctx(), w.client().Hub, Add, id, 1000, &taskhub.SignalOptions{At: time.Now().Add(27 * time.Hour)}))
		after := func(d time.Duration, want int, then func(*process)) {
			time.Sleep(d)
			p := w.serve()
			signal(p, Add, id, 1)
			w.until("it has counted", func() bool { return state(p, id) == want })
			then(p)
			p.stop()
		}
		old.sent = old.sent[:3]
		copies := func(p *process) {
			_, err := w.raw().Queues.Send(w.ctx(), old.sent)
			w.ok(err)
			w.until("the copies are gone", func() bool { return p.queued() == 1 })
		}
		after(0, n+1, func(*process) {})
		after(23*time.Hour, n+2, copies)
		same(w, "dead letters within the window", sender.deadLetters(), nil)
		after(3*time.Hour, n+3, copies)
		after(2*time.Hour, n+1004, (*process).quiet)
		record, err := w.raw().Instances().Load(w.ctx(), string(id))
		w.ok(err)
		same(w, "IDs remembered", len(record.Seen), 4)
		dead := sender.deadLetters()
		same(w, "dead letters past it", len(dead), 3)
		w.mentions(dead[0].Reason, "too old")
	})
}
