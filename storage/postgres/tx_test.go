package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// callersTx is a transaction of either driver.
type callersTx struct {
	option           taskhub.Tx
	exec             func(sql string) error
	commit, rollback func() error
}

func (s *site) beginPgx() callersTx {
	tx := s.begin()
	return callersTx{
		option: postgres.Tx(tx),
		exec: func(sql string) error {
			_, err := tx.Exec(s.Ctx(), sql)
			return err
		},
		commit:   func() error { return tx.Commit(s.Ctx()) },
		rollback: func() error { return tx.Rollback(s.Ctx()) },
	}
}

func (s *site) beginSQL() callersTx {
	db := stdlib.OpenDBFromPool(s.pool)
	s.Cleanup(func() { s.OK(db.Close()) })
	tx, err := db.BeginTx(s.Ctx(), nil)
	s.OK(err)
	return callersTx{
		option: postgres.SQLTx(tx),
		exec: func(sql string) error {
			_, err := tx.ExecContext(s.Ctx(), sql)
			return err
		},
		commit:   tx.Commit,
		rollback: tx.Rollback,
	}
}

func withEachDriver(t *testing.T, test func(s *site, begin func() callersTx)) {
	t.Parallel()
	for name, begin := range map[string]func(*site) callersTx{"pgx": (*site).beginPgx, "sql": (*site).beginSQL} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Options.MaxPollInterval = 20 * time.Millisecond
			s.RegisterBasics()
			world.RegisterEntities(s.Registry)
			world.Main.Register(s.Registry, world.WaitOnce)
			world.Child.Register(s.Registry, world.DoubleOnce)
			test(s, func() callersTx { return begin(s) })
		})
	}
}

const word = task.Event[string]("Word")

// doAll makes each kind of call in a transaction, with large values among them, beside a write of the caller's.
func (s *site) doAll(p *world.Process, tx callersTx) *taskhub.Run[string] {
	s.Helper()
	large := strings.Repeat("\"é\\", 10_000)
	s.OK(tx.exec("INSERT INTO entries VALUES (1)"))
	options := &taskhub.StartOptions{ID: "a", Tags: map[string]string{"shop": "süd"}, Tx: tx.option}
	run, err := taskhub.Start(s.Ctx(), p.Hub, world.Text, large, options)
	s.OK(err)
	s.OK(taskhub.Raise(s.Ctx(), p.Hub, "a", word, large, &taskhub.RaiseOptions{Tx: tx.option}))
	s.OK(taskhub.Signal(s.Ctx(), p.Hub, world.Add, world.Counter.Key("a"), 5, &taskhub.SignalOptions{Tx: tx.option}))
	return run
}

func TestCallsInATransactionTakeEffectWithItsCommitOnly(t *testing.T) {
	withEachDriver(t, func(s *site, begin func() callersTx) {
		var runs atomic.Int64
		world.Text.Register(s.Registry, func(ctx *task.Context, in string) (string, error) {
			runs.Add(1)
			event, err := word.Wait(ctx).Await()
			return fmt.Sprint(len(in), " ", in == event), err
		})
		p := s.Serve()
		undone := begin()
		s.doAll(p, undone)
		s.OK(undone.rollback())
		p.CheckEmpty("a", string(world.Counter.Key("a")))

		tx := begin()
		run := s.doAll(p, tx)
		world.Result(s.World, world.Start(p, world.Child, "later", 1))
		time.Sleep(100 * time.Millisecond)
		world.Same(s, "runs before the commit", runs.Load(), 0)
		_, err := p.Status(s.Ctx(), "a", nil)
		s.ErrorIs(err, taskhub.ErrNotFound)

		s.OK(tx.commit())
		world.Same(s, "result", world.Result(s.World, run), "40000 true")
		p.UntilQuiet()
		world.Same(s, "count and entries", []int{world.State(p, world.Counter.Key("a")), s.entries()}, []int{5, 1})
		world.Same(s, "tagged", len(p.Statuses(tracking.Query{Tags: map[string]string{"shop": "süd"}})), 1)
	})
}

func TestRefusalLeavesTheCallersTransactionUsable(t *testing.T) {
	withEachDriver(t, func(s *site, begin func() callersTx) {
		p := s.Serve()
		world.Start(p, world.Main, "live", 0)
		world.Result(s.World, world.Start(p, world.Child, "done", 1))
		s.Options.Name = "gone"
		deleted := s.Client()
		s.OK(s.Client().Delete(s.Ctx(), nil))

		tx := begin()
		start := func(hub *taskhub.Hub, id string, ifExists taskhub.IfExists) (*taskhub.Run[int], error) {
			options := &taskhub.StartOptions{ID: id, IfExists: ifExists, Tx: tx.option}
			return taskhub.Start(s.Ctx(), hub, world.Child, 4, options)
		}
		raise := func(id string) error {
			return taskhub.Raise(s.Ctx(), p.Hub, id, world.Number, 1, &taskhub.RaiseOptions{Tx: tx.option})
		}
		_, err := start(p.Hub, "live", taskhub.Replace)
		s.ErrorIs(err, taskhub.ErrExists)
		_, err = start(p.Hub, "bad\x00", "")
		s.ErrorIs(err, taskhub.ErrInvalid)
		_, err = start(deleted.Hub, "a", "")
		s.ErrorIs(err, taskhub.ErrInvalid, "not in the database of the transaction")
		s.ErrorIs(raise("missing"), taskhub.ErrNotFound)
		s.ErrorIs(raise("missing\x00\xff"), nil)
		s.ErrorIs(raise("done"), taskhub.ErrFinished)
		_, err = start(p.Hub, "done", taskhub.Join)
		s.OK(err)
		replaced, err := start(p.Hub, "done", taskhub.Replace)
		s.OK(err)
		_, err = start(p.Hub, "done", "")
		s.ErrorIs(err, taskhub.ErrExists)

		s.OK(tx.exec("INSERT INTO entries VALUES (1)"))
		s.OK(tx.commit())
		world.Same(s, "result and entries", []int{world.Result(s.World, replaced), s.entries()}, []int{8, 1})
	})
}

