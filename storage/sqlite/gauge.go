package sqlite

import (
	"bytes"
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// The ways of looking at a queue without taking from it.

func (d queues) Count(ctx context.Context, q storage.Queue) (int, error) {
	n, err := scan(ctx, d.db, func(c *conn) (int64, error) {
		n, err := c.query("SELECT count(*) FROM messages WHERE hub = ? AND queue = ?").int(d.hub, int64(q)).number()
		if err == nil && n == 0 {
			err = d.exists(c)
		}
		return n, err
	})
	return int(n), err
}

func (d queues) Gauge(ctx context.Context, q storage.Queue) (storage.Gauge, error) {
	return scan(ctx, d.db, func(c *conn) (g storage.Gauge, err error) {
		err = c.query(`SELECT count(*), sum(locked_until > ?3), max(iif(locked_until > ?3, 0, ?3 - max(due, sent)))
			FROM messages WHERE hub = ?1 AND queue = ?2 AND due <= ?3`).int(d.hub, int64(q), time.Now().UnixMicro()).each(func(r row) error {
			g = storage.Gauge{Due: int(r.int(0) - r.int(1)), Locked: int(r.int(1)), Oldest: time.Duration(max(r.int(2), 0)) * time.Microsecond}
			return nil
		})
		return g, err
	})
}

// Peek goes by the index. Its token is the due time and the key of the last message.
func (d queues) Peek(ctx context.Context, q storage.Queue, token string, limit int) (found []storage.Peeked, next string, err error) {
	const from = `SELECT due, key, body FROM messages WHERE hub = ?1 AND queue = ?2 AND `
	after, last := parsePair(token), pair{}
	found, err = scan(ctx, d.db, func(c *conn) (found []storage.Peeked, err error) {
		now := time.Now().UnixMicro()
		err = c.query(from+`due = ?3 AND key > ?4 UNION ALL `+from+`due > ?3 ORDER BY due, key LIMIT ?5`).
			int(d.hub, int64(q), after.key, after.nonce, int64(limit)).each(func(r row) error {
			found, last = append(found, storage.Peeked{Body: bytes.Clone(r.view(2)), Delayed: r.int(0) > now}), pair{r.int(0), r.int(1)}
			return nil
		})
		return found, err
	})
	if len(found) == limit {
		next = last.String()
	}
	return found, next, err
}
