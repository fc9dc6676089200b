package postgres_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	book       = task.Activity[int, int]("Book")
	addEntry   = "INSERT INTO entries VALUES (1)"
	resultRows = "SELECT count(*) FROM taskhub_taskhub.results"
)

// code is part of an activity. It gets the number of its run.
type code func(context.Context, pgx.Tx, int64) error

// registerBook makes Main call an activity that adds an entry, and then does more. It counts the runs of that code.
func (s *site) registerBook(more code, options ...task.ActivityOption) *atomic.Int64 {
	runs := new(atomic.Int64)
	postgres.Register(s.Registry, book, func(ctx context.Context, tx pgx.Tx, _ int) (int, error) {
		run := runs.Add(1)
		if _, err := tx.Exec(ctx, addEntry); err != nil || more == nil {
			return int(run), err
		}
		return int(run), more(ctx, tx, run)
	})
	world.Main.Register(s.Registry, func(ctx *task.Context, n int) (int, error) {
		return book.Call(ctx, n, options...).Await()
	})
	return runs
}

func exec(ctx context.Context, tx pgx.Tx, sql string) error {
	_, err := tx.Exec(ctx, sql)
	return err
}

func (s *site) shortLocks() {
	s.WorkerOptions.LeaseDuration = time.Second
	s.WorkerOptions.LockDuration = time.Second
}

func TestStepThatFailsCommitsNothing(t *testing.T) {
	for says, fail := range map[string]code{
		"declined": func(context.Context, pgx.Tx, int64) error { return errors.New("declined") },
		"panicked": func(context.Context, pgx.Tx, int64) error { panic("panicked") },
		"the hub ends an activity's transaction": func(ctx context.Context, tx pgx.Tx, _ int64) error {
			return tx.Commit(ctx)
		},
		"ended its own transaction": func(ctx context.Context, tx pgx.Tx, _ int64) error {
			return exec(ctx, tx, "ROLLBACK")
		},
		"ignored an error": func(ctx context.Context, tx pgx.Tx, _ int64) error {
			_ = exec(ctx, tx, "SELECT 1/0")
			return nil
		},
		"unique constraint": func(ctx context.Context, tx pgx.Tx, _ int64) error {
			return exec(ctx, tx, "CREATE TABLE one (n int UNIQUE INITIALLY DEFERRED); INSERT INTO one VALUES (1), (1)")
		},
		"terminating connection": func(ctx context.Context, tx pgx.Tx, _ int64) error {
			return exec(ctx, tx, "SELECT pg_terminate_backend(pg_backend_pid())")
		},
		"read-only transaction": func(ctx context.Context, tx pgx.Tx, _ int64) error {
			return exec(ctx, tx, "SET TRANSACTION READ ONLY; "+addEntry)
		},
		"timed out": func(ctx context.Context, _ pgx.Tx, _ int64) error {
			<-ctx.Done()
			return nil
		},
	} {
		t.Run(says, func(t *testing.T) {
			s := newSite(t)
			var options []task.ActivityOption
			if says == "timed out" {
				options = append(options, task.Timeout(time.Second))
			}
			s.registerBook(fail, options...)
			s.ErrorIs(world.Failure(s.World, world.Start(s.Serve(), world.Main, "a", 0)), nil, says)
			world.Same(t, "entries and results", []int{s.entries(), s.number(resultRows)}, []int{0, 0})
		})
	}
}

func TestStepRunsAgainAfterAConflictOrALostConnectionWithoutAnAttempt(t *testing.T) {
	s := newSite(t)
	s.registerBook(func(ctx context.Context, tx pgx.Tx, run int64) error {
		switch run {
		case 1:
			return exec(ctx, tx, "DO $$ BEGIN RAISE serialization_failure; END $$")
		case 2:
			return exec(ctx, tx, "DO $$ BEGIN RAISE deadlock_detected; END $$")
		case 3:
			return exec(ctx, tx, "SELECT pg_terminate_backend(pg_backend_pid())")
		default:
			return nil
		}
	})
	run := world.Start(s.Serve(), world.Main, "a", 0)
	world.Same(t, "the run that counts, and entries", []int{world.Result(s.World, run), s.entries()}, []int{4, 1})
}

