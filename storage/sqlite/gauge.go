package sqlite

import (
	"bytes"
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// These methods look at a queue without taking from it.

func (d queues) List(ctx context.Context) ([]storage.Queue, error) {
	const next = "SELECT queue, queue_name FROM messages WHERE hub = ? AND queue < ? ORDER BY queue DESC LIMIT 1"
	return read(ctx, d.db, func(c *conn) (named []storage.Queue, _ error) {
		last := storage.WorkItems
		for {
			q, err := only(c.query(next).int(d.hub, last.Number), func(r row) storage.Queue {
				return storage.Queue{Number: r.int(0), Name: r.text(1)}
			})
			if err != nil || q.Name == "" {
				return storage.SortedByName(named), err
			}
			named = append(named, q)
			last = q
		}
	})
}

func (d queues) Count(ctx context.Context, q storage.Queue) (int, error) {
	return scan(ctx, d.db, func(c *conn) (int, error) {
		n, err := c.query("SELECT count(*) FROM messages WHERE hub = ? AND queue = ?").int(d.hub, q.Number).number()
		if err != nil || n > 0 {
			return int(n), err
		}
		return 0, d.checkHub(c)
	})
}

func (d queues) Gauge(ctx context.Context, q storage.Queue) (storage.Gauge, error) {
	const sql = `SELECT count(*), sum(locked_until > ?3), max(iif(locked_until > ?3, 0, ?3 - max(due, sent)))
		FROM messages WHERE hub = ?1 AND queue = ?2 AND due <= ?3`
	return scan(ctx, d.db, func(c *conn) (storage.Gauge, error) {
		query := c.query(sql).int(d.hub, q.Number, time.Now().UnixMicro())
		return only(query, func(r row) storage.Gauge {
			all := int(r.int(0))
			locked := int(r.int(1))
			oldest := time.Duration(max(r.int(2), 0)) * time.Microsecond
			return storage.Gauge{Due: all - locked, Locked: locked, Oldest: oldest}
		})
	})
}

// Peek lists messages in the order of their index. Its token is the due time and the key of a page's last message.
func (d queues) Peek(ctx context.Context, q storage.Queue, token string, limit int) ([]storage.Peeked, string, error) {
	const (
		inQueue = `SELECT due, key, body, sent, deliveries FROM messages WHERE hub = ?1 AND queue = ?2 AND `
		sql     = inQueue + `due = ?3 AND key > ?4 UNION ALL ` + inQueue + `due > ?3 ORDER BY due, key LIMIT ?5`
	)
	afterDue, afterKey := sqlstore.ParsePair(token)
	var lastDue, lastKey int64
	found, err := scan(ctx, d.db, func(c *conn) ([]storage.Peeked, error) {
		now := time.Now().UnixMicro()
		query := c.query(sql).int(d.hub, q.Number, afterDue, afterKey, int64(limit))
		return collect(query, func(r row) storage.Peeked {
			lastDue = r.int(0)
			lastKey = r.int(1)
			return storage.Peeked{
				Body:       bytes.Clone(r.view(2)),
				Delayed:    lastDue > now,
				Deliveries: int(r.int(4)),
				SentAt:     time.UnixMicro(r.int(3)),
				DueAt:      sqlstore.DueAt(lastDue),
			}
		})
	})
	if err != nil || len(found) < limit {
		return found, "", err
	}
	return found, sqlstore.FormatPair(lastDue, lastKey), nil
}
