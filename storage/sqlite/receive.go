package sqlite

import (
	"bytes"
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// chooser returns the keys of up to limit rows that a reader is to get, in order.
type chooser func(c *conn, now time.Time, limit int) ([]int64, error)

func (d queues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	choose := d.fromControlQueue(q, lock)
	if !q.IsControl() {
		choose = d.fromLines(q, filter)
	}
	_, hadBacklog := d.backlogs.LoadAndDelete(q)
	if !hadBacklog {
		// Look before taking the write lock, so that an idle hub never takes it.
		first, err := read(ctx, d.db, func(c *conn) ([]int64, error) { return choose(c, time.Now(), 1) })
		if err != nil || len(first) == 0 {
			return nil, err
		}
	}
	items, err := d.lockChosen(ctx, q, lock, choose, limit)
	if len(items) == limit {
		d.backlogs.Store(q, true)
	}
	return items, err
}

// lockChosen chooses rows and locks them, in one write.
func (d *db) lockChosen(
	ctx context.Context, q storage.Queue, lock storage.Lock, choose chooser, limit int,
) ([]storage.Item, error) {
	var items []storage.Item
	err := d.write(ctx, func(c *conn) error {
		now := time.Now()
		keys, err := choose(c, now, limit)
		if err != nil {
			return err
		}
		items = make([]storage.Item, len(keys))
		for i, key := range keys {
			items[i], err = lockRow(c, key, q, lock, now)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func lockRow(c *conn, key int64, q storage.Queue, lock storage.Lock, now time.Time) (storage.Item, error) {
	const (
		lockMessage = "UPDATE messages SET reader = ?, locked_until = ?, deliveries = deliveries + 1 WHERE key = ?"
		readMessage = "SELECT nonce, deliveries, body FROM messages WHERE key = ?"
	)
	if err := c.query(lockMessage).int(lock.Reader, microsAfter(now, lock.For), key).run(); err != nil {
		return storage.Item{}, err
	}
	return only(c.query(readMessage).int(key), func(r row) storage.Item {
		return storage.Item{
			Queue:      q,
			Key:        rowRef{key, r.int(0)}.String(),
			Receipt:    sqlstore.ReceiptOf(lock),
			Deliveries: int(r.int(1)),
			Body:       bytes.Clone(r.view(2)),
		}
	})
}
