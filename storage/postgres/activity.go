package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/task"
)

// An activity of Register commits its writes with its result. Each try is one transaction:
//
//  1. Insert a row for the activity's key. If another transaction has that row, the insert waits for its end. If the
//     row is committed, its result is the outcome, and the code does not run.
//  2. Check that this worker still holds the work item. So a worker that was frozen cannot commit after another has
//     reported a failure. The engine makes the opposite check: it stores a failure only while the item is held.
//  3. Run the code, store its result in the row, and commit.
//
// The activity fails only when nothing is committed. While that is in doubt it tries again, even after a cancel or a
// timeout, because the insert then tells.

// maxInterruptions is how often the code may lose its connection, or be refused a write, before that fails the attempt.
// The code may itself be the cause, as by outlasting idle_in_transaction_session_timeout.
const maxInterruptions = 5

// txActivity is one attempt of such an activity.
type txActivity struct {
	db      *db
	attempt *storage.Attempt
	call    task.ActivityInfo
	code    func(pgx.Tx) (history.Payload, error)
	// held outlasts a cancel and a timeout of the activity.
	held context.Context

	// inDoubt says that an earlier try or delivery may have committed.
	inDoubt       bool
	interruptions int
}

// noOutcome is the error of a try that is to be made again.
type noOutcome struct{ error }

var (
	errItemLost = errors.New("another worker holds the activity")
	errPurged   = task.NonRetriable(errors.New("the activity's instance has been purged"))
	errEnded    = task.NonRetriable(errors.New("the activity has ended its own transaction with SQL, " +
		"so its writes may be committed without its result; leave COMMIT and ROLLBACK to the hub"))
)

func runInTx(ctx context.Context, code func(pgx.Tx) (history.Payload, error)) (history.Payload, error) {
	attempt := storage.AttemptOf(ctx)
	if attempt == nil || !attempt.Hub.CommitsAtomically() {
		return history.Payload{}, task.NonRetriable(errors.New("an activity of postgres.Register needs a hub on " +
			"PostgreSQL without a custom tracking store; on any other, register a plain activity"))
	}
	d := attempt.Hub.Database.(*db)
	held, cancel := d.whileOpen(attempt.Held)
	defer cancel()
	a := &txActivity{db: d, attempt: attempt, call: task.Info(ctx), code: code, held: held}
	a.inDoubt = attempt.MayHaveBegun
	attempt.SetAbandonable(false)
	return a.run(ctx)
}

func (a *txActivity) run(ctx context.Context) (history.Payload, error) {
	pauses := poll.Backoff(5*time.Millisecond, time.Second)
	warned := false
	for {
		result, err := a.try(ctx)
		again, isOpen := errors.AsType[noOutcome](err)
		if !isOpen {
			return result, err
		}
		if !warned && !isConflict(again.error) && a.waitContext(ctx).Err() == nil {
			a.db.log.Warn("an activity's transaction was cut off; trying it again",
				zap.String("instance", a.call.InstanceID), zap.Error(explain(again.error)))
			warned = true
		}
		if err := poll.Sleep(a.waitContext(ctx), pauses.NextBackOff()); err != nil {
			return history.Payload{}, err
		}
	}
}

// waitContext bounds the waits for the database. The worker records no failure once held has ended.
func (a *txActivity) waitContext(ctx context.Context) context.Context {
	if a.inDoubt {
		return a.held
	}
	return ctx
}

func (a *txActivity) try(ctx context.Context) (history.Payload, error) {
	// Once ctx has ended the code will not run, so the try is short and needs no slot.
	if a.db.activitySlots.Acquire(ctx, 1) == nil {
		defer a.db.activitySlots.Release(1)
	}
	if err := a.attempt.Hub.AdmitWrite(a.waitContext(ctx)); err != nil {
		return history.Payload{}, noOutcome{err}
	}
	item := a.attempt.Item() // This may wait for a call of the store, so it comes before a connection is held.
	conn, err := a.db.acquire(a.waitContext(ctx), writing)
	if err != nil {
		return history.Payload{}, noOutcome{err}
	}
	defer conn.Release()
	defer rollBack(a.held, conn.Conn())

	tx, stored, err := a.begin(a.waitContext(ctx), conn.Conn(), item)
	if err != nil {
		return history.Payload{}, a.classifyBeginError(err)
	}
	if stored != nil {
		return a.decodeResult(stored)
	}
	a.inDoubt = false

	result, err := a.runCode(ctx, tx)
	if err == nil {
		err = a.storeResult(tx, result)
	}
	if err != nil {
		return history.Payload{}, a.classifyCodeError(ctx, tx, err)
	}
	return result, a.commit(tx)
}

// decodeResult never fails the activity, whose writes are committed.
func (a *txActivity) decodeResult(stored []byte) (history.Payload, error) {
	text, err := a.attempt.Hub.Encoding.DecodeText(a.held, string(stored))
	if err != nil {
		a.inDoubt = true
		return history.Payload{}, noOutcome{err}
	}
	return history.TextPayload(text), nil
}

// activityPrelude has the server notice within seconds that the worker's machine is gone, and free the locks of the
// transaction.
var activityPrelude = preludeWith(durableCommit, `set_config('tcp_user_timeout', '10s', true),
	set_config('tcp_keepalives_idle', '4', true), set_config('tcp_keepalives_interval', '2', true)`)

