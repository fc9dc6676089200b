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

// A step is an activity whose writes commit with its result. Each try is one transaction:
//
//  1. Insert a row for the activity's key. If another transaction has that row, this waits for its end. If the row is
//     committed, its result is the outcome, and the code does not run.
//  2. Check that this worker still holds the work item. So a worker that was frozen cannot commit after another has
//     reported the activity as failed.
//  3. Run the code, store its result in the row, and commit.
//
// A step reports a failure only when it knows that nothing is committed. Whenever that is in doubt it tries again,
// even after a cancel or a timeout, because step 1 then tells.

// maxLostConnections is how often the code may lose its connection before that fails the attempt. The code may itself
// be the cause, as by outlasting idle_in_transaction_session_timeout.
const maxLostConnections = 5

type step struct {
	db      *db
	attempt *storage.Attempt
	call    task.ActivityInfo
	code    func(pgx.Tx) (history.Payload, error)

	lostConnections int
}

// tryAgain is the error of a try that has no outcome.
type tryAgain struct{ error }

var (
	errItemLost = errors.New("another worker holds the activity")
	errPurged   = task.NonRetriable(errors.New("the activity's instance has been purged"))
	errEnded    = task.NonRetriable(errors.New("the activity has ended its own transaction with SQL, " +
		"so its writes may be committed without its result; leave COMMIT and ROLLBACK to the hub"))
)

func runStep(ctx context.Context, code func(pgx.Tx) (history.Payload, error)) (history.Payload, error) {
	attempt := storage.AttemptOf(ctx)
	if attempt == nil || !attempt.Hub.CommitsAtomically() {
		return history.Payload{}, task.NonRetriable(errors.New("an activity of postgres.Register needs a hub on " +
			"PostgreSQL without a custom tracking store; on any other, register a plain activity"))
	}
	s := &step{db: attempt.Hub.Database.(*db), attempt: attempt, call: task.Info(ctx), code: code}
	held, cancel := s.db.whileOpen(attempt.Held)
	defer cancel()

	attempt.SetInDoubt(true)
	pauses := poll.Backoff(5*time.Millisecond, time.Second)
	warned := false
	for {
		result, err := s.try(ctx, held)
		again, hasNoOutcome := errors.AsType[tryAgain](err)
		if !hasNoOutcome {
			return result, err
		}
		if !warned && !isConflict(again.error) && held.Err() == nil {
			s.db.log.Warn("an activity's transaction was cut off; trying it again",
				zap.String("instance", s.call.InstanceID), zap.Error(explain(again.error)))
			warned = true
		}
		// The worker records no failure once held has ended, and the activity is delivered again.
		if err := poll.Sleep(held, pauses.NextBackOff()); err != nil {
			return history.Payload{}, err
		}
	}
}

// try runs the code under ctx, and the step's own statements under held.
func (s *step) try(ctx, held context.Context) (history.Payload, error) {
	if err := s.db.steps.Acquire(held, 1); err != nil {
		return history.Payload{}, tryAgain{err}
	}
	defer s.db.steps.Release(1)
	item := s.attempt.Item() // This may wait for a call of the store, so it comes before a connection is held.
	conn, err := s.db.acquire(held, writing)
	if err != nil {
		return history.Payload{}, tryAgain{err}
	}
	defer conn.Release()
	defer rollBack(held, conn.Conn())

	tx, stored, err := s.begin(held, conn.Conn(), item)
	if err != nil {
		return history.Payload{}, s.afterBegin(err)
	}
	if stored != nil {
		return history.TextPayload(*stored), nil
	}
	result, err := s.runCode(ctx, tx)
	if err == nil {
		err = s.storeResult(held, tx, result)
	}
	if err != nil {
		return history.Payload{}, s.afterCode(ctx, tx, err)
	}
	return result, s.commit(held, tx)
}

// stepPrelude has the server notice within seconds that the worker's machine is gone, and free the locks of the
// transaction.
var stepPrelude = preludeWith(durableCommit, `set_config('tcp_user_timeout', '10s', true),
	set_config('tcp_keepalives_idle', '4', true), set_config('tcp_keepalives_interval', '2', true)`)

