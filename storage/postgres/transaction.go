package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// A transaction goes to the server in one piece, from BEGIN to COMMIT. So it costs one round trip, and the server never
// holds its locks while it waits for a process that has frozen or lost the network. Only a very large write takes
// several rounds.
//
// A transaction is made again only if it surely has not committed. If the reply to a write is lost, the caller gets a
// plain error, which the engine takes for an unknown outcome.

const (
	// outagePatience is how long a call tries to reach the server.
	outagePatience = 5 * time.Second
	// finishGrace is how long a transaction that has been sent goes on after its caller has given up. Ending it at once
	// would cost a connection, and leave its outcome unknown.
	finishGrace = time.Second
	// After this many tries that have found a row locked, a call warns, and shares one connection with all such
	// calls.
	blockedTries = 8
)

// failure says what a failed try allows.
type failure int

const (
	// blocked is a lock that another transaction holds, or a conflict with one.
	blocked failure = iota
	// unreachable is a server that is down, starting, or no longer the primary.
	unreachable
	// final is any other error. After one, a write may have committed.
	final
)

// transaction is one call's work on the database.
type transaction struct {
	db   *db
	mode mode
	// rounds holds the statements of each round trip. If a statement's read fails, later rounds are not sent.
	rounds [][]statement

	// sent says that some of the latest try has gone to the server. ReachedCommit says that the server has answered
	// all of that try but its COMMIT.
	sent, reachedCommit bool
}

// run makes a transaction of one round trip.
func (d *db) run(ctx context.Context, m mode, statements ...statement) error {
	return d.runRounds(ctx, m, [][]statement{statements})
}

func (d *db) runRounds(ctx context.Context, m mode, rounds [][]statement) error {
	if d.life.Err() != nil {
		return storage.ErrClosed
	}
	ctx, cancel := d.whileOpen(ctx)
	defer cancel()
	t := transaction{db: d, mode: m, rounds: rounds}
	began := time.Now()
	err := t.tryUntilFinal(ctx)
	d.recorder.Request(m.operation(), err != nil, time.Since(began))

	mayHaveWritten := m.writes && t.sent
	if err != nil && d.life.Err() != nil && !mayHaveWritten {
		return storage.ErrClosed
	}
	return explain(err)
}

func (t *transaction) tryUntilFinal(ctx context.Context) error {
	pauses := poll.Backoff(5*time.Millisecond, 500*time.Millisecond)
	giveUpAt := time.Now().Add(outagePatience)
	timesBlocked := 0
	for {
		err := t.try(ctx, timesBlocked >= blockedTries && !t.mode.reserved)
		if err == nil {
			return nil
		}
		switch t.classify(err) {
		case final:
			return err
		case unreachable:
			if time.Now().After(giveUpAt) {
				return err
			}
		case blocked:
			if t.mode.failsIfBlocked {
				return err
			}
			timesBlocked++
			if timesBlocked == blockedTries {
				t.db.log.Warn("waiting for another transaction, which holds a lock on one of the hub's rows")
			}
			giveUpAt = time.Now().Add(outagePatience)
			err = errors.New("another transaction holds a lock on one of the hub's rows")
		}
		t.sent = false
		if stopped := poll.Sleep(ctx, pauses.NextBackOff()); stopped != nil {
			return fmt.Errorf("%w: %w", stopped, err)
		}
	}
}

func (t *transaction) classify(err error) failure {
	switch {
	case isBlocked(err), isConflict(err):
		return blocked
	case isOnStandby(err):
		return unreachable
	case isWrongSetup(err), isRefusedByServer(err):
		return final
	case !t.sent, pgconn.SafeToRetry(err):
		return unreachable
	case codeOf(err) == pgerrcode.AdminShutdown && !t.reachedCommit:
		return unreachable
	case !t.mode.writes && errors.Is(err, errConnectionLost):
		return unreachable
	default:
		return final
	}
}