const (
	// claimSQL locks the instance against a purge, which would miss a row that is not committed yet.
	claimSQL = `INSERT INTO $hub.results (instance, key, item)
		SELECT id, $2::bytea, $3::bigint FROM $hub.instances WHERE id = $1::bytea FOR KEY SHARE
		ON CONFLICT DO NOTHING`
	readResultSQL  = `SELECT result FROM $hub.results WHERE instance = $1::bytea AND key = $2::bytea`
	storeResultSQL = `UPDATE $hub.results SET result = $3::bytea WHERE instance = $1::bytea AND key = $2::bytea`

	// holdsItemSQL takes a lock, since above READ COMMITTED only that shows a change since the transaction's snapshot.
	// It gives the lock up at once, so that the work item can be renewed.
	holdsItemSQL = `SAVEPOINT holds_item; SELECT FROM $hub.messages WHERE key = %d AND reader = %d FOR SHARE;
		ROLLBACK TO holds_item; RELEASE holds_item`
)

// unprepared has a statement planned for the tables as they are now. The settings that make a kept plan safe would
// also change the plans of the activity's own statements.
const unprepared = pgx.QueryExecModeExec

// begin does all that comes before the code. It returns the stored result, or nil if the code is to run.
func (a *txActivity) begin(ctx context.Context, conn *pgx.Conn, item storage.Item) (_ pgx.Tx, stored []byte, _ error) {
	d := a.db
	ctx, cancel := context.WithTimeout(ctx, largeCallTimeout)
	defer cancel()
	tx, err := conn.Begin(ctx)
	if err != nil {
		return nil, nil, err
	}
	if _, err := tx.Exec(ctx, d.schema.in(activityPrelude), d.key, formatVersion, d.pastFence); err != nil {
		return nil, nil, err
	}
	instance, key := []byte(a.call.InstanceID), []byte(a.call.Key)
	claimed, err := tx.Exec(ctx, d.schema.in(claimSQL), unprepared, instance, key, keyOf(item))
	if err != nil {
		return nil, nil, err
	}
	if claimed.RowsAffected() == 1 {
		return tx, nil, d.checkHoldsItem(ctx, conn, item)
	}

	err = tx.QueryRow(ctx, d.schema.in(readResultSQL), unprepared, instance, key).Scan(&stored)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil, errPurged
	case err == nil && stored == nil:
		return nil, nil, errEnded
	default:
		return tx, stored, err
	}
}

func (d *db) checkHoldsItem(ctx context.Context, conn *pgx.Conn, item storage.Item) error {
	sql := fmt.Sprintf(d.schema.in(holdsItemSQL), keyOf(item), sqlstore.ReaderOf(item))
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil {
		return err
	}
	if selected := results[1]; selected.CommandTag.RowsAffected() == 0 {
		return errItemLost
	}
	return nil
}

func (a *txActivity) classifyBeginError(err error) error {
	if errors.Is(err, errPurged) || errors.Is(err, errEnded) {
		return err
	}
	if isOnStandby(err) {
		a.db.dropConnections()
	}
	return noOutcome{err}
}

// runCode lets the worker abandon the activity while the code runs, since nothing is committed then. The worker does so
// only after ctx has ended. So the last check of ctx keeps an abandoned activity from committing.
func (a *txActivity) runCode(ctx context.Context, tx pgx.Tx) (history.Payload, error) {
	if err := ctx.Err(); err != nil {
		return history.Payload{}, err
	}
	a.attempt.SetAbandonable(true)
	result, err := a.code(activityTx{tx})
	a.attempt.SetAbandonable(false)
	if err != nil {
		return history.Payload{}, err
	}
	return result, ctx.Err()
}

// classifyCodeError takes an error from before the COMMIT, and tells the code's own failure from one of the database.
// It does not pass the code's error on to be logged, since that may quote a payload.
func (a *txActivity) classifyCodeError(ctx context.Context, tx pgx.Tx, err error) error {
	isInterrupted := tx.Conn().IsClosed() || isOnStandby(err)
	switch {
	case ctx.Err() != nil:
		return err
	case isConflict(err):
		return noOutcome{err}
	case isInterrupted && a.interruptions < maxInterruptions:
		a.interruptions++
		return noOutcome{errConnectionLost}
	default:
		return err
	}
}

func (a *txActivity) storeResult(tx pgx.Tx, result history.Payload) error {
	if !isInTransaction(tx.Conn()) {
		return errEnded
	}
	ctx, cancel := context.WithTimeout(a.held, largeCallTimeout)
	defer cancel()
	text, err := a.attempt.Hub.Encoding.EncodeText(result.Text())
	if err != nil {
		return noOutcome{err}
	}
	instance, key := []byte(a.call.InstanceID), []byte(a.call.Key)
	_, err = tx.Exec(ctx, a.db.schema.in(storeResultSQL), unprepared, instance, key, []byte(text))
	if codeOf(err) == pgerrcode.InFailedSQLTransaction {
		return fmt.Errorf("the activity has ignored an error of its transaction; return that error instead: %w", err)
	}
	return err
}

// commit lets only a sure refusal fail the attempt, such as that of a deferred constraint.
func (a *txActivity) commit(tx pgx.Tx) error {
	ctx, cancel := context.WithTimeout(a.held, largeCallTimeout)
	defer cancel()
	err := tx.Commit(ctx)
	if err == nil || (isRefusedByServer(err) && !isConflict(err)) {
		return err
	}
	a.inDoubt = !isRefusedByServer(err)
	return noOutcome{err}
}
