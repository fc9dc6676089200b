package postgres

import (
	"context"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

const lockHasEnded = "locked_until <= statement_timestamp()"

// lockNextSQL ends each statement that receives. The statement has chosen the rows of next, which has the columns key
// and number, in the order of number. Its first three parameters are the queue, the reader and the length of the lock.
const lockNextSQL = `,
	locked AS (
		UPDATE $hub.messages m SET reader = $2::bigint, locked_until = $3::bigint` + fromNow + `,
			deliveries = deliveries + 1
		FROM next WHERE m.key = ANY (ARRAY[next.key])
		RETURNING m.key, deliveries, body, next.number)
	SELECT key, deliveries, body FROM locked ORDER BY number`

// messageRow is the columns key, deliveries and body.
type messageRow struct {
	key        int64
	deliveries int
	body       []byte
}

func (r *messageRow) columns() []any { return []any{&r.key, &r.deliveries, &r.body} }

func (r *messageRow) item(q storage.Queue) storage.Item {
	return storage.Item{Queue: q, Key: sqlstore.FormatNumber(r.key), Deliveries: r.deliveries, Body: r.body}
}

func (d queues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	if q.IsControl() {
		return d.receive(ctx, q, lock, query(receiveControlSQL, limit))
	}
	return d.receive(ctx, q, lock, receiveFromLines(limit, filter))
}

// receive runs a statement that ends in lockNextSQL, and that lacks its first three arguments.
func (d queues) receive(ctx context.Context, q storage.Queue, lock storage.Lock, s statement) ([]storage.Item, error) {
	s.args = append([]any{q.Number, lock.Reader, micros(lock.For)}, s.args...)
	found, err := collect(ctx, d, writing, s, (*messageRow).columns)
	items := make([]storage.Item, len(found))
	for i, row := range found {
		items[i] = row.item(q)
		items[i].Receipt = sqlstore.ReceiptOf(lock)
	}
	return items, err
}