func TestStepWhoseWorkerDiesAfterItsCommitDoesNotRunAgain(t *testing.T) {
	s := newSite(t)
	s.shortLocks()
	doomed := s.Client()
	runs := s.registerBook(func(context.Context, pgx.Tx, int64) error {
		doomed.Dead.Store(true) // Only the step's own transaction still reaches the database.
		return nil
	})
	client := s.Client()
	run := world.Start(client, world.Main, "a", 0)
	doomed.Work()
	s.Until("the step has committed", func() bool { return s.entries() == 1 })
	doomed.Kill()
	s.Serve()
	world.Same(t, "result, runs and entries",
		[]int{world.Result(s.World, run), int(runs.Load()), s.entries()}, []int{1, 1, 1})

	s.OK(client.Purge(s.Ctx(), "a", nil))
	world.Same(t, "results after a purge", s.number(resultRows), 0)
}

func TestStepWhoseCommitLosesItsReplyDoesNotRunAgain(t *testing.T) {
	s := newSite(t)
	proxy := s.db.Server.NewProxy(t)
	proxy.CutAfterCommit(func(transaction []byte) bool { return bytes.Contains(transaction, []byte(addEntry)) })
	s.Store = postgres.URL(s.db.Server.URLAt(proxy.Address, s.db.Name) + pgtest.Unprepared)
	runs := s.registerBook(nil)
	run := world.Start(s.Serve(), world.Main, "a", 0)
	world.Same(t, "result, runs, entries and cuts",
		[]int{world.Result(s.World, run), int(runs.Load()), s.entries(), int(proxy.Cuts.Load())}, []int{1, 1, 1, 1})
}

func TestStepWhoseCommitOutlastsItsTimeoutReportsTheRealOutcome(t *testing.T) {
	s := newSite(t)
	s.db.Exec(`CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN PERFORM pg_sleep(4); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON entries INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION linger()`)
	s.registerBook(nil, task.Timeout(2*time.Second))
	run := world.Start(s.Serve(), world.Main, "a", 0)
	world.Same(t, "result and entries", []int{world.Result(s.World, run), s.entries()}, []int{1, 1})
}

func TestWorkerThatWasFrozenCannotCommitAStepThatHasFailed(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"read%20committed", "serializable"} {
		t.Run(isolation, func(t *testing.T) { freezeBeforeTheClaim(newSite(t), isolation) })
	}
}

func freezeBeforeTheClaim(s *site, isolation string) {
	s.shortLocks()
	runs := s.registerBook(func(_ context.Context, _ pgx.Tx, run int64) error {
		if run == 1 {
			return errors.New("declined")
		}
		return nil
	})

	// The first worker freezes as its step begins. It does not hear that it has lost its lock.
	thaw := make(chan struct{})
	tracer := &heldClaim{thaw: thaw}
	url := s.db.URL() + "&default_transaction_isolation=" + isolation
	pool := pgtest.NewPool(s, url, func(config *pgxpool.Config) { config.ConnConfig.Tracer = tracer })
	direct := s.Store
	client := s.Client()
	run := world.Start(client, world.Main, "a", 0)
	s.Store = postgres.Pool(pool)
	var frozen atomic.Bool
	first := s.Client().Intercept(func(_ faulty.Call, do func() error) error {
		if frozen.Load() {
			return world.ErrInjected
		}
		return do()
	}).Work()
	s.Until("its transaction has a snapshot", tracer.reached.Load)
	frozen.Store(true)

	s.Store = direct
	s.Serve()
	s.ErrorIs(world.Failure(s.World, run), nil, "declined")
	close(thaw)
	s.Until("the first worker has tried", func() bool {
		return s.entries() > 0 || s.Logs.FilterMessageSnippet("transaction was cut off").Len() > 0
	})
	first.Kill()
	world.Same(s, "runs and entries", []int{int(runs.Load()), s.entries()}, []int{1, 0})
}

// heldClaim holds up the insert of each activity's row until thaw is closed.
type heldClaim struct {
	thaw    chan struct{}
	reached atomic.Bool
}

func (h *heldClaim) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if strings.HasPrefix(data.SQL, "INSERT INTO taskhub_taskhub.results") {
		h.reached.Store(true)
		<-h.thaw
	}
	return ctx
}

