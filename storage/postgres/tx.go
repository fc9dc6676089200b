package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// Tx returns a transaction for the option Tx of a start, a raise or a signal. It must be on the hub's database, and its
// role needs the same rights there as the hub's own.
//
// The call then only adds rows to the transaction. Nothing runs before you commit, and nothing remains if you roll
// back. A refusal, such as [taskhub.ErrExists] or [taskhub.ErrNotFound], leaves the transaction usable. Any error of
// the server aborts it as usual, and [errors.As] finds the driver's own error.
func Tx(tx pgx.Tx) taskhub.Tx {
	if tx == nil {
		return callersTx{}
	}
	return callersTx{query: func(ctx context.Context, s statement) error {
		// An unprepared statement works behind any pooler, and is planned for the tables as they are now.
		r, err := tx.Query(ctx, s.sql, append([]any{pgx.QueryExecModeExec}, s.args...)...)
		if err != nil {
			return err
		}
		return readAll(r, s.read)
	}}
}

// SQLTx is [Tx] for a transaction of database/sql, with any PostgreSQL driver.
func SQLTx(tx *sql.Tx) taskhub.Tx {
	if tx == nil {
		return callersTx{}
	}
	return callersTx{query: func(ctx context.Context, s statement) error {
		args, err := asText(s.args)
		if err != nil {
			return err
		}
		r, err := tx.QueryContext(ctx, s.sql, args...)
		if err != nil {
			return err
		}
		defer r.Close()
		if err := s.read(r); err != nil {
			return err
		}
		return r.Err()
	}}
}

// asText turns arguments into the server's text form, since not every driver takes arrays.
func asText(args []any) ([]any, error) {
	types := pgtype.NewMap()
	texts := make([]any, len(args))
	for i, arg := range args {
		t, known := types.TypeForValue(arg)
		if !known {
			return nil, fmt.Errorf("cannot pass a %T to the database", arg)
		}
		text, err := types.Encode(t.OID, pgtype.TextFormatCode, arg, nil)
		if err != nil {
			return nil, err
		}
		texts[i] = string(text)
	}
	return texts, nil
}

// callersTx is a transaction of either kind. Its query is nil if the caller has passed a nil transaction.
type callersTx struct {
	storage.TxMarker
	query func(context.Context, statement) error
}

// joined runs statements in a caller's transaction. It makes no setting or savepoint there, and repeats nothing. It
// takes no other connection, since the caller may hold the last one of the pool.
type joined struct {
	db *db
	tx callersTx
}

func (j *joined) run(ctx context.Context, _ mode, statements ...statement) error {
	for _, s := range statements {
		s.sql = j.db.schema.in(s.sql)
		if err := j.tx.query(ctx, s); err != nil {
			return fmt.Errorf("in the caller's transaction: %w", err)
		}
	}
	return nil
}

// Join implements [storage.Database].
func (d *db) Join(ctx context.Context, tx storage.Tx) (storage.Joined, error) {
	own, ok := tx.(callersTx)
	if !ok || own.query == nil {
		return storage.Joined{}, limit.Refuse("the transaction is nil; begin one first, or leave the option Tx unset")
	}
	j := &joined{db: d, tx: own}
	if err := j.checkHub(ctx); err != nil {
		return storage.Joined{}, err
	}
	return storage.Joined{
		Queues: joinedQueues{queues{d}, j},
		Blobs:  joinedBlobs{blobs{d}, j},
		Atomic: joinedInstances{instances{d}, j},
	}, nil
}

// checkHub looks in the catalog first. To name a table that is not there would abort the transaction.
func (j *joined) checkHub(ctx context.Context) error {
	elsewhere := limit.Refuse("the hub is not in the database of the transaction; " +
		"begin the transaction on the hub's database, or leave the option Tx unset")
	exists, err := collect[bool](ctx, j, reading, query(hasHubSQL, string(j.db.schema)), oneColumn)
	if err != nil {
		return err
	}
	if !exists[0] {
		return elsewhere
	}
	type hubState struct {
		format int
		fence  string
		// mayBeOutdated says that another transaction has changed or locked the row.
		mayBeOutdated bool
	}
	readState := query("SELECT format, fence, xmax::text <> '0' FROM $hub.hub WHERE key = $1::bigint", j.db.key)
	found, err := collect(ctx, j, reading, readState, func(s *hubState) []any {
		return []any{&s.format, &s.fence, &s.mayBeOutdated}
	})
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return elsewhere
	case found[0].format > formatVersion:
		return errLaterFormat
	case found[0].fence == "" && found[0].mayBeOutdated:
		// Above READ COMMITTED the transaction may not see a fence. Locking the row then fails to serialize.
		_, err := collect[int](ctx, j, reading, query("SELECT 1 FROM $hub.hub FOR SHARE"), oneColumn)
		return err
	default:
		return storage.CheckFence(found[0].fence)
	}
}

func (j *joined) apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	w, err := j.db.newWrite(tx)
	if err != nil {
		return storage.Applied{}, err
	}
	if err := j.run(ctx, writing, writeStatement(w)); err != nil {
		return storage.Applied{}, err
	}
	return w.outcome()
}

// These parts move into the transaction the calls that a start, a raise and a signal make.
type (
	joinedQueues struct {
		storage.Queues
		j *joined
	}
	joinedBlobs struct {
		storage.Blobs
		j *joined
	}
	joinedInstances struct {
		storage.Atomic
		j *joined
	}
)

func (q joinedQueues) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	applied, err := q.j.apply(ctx, storage.Transaction{Send: out})
	return applied.Sent, err
}

func (b joinedBlobs) Put(ctx context.Context, blob storage.Blob) error {
	_, err := b.j.apply(ctx, storage.Transaction{PutBlobs: []storage.Blob{blob}})
	return err
}

func (b joinedBlobs) Get(ctx context.Context, name string) ([]byte, error) {
	return readBlob(ctx, b.j, name)
}

func (in joinedInstances) Apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	return in.j.apply(ctx, tx)
}

func (in joinedInstances) Head(ctx context.Context, id string) (tracking.Head, error) {
	call := &recordCall{id: id}
	if err := in.j.run(ctx, reading, selectHeads([]*recordCall{call})); err != nil {
		return tracking.Head{}, err
	}
	return call.found.Head.Decode()
}
