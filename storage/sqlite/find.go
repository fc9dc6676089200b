package sqlite

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// waitingIndex finds an instance's activities that no worker has had yet. One that is written
// under a lock, as most are, never enters it. A release that does not use the index still keeps it right.
const waitingIndex = `CREATE INDEX IF NOT EXISTS waiting_by_instance ON messages (hub, instance) WHERE queue = -1 AND deliveries = 0`

// Each half of the query has its own index. The parameters are the hub, the instance, the queue, the time,
// the last key of the page before, and the limit.
const (
	findColumns = `SELECT key, nonce, deliveries, body FROM messages INDEXED BY `
	findOwn     = ` WHERE hub = ?1 AND instance = ?2 AND queue = ?3 AND locked_until <= ?4 AND key > ?5 AND `
	findQuery   = findColumns + `delayed_by_instance` + findOwn + `due > 0 UNION ALL ` +
		findColumns + `waiting_by_instance` + findOwn + `queue = -1 AND deliveries = 0 AND due = 0 ORDER BY key LIMIT ?6`
)

func (d queues) Find(ctx context.Context, q storage.Queue, instance, token string, limit int) (found []storage.Item, next string, err error) {
	after, _ := strconv.ParseInt(token, 10, 64) // The first page has no token, which gives zero.
	var last int64
	found, err = read(ctx, d.db, func(c *conn) (found []storage.Item, err error) {
		query := c.query(findQuery).int(d.hub).text(instance).int(int64(q), time.Now().UnixMicro(), after, int64(limit))
		err = query.each(func(r row) error {
			last = r.int(0)
			key := pair{last, r.int(1)}
			found = append(found, storage.Item{Queue: q, Key: key.String(), Deliveries: int(r.int(2)), Body: bytes.Clone(r.view(3))})
			return nil
		})
		return found, err
	})
	if len(found) == limit {
		next = strconv.FormatInt(last, 10)
	}
	return found, next, err
}

func (d queues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) (taken []storage.Item, err error) {
	const take = `UPDATE messages SET reader = ?, locked_until = ?, deliveries = deliveries + 1
		WHERE key = ? AND nonce = ? AND deliveries = ? AND locked_until <= ?`
	err = d.write(ctx, func(c *conn) error {
		taken = nil
		now := time.Now()
		for _, item := range items {
			id := parsePair(item.Key)
			locked, err := c.query(take).int(lock.Reader, after(now, lock.For), id.key, id.nonce, int64(item.Deliveries), now.UnixMicro()).changed()
			if err != nil {
				return err
			}
			if locked {
				item.Receipt = receipt(lock)
				item.Deliveries++
				taken = append(taken, item)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return taken, nil
}
