package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestMain(m *testing.M) { world.RunTests(m) }

// site is a hub on the real clock, with a pool for the user's own tables.
type site struct {
	*world.World
	db   *pgtest.Database
	pool *pgxpool.Pool
}

func newSite(t *testing.T) *site {
	t.Parallel()
	db := pgtest.New(t)
	s := &site{World: newWorld(t, postgres.URL(db.URL())), db: db, pool: db.Pool()}
	db.Exec("CREATE TABLE entries (amount int NOT NULL)")
	return s
}

func newWorld(t *testing.T, store taskhub.Storage) *world.World {
	core, logs := observer.New(zap.DebugLevel)
	return &world.World{
		T:        t,
		BackEnd:  world.PostgreSQL,
		Store:    store,
		Registry: task.NewRegistry(),
		Logs:     logs,
		Options:  taskhub.Options{Logger: zap.New(core)},
		Patience: time.Minute,
	}
}

// number returns the one value of a query.
func (s *site) number(sql string) (n int) {
	s.Helper()
	s.OK(s.pool.QueryRow(s.Ctx(), sql).Scan(&n))
	return n
}

func (s *site) entries() int { return s.number("SELECT count(*) FROM entries") }

// begin returns a transaction that is rolled back at the end of the test, unless it has ended before.
func (s *site) begin() pgx.Tx {
	s.Helper()
	tx, err := s.pool.Begin(s.Ctx())
	s.OK(err)
	s.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// runEverything takes a hub through steps, a child, an event, a large payload, an entity, a query and a purge.
func runEverything(w *world.World) {
	w.Helper()
	w.RegisterBasics()
	world.RegisterEntities(w.Registry)
	world.Child.Register(w.Registry, world.FanOut)
	world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
		n, waitErr := world.Number.Wait(ctx).Await()
		if s == "" {
			return world.Text.ContinueAsNew(ctx, strings.Repeat("é😀\x00", 20_000))
		}
		sum, childErr := world.Child.Call(ctx, n).Await()
		echoed, err := world.Echo.Call(ctx, s).Await()
		return fmt.Sprint(len(echoed), " ", sum), errors.Join(waitErr, childErr, err, ctx.Sleep(time.Millisecond))
	})
	w.Serve()
	client := w.Client()
	const id = "Zü_%😀"
	tags := map[string]string{"shop": "süd"}
	run, err := taskhub.Start(w.Ctx(), client.Hub, world.Text, "", &taskhub.StartOptions{ID: id, Tags: tags})
	w.OK(err)
	world.Raise(client, id, world.Number, 0)
	world.Raise(client, id, world.Number, 20)
	world.Signal(client, world.Add, world.Counter.Key("a"), 3)
	world.Same(w, "result", world.Result(w, run), "140000 380")
	client.UntilQuiet()
	world.Same(w, "count", world.State(client, world.Counter.Key("a")), 3)
	world.Same(w, "matches of a tag", len(client.Statuses(tracking.Query{Tags: tags})), 2)
	world.Same(w, "matches of a prefix", len(client.Statuses(tracking.Query{IDPrefix: "Zü%"})), 0)
	client.CheckHealthy()
	w.OK(client.Purge(w.Ctx(), id, &taskhub.PurgeOptions{Recursive: true}))
	world.Same(w, "instances", client.Statuses(tracking.Query{}), nil)
	world.Same(w, "blobs", w.BlobNames(), nil)
	warnings := w.Logs.Filter(func(e observer.LoggedEntry) bool { return e.Level >= zap.WarnLevel })
	world.Same(w, "warnings", fmt.Sprint(warnings.All()), "[]")
}
