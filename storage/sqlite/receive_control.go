package sqlite

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// In the queries of this file the parameters are the hub, the queue, the time, the reader and the limit. A control
// message is available if its lock has run out, or if another reader has locked it.
const (
	inQueue     = ` WHERE hub = ?1 AND queue = ?2`
	isAvailable = `(locked_until <= ?3 OR reader <> ?4)`

	selectByDue = `SELECT key, max(due, sent) FROM messages INDEXED BY messages_by_due` + inQueue
	// The sixth parameter is the group.
	selectByGroup = `SELECT key, max(due, sent) FROM messages INDEXED BY messages_by_group` + inQueue +
		` AND group_name = ?6 AND group_name IS NOT '' AND turn = 0`

	firstUndelayed = ` AND due = 0 AND ` + isAvailable + ` ORDER BY key LIMIT ?5`
	firstOverdue   = ` AND due BETWEEN 1 AND ?3 AND ` + isAvailable + ` ORDER BY due, key LIMIT ?5`
)

// dueRow is a control message that can be received.
type dueRow struct{ key, dueAt int64 }

func (d *db) fromControlQueue(q storage.Queue, lock storage.Lock) chooser {
	return func(c *conn, now time.Time, limit int) ([]int64, error) {
		return firstDue(limit, func(order string) *statement {
			return d.bindControl(c.query(selectByDue+order), q, lock, now, limit)
		})
	}
}

func (d *db) bindControl(s *statement, q storage.Queue, lock storage.Lock, now time.Time, limit int) *statement {
	return s.int(d.hub, q.Number, now.UnixMicro(), lock.Reader, int64(limit))
}

// firstDue returns the keys of up to limit messages, in the order in which they came due. Query returns the statement
// that ends in firstUndelayed or firstOverdue.
func firstDue(limit int, query func(order string) *statement) ([]int64, error) {
	rowOf := func(r row) dueRow { return dueRow{key: r.int(0), dueAt: r.int(1)} }
	undelayed, err := collect(query(firstUndelayed), rowOf)
	if err != nil {
		return nil, err
	}
	overdue, err := collect(query(firstOverdue), rowOf)
	return merge(undelayed, overdue, limit), err
}

// merge interleaves two lists by time and keeps the order within each. So after an outage, an event that beat a
// deadline is still delivered before the deadline's timer.
func merge(a, b []dueRow, limit int) (keys []int64) {
	for len(keys) < limit && len(a)+len(b) > 0 {
		aIsNext := len(b) == 0 || (len(a) > 0 && a[0].dueAt <= b[0].dueAt)
		if aIsNext {
			keys = append(keys, a[0].key)
			a = a[1:]
		} else {
			keys = append(keys, b[0].key)
			b = b[1:]
		}
	}
	return keys
}

func (d queues) ReceiveGroups(
	ctx context.Context, q storage.Queue, lock storage.Lock, groups []string, limitEach int,
) ([]storage.Item, error) {
	choose := func(c *conn, now time.Time, limit int) (all []int64, _ error) {
		for _, group := range groups {
			keys, err := firstDue(limit, func(order string) *statement {
				return d.bindControl(c.query(selectByGroup+order), q, lock, now, limit).text(group)
			})
			if err != nil {
				return nil, err
			}
			all = append(all, keys...)
		}
		return all, nil
	}
	return d.lockChosen(ctx, q, lock, choose, limitEach)
}

func (d instances) HasDue(ctx context.Context, q storage.Queue, group string) (bool, error) {
	const sql = `SELECT 1 FROM messages INDEXED BY messages_by_group
		WHERE hub = ? AND queue = ? AND group_name = ? AND group_name IS NOT '' AND turn = 0 AND due <= ? LIMIT 1`
	return read(ctx, d.db, func(c *conn) (bool, error) {
		query := c.query(sql).int(d.hub, q.Number).text(group).int(time.Now().UnixMicro())
		return only(query, func(row) bool { return true })
	})
}

// newcomersIn returns the query for one place in which Newcomers looks. The sixth parameter is the window.
func newcomersIn(index, place string) string {
	return `SELECT DISTINCT group_name FROM (
		SELECT group_name, locked_until, reader, due FROM messages INDEXED BY ` + index + inQueue + place + ` LIMIT ?6)
		WHERE group_name <> '' AND due <= ?3 AND ` + isAvailable + ` LIMIT ?5`
}

var newcomerQueries = []string{
	newcomersIn("urgent_messages", ` AND queue >= 0 AND priority > 0 ORDER BY priority DESC, key`),
	newcomersIn("messages_by_due", ` AND due = 0 ORDER BY key DESC`),
	newcomersIn("messages_by_due", ` AND due BETWEEN 1 AND ?3 ORDER BY due DESC, key DESC`),
}

// Newcomers returns none while a message of an earlier release is due. That message has no group, so a later one to the
// same receiver could pass it.
func (d queues) Newcomers(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) ([]string, error) {
	const anyUngrouped = `SELECT EXISTS (SELECT 1 FROM messages INDEXED BY messages_by_group` + inQueue +
		` AND group_name IS NULL AND group_name IS NOT '' AND turn = 0 AND due <= ?3)`
	return read(ctx, d.db, inSnapshot(func(c *conn) (all []string, _ error) {
		now := time.Now()
		ungrouped, err := c.query(anyUngrouped).int(d.hub, q.Number, now.UnixMicro()).number()
		if err != nil || ungrouped > 0 {
			return nil, err
		}
		for _, sql := range newcomerQueries {
			query := d.bindControl(c.query(sql), q, lock, now, limit).int(storage.NewcomerWindow)
			groups, err := collect(query, func(r row) string { return r.text(0) })
			if err != nil {
				return nil, err
			}
			all = append(all, groups...)
		}
		return all, nil
	}))
}
