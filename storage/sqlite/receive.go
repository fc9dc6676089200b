package sqlite

import (
	"bytes"
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// The parameters are the hub, the queue, the time, the reader and the limit. A message is available if its lock has run
// out, or in a control queue if another reader has locked it.
const (
	available = ` FROM messages
		WHERE hub = ?1 AND queue = ?2 AND (locked_until <= ?3 OR (?2 >= 0 AND reader <> ?4))`
	selectCandidates = `SELECT key, nonce, max(due, sent), deliveries, body` + available

	anyAvailable    = `SELECT EXISTS (SELECT 1` + available + ` AND due <= ?3)`
	selectUndelayed = selectCandidates + ` AND due = 0 ORDER BY key LIMIT ?5`
	selectOverdue   = selectCandidates + ` AND due BETWEEN 1 AND ?3 ORDER BY due, key LIMIT ?5`
)

// candidate is a message that can be received.
type candidate struct {
	// item is the message as its reader would get it.
	item   storage.Item
	rowKey int64
	dueAt  int64
}

func (d queues) Receive(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) ([]storage.Item, error) {
	_, hadBacklog := d.backlogs.LoadAndDelete(q)
	if !hadBacklog {
		// Look before taking the write lock, so that an idle hub never takes it.
		found, err := read(ctx, d.db, func(c *conn) (int64, error) {
			return c.query(anyAvailable).int(d.hub, int64(q), time.Now().UnixMicro(), lock.Reader).number()
		})
		if err != nil || found == 0 {
			return nil, err
		}
	}
	var items []storage.Item
	err := d.write(ctx, func(c *conn) (err error) {
		items, err = d.lockAvailable(c, q, lock, limit)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(items) == limit {
		d.backlogs.Store(q, true)
	}
	return items, nil
}

// lockAvailable locks and returns up to limit messages, in the order in which they came due.
func (d *db) lockAvailable(c *conn, q storage.Queue, lock storage.Lock, limit int) ([]storage.Item, error) {
	now := time.Now()
	candidates := func(sql string) ([]candidate, error) {
		query := c.query(sql).int(d.hub, int64(q), now.UnixMicro(), lock.Reader, int64(limit))
		return collect(query, func(r row) candidate {
			ref := rowRef{r.int(0), r.int(1)}
			item := storage.Item{
				Queue:      q,
				Key:        ref.String(),
				Receipt:    sqlstore.ReceiptOf(lock),
				Deliveries: int(r.int(3)) + 1,
				Body:       bytes.Clone(r.view(4)),
			}
			return candidate{item: item, rowKey: ref.key, dueAt: r.int(2)}
		})
	}
	undelayed, err := candidates(selectUndelayed)
	if err != nil {
		return nil, err
	}
	overdue, err := candidates(selectOverdue)
	if err != nil {
		return nil, err
	}

	const lockMessage = "UPDATE messages SET reader = ?, locked_until = ?, deliveries = deliveries + 1 WHERE key = ?"
	var items []storage.Item
	for _, m := range merge(undelayed, overdue, limit) {
		if err := c.query(lockMessage).int(lock.Reader, microsAfter(now, lock.For), m.rowKey).run(); err != nil {
			return nil, err
		}
		items = append(items, m.item)
	}
	return items, nil
}

// merge interleaves two lists by time and keeps the order within each. So after an outage, an event that beat a
// deadline is still delivered before the deadline's timer.
func merge(a, b []candidate, limit int) []candidate {
	var merged []candidate
	for len(merged) < limit && len(a)+len(b) > 0 {
		aIsNext := len(b) == 0 || (len(a) > 0 && a[0].dueAt <= b[0].dueAt)
		if aIsNext {
			merged = append(merged, a[0])
			a = a[1:]
		} else {
			merged = append(merged, b[0])
			b = b[1:]
		}
	}
	return merged
}
