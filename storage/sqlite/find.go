package sqlite

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// Each half of the query has its own index. The parameters are the hub, the instance, the queue, the time,
// the last key of the page before, and the limit.
const (
	findColumns = `SELECT key, nonce, deliveries, body FROM messages INDEXED BY `
	findOwn     = ` WHERE hub = ?1 AND instance = ?2 AND queue = ?3 AND locked_until <= ?4 AND key > ?5 AND `
	findDelayed = findColumns + `delayed_by_instance` + findOwn + `due > 0`
	findWaiting = findColumns + `undelivered_by_instance` + findOwn + `queue < 0 AND deliveries = 0 AND due = 0`
	findQuery   = findDelayed + ` UNION ALL ` + findWaiting + ` ORDER BY key LIMIT ?6`
)

func (d queues) Find(
	ctx context.Context, q storage.Queue, instance, token string, limit int,
) ([]storage.Item, string, error) {
	afterKey, _ := strconv.ParseInt(token, 10, 64) // The first page has no token, which gives zero.
	found, err := read(ctx, d.db, func(c *conn) ([]storage.Item, error) {
		now := time.Now().UnixMicro()
		query := c.query(findQuery).int(d.hub).text(instance).int(q.Number, now, afterKey, int64(limit))
		return collect(query, func(r row) storage.Item {
			return storage.Item{
				Queue:      q,
				Key:        rowRef{r.int(0), r.int(1)}.String(),
				Deliveries: int(r.int(2)),
				Body:       bytes.Clone(r.view(3)),
			}
		})
	})
	if err != nil || len(found) < limit {
		return found, "", err
	}
	last := parseRowRef(found[limit-1].Key)
	return found, strconv.FormatInt(last.key, 10), nil
}

func (d queues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) ([]storage.Item, error) {
	const sql = `UPDATE messages SET reader = ?, locked_until = ?, deliveries = deliveries + 1
		WHERE key = ? AND nonce = ? AND deliveries = ? AND locked_until <= ?`
	var taken []storage.Item
	err := d.write(ctx, func(c *conn) error {
		taken = nil
		now := time.Now()
		for _, item := range items {
			ref := parseRowRef(item.Key)
			locked, err := c.query(sql).
				int(lock.Reader, microsAfter(now, lock.For)).
				int(ref.key, ref.nonce, int64(item.Deliveries), now.UnixMicro()).
				changed()
			if err != nil {
				return err
			}
			if locked {
				item.Receipt = sqlstore.ReceiptOf(lock)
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