func (*heldClaim) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestWorkerThatWasFrozenCannotFailAStepThatAnotherCommits(t *testing.T) {
	s := newSite(t)
	s.shortLocks()
	secondRuns, firstHasAnswered := make(chan struct{}), make(chan struct{})
	var frozen atomic.Bool
	s.registerBook(func(_ context.Context, _ pgx.Tx, run int64) error {
		if run == 1 {
			frozen.Store(true)
			return errors.New("declined")
		}
		close(secondRuns)
		<-firstHasAnswered
		return nil
	})
	run := world.Start(s.Client(), world.Main, "a", 0)
	answered := sync.OnceFunc(func() { close(firstHasAnswered) })
	s.Client().Intercept(func(c faulty.Call, do func() error) error {
		isAnswer := c.Op == "Apply" || c.Op == "Commit"
		switch {
		case !frozen.Load():
			return do()
		case !isAnswer:
			return world.ErrInjected
		}
		<-secondRuns
		defer answered()
		return do()
	}).Work()
	s.Until("the first run has failed", frozen.Load)
	s.Serve()
	world.Same(t, "result and entries", []int{world.Result(s.World, run), s.entries()}, []int{2, 1})
}

func TestStepThatWaitsForAConnectionKeepsItsTimeout(t *testing.T) {
	s := newSite(t)
	s.Store = postgres.URL(s.db.URL() + "&pool_max_conns=2")
	release := make(chan struct{})
	defer close(release)
	runs := s.registerBook(func(context.Context, pgx.Tx, int64) error {
		<-release
		return nil
	}, task.Timeout(time.Second))
	p := s.Serve()
	for _, id := range []string{"hangs", "waits"} {
		s.ErrorIs(world.Failure(s.World, world.Start(p, world.Main, id, 0)), task.ErrTimeout)
	}
	world.Same(t, "runs", runs.Load(), 1)
}

func TestStepsLeaveConnectionsToTheHubAndKeepTheDatabasesIsolation(t *testing.T) {
	s := newSite(t)
	s.db.Exec("INSERT INTO entries VALUES (0)")
	s.Store = postgres.URL(s.db.URL() + "&pool_max_conns=4&default_transaction_isolation=serializable")
	p := s.Client()
	postgres.Register(s.Registry, world.Double, func(ctx context.Context, tx pgx.Tx, n int) (int, error) {
		var amount int
		if err := tx.QueryRow(ctx, "SELECT amount FROM entries").Scan(&amount); err != nil {
			return 0, err
		}
		if _, err := p.Status(ctx, task.Info(ctx).InstanceID, nil); err != nil {
			return 0, err
		}
		_, err := tx.Exec(ctx, "UPDATE entries SET amount = $1", amount+1)
		return 2 * n, err
	})
	world.Main.Register(s.Registry, world.FanOut)
	world.Same(t, "result", world.Result(s.World, world.Start(p.Work(), world.Main, "a", 30)), 30*29)
	world.Same(t, "amount", s.number("SELECT amount FROM entries"), 30)
}

func TestResultsDoNotPileUpOverContinueAsNew(t *testing.T) {
	s := newSite(t)
	postgres.Register(s.Registry, book, func(ctx context.Context, tx pgx.Tx, n int) (int, error) {
		return n - 1, exec(ctx, tx, addEntry)
	})
	world.Main.Register(s.Registry, func(ctx *task.Context, n int) (int, error) {
		left, err := book.Call(ctx, n).Await()
		if err != nil || left == 0 {
			return left, err
		}
		return world.Main.ContinueAsNew(ctx, left)
	})
	world.Result(s.World, world.Start(s.Serve(), world.Main, "a", 20))
	world.Same(t, "entries", s.entries(), 20)
	if n := s.number(resultRows); n > 2 {
		t.Errorf("%d results are kept", n)
	}
}

func TestStepCanStartAnInstanceInItsTransaction(t *testing.T) {
	s := newSite(t)
	p := s.Client()
	world.Child.Register(s.Registry, world.WaitOnce)
	s.registerBook(func(ctx context.Context, tx pgx.Tx, _ int64) error {
		_, err := taskhub.Start(ctx, p.Hub, world.Child, 0, &taskhub.StartOptions{ID: "next", Tx: postgres.Tx(tx)})
		return err
	})
	world.Result(s.World, world.Start(p.Work(), world.Main, "a", 0))
	p.UntilStatus("next", history.Running)
}

func TestStepOnAnotherStoreSaysWhatItNeeds(t *testing.T) {
	s := newSite(t)
	s.Store = memory.New()
	s.registerBook(nil)
	s.ErrorIs(world.Failure(s.World, world.Start(s.Serve(), world.Main, "a", 0)), nil, "needs a hub on PostgreSQL")
}
