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
// A partition has two leases, the intent and the ownership. A worker asks for a partition by taking its intent. The
// owner sees that, drains, and releases the ownership, which is never stolen. The legacy manager has one lease that is
// both, so a worker that loses it goes on reading until its next pass.
type blobs struct {
	hub               *storage.Hub
	intent, ownership storage.LeaseKind
	self, app         string
	sign              storage.Sign
	// token tells this process's leases from those of another with the same worker ID.
	token    string
	duration time.Duration
	lastRead map[leaseKey]storage.TimedLease
}

type leaseKey struct {
	kind      storage.LeaseKind
	partition int
}

func newBlobs(cfg Config) *blobs {
	b := &blobs{
		hub:       cfg.Hub,
		intent:    storage.IntentLease,
		ownership: storage.OwnershipLease,
		self:      cfg.WorkerID,
		app:       cfg.App,
		sign:      cfg.Sign,
		token:     ids.GUID(ids.New()),
		duration:  cfg.Duration,
	}
	if cfg.Kind == LegacyBlob {
		b.intent = storage.LegacyLease
		b.ownership = storage.LegacyLease
	}
	return b
}

// lease returns a lease as it was last read. The store may leave out one that was never taken.
func (b *blobs) lease(kind storage.LeaseKind, p int) storage.TimedLease {
	if lease, found := b.lastRead[leaseKey{kind, p}]; found {
		return lease
	}
	return storage.TimedLease{Kind: kind, Partition: p}
}

func (b *blobs) holds(lease storage.TimedLease) bool { return lease.Held && lease.Token == b.token }

// holderOf returns "" if nobody holds the lease, and "?" if it was taken a moment ago and does not yet say by whom.
func holderOf(lease storage.TimedLease) string {
	if !lease.Held {
		return ""
	}
	return cmp.Or(lease.Holder, "?")
}

func (b *blobs) read(ctx context.Context, _ []storage.Lease) ([]State, error) {
	leases, err := b.hub.TimedLeases.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	return b.observe(leases), nil
}

// observe remembers one read of the leases, and returns the state of each partition.
func (b *blobs) observe(leases []storage.TimedLease) []State {
	b.lastRead = map[leaseKey]storage.TimedLease{}
	for _, lease := range leases {
		b.lastRead[leaseKey{lease.Kind, lease.Partition}] = lease
	}
	states := make([]State, b.hub.Partitions)
	for p := range states {
		states[p] = b.stateOf(b.lease(b.intent, p), b.lease(b.ownership, p))
	}
	return states
}

func (b *blobs) stateOf(intent, ownership storage.TimedLease) State {
	s := State{
		Owner:   holderOf(ownership),
		Since:   ownership.Since,
		mine:    b.holds(ownership),
		recheck: b.duration / 8, // The store does not say when a lease will end.
	}
	if ownership.Held {
		s.Format = ownership.Note.Format
		s.app = ownership.Note.App
		s.draining = ownership.Note.Draining
	}
	if next := holderOf(intent); next != s.Owner {
		s.NextOwner = next
		s.promised = b.holds(intent)
	}
	return s
}

// write makes the moves side by side, so that one slow lease does not cost the others.
func (b *blobs) write(ctx context.Context, moves []move) []error {
	errs := make([]error, len(moves))
	var wg sync.WaitGroup
	for i, m := range moves {
		wg.Go(func() { errs[i] = b.writeMove(ctx, m) })
	}
	wg.Wait()
	return errs
}

// writeMove takes the intent first and gives it up first, so that only its holder ever tries for the ownership.
func (b *blobs) writeMove(ctx context.Context, m move) error {
	ownership := b.lease(b.ownership, m.partition)
	if b.intent == b.ownership {
		return b.writeLease(ctx, m.verb, ownership, m.takes())
	}
	intent := b.lease(b.intent, m.partition)
	// An owner takes the intent back if the worker that asked for the partition has gone.
	takesIntent := m.takes() || (m.verb == renew && !intent.Held)
	if err := b.writeLease(ctx, m.verb, intent, takesIntent); err != nil {
		return err
	}
	return b.writeLease(ctx, m.verb, ownership, m.verb == claim)
}

// writeLease renews or releases a lease that the worker holds. It takes any other lease only if take is set.
func (b *blobs) writeLease(ctx context.Context, v verb, lease storage.TimedLease, take bool) error {
	isDraining := v == drain && lease.Kind == b.ownership
	note := storage.LeaseNote{App: b.app, Draining: isDraining, Format: storage.LatestFormat, Sign: b.sign}
	held := b.holds(lease)
	switch {
	case held && (v == release || v == withdraw):
		return b.hub.TimedLeases.Release(ctx, lease)
	case held && lease.Note == note:
		return b.hub.TimedLeases.Renew(ctx, lease, b.duration)
	case held || take:
		// Only taking a lease stores a note, so a holder takes its own lease again to change the note.
		lease.Note = note
		return b.hub.TimedLeases.Take(ctx, lease, b.self, b.token, b.duration)
	default:
		return nil
	}
}
