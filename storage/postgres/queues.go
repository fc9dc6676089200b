package postgres

import (
	"context"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// queues keeps all of a hub's queues in the table of messages. A lock is two columns of a message, and never an open
// transaction. A message's receipt is the reader that has locked it.
type queues struct{ *db }

func keyOf(item storage.Item) int64 { return sqlstore.ParseNumber(item.Key) }

func (d queues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	applied, err := d.apply(ctx, storage.Transaction{Send: out})
	return applied.Sent, err
}

func (d queues) Delete(ctx context.Context, items []storage.Item) error {
	return d.commit(ctx, &write{id: newRevision(), discard: items})
}

// updateCall is one call of Update.
type updateCall struct {
	updates []storage.Update
	// held says, by position, whether the reader still held the message.
	held []bool
}

func (d queues) Update(ctx context.Context, updates []storage.Update) []storage.Updated {
	call := &updateCall{updates: updates}
	err := d.updateBatches.do(ctx, call)
	results := make([]storage.Updated, len(updates))
	for i, u := range updates {
		switch {
		case err != nil:
			results[i].Err = err
		case call.held[i]:
			results[i].Receipt = u.Item.Receipt
		default:
			results[i].Err = storage.ErrLockLost
		}
	}
	return results
}

// updateSQL keeps a body that has not changed, since the server would otherwise write a large one again.
const updateSQL = `UPDATE $hub.messages m SET
		body = CASE WHEN m.body = new.body THEN m.body ELSE coalesce(new.body, '') END,
		reader = CASE WHEN NOT release THEN m.reader END,
		locked_until = CASE WHEN release THEN 'epoch' ELSE hide` + fromNow + ` END,
		due = CASE WHEN release AND hide > 0 THEN hide` + fromNow + ` ELSE due END,
		returned = returned OR (release AND hide > 0),
		activity = coalesce(nullif(new.activity, ''), m.activity)
	FROM unnest($1::bigint[], $2::bigint[], $3::bool[], $4::bigint[], $5::bytea[], $6::bytea[]) WITH ORDINALITY
		AS new (key, reader, release, hide, body, activity, number)
	WHERE m.key = ANY (ARRAY[new.key]) AND m.reader = new.reader
	RETURNING new.number`

func (d *db) updateBatch(calls []*updateCall) error {
	var keys, readers, hides []int64
	var releases []bool
	var bodies, activities [][]byte
	for _, call := range calls {
		for _, u := range call.updates {
			keys = append(keys, keyOf(u.Item))
			readers = append(readers, sqlstore.ReaderOf(u.Item))
			releases = append(releases, u.Release)
			hides = append(hides, micros(u.Hide))
			bodies = append(bodies, u.Item.Body)
			activities = append(activities, []byte(u.Activity))
		}
	}
	update := query(updateSQL, keys, readers, releases, hides, bodies, activities)
	updated, err := collect[int](d.life, d, writing.onReserved(), update, oneColumn)
	if err != nil {
		return err
	}

	held := make([]bool, len(keys))
	for _, number := range updated {
		held[number-1] = true
	}
	for _, call := range calls {
		call.held = held[:len(call.updates)]
		held = held[len(call.updates):]
	}
	return nil
}

func (d queues) Reveal(ctx context.Context, q storage.Queue) error {
	const sql = `UPDATE $hub.messages SET due = statement_timestamp()
		WHERE queue = $1::bigint AND due > statement_timestamp() AND returned`
	return d.run(ctx, writing, query(sql, q.Number))
}
