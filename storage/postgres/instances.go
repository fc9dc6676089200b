package postgres

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

type instances struct{ *db }

// revision is the state of a record. It has the length of the history too, which tells a write whether it must cut
// that.
type revision struct{ number, length int64 }

func (r revision) text() tracking.Revision {
	return tracking.Revision(sqlstore.FormatPair(r.number, r.length))
}

// parseRevision returns a revision that no record has if text did not come from [revision.text].
func parseRevision(text tracking.Revision) revision {
	number, length := sqlstore.ParsePair(string(text))
	return revision{number, length}
}

func (d instances) Apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	return d.apply(ctx, tx)
}

// recordCall is the read of one record, or of only its head.
type recordCall struct {
	id    string
	found sqlstore.Record
}

func (d instances) Head(ctx context.Context, id string) (tracking.Head, error) {
	call := &recordCall{id: id}
	if err := d.headBatches.do(ctx, call); err != nil {
		return tracking.Head{}, err
	}
	return call.found.Head.Decode()
}

func (d instances) Load(ctx context.Context, id string) (tracking.Record, error) {
	call := &recordCall{id: id}
	if err := d.loadBatches.do(ctx, call); err != nil {
		return tracking.Record{}, err
	}
	return call.found.Decode()
}

func (d instances) Revisions(ctx context.Context, ids []string) ([]tracking.Revision, error) {
	const sql = `SELECT call, revision, length` + wanted + `JOIN $hub.instances i ON i.id = ANY (ARRAY[wanted.id])`
	type foundRevision struct {
		call int
		revision
	}
	wantedIDs := make([][]byte, len(ids))
	for i, id := range ids {
		wantedIDs[i] = []byte(id)
	}
	columns := func(r *foundRevision) []any { return []any{&r.call, &r.number, &r.length} }
	found, err := collect(ctx, d, reading, query(sql, wantedIDs), columns)
	if err != nil {
		return nil, err
	}
	revisions := make([]tracking.Revision, len(ids))
	for _, r := range found {
		revisions[r.call-1] = r.text()
	}
	return revisions, nil
}

func (d *db) readHeadBatch(calls []*recordCall) error {
	return d.run(d.life, reading, selectHeads(calls))
}

func (d *db) loadBatch(calls []*recordCall) error {
	return d.run(d.life, loading, selectHeads(calls), selectChunks(calls), selectSeen(calls))
}

// wanted gives each ID with the position of its call, from 1.
const wanted = ` FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (id, call) `

// forCalls returns a statement that takes the IDs of the calls, and that passes each row to read.
func forCalls(sql string, calls []*recordCall, read func(rows) error) statement {
	ids := make([][]byte, len(calls))
	for i, call := range calls {
		ids[i] = []byte(call.id)
	}
	return statement{sql: sql, args: []any{ids}, read: read}
}

// selectHeads also clears what an earlier try has found.
func selectHeads(calls []*recordCall) statement {
	const sql = `SELECT call, revision, length, head` + wanted +
		`JOIN $hub.instances i ON i.id = ANY (ARRAY[wanted.id])`
	return forCalls(sql, calls, func(r rows) error {
		for _, call := range calls {
			call.found = sqlstore.Record{}
		}
		for r.Next() {
			var call int
			var stored revision
			var head []byte
			if err := r.Scan(&call, &stored.number, &stored.length, &head); err != nil {
				return err
			}
			calls[call-1].found.Head = sqlstore.Head{Revision: stored.text(), JSON: head}
		}
		return nil
	})
}

func selectChunks(calls []*recordCall) statement {
	const sql = `SELECT call, events` + wanted +
		`JOIN $hub.history h ON h.instance = ANY (ARRAY[wanted.id]) ORDER BY call, position`
	return forCalls(sql, calls, func(r rows) error {
		for r.Next() {
			var call int
			var lines []byte
			if err := r.Scan(&call, &lines); err != nil {
				return err
			}
			found := &calls[call-1].found
			found.Chunks = append(found.Chunks, lines)
		}
		return nil
	})
}

func selectSeen(calls []*recordCall) statement {
	const sql = `SELECT call, message, stamp` + wanted + `JOIN $hub.seen s ON s.instance = ANY (ARRAY[wanted.id])`
	return forCalls(sql, calls, func(r rows) error {
		for r.Next() {
			var call int
			var message []byte
			var stamp int64
			if err := r.Scan(&call, &message, &stamp); err != nil {
				return err
			}
			found := &calls[call-1].found
			seen := tracking.Seen{MessageID: string(message), Stamp: time.UnixMicro(stamp).UTC()}
			found.Seen = append(found.Seen, seen)
		}
		return nil
	})
}
