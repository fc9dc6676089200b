package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/taskhub"
)

// move gives the hub another name in the same database.
func (s *site) move() (taskhub.MoveReport, error) {
	return taskhub.Move(s.Ctx(), s.Store, s.Store, &taskhub.MoveOptions{Hub: s.Options, TargetName: "next"})
}

// forgetWorkers saves a test on the real clock the 30 s for which a killed worker can count as live.
func (s *site) forgetWorkers() {
	hub := s.RawHub()
	workers, err := presence.List(s.Ctx(), hub)
	s.OK(err)
	for _, worker := range workers {
		s.OK(presence.Remove(s.Ctx(), hub, worker.Sign))
	}
}

func TestMoveNeverLetsACommittedStepRunAgain(t *testing.T) {
	s := newSite(t)
	s.shortLocks()
	doomed := s.Client()
	s.registerBook(func(context.Context, pgx.Tx, int64) error {
		doomed.Dead.Store(true) // Only the step's own transaction still reaches the database.
		return nil
	})
	run := world.Start(s.Client(), world.Main, "a", 0)
	doomed.Work()
	s.Until("the step has committed", func() bool { return s.entries() == 1 })
	doomed.Kill()
	time.Sleep(s.WorkerOptions.LeaseDuration)
	s.forgetWorkers()
	_, err := s.move()
	s.ErrorIs(err, taskhub.ErrInvalid, `"a" has committed its transaction`)

	p := s.Serve()
	world.Result(s.World, run)
	p.Stop()
	_, err = s.move()
	s.OK(err)
	const same = `SELECT count(*) FROM taskhub_next.results JOIN taskhub_taskhub.results USING (instance, key, result)`
	world.Same(t, "results that were moved, and entries", []int{s.number(same), s.entries()}, []int{1, 1})
}

func TestMoveWaitsForACallersTransactionAndRefusesLaterOnes(t *testing.T) {
	s := newSite(t)
	world.Main.Register(s.Registry, world.WaitOnce)
	p := s.Client()
	start := func(id string, tx pgx.Tx) error {
		_, err := taskhub.Start(s.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{ID: id, Tx: postgres.Tx(tx)})
		return err
	}
	stale, err := s.pool.BeginTx(s.Ctx(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	s.OK(err)
	defer func() { s.OK(stale.Rollback(s.Ctx())) }()
	s.OK(exec(s.Ctx(), stale, addEntry))

	open := s.begin()
	s.OK(start("open", open))
	committed := make(chan error)
	time.AfterFunc(500*time.Millisecond, func() { committed <- open.Commit(s.Ctx()) })
	_, err = s.move()
	s.OK(errors.Join(err, <-committed))

	s.ErrorIs(start("late", s.begin()), taskhub.ErrMoved)
	refusal, isServers := errors.AsType[*pgconn.PgError](start("stale", stale))
	world.Same(t, "the old snapshot is refused", isServers && refusal.Code == pgerrcode.SerializationFailure, true)
	s.Options.Name = "next"
	world.Same(t, "status", s.Client().StatusOf("open").Status, history.Pending)
}
