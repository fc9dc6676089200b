package postgres

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// These methods look at a queue without taking from it.

// listSQL steps from each named queue to the next, and so reads one message of each.
const listSQL = `WITH RECURSIVE named (queue, queue_name) AS (
		SELECT -1::bigint, ''::text
		UNION ALL SELECT next.* FROM named, LATERAL (
			SELECT queue, queue_name FROM $hub.messages WHERE queue < named.queue ORDER BY queue DESC LIMIT 1) next)
	SELECT queue, queue_name FROM named WHERE queue < -1`

func (d queues) List(ctx context.Context) ([]storage.Queue, error) {
	named, err := collect(ctx, d, reading, query(listSQL), func(q *storage.Queue) []any {
		return []any{&q.Number, &q.Name}
	})
	return storage.SortedByName(named), err
}

func (d queues) Count(ctx context.Context, q storage.Queue) (int, error) {
	const sql = "SELECT count(*) FROM $hub.messages WHERE queue = $1::bigint"
	counts, err := scan[int](ctx, d.db, query(sql, q.Number), oneColumn)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

func (d queues) Gauge(ctx context.Context, q storage.Queue) (storage.Gauge, error) {
	const sql = `SELECT count(*) FILTER (WHERE free), count(*) FILTER (WHERE NOT free),
			coalesce(min(due_at) FILTER (WHERE free), statement_timestamp()), statement_timestamp()
		FROM (SELECT greatest(due, sent) AS due_at, ` + lockHasEnded + ` AS free FROM $hub.messages
			WHERE queue = $1::bigint AND due <= statement_timestamp()) due`
	type measured struct {
		storage.Gauge
		firstDue, now time.Time
	}
	found, err := scan(ctx, d.db, query(sql, q.Number), func(m *measured) []any {
		return []any{&m.Due, &m.Locked, &m.firstDue, &m.now}
	})
	if err != nil {
		return storage.Gauge{}, err
	}
	m := found[0]
	m.Oldest = max(m.now.Sub(m.firstDue), 0)
	return m.Gauge, nil
}

// Peek lists messages in the order of their index. Its token is the due time and the position of a page's last message.
func (d queues) Peek(ctx context.Context, q storage.Queue, token string, limit int) ([]storage.Peeked, string, error) {
	const sql = `SELECT body, due > statement_timestamp(), due, position, sent, deliveries FROM $hub.messages
		WHERE queue = $1::bigint AND (due, position) > ($2::timestamptz, $3::bigint)
		ORDER BY due, position LIMIT $4::int`
	type peekedRow struct {
		storage.Peeked
		due      time.Time
		position int64
	}
	afterDue, afterPosition := sqlstore.ParsePair(token)
	peek := query(sql, q.Number, time.UnixMicro(afterDue).UTC(), afterPosition, limit)
	found, err := collect(ctx, d, reading.large(), peek, func(r *peekedRow) []any {
		return []any{&r.Body, &r.Delayed, &r.due, &r.position, &r.SentAt, &r.Deliveries}
	})
	peeked := make([]storage.Peeked, len(found))
	for i, row := range found {
		peeked[i] = row.Peeked
		peeked[i].DueAt = sqlstore.DueAt(row.due.UnixMicro())
	}
	if err != nil || len(found) < limit {
		return peeked, "", err
	}
	last := found[limit-1]
	return peeked, sqlstore.FormatPair(last.due.UnixMicro(), last.position), nil
}
