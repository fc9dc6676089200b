package test

import (
	"context"
	"sync"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type (
	// privateMoney keeps all of its data where JSON does not look, which its type shows.
	privateMoney struct{ cents int }
	// parcel loses data only for some values.
	parcel struct {
		File  string
		cents int
	}
	// trolley is an ordinary type with a lock and a cache.
	trolley struct {
		Prices      []int
		mu          sync.Mutex
		cachedTotal int
	}
)

func (b *trolley) total() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cachedTotal == 0 {
		for _, price := range b.Prices {
			b.cachedTotal += price
		}
	}
	return b.cachedTotal
}

// lossyParcels has, under what its refusal must mention, a value that would not arrive as it is.
var lossyParcels = map[string]parcel{
	"field cents": {cents: 1999},
	"[]byte":      {File: "caf\xe9.txt"},
}

func TestClientRefusesAValueThatWouldChange(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Client()
		world.Start(p, world.Main, "live", 0)
		_, err := taskhub.Start(w.Ctx(), p.Hub, task.Orchestration[privateMoney, int]("Pay"), privateMoney{1999}, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "privateMoney", "field cents")
		_, err = taskhub.Start(w.Ctx(), p.Hub, world.Text, "caf\xe9.txt", nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "[]byte")

		for mention, v := range lossyParcels {
			_, err = taskhub.Start(w.Ctx(), p.Hub, task.Orchestration[parcel, int]("Send"), v, nil)
			w.ErrorIs(err, taskhub.ErrInvalid, mention)
			raiseErr := taskhub.Raise(w.Ctx(), p.Hub, "live", task.Event[parcel]("Sent"), v, nil)
			w.ErrorIs(raiseErr, taskhub.ErrInvalid, mention)
			put := task.Operation[int, parcel, int]("Put")
			signalErr := taskhub.Signal(w.Ctx(), p.Hub, put, task.Entity[int]("Shelf").Key("a"), v, nil)
			w.ErrorIs(signalErr, taskhub.ErrInvalid, mention)
		}

		const reason = "caf\xe9"
		_, err = p.TerminateAll(w.Ctx(), tracking.Query{}, reason, nil)
		for _, err := range []error{
			err,
			p.Terminate(w.Ctx(), "live", reason, nil),
			p.Cancel(w.Ctx(), "live", reason, nil),
			p.Suspend(w.Ctx(), "live", reason, nil),
			p.Resume(w.Ctx(), "live", reason, nil),
			p.Rewind(w.Ctx(), "live", reason, nil),
		} {
			w.ErrorIs(err, taskhub.ErrInvalid, "UTF-8")
		}
		world.Same(w, "instances", p.Statuses(tracking.Query{}), map[string]history.Status{"live": history.Pending})
		world.Same(w, "messages", p.Queued(), 1)
	})
}

func TestCodeCannotSendAValueThatWouldChange(t *testing.T) {
	const (
		take   = task.Activity[parcel, int]("Take")
		give   = task.Activity[string, parcel]("Give")
		child  = task.Orchestration[parcel, int]("TakeChild")
		output = task.Orchestration[string, parcel]("Output")
		shelf  = task.Entity[parcel]("Shelf")
		store  = task.Operation[parcel, string, int]("Store")
		try    = task.Orchestration[string, map[string]string]("Try")
	)
	world.OnEach(t, func(w *world.World) {
		take.Register(w.Registry, func(context.Context, parcel) (int, error) { return 0, nil })
		give.Register(w.Registry, func(_ context.Context, key string) (parcel, error) { return lossyParcels[key], nil })
		child.Register(w.Registry, func(*task.Context, parcel) (int, error) { return 0, nil })
		output.Register(w.Registry, func(_ *task.Context, key string) (parcel, error) { return lossyParcels[key], nil })
		store.Register(w.Registry, shelf, func(_ *task.EntityContext, state *parcel, key string) (int, error) {
			*state = lossyParcels[key]
			return 0, nil
		})
		try.Register(w.Registry, func(ctx *task.Context, key string) (map[string]string, error) {
			v, errs := lossyParcels[key], map[string]error{}
			_, errs["an activity's input"] = take.Call(ctx, v).Await()
			_, errs["an activity's result"] = give.Call(ctx, key).Await()
			_, errs["a child's input"] = child.Call(ctx, v).Await()
			_, errs["a child's output"] = output.Call(ctx, key).Await()
			_, errs["an entity's state"] = store.Call(ctx, shelf.Key("a"), key).Await()
			errs["an event"] = task.Event[parcel]("Sent").Send(ctx, ctx.InstanceID(), v)
			errs["the custom status"] = task.SetCustomStatus(ctx, v)
			texts := map[string]string{}
			for what, err := range errs {
				texts[what] = what + " was accepted"
				if err != nil {
					texts[what] = err.Error()
				}
			}
			return texts, nil
		})
		p := w.Serve()
		for mention := range lossyParcels {
			for _, text := range world.Result(w, world.Start(p, try, mention, mention)) {
				w.Mentions(text, mention)
			}
			world.Same(w, "custom status", p.StatusOf(mention).CustomStatus.Text(), "")
		}
		_, err := taskhub.GetEntity(w.Ctx(), p.Hub, shelf.Key("a"), nil)
		w.ErrorIs(err, taskhub.ErrNotFound)
	})
}

func TestOrdinaryValuesArrive(t *testing.T) {
	const (
		sum     = task.Activity[*trolley, int]("Sum")
		reverse = task.Activity[[]byte, []byte]("Reverse")
		shop    = task.Orchestration[*trolley, []byte]("Shop")
	)
	world.OnEach(t, func(w *world.World) {
		sum.Register(w.Registry, func(_ context.Context, b *trolley) (int, error) { return b.total(), nil })
		reverse.Register(w.Registry, func(_ context.Context, b []byte) ([]byte, error) {
			return []byte{b[1], b[0]}, nil
		})
		shop.Register(w.Registry, func(ctx *task.Context, b *trolley) ([]byte, error) {
			here := b.total()
			there, err := sum.Call(ctx, b).Await()
			if err != nil {
				return nil, err
			}
			return reverse.Call(ctx, []byte{byte(here), byte(there + 1)}).Await()
		})
		b := &trolley{Prices: []int{0xe0, 9}}
		b.total()
		world.Same(w, "result", world.Result(w, world.Start(w.Serve(), shop, "a", b)), []byte{0xea, 0xe9})
	})
}
