//go:build unix

package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These tests disturb worker processes and their PostgreSQL server while payments flow. Each payment is started in the
// transaction that stores its order, and has two steps that write an entry each.

const (
	pay      = task.Orchestration[string, int]("Pay")
	addEntry = task.Activity[string, int]("AddEntry")
)

func registerPayments(reg *task.Registry) {
	postgres.Register(reg, addEntry, func(ctx context.Context, tx pgx.Tx, side string) (int, error) {
		_, err := tx.Exec(ctx, "INSERT INTO entries VALUES ($1, $2)", task.Info(ctx).InstanceID, side)
		return 1, errors.Join(err, world.Sleep(ctx, 5*time.Millisecond))
	})
	pay.Register(reg, func(ctx *task.Context, _ string) (int, error) {
		debits, debitErr := addEntry.Call(ctx, "debit").Await()
		plain, plainErr := Book.Call(ctx, 5).Await()
		credits, creditErr := addEntry.Call(ctx, "credit").Await()
		return debits + plain + credits, errors.Join(debitErr, plainErr, creditErr)
	})
}

// shop is a site with the tables of the payments. Neither has a key, so a write that is repeated shows.
type shop struct {
	*site
	pool    *pgxpool.Pool
	workers []*child

	// acknowledged counts the payments whose commit has returned.
	acknowledged atomic.Int64
	stopPaying   func()
}

func newShop(t *testing.T, url string) *shop {
	pool := pgtest.NewPool(t, url+"&target_session_attrs=read-write&connect_timeout=5", nil)
	s := &shop{site: newPostgresSite(t, url), pool: pool}
	s.OK(pgtest.Exec(url, "CREATE TABLE orders (id text); CREATE TABLE entries (id text, side text)"))
	s.env = append(s.env, "TASKHUB_LEASE=2s", "TASKHUB_LOCK=2s")
	return s
}

func (s *shop) addWorker() { s.workers = append(s.workers, s.spawn("worker")) }

// open starts three workers, and payments that go on until the audit.
func (s *shop) open() {
	for len(s.workers) < 3 {
		s.addWorker()
	}
	ctx, cancel := context.WithCancel(s.Context())
	var paying sync.WaitGroup
	paying.Go(func() {
		for world.Sleep(ctx, 20*time.Millisecond) == nil {
			s.payOnce(s.Context())
		}
	})
	s.stopPaying = func() {
		cancel()
		paying.Wait()
	}
	s.Cleanup(s.stopPaying)
	s.untilMoreArePaid()
}

// payOnce gives up at an error. The payment may then exist or not, but only together with its order.
func (s *shop) payOnce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	id := fmt.Sprint("p", s.acknowledged.Load(), "-", ids.New())
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders VALUES ($1)", id); err != nil {
			return err
		}
		_, err := taskhub.Start(ctx, s.hub.Hub, pay, "", &taskhub.StartOptions{ID: id, Tx: postgres.Tx(tx)})
		if err != nil {
			return err
		}
		options := &taskhub.SignalOptions{Tx: postgres.Tx(tx)}
		return taskhub.Signal(ctx, s.hub.Hub, world.Add, world.Counter.Key("orders"), 1, options)
	})
	if err == nil {
		s.acknowledged.Add(1)
	}
}

// count returns the one value of a query, once the database answers.
func (s *shop) count(sql string) (n int) {
	s.Helper()
	s.Until("the database answers", func() bool { return s.pool.QueryRow(s.Ctx(), sql).Scan(&n) == nil })
	return n
}

// untilMoreArePaid waits for payments that begin from now on to get through.
func (s *shop) untilMoreArePaid() {
	s.Helper()
	wanted := s.count("SELECT count(*) FROM orders") + 20
	s.Until("more payments are through", func() bool {
		return s.count("SELECT count(*) FROM entries WHERE side = 'credit'") >= wanted
	})
}

func (s *shop) audit() {
	s.Helper()
	s.untilMoreArePaid()
	s.stopPaying()
	orders := s.count("SELECT count(*) FROM orders")
	s.Until("every payment has completed", func() bool {
		// After many kills in a row, sound work can be taken for their cause.
		for _, d := range s.hub.AllDeadLetters() {
			s.Mentions(d.Reason, " died")
			s.OK(s.hub.RetryDeadLetter(s.Ctx(), d.ID, nil))
		}
		return s.hub.Queued() == 0
	})
	// The number in an ID is the count of the payments that were acknowledged before it.
	numbers := s.count(fmt.Sprint(`SELECT count(DISTINCT n)
		FROM (SELECT substring(id FROM '\d+')::int AS n FROM orders) o WHERE n < `, s.acknowledged.Load()))
	world.Same(s, "acknowledged payments that exist", numbers, int(s.acknowledged.Load()))
	world.Same(s, "instances, completed ones and signals",
		[]int{len(s.hub.Statuses(tracking.Query{})), s.completed(), world.State(s.hub, world.Counter.Key("orders"))},
		[]int{orders, orders, orders})
	world.Same(s, "entries, and distinct ones of an order",
		[]int{
			s.count("SELECT count(*) FROM entries"),
			s.count("SELECT count(DISTINCT (id, side)) FROM entries JOIN orders USING (id)"),
		},
		[]int{2 * orders, 2 * orders})
	s.hub.CheckHealthy()
	for _, w := range s.workers {
		world.Same(s, "whether a worker has ended", w.ended(), false)
		if strings.Contains(w.logged(), s.pool.Config().ConnConfig.Password) {
			s.Error("a worker has logged the password")
		}
	}
	s.Logf("%d payments", orders)
}

