package storagetest

import (
	"errors"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func (s suite) openPastFence(name string, first storage.Fence) *storage.Hub {
	spec := Spec(name)
	spec.PastFence = true
	spec.Fence = first
	hub, err := storage.Open(s.Context(), s.store, spec)
	s.is(err, nil)
	s.Cleanup(func() { s.is(hub.Close(), nil) })
	return hub
}

func (s suite) isFencedBy(err error, want storage.Fence) {
	s.Helper()
	fenced, ok := errors.AsType[*storage.FencedError](err)
	if !ok {
		s.Fatalf("error = %v, want that of a fence", err)
	}
	same(s, "fence", fenced.Fence, want)
}

func (s suite) fence() {
	ctx := s.Context()
	var none storage.Fence
	leaving := storage.Fence{State: storage.Leaving, Move: "m", Attempt: "a", Hub: "next", Location: `$hub's "é" \`}
	client, neighbour, mover := s.open("hub"), s.open("other"), s.openPastFence("hub", none)
	send := func(hub *storage.Hub) error {
		_, err := hub.Queues.Send(ctx, []storage.Outgoing{{Queue: storage.WorkItems, Body: []byte("{}")}})
		return err
	}

	s.is(mover.Fences.Swap(ctx, leaving, none), tracking.ErrConflict)
	s.is(mover.Fences.Swap(ctx, none, leaving), nil)
	s.is(mover.Fences.Swap(ctx, none, leaving), tracking.ErrConflict)
	stored, err := mover.Fences.Read(ctx)
	s.is(err, nil)
	same(s, "fence", stored, leaving)
	if mover.Format != nil {
		version, err := mover.Format.Version(ctx)
		s.is(err, nil)
		same(s, "format", version, storage.LatestFormat)
	}

	_, err = storage.Open(ctx, s.store, Spec("hub"))
	s.isFencedBy(err, leaving)
	_, err = s.open("other").Leases.List(ctx)
	s.is(err, nil)
	time.Sleep(client.Traits.FenceDelay)
	s.isFencedBy(send(client), leaving)
	_, err = client.Leases.List(ctx)
	s.isFencedBy(err, leaving)
	time.Sleep(time.Second)
	_, _, err = client.Board.Read(ctx)
	s.isFencedBy(err, leaving)
	s.is(send(neighbour), nil)

	s.is(mover.Fences.Swap(ctx, leaving, none), nil)
	s.is(send(client), nil)

	arriving := leaving
	arriving.State = storage.Arriving
	target := s.openPastFence("next", arriving)
	s.is(send(target), nil)
	_, err = storage.Open(ctx, s.store, Spec("next"))
	s.isFencedBy(err, arriving)
	s.is(target.Fences.Swap(ctx, arriving, none), nil)
	s.is(send(s.open("next")), nil)
}
