package storagetest

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func (s suite) leases() {
	hub, now := s.open("hub"), time.Now().UTC()
	list := func() []storage.Lease {
		rows, err := s.open("hub").Leases.List(s.Context())
		s.is(err, nil)
		return rows
	}
	before := list()
	want := storage.Lease{
		Partition: 1, Revision: before[1].Revision, Owner: "a", App: "blue", NextOwner: "b", Draining: true,
		Since: now.Add(time.Microsecond), Renewed: now.Add(time.Second), Expires: now.Add(time.Minute),
	}
	s.is(hub.Leases.Swap(s.Context(), want), nil)
	other := storage.Lease{Revision: before[0].Revision, Owner: "c"}
	s.is(hub.Leases.Swap(s.Context(), other, before[1]), tracking.ErrConflict)
	after := list()
	want.Revision = after[1].Revision
	same(s, "leases", after, []storage.Lease{before[0], want})

	s.is(hub.Leases.Swap(s.Context(), other, want), nil)
	same(s, "owner after a swap of two", list()[0].Owner, "c")
}

const (
	term   = 20 * time.Second
	tokenA = "aaaaaaaa-0000-4000-8000-000000000001"
	tokenB = "bbbbbbbb-0000-4000-8000-000000000002"
)

// seat reads a seat, and checks who holds it.
func (s suite) seat(hub *storage.Hub, key storage.TimedLease, holder string) storage.TimedLease {
	s.Helper()
	seats, err := hub.TimedLeases.Partitions(s.Context())
	s.is(err, nil)
	app, err := hub.TimedLeases.App(s.Context())
	s.is(err, nil)
	seats = append(seats, app, key)
	seat := seats[slices.IndexFunc(seats, func(x storage.TimedLease) bool { return x.Kind == key.Kind && x.Partition == key.Partition })]
	if seat.Held != (holder != "") || (seat.Held && seat.Holder != holder) {
		s.Fatalf("seat = %+v, want it held by %q", seat, holder)
	}
	return seat
}

// contest takes a seat through what all kinds share, and leaves it with b.
func (s suite) contest(hub *storage.Hub, key storage.TimedLease, tokenA, tokenB string) {
	ctx, seats := s.Context(), hub.TimedLeases
	vacant := s.seat(hub, key, "")
	s.is(seats.Take(ctx, vacant, "a", tokenA, term), nil)
	s.is(seats.Take(ctx, vacant, "b", tokenB, term), tracking.ErrConflict)
	a := s.seat(hub, key, "a")
	same(s, "token", a.Token, tokenA)

	time.Sleep(term - time.Second)
	s.is(seats.Renew(ctx, a, term), nil)
	time.Sleep(term - time.Second)
	s.seat(hub, key, "a")
	time.Sleep(2 * time.Second)
	lapsed := s.seat(hub, key, "")
	s.is(seats.Renew(ctx, a, term), nil)
	s.is(seats.Take(ctx, lapsed, "b", tokenB, term), tracking.ErrConflict)

	time.Sleep(term / 2)
	s.is(seats.Take(ctx, s.seat(hub, key, "a"), "b", tokenB, term), nil)
	s.is(seats.Renew(ctx, a, term), tracking.ErrConflict)
	time.Sleep(term - time.Second) // a stolen seat has its whole time
	s.seat(hub, key, "b")
}

func (s suite) partitionSeats() {
	ctx, hub, key := s.Context(), s.open("hub"), storage.TimedLease{Kind: storage.IntentLease, Partition: 1}
	s.seat(hub, key, "")
	s.is(hub.TimedLeases.Prepare(ctx, true), nil)
	s.contest(hub, key, tokenA, tokenB)
	s.seat(hub, storage.TimedLease{Kind: storage.OwnershipLease, Partition: 1}, "")
	s.seat(s.open("other"), key, "")

	b := s.seat(hub, key, "b")
	stale := b
	stale.Token = tokenA
	s.is(hub.TimedLeases.Release(ctx, stale), tracking.ErrConflict)
	s.is(hub.TimedLeases.Release(ctx, b), nil)
	s.is(hub.TimedLeases.Renew(ctx, b, term), tracking.ErrConflict)
	s.is(hub.TimedLeases.Take(ctx, s.seat(hub, key, ""), "a", tokenA, term), nil)
	a := s.seat(hub, key, "a")
	same(s, "epoch", a.Epoch, 3)

	a.Note = storage.LeaseNote{App: "blue", Draining: true}
	s.is(hub.TimedLeases.Take(ctx, a, "a", tokenA, term), nil)
	same(s, "note", s.seat(hub, key, "a").Note, a.Note)
}

func (s suite) appSeat() {
	ctx, hub, key := s.Context(), s.open("hub"), storage.TimedLease{Kind: storage.AppLease}
	s.is(hub.TimedLeases.Prepare(ctx, false), nil)
	s.contest(hub, key, "a", "b")

	b := s.seat(hub, key, "b")
	s.is(hub.TimedLeases.Want(ctx, b, "süd"), nil)
	s.is(hub.TimedLeases.Want(ctx, b, "a"), tracking.ErrConflict)
	s.is(hub.TimedLeases.Renew(ctx, b, term), nil)
	s.is(hub.TimedLeases.Take(ctx, s.seat(hub, key, "b"), storage.DefaultApp, storage.DefaultApp, term), nil)
	third := s.seat(hub, key, storage.DefaultApp)
	same(s, "a wish that another did not fulfil", third.Wanted, "süd")
	s.is(hub.TimedLeases.Take(ctx, third, "süd", "süd", term), nil)
	same(s, "a fulfilled wish", s.seat(hub, key, "süd").Wanted, "")
}

func (s suite) board() {
	ctx, hub := s.Context(), s.open("hub")
	for _, text := range []string{`{"a":1}`, `{"é":2}`} {
		_, v, err := hub.Board.Read(ctx)
		s.is(err, nil)
		s.is(hub.Board.Write(ctx, []byte(text), v), nil)
		s.is(hub.Board.Write(ctx, []byte("{}"), v), tracking.ErrConflict)
		data, _, err := s.open("hub").Board.Read(ctx)
		s.is(err, nil)
		same(s, "the board", string(data), text)
	}
	s.is(hub.Delete(ctx), nil)
	if hub.Board.Write(ctx, []byte("{}"), "") == nil {
		s.Error("the board of a deleted hub was written")
	}
}
