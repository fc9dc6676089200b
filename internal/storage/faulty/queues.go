package faulty

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/internal/storage"
)

type queues struct {
	inner storage.Queues
	hook  Hook
}

func (w queues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	return through(w.hook, write("Queues.Send"), func() ([]storage.Item, error) { return w.inner.Send(late(ctx), out) })
}

func (w queues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	return through(w.hook, read("Queues.Receive"), func() ([]storage.Item, error) {
		return w.inner.Receive(ctx, q, lock, limit, filter)
	})
}

func (w queues) Newcomers(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) ([]string, error) {
	return through(w.hook, read("Queues.Newcomers"), func() ([]string, error) {
		return w.inner.Newcomers(ctx, q, lock, limit)
	})
}

func (w queues) ReceiveGroups(
	ctx context.Context, q storage.Queue, lock storage.Lock, groups []string, limitEach int,
) ([]storage.Item, error) {
	return through(w.hook, read("Queues.Receive"), func() ([]storage.Item, error) {
		return w.inner.ReceiveGroups(ctx, q, lock, groups, limitEach)
	})
}

func (w queues) CountAhead(ctx context.Context, item storage.Item) (int, error) {
	return through(w.hook, read("Queues.CountAhead"), func() (int, error) { return w.inner.CountAhead(ctx, item) })
}

func (w queues) List(ctx context.Context) ([]storage.Queue, error) {
	return through(w.hook, read("Queues.List"), func() ([]storage.Queue, error) { return w.inner.List(ctx) })
}

func (w queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	results, err := through(w.hook, write("Queues.Update"), func() ([]storage.Updated, error) {
		return w.inner.Update(late(ctx), updates), nil
	})
	if err != nil {
		return slices.Repeat([]storage.Updated{{Err: err}}, len(updates))
	}
	return results
}

func (w queues) Delete(ctx context.Context, items []storage.Item) error {
	return w.hook(write("Queues.Delete"), func() error { return w.inner.Delete(late(ctx), items) })
}

func (w queues) Reveal(ctx context.Context, q storage.Queue) error {
	return w.hook(write("Queues.Reveal"), func() error { return w.inner.Reveal(ctx, q) })
}

func (w queues) Find(
	ctx context.Context, q storage.Queue, instance, token string, limit int,
) ([]storage.Item, string, error) {
	return paged(w.hook, "Queues.Find", func() ([]storage.Item, string, error) {
		return w.inner.Find(ctx, q, instance, token, limit)
	})
}

func (w queues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) ([]storage.Item, error) {
	return through(w.hook, read("Queues.Take"), func() ([]storage.Item, error) {
		return w.inner.Take(ctx, items, lock)
	})
}

func (w queues) Count(ctx context.Context, q storage.Queue) (int, error) {
	return through(w.hook, read("Queues.Count"), func() (int, error) { return w.inner.Count(ctx, q) })
}

func (w queues) Gauge(ctx context.Context, q storage.Queue) (storage.Gauge, error) {
	return through(w.hook, read("Queues.Gauge"), func() (storage.Gauge, error) { return w.inner.Gauge(ctx, q) })
}

func (w queues) Peek(ctx context.Context, q storage.Queue, token string, limit int) ([]storage.Peeked, string, error) {
	return paged(w.hook, "Queues.Peek", func() ([]storage.Peeked, string, error) {
		return w.inner.Peek(ctx, q, token, limit)
	})
}