func (s *shop) killWorkers(n int) {
	for range n {
		time.Sleep(rand.N(600 * time.Millisecond))
		i := rand.N(len(s.workers))
		s.signal(s.workers[i], syscall.SIGKILL)
		s.exitCode(s.workers[i])
		s.workers = slices.Delete(s.workers, i, i+1)
		s.addWorker()
	}
}

// rounds is how often a test disturbs its server.
func rounds() int { return max(world.Scale(10), 1) }

func TestPostgresPaymentsHappenOnceThroughKills(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.New(t).URL())
	s.open()
	s.killWorkers(*kills)
	s.audit()
}

func TestPostgresPaymentsHappenOnceThroughKillsBehindPgBouncer(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	pooled := db.Server.URLAt(db.Server.NewBouncer(t), db.Name)
	s := newShop(t, pooled+pgtest.Unprepared)
	s.env = append(s.env, "TASKHUB_STORE="+pooled, "TASKHUB_LISTEN_STORE="+db.URL())
	s.open()
	s.killWorkers(3 * rounds())
	s.audit()
}

func TestPostgresRestartAndImmediateShutdownLoseNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	s := newShop(t, server.URL("postgres"))
	s.open()
	for range rounds() {
		for _, stop := range []func(){server.Stop, server.Crash} {
			stop()
			time.Sleep(rand.N(3 * time.Second))
			s.OK(server.Run())
			s.untilMoreArePaid()
		}
	}
	s.audit()
}

func TestPostgresPromotionOfASynchronousStandbyLosesNothing(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	standby := primary.NewStandby(t)
	s := newShop(t, primary.URLAt(primary.Address()+","+standby.Address(), "postgres"))
	s.open()
	s.Until("no worker is still opening the hub", func() bool {
		return !slices.ContainsFunc(s.workers, func(w *child) bool { return !w.hasStarted() })
	})
	primary.Crash()
	s.OK(standby.Promote())
	s.killWorkers(1)
	s.audit()
}

// A primary that has been demoted keeps its connections, and refuses their writes.
func TestPostgresWorkersLeaveAServerThatHasBecomeReadOnly(t *testing.T) {
	t.Parallel()
	old := pgtest.NewServer(t)
	next := old.NewStandby(t)
	s := newShop(t, old.URLAt(old.Address()+","+next.Address(), "postgres"))
	s.open()
	s.OK(pgtest.Exec(old.URL("postgres"), "ALTER SYSTEM SET default_transaction_read_only = on"))
	s.OK(pgtest.Exec(old.URL("postgres"), "SELECT pg_reload_conf()"))
	s.Until("its last writes have ended", func() bool {
		return s.count(`SELECT (current_setting('transaction_read_only') = 'off')::int + count(backend_xid)
			FROM pg_stat_activity`) == 0
	})
	s.OK(next.Promote())
	s.pool.Reset()
	s.audit()
}

func TestPostgresConnectionsThatAreCutJustAfterCommitLoseNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	proxy := db.Server.NewProxy(t)
	s := newShop(t, db.URL())
	s.env = append(s.env, "TASKHUB_STORE="+db.Server.URLAt(proxy.Address, db.Name)+pgtest.Unprepared)
	s.open()
	proxy.CutAfterCommit(func([]byte) bool { return rand.N(20) == 0 })
	for cuts := int64(100); cuts <= int64(world.Scale(1000)); cuts += 100 {
		s.Until("a hundred more are cut", func() bool { return proxy.Cuts.Load() >= cuts })
	}
	proxy.CutAfterCommit(func([]byte) bool { return false })
	s.audit()
}

func TestPostgresGoesOnWhileAnOldSnapshotIsHeld(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgtest.NewServer(t).URL("postgres"))
	report, err := s.pool.BeginTx(s.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	s.OK(err)
	defer func() { s.OK(report.Rollback(s.Ctx())) }()
	_, err = report.Exec(s.Ctx(), "SELECT count(*) FROM orders")
	s.OK(err)
	s.open()
	if world.Soak {
		time.Sleep(10 * time.Minute)
		doctor := s.spawn("doctor", "--prefix", "none")
		s.exitCode(doctor)
		s.Mentions(doctor.logged(), "holds a snapshot")
	}
	s.audit()
}