func TestOpenTransactionHoldsUpOnlyAStartOfItsOwnID(t *testing.T) {
	withEachDriver(t, func(s *site, begin func() callersTx) {
		p := s.Serve()
		live := world.Start(p, world.Main, "live", 0)
		tx := begin()
		_, err := taskhub.Start(s.Ctx(), p.Hub, world.Child, 1, &taskhub.StartOptions{ID: "taken", Tx: tx.option})
		s.OK(err)
		s.OK(taskhub.Raise(s.Ctx(), p.Hub, "live", world.Number, 1, &taskhub.RaiseOptions{Tx: tx.option}))
		counter := world.Counter.Key("a")
		s.OK(taskhub.Signal(s.Ctx(), p.Hub, world.Add, counter, 1, &taskhub.SignalOptions{Tx: tx.option}))

		// There are more rivals than connections.
		const rivals = 20
		refusals := make(chan error, rivals)
		for range rivals {
			go func() {
				_, err := taskhub.Start(s.Context(), p.Hub, world.Child, 2, &taskhub.StartOptions{ID: "taken"})
				refusals <- err
			}()
		}
		world.StartMany(p, world.Child, "other", 200)
		for i := range 200 {
			world.Result(s.World, taskhub.Find(p.Hub, world.Child, fmt.Sprint("other", i)))
		}
		world.Raise(p, "live", world.Number, 2)
		world.Same(s, "result of an instance with an uncommitted event", world.Result(s.World, live), 2)
		s.Until("one says why it waits", func() bool { return s.Logs.FilterMessageSnippet("holds a lock").Len() > 0 })
		world.Same(s, "rivals that have an answer", len(refusals), 0)

		s.OK(tx.commit())
		for range rivals {
			s.ErrorIs(<-refusals, taskhub.ErrExists)
		}
	})
}

func TestCallInATransactionNeedsNoOtherConnection(t *testing.T) {
	s := newSite(t)
	s.pool = pgtest.NewPool(t, s.db.URL()+"&pool_max_conns=1", nil)
	s.Store = postgres.Pool(s.pool)
	p := s.Client()
	tx := s.beginPgx()
	s.doAll(p, tx)
	s.OK(tx.commit())
	world.Same(t, "messages", p.Queued(), 3)
}

func TestSerializationFailureReachesTheCallerAsTheDriversError(t *testing.T) {
	s := newSite(t)
	p := s.Client()
	tx, err := s.pool.BeginTx(s.Ctx(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	s.OK(err)
	defer func() { s.OK(tx.Rollback(s.Ctx())) }()
	_, err = tx.Exec(s.Ctx(), "SELECT 1")
	s.OK(err)
	world.Start(p, world.Main, "a", 0)
	_, err = taskhub.Start(s.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{ID: "a", Tx: postgres.Tx(tx)})
	sent, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || sent.Code != pgerrcode.SerializationFailure {
		t.Errorf("error = %v", err)
	}
}

func TestTransactionThatCannotBeJoinedIsRefused(t *testing.T) {
	s := newSite(t)
	start := func(p *world.Process, tx taskhub.Tx) error {
		_, err := taskhub.Start(s.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{Tx: tx})
		world.Same(t, "instances", p.Statuses(tracking.Query{}), nil)
		return err
	}
	tx := postgres.Tx(s.begin())
	s.ErrorIs(start(s.Client(), postgres.Tx(nil)), taskhub.ErrInvalid, "nil")
	s.ErrorIs(start(s.Client(), postgres.SQLTx(nil)), taskhub.ErrInvalid, "nil")

	s.Store = postgres.URL(pgtest.New(t).URL())
	s.ErrorIs(start(s.Client(), tx), taskhub.ErrInvalid, "not in the database of the transaction")
	s.Options.Name = "custom"
	s.Tracking = storagetest.Open(t, memory.New(), "custom").Tracking
	s.ErrorIs(start(s.Client(), tx), taskhub.ErrInvalid, "custom tracking store")
	s.Store = memory.New()
	s.Tracking = nil
	s.ErrorIs(start(s.Client(), tx), taskhub.ErrInvalid, "only a hub on PostgreSQL")
}

func TestRaiseOrStartJoinsATransaction(t *testing.T) {
	withEachDriver(t, func(s *site, begin func() callersTx) {
		p := s.Serve()
		raise := func(n int, end func(callersTx) error) *taskhub.Run[int] {
			tx := begin()
			o := taskhub.StartOptions{ID: "a", Tx: tx.option}
			run, err := taskhub.RaiseOrStart(s.Ctx(), p.Hub, world.Main, 0, world.Number, n, &o)
			s.OK(errors.Join(err, end(tx)))
			return run
		}
		// The ID is free in the first round, and has a finished run in the second.
		for round := range 2 {
			raise(-1, func(tx callersTx) error { return tx.rollback() })
			run := raise(round, func(tx callersTx) error { return tx.commit() })
			world.Same(s, "result", world.Result(s.World, run), round)
			world.Same(s, "unread events", len(p.StatusOf("a").Unread), 0)
		}
	})
}
