package partition

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// blobs is the scheme of both blob managers, whose leases the store times.
//
// With two leases a thief takes the intent. The owner sees that, drains, and
// releases the ownership, which is never stolen. The legacy manager has one lease
// that is both, so its victim goes on reading until its next pass.
type blobs struct {
	hub               *storage.Hub
	intent, ownership storage.LeaseKind
	self, app, token  string
	duration          time.Duration
	seats             map[storage.TimedLease]storage.TimedLease // by kind and partition
}

func newBlobs(hub *storage.Hub, kind Kind, self, app string, duration time.Duration) *blobs {
	b := &blobs{hub: hub, intent: storage.IntentLease, ownership: storage.OwnershipLease, self: self, app: app, token: ids.GUID(ids.New()), duration: duration}
	if kind == LegacyBlob {
		b.intent, b.ownership = storage.LegacyLease, storage.LegacyLease
	}
	return b
}

func (b *blobs) seat(kind storage.LeaseKind, p int) storage.TimedLease {
	key := storage.TimedLease{Kind: kind, Partition: p}
	return cmp.Or(b.seats[key], key)
}

func (b *blobs) holds(s storage.TimedLease) bool { return s.Held && s.Token == b.token }

// holder has a name for a seat that was taken a moment ago, and does not yet say by whom.
func holder(s storage.TimedLease) string {
	if !s.Held {
		return ""
	}
	return cmp.Or(s.Holder, "?")
}

func (b *blobs) read(ctx context.Context, _ []storage.Lease) ([]State, error) {
	seats, err := b.hub.TimedLeases.Partitions(ctx)
	return b.states(seats), err
}

func (b *blobs) states(seats []storage.TimedLease) []State {
	b.seats = map[storage.TimedLease]storage.TimedLease{}
	for _, s := range seats {
		b.seats[storage.TimedLease{Kind: s.Kind, Partition: s.Partition}] = s
	}
	states := make([]State, b.hub.Partitions)
	for p := range states {
		intent, ownership := b.seat(b.intent, p), b.seat(b.ownership, p)
		// The store does not say when a lease will end.
		s := State{Owner: holder(ownership), Since: ownership.Since, mine: b.holds(ownership), recheck: b.duration / 8}
		if ownership.Held {
			s.app, s.draining = ownership.Note.App, ownership.Note.Draining
		}
		if next := holder(intent); next != s.Owner {
			s.NextOwner, s.promised = next, b.holds(intent)
		}
		states[p] = s
	}
	return states
}

// write goes side by side, so that one slow lease does not cost the others.
func (b *blobs) write(ctx context.Context, moves []move) []error {
	errs := make([]error, len(moves))
	var wg sync.WaitGroup
	for i, m := range moves {
		wg.Go(func() { errs[i] = b.make(ctx, m) })
	}
	wg.Wait()
	return errs
}

// make takes the intent first and gives it up first, so that only its holder ever tries for the ownership.
func (b *blobs) make(ctx context.Context, m move) error {
	ownership := b.seat(b.ownership, m.partition)
	if b.intent == b.ownership {
		return b.apply(ctx, m.verb, ownership, m.takes())
	}
	intent := b.seat(b.intent, m.partition)
	// An owner takes back the intent of a thief that has gone.
	if err := b.apply(ctx, m.verb, intent, m.takes() || (m.verb == renew && !intent.Held)); err != nil {
		return err
	}
	return b.apply(ctx, m.verb, ownership, m.verb == claim)
}

// apply renews or releases a seat that the worker holds, and takes one that it lacks if it is to.
// The ownership is taken anew to change its note.
func (b *blobs) apply(ctx context.Context, v verb, s storage.TimedLease, take bool) error {
	note := storage.LeaseNote{App: b.app, Draining: v == drain && s.Kind == b.ownership}
	switch held := b.holds(s); {
	case held && (v == release || v == withdraw):
		return b.hub.TimedLeases.Release(ctx, s)
	case held && s.Note == note:
		return b.hub.TimedLeases.Renew(ctx, s, b.duration)
	case held || take:
		s.Note = note
		return b.hub.TimedLeases.Take(ctx, s, b.self, b.token, b.duration)
	default:
		return nil
	}
}