const (
	// claimSQL locks the instance against a purge, which would miss a row that is not committed yet.
	claimSQL = `INSERT INTO $hub.results (instance, key, item)
		SELECT id, $2::bytea, $3::bigint FROM $hub.instances WHERE id = $1::bytea FOR KEY SHARE
		ON CONFLICT DO NOTHING`
	readClaimSQL = `SELECT result, EXISTS (SELECT FROM $hub.messages WHERE key = $3::bigint AND reader = $4::bigint)
		FROM $hub.results WHERE instance = $1::bytea AND key = $2::bytea`
	storeResultSQL = `UPDATE $hub.results SET result = $3::bytea WHERE instance = $1::bytea AND key = $2::bytea`
)

// unprepared has a statement planned for the tables as they are now. The settings that make a kept plan safe would
// also change the plans of the activity's own statements.
const unprepared = pgx.QueryExecModeExec

// begin is steps 1 and 2. It returns the stored result, if there is one.
func (s *step) begin(ctx context.Context, conn *pgx.Conn, item storage.Item) (_ pgx.Tx, stored *string, _ error) {
	d := s.db
	instance, key := []byte(s.call.InstanceID), []byte(s.call.Key)
	ctx, cancel := context.WithTimeout(ctx, largeCallTimeout)
	defer cancel()
	tx, err := conn.Begin(ctx)
	if err != nil {
		return nil, nil, err
	}
	if _, err := tx.Exec(ctx, d.schema.in(stepPrelude), d.key, formatVersion); err != nil {
		return nil, nil, err
	}
	claimed, err := tx.Exec(ctx, d.schema.in(claimSQL), unprepared, instance, key, keyOf(item))
	if err != nil {
		return nil, nil, err
	}

	var result []byte
	var holdsItem bool
	err = tx.QueryRow(ctx, d.schema.in(readClaimSQL), unprepared, instance, key, keyOf(item), sqlstore.ReaderOf(item)).
		Scan(&result, &holdsItem)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil, errPurged
	case err != nil:
		return nil, nil, err
	case result != nil:
		return tx, new(string(result)), nil
	case claimed.RowsAffected() == 0:
		return nil, nil, errEnded
	case !holdsItem:
		return nil, nil, errItemLost
	default:
		return tx, nil, nil
	}
}

func (s *step) afterBegin(err error) error {
	if errors.Is(err, errPurged) || errors.Is(err, errEnded) {
		return err
	}
	return s.tryAgain(err)
}

func (s *step) tryAgain(err error) error {
	if isOnStandby(err) {
		s.db.dropConnections()
	}
	return tryAgain{err}
}

// runCode lets the worker give up on the activity while the code runs, since nothing is committed then. The worker does
// so only after ctx has ended, so from then on no result may be committed.
func (s *step) runCode(ctx context.Context, tx pgx.Tx) (history.Payload, error) {
	if err := ctx.Err(); err != nil {
		return history.Payload{}, err
	}
	s.attempt.SetInDoubt(false)
	result, err := s.code(stepTx{tx})
	s.attempt.SetInDoubt(true)
	if err != nil {
		return history.Payload{}, err
	}
	return result, ctx.Err()
}

// afterCode takes an error from before the COMMIT, and tells the code's own failure from one of the database.
func (s *step) afterCode(ctx context.Context, tx pgx.Tx, err error) error {
	switch {
	case ctx.Err() != nil:
		return err
	case isConflict(err), isOnStandby(err):
		return s.tryAgain(err)
	case tx.Conn().IsClosed() && s.lostConnections < maxLostConnections:
		s.lostConnections++
		return s.tryAgain(errConnectionLost) // The code's error may quote a payload, so it must not be logged.
	default:
		return err
	}
}

func (s *step) storeResult(ctx context.Context, tx pgx.Tx, result history.Payload) error {
	if !isInTransaction(tx.Conn()) {
		return errEnded
	}
	ctx, cancel := context.WithTimeout(ctx, largeCallTimeout)
	defer cancel()
	instance, key, text := []byte(s.call.InstanceID), []byte(s.call.Key), []byte(result.Text())
	_, err := tx.Exec(ctx, s.db.schema.in(storeResultSQL), unprepared, instance, key, text)
	if codeOf(err) == pgerrcode.InFailedSQLTransaction {
		return fmt.Errorf("the activity has ignored an error of its transaction; return that error instead: %w", err)
	}
	return err
}

// commit lets only a sure refusal fail the attempt, such as that of a deferred constraint.
func (s *step) commit(ctx context.Context, tx pgx.Tx) error {
	ctx, cancel := context.WithTimeout(ctx, largeCallTimeout)
	defer cancel()
	err := tx.Commit(ctx)
	if err == nil || (isRefusedByServer(err) && !isConflict(err)) {
		return err
	}
	return s.tryAgain(err)
}
