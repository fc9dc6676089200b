package postgres

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// receiveSQL takes the queue, the reader, the length of the lock, and the limit. Sprintf fills in the condition on
// which a message is available, and the locking clause.
//
// It merges the messages that were never delayed, in the order of their sending, with the delayed ones that have come
// due. So after an outage, an event that beat a deadline is still delivered before the deadline's timer. The running
// maximum keeps the order of sending even if the server's clock has been set back.
//
// It finds nothing by a position that it has seen before, since a message can be committed after a later one.
const receiveSQL = `WITH undelayed AS MATERIALIZED (
		SELECT key, position, sent FROM $hub.messages
		WHERE queue = $1::int AND due = 'epoch' AND (%[1]s)
		ORDER BY position LIMIT $4::int %[2]s),
	overdue AS MATERIALIZED (
		SELECT key, position, due FROM $hub.messages
		WHERE queue = $1::int AND due > 'epoch' AND due <= statement_timestamp() AND (%[1]s)
		ORDER BY due, position LIMIT $4::int %[2]s),
	next AS MATERIALIZED (
		SELECT key, position, max(sent) OVER (ORDER BY position) AS due_at, false AS delayed FROM undelayed
		UNION ALL SELECT key, position, due, true FROM overdue
		ORDER BY due_at, delayed, position LIMIT $4::int),
	locked AS (
		UPDATE $hub.messages m SET reader = $2::bigint, locked_until = $3::bigint` + fromNow + `,
			deliveries = deliveries + 1
		FROM next WHERE m.key = ANY (ARRAY[next.key])
		RETURNING m.key, deliveries, body, due_at, delayed, next.position)
	SELECT key, deliveries, body FROM locked ORDER BY due_at, delayed, position`

const lockHasEnded = "locked_until <= statement_timestamp()"

var (
	// Workers share the work items, so each skips those that another is just taking.
	receiveWorkItems = fmt.Sprintf(receiveSQL, lockHasEnded, "FOR UPDATE SKIP LOCKED")
	// Skipping would break the order of a control queue. Its reader takes what another reader has locked.
	receiveControl = fmt.Sprintf(receiveSQL, lockHasEnded+" OR reader <> $2::bigint", "FOR UPDATE")
)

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

func (d queues) Receive(ctx context.Context, q storage.Queue, lock storage.Lock, limit int) ([]storage.Item, error) {
	sql := receiveControl
	if q == storage.WorkItems {
		sql = receiveWorkItems
	}
	receive := query(sql, int(q), lock.Reader, micros(lock.For), limit)
	found, err := collect(ctx, d, writing, receive, (*messageRow).columns)
	items := make([]storage.Item, len(found))
	for i, row := range found {
		items[i] = row.item(q)
		items[i].Receipt = sqlstore.ReceiptOf(lock)
	}
	return items, err
}
