package sim

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/tracking"
)

type storeKind string

const (
	cloud    storeKind = "cloud" // memory, with all the liberties that Azure may take
	file     storeKind = "sqlite"
	database storeKind = "postgres"
	custom   storeKind = "custom" // SQLite's queues, and a tracking store apart
	emulator storeKind = "azurite"
)

// atomic says that the store commits in transactions.
func (k storeKind) atomic() bool { return k == file || k == database }

// ordered says that the queues keep their order, and never copy a message by themselves.
func (k storeKind) ordered() bool { return k.atomic() || k == custom }

// newStore returns a store without faults, and the custom tracking store to go with it, if any.
func (s *sim) newStore(kind storeKind) (storage.Store, tracking.Store) {
	store, custom := s.newBackEnd(kind)
	if s.isEncrypted() && custom == nil {
		store = encrypted(store)
	}
	return store, custom
}

func (s *sim) newBackEnd(kind storeKind) (storage.Store, tracking.Store) {
	switch kind {
	case cloud:
		return memory.New(), nil
	case emulator:
		account := azurite.New(s.t)
		return azure.ConnectionString(account.ConnectionString(), azure.Transport(account.Transport(nil))), nil
	case database:
		return postgres.Pool(pgtest.New(s.t).FakeClockPool(nil), postgres.WithoutNotifications()), nil
	case custom:
		store := sqlite.File(filepath.Join(s.t.TempDir(), "hub.db"))
		return store, storagetest.Open(s.t, memory.New(), "custom").Tracking
	default:
		return sqlite.File(filepath.Join(s.t.TempDir(), "hub.db")), nil
	}
}

// unreliableQueues is a queue service at its worst. No reader can take what another has locked,
// times are whole seconds, order is a matter of luck, and any message may come again.
type unreliableQueues struct {
	storage.Queues
	s *sim
}

// anyone is the only reader that is named to the wrapped queues.
const anyone = 1

func seconds(d time.Duration) time.Duration { return storage.Traits{DelayStep: time.Second}.Round(d) }

func (w unreliableQueues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	out = slices.Clone(out)
	for i := range out {
		o := &out[i]
		o.Delay = seconds(o.Delay)
		if o.Lock.Reader != 0 {
			o.Lock = storage.Lock{Reader: anyone, For: seconds(o.Lock.For)}
		} else if w.s.occurs("slow message", w.s.Disorder/4) {
			o.Delay += w.s.dice.upTo(5 * time.Second)
			w.s.trace.messages("store", "slows", []storage.Item{{Body: o.Body}})
		}
		again := storage.Outgoing{Queue: o.Queue, Body: o.Body}
		if w.s.occurs("copy of a message", w.s.Disorder) {
			w.s.later(w.s.dice.upTo(40*time.Second), func() { w.s.resend(again) })
		}
	}
	return w.Queues.Send(ctx, out)
}

func (w unreliableQueues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	if w.s.dice.chance(w.s.Disorder) && w.s.stormy() {
		limit = 1
	}
	if !w.s.Searchable {
		filter = storage.Filter{}
	}
	items, err := w.Queues.Receive(ctx, q, storage.Lock{Reader: anyone, For: seconds(lock.For)}, limit, filter)
	if len(items) > 1 && w.s.occurs("reordering", 2*w.s.Disorder) {
		slices.Reverse(items)
	}
	return items, err
}

func (w unreliableQueues) Newcomers(ctx context.Context, q storage.Queue, _ storage.Lock, limit int) ([]string, error) {
	return w.Queues.Newcomers(ctx, q, storage.Lock{Reader: anyone}, limit)
}

func (w unreliableQueues) ReceiveGroups(
	ctx context.Context, q storage.Queue, lock storage.Lock, groups []string, limitEach int,
) ([]storage.Item, error) {
	return w.Queues.ReceiveGroups(ctx, q, storage.Lock{Reader: anyone, For: seconds(lock.For)}, groups, limitEach)
}

func (w unreliableQueues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	updates = slices.Clone(updates)
	for i := range updates {
		updates[i].Hide = seconds(updates[i].Hide)
	}
	return w.Queues.Update(ctx, updates)
}

// Find finds nothing on Azure, whose queues cannot be searched.
func (w unreliableQueues) Find(
	ctx context.Context, q storage.Queue, instance, token string, limit int,
) ([]storage.Item, string, error) {
	if !w.s.Searchable {
		return nil, "", nil
	}
	return w.Queues.Find(ctx, q, instance, token, limit)
}

func (w unreliableQueues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) ([]storage.Item, error) {
	return w.Queues.Take(ctx, items, storage.Lock{Reader: anyone, For: seconds(lock.For)})
}

func (unreliableQueues) Reveal(context.Context, storage.Queue) error { return nil }

// singly makes a call for each message, so that a fault can strike in the middle of a batch.
type singly struct{ storage.Queues }

func (q singly) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	items := make([]storage.Item, len(out))
	for i := range slices.Backward(out) { // a batch has no order
		sent, err := q.Queues.Send(ctx, out[i:i+1])
		if err != nil {
			return nil, err
		}
		items[i] = sent[0]
	}
	return items, nil
}

func (q singly) Update(ctx context.Context, updates []storage.Update) (results []storage.Updated) {
	for one := range slices.Chunk(updates, 1) {
		results = append(results, q.Queues.Update(ctx, one)...)
	}
	return results
}

func (q singly) Delete(ctx context.Context, items []storage.Item) error {
	for one := range slices.Chunk(items, 1) {
		if err := q.Queues.Delete(ctx, one); err != nil {
			return err
		}
	}
	return nil
}

// pageSize is zero for a page that is to be empty. The first page cannot be empty, since there is no token to return
// yet.
func (s *sim) pageSize(token string, limit int) int {
	if !s.dice.chance(s.Disorder) {
		return limit
	}
	s.count("short page")
	if token != "" && s.dice.chance(0.5) {
		return 0
	}
	return 1
}

type shortRows struct {
	tracking.Store
	s *sim
}

func (w shortRows) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	limit = w.s.pageSize(token, limit)
	if limit == 0 {
		return tracking.Page{Next: token}, nil
	}
	return w.Store.Rows(ctx, q, token, limit)
}

type shortBlobs struct {
	storage.Blobs
	s *sim
}

func (w shortBlobs) List(ctx context.Context, prefix, token string, limit int) ([]storage.BlobInfo, string, error) {
	limit = w.s.pageSize(token, limit)
	if limit == 0 {
		return nil, token, nil
	}
	return w.Blobs.List(ctx, prefix, token, limit)
}