var errConnectionLost = errors.New("the connection to the database was lost")

// try makes the transaction once.
func (t *transaction) try(ctx context.Context, needsBlockedSlot bool) error {
	t.reachedCommit = false
	if needsBlockedSlot {
		if err := t.db.blockedSlot.Acquire(ctx, 1); err != nil {
			return err
		}
		defer t.db.blockedSlot.Release(1)
	}
	conn, err := t.db.acquire(ctx, t.mode)
	if err != nil {
		return err
	}
	defer conn.Release()

	ctx, cancel := withGrace(ctx)
	defer cancel()
	t.sent = true
	for i := range t.rounds {
		err = t.sendRound(ctx, conn, i)
		if err != nil {
			return t.cleanUp(ctx, conn, err)
		}
	}
	return nil
}

func (d *db) acquire(ctx context.Context, m mode) (*pgxpool.Conn, error) {
	pool := d.pool
	if m.reserved {
		pool = d.reserved
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := pool.Acquire(bounded)
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		return nil, fmt.Errorf("no connection to the database came free within %v; "+
			"check that the server runs, and that the pool is large enough", callTimeout)
	}
	return conn, err
}

// withGrace returns a context that ends finishGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = poll.Sleep(graced, finishGrace)
		cancel()
	})
	return graced, func() {
		stop()
		cancel()
	}
}

// sendRound begins the transaction in the first round, and commits it in the last.
func (t *transaction) sendRound(ctx context.Context, conn *pgxpool.Conn, round int) error {
	d := t.db
	isFirst := round == 0
	isLast := round == len(t.rounds)-1
	serverTime := clockReading{asked: time.Now()}

	var batch pgx.Batch
	if isFirst {
		batch.Queue(t.mode.begin)
		batch.Queue(d.schema.in(t.mode.prelude), d.key, formatVersion, d.pastFence).QueryRow(func(r pgx.Row) error {
			return r.Scan(&serverTime.server, nil)
		})
	}
	if isFirst && !isLast {
		batch.Queue("SET LOCAL idle_in_transaction_session_timeout = '10s'")
	}
	for i, s := range t.rounds[round] {
		batch.Queue(d.schema.in(s.sql), s.args...).Query(func(r pgx.Rows) error {
			err := readAll(r, s.read)
			t.reachedCommit = err == nil && isLast && i == len(t.rounds[round])-1
			return err
		})
	}
	if isLast {
		batch.Queue("COMMIT")
	}

	bounded, cancel := context.WithTimeout(ctx, t.mode.timeout)
	defer cancel()
	err := conn.SendBatch(bounded, &batch).Close()
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		return fmt.Errorf("the database has not answered within %v", t.mode.timeout)
	}
	if err == nil && isFirst {
		serverTime.answered = time.Now()
		d.clock.observe(serverTime)
	}
	return err
}

// readAll puts the server's error before that of read, which may be nil.
func readAll(r pgx.Rows, read func(rows) error) error {
	var err error
	if read != nil {
		err = read(r)
	}
	r.Close()
	return cmp.Or(r.Err(), err)
}

// cleanUp leaves the connection fit for the next call, and returns the error of the try.
func (t *transaction) cleanUp(ctx context.Context, conn *pgxpool.Conn, err error) error {
	if isOnStandby(err) {
		t.db.dropConnections()
	}
	if conn.Conn().IsClosed() {
		return fmt.Errorf("%w: %w", errConnectionLost, err)
	}
	rollBack(ctx, conn.Conn())
	return err
}

// rollBack ends the transaction that a connection is still in, if any.
func rollBack(ctx context.Context, conn *pgx.Conn) {
	if conn.IsClosed() || !isInTransaction(conn) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	_, _ = conn.Exec(ctx, "ROLLBACK") // If that fails, the pool closes the connection.
}

func isInTransaction(conn *pgx.Conn) bool {
	const idle = 'I'
	return conn.PgConn().TxStatus() != idle
}
