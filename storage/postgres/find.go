package postgres

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// findSQL repeats the condition of messages_by_instance. Adding one to the queue keeps the planner from any other
// index.
const findSQL = `SELECT key, deliveries, body, position FROM $hub.messages
	WHERE instance = $1::bytea AND instance <> '' AND (due > 'epoch' OR waited) AND position > $3::bigint
		AND queue + 1 = $2::bigint + 1 AND ` + lockHasEnded + ` AND (due > 'epoch' OR deliveries = 0)
	ORDER BY position LIMIT $4::int`

// Find gives the position of a page's last message as the token of the next page.
func (d queues) Find(
	ctx context.Context, q storage.Queue, instance, token string, limit int,
) ([]storage.Item, string, error) {
	type foundRow struct {
		messageRow
		position int64
	}
	find := query(findSQL, []byte(instance), q.Number, sqlstore.ParseNumber(token), limit)
	found, err := collect(ctx, d, reading, find, func(r *foundRow) []any { return append(r.columns(), &r.position) })
	items := make([]storage.Item, len(found))
	for i, row := range found {
		items[i] = row.item(q)
	}
	if err != nil || len(found) < limit {
		return items, "", err
	}
	return items, sqlstore.FormatNumber(found[limit-1].position), nil
}

const takeSQL = `UPDATE $hub.messages m SET reader = $3::bigint, locked_until = $4::bigint` + fromNow + `,
		deliveries = m.deliveries + 1
	FROM unnest($1::bigint[], $2::int[]) WITH ORDINALITY AS wanted (key, deliveries, number)
	WHERE m.key = ANY (ARRAY[wanted.key]) AND m.deliveries = wanted.deliveries AND ` + lockHasEnded + `
	RETURNING wanted.number`

func (d queues) Take(ctx context.Context, items []storage.Item, lock storage.Lock) ([]storage.Item, error) {
	keys := make([]int64, len(items))
	deliveries := make([]int32, len(items))
	for i, item := range items {
		keys[i] = keyOf(item)
		deliveries[i] = int32(item.Deliveries)
	}
	take := query(takeSQL, keys, deliveries, lock.Reader, micros(lock.For))
	numbers, err := collect[int](ctx, d, writing, take, oneColumn)
	slices.Sort(numbers)
	taken := make([]storage.Item, len(numbers))
	for i, number := range numbers {
		taken[i] = items[number-1]
		taken[i].Receipt = sqlstore.ReceiptOf(lock)
		taken[i].Deliveries++
	}
	return taken, err
}
