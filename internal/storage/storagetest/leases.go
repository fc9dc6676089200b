package storagetest

import (
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

func (s suite) leases() {
	hub := s.open("hub")
	now := time.Now().UTC()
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

// expectHolder reads the timed lease of key's kind and partition, and checks who holds it. "" stands for nobody.
func (s suite) expectHolder(hub *storage.Hub, key storage.TimedLease, holder string) storage.TimedLease {
	s.Helper()
	leases, err := hub.TimedLeases.Partitions(s.Context())
	s.is(err, nil)
	app, err := hub.TimedLeases.App(s.Context())
	s.is(err, nil)
	found := key // A lease that was never taken need not be listed.
	for _, lease := range append(leases, app) {
		if lease.Kind == key.Kind && lease.Partition == key.Partition {
			found = lease
			break
		}
	}
	if found.Held != (holder != "") || (found.Held && found.Holder != holder) {
		s.Fatalf("lease = %+v, want it held by %q", found, holder)
	}
	return found
}

// contest checks the rules that all kinds of timed lease share, and leaves the lease with b.
func (s suite) contest(hub *storage.Hub, key storage.TimedLease, tokenA, tokenB string) {
	ctx := s.Context()
	leases := hub.TimedLeases
	vacant := s.expectHolder(hub, key, "")
	s.is(leases.Take(ctx, vacant, "a", tokenA, term), nil)
	s.is(leases.Take(ctx, vacant, "b", tokenB, term), tracking.ErrConflict)
	a := s.expectHolder(hub, key, "a")
	same(s, "token", a.Token, tokenA)

	time.Sleep(term - time.Second)
	s.is(leases.Renew(ctx, a, term), nil)
	time.Sleep(term - time.Second)
	s.expectHolder(hub, key, "a")
	time.Sleep(2 * time.Second)
	lapsed := s.expectHolder(hub, key, "")
	s.is(leases.Renew(ctx, a, term), nil)
	s.is(leases.Take(ctx, lapsed, "b", tokenB, term), tracking.ErrConflict)

	time.Sleep(term / 2)
	s.is(leases.Take(ctx, s.expectHolder(hub, key, "a"), "b", tokenB, term), nil)
	s.is(leases.Renew(ctx, a, term), tracking.ErrConflict)
	time.Sleep(term - time.Second) // A stolen lease has its whole term.
	s.expectHolder(hub, key, "b")
}

func (s suite) partitionLeases() {
	ctx := s.Context()
	hub := s.open("hub")
	key := storage.TimedLease{Kind: storage.IntentLease, Partition: 1}
	s.expectHolder(hub, key, "")
	s.is(hub.TimedLeases.Prepare(ctx, true), nil)
	s.contest(hub, key, tokenA, tokenB)
	s.expectHolder(hub, storage.TimedLease{Kind: storage.OwnershipLease, Partition: 1}, "")
	s.expectHolder(s.open("other"), key, "")

	b := s.expectHolder(hub, key, "b")
	stale := b
	stale.Token = tokenA
	s.is(hub.TimedLeases.Release(ctx, stale), tracking.ErrConflict)
	s.is(hub.TimedLeases.Release(ctx, b), nil)
	s.is(hub.TimedLeases.Renew(ctx, b, term), tracking.ErrConflict)
	s.is(hub.TimedLeases.Take(ctx, s.expectHolder(hub, key, ""), "a", tokenA, term), nil)
	a := s.expectHolder(hub, key, "a")
	same(s, "epoch", a.Epoch, 3)

	a.Note = storage.LeaseNote{App: "blue", Draining: true}
	s.is(hub.TimedLeases.Take(ctx, a, "a", tokenA, term), nil)
	same(s, "note", s.expectHolder(hub, key, "a").Note, a.Note)
}

func (s suite) appLease() {
	ctx := s.Context()
	hub := s.open("hub")
	key := storage.TimedLease{Kind: storage.AppLease}
	s.is(hub.TimedLeases.Prepare(ctx, false), nil)
	s.contest(hub, key, "a", "b")

	b := s.expectHolder(hub, key, "b")
	s.is(hub.TimedLeases.Want(ctx, b, "süd"), nil)
	s.is(hub.TimedLeases.Want(ctx, b, "a"), tracking.ErrConflict)
	s.is(hub.TimedLeases.Renew(ctx, b, term), nil)
	b = s.expectHolder(hub, key, "b")
	s.is(hub.TimedLeases.Take(ctx, b, storage.DefaultApp, storage.DefaultApp, term), nil)
	third := s.expectHolder(hub, key, storage.DefaultApp)
	same(s, "a wish that another did not fulfil", third.Wanted, "süd")
	s.is(hub.TimedLeases.Take(ctx, third, "süd", "süd", term), nil)
	same(s, "a fulfilled wish", s.expectHolder(hub, key, "süd").Wanted, "")
}

func (s suite) board() {
	ctx := s.Context()
	hub := s.open("hub")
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
