package postgres_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, storagetest.Lacks{}, func(t *testing.T) storage.Store {
		return postgres.Pool(pgtest.New(t).FakeClockPool(nil))
	})
}

func TestConformanceWithoutPreparedStatements(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, storagetest.Lacks{}, func(t *testing.T) storage.Store {
		return postgres.Pool(pgtest.New(t).FakeClockPool(func(config *pgxpool.Config) {
			config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
		}))
	})
}

func TestHubWorksWhateverTheDatabaseIsSetTo(t *testing.T) {
	server := pgtest.New(t).Server
	for name, c := range map[string]struct{ create, url string }{
		"english":      {create: "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"},
		"latin":        {create: "TEMPLATE template0 ENCODING 'LATIN1'"},
		"serializable": {url: "&default_transaction_isolation=serializable"},
		"simple":       {url: "&default_query_exec_mode=simple_protocol"},
		"single":       {url: "&pool_max_conns=1"},
		"formats":      {url: "&timezone=Asia/Kathmandu&search_path=nowhere" + pgtest.Unprepared},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, postgres.URL(server.URL(name)+c.url))
			w.OK(pgtest.Exec(server.URL("postgres"), "CREATE DATABASE "+name+" "+c.create))
			t.Cleanup(func() { w.OK(pgtest.Exec(server.URL("postgres"), "DROP DATABASE "+name+" (FORCE)")) })
			runEverything(w)
		})
	}
}

func TestHubWorksBehindPgBouncerInTransactionMode(t *testing.T) {
	s := newSite(t)
	s.Store = postgres.URL(s.db.Server.URLAt(s.db.Server.NewBouncer(t), s.db.Name))
	runEverything(s.World)
	world.Same(t, "sessions that listen", s.listeners(), 0)
}

func TestWriteThatIsTooLargeForOneStatementIsWholeOrAbsent(t *testing.T) {
	s := newSite(t)
	hub := s.RawHub()
	body := bytes.Repeat([]byte("m"), 16<<10)
	event := history.Event{Kind: history.EventRaised, Payload: history.TextPayload(string(body))}
	const n = 1500
	tx := storage.Transaction{
		Instance: "a",
		Change:   &tracking.Change{Head: tracking.Head{Length: n}, Events: slices.Repeat([]history.Event{event}, n)},
		Send:     slices.Repeat([]storage.Outgoing{{Queue: storage.WorkItems, Body: body}}, n),
		PutBlobs: []storage.Blob{{Name: "b", Data: make([]byte, 20<<20)}, {Name: "c"}},
	}
	applied, err := hub.Atomic.Apply(s.Ctx(), tx)
	s.OK(err)
	world.Same(t, "items", len(applied.Sent), n)
	tx.PutBlobs[0].Name = "refused"
	_, err = hub.Atomic.Apply(s.Ctx(), tx)
	s.ErrorIs(err, tracking.ErrConflict)

	record, err := hub.Atomic.Load(s.Ctx(), "a")
	s.OK(err)
	world.Same(t, "events", len(record.History), n)
	world.Same(t, "messages", s.number("SELECT count(*) FROM taskhub_taskhub.messages"), n)
	world.Same(t, "blobs", s.BlobNames(), []string{"b", "c"})
}

// The server keeps a statement's plan until it next analyses the table, which may be a minute after a burst has begun.
func TestPlansMadeForSmallTablesReadLittleOfLargeOnes(t *testing.T) {
	s := newSite(t)
	s.Store = postgres.URL(s.db.URL() + "&pool_max_conns=1")
	s.RegisterBasics()
	world.Main.Register(s.Registry, func(ctx *task.Context, n int) (int, error) {
		ctx.Timer(time.Hour)
		doubled, err := world.DoubleOnce(ctx, n)
		if n > 0 {
			return world.Main.ContinueAsNew(ctx, 0)
		}
		return doubled, err
	})
	client := s.Client()
	for _, table := range []string{"instances", "history", "messages", "seen", "blobs", "results"} {
		s.db.Exec("ALTER TABLE taskhub_taskhub." + table + " SET (autovacuum_enabled = false)")
	}
	worker := s.Serve()
	work := func(round string) {
		for i := range 10 {
			id := fmt.Sprint(round, i)
			world.Result(s.World, world.Start(client, world.Main, id, 1))
			s.OK(client.Purge(s.Ctx(), id, nil))
		}
	}
	world.Result(s.World, world.Start(client, world.Main, "only", 0))
	s.db.Exec("VACUUM ANALYZE")
	work("small")

	// Two reads would otherwise grow with the test's duration, whatever their plans. A sweep passes over the delayed
	// work items of an activity that no worker serves, and a poll passes over rows that are not committed yet.
	raw := s.RawHub()
	s.OK(maintenance.Update(s.Ctx(), raw, func(b *maintenance.Board) (changed bool) {
		b.Busy.Note(storage.WorkItems, "Other", time.Now().Add(time.Hour))
		return true
	}))
	const rows = 20_000
	s.db.Exec(strings.ReplaceAll(fmt.Sprintf(`CREATE TEMP TABLE n AS SELECT n, ('x' || n)::bytea AS id
			FROM generate_series(1, %d) n;
		INSERT INTO $hub.instances SELECT n, n, n, 0, 1, false, false, id, '', 'Completed', '{}', '{}' FROM n;
		INSERT INTO $hub.history SELECT 0, id, '' FROM n;
		INSERT INTO $hub.seen SELECT 0, id, id FROM n;
		INSERT INTO $hub.blobs SELECT now(), id, '' FROM n;
		INSERT INTO $hub.results SELECT n, id, id, '' FROM n;
		LOCK TABLE $hub.messages;
		INSERT INTO $hub.messages (key, due, sent, locked_until, queue, deliveries, waited, instance, body,
				priority, queue_name, activity, group_name)
			SELECT n, '3000-01-01', now(), 'epoch', n %% 5 - 1, 0, false, id, '', 0, '', 'Other', id FROM n`, rows),
		"$hub", "taskhub_taskhub"))
	work("large")

	// A session reports its counts when it ends.
	s.OK(errors.Join(client.Close(), worker.Close(), raw.Close()))
	s.Until("the sessions have ended", func() bool { return s.sessions("true") == 0 })
	read := s.number(`SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'taskhub_taskhub') +
		(SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'taskhub_taskhub')`)
	if read == 0 || read > rows/2 {
		t.Errorf("twenty runs have read %d rows", read)
	}
}

func TestWorkItemsOfOneFamilyThatAreSentTogetherLookUpTheirTurnOnce(t *testing.T) {
	s := newSite(t)
	s.Client()
	hub := s.RawHub()
	item := storage.Outgoing{Queue: storage.WorkItems, Activity: "Work", Group: "family", Body: []byte("{}")}
	_, err := hub.Queues.Send(s.Ctx(), slices.Repeat([]storage.Outgoing{item}, 100))
	s.OK(err)

	s.OK(hub.Close()) // A session reports its counts when it ends.
	lookUps := func() int {
		return s.number("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'messages_by_group'")
	}
	s.Until("the look-ups are reported", func() bool { return lookUps() > 0 })
	world.Same(t, "look-ups", lookUps(), 1)
}

// sessions counts those of the hub's own pools that meet a condition.
func (s *site) sessions(condition string) int {
	return s.number(`SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name = 'taskhub' AND ` + condition)
}

func (s *site) listeners() int { return s.sessions("(query LIKE 'LISTEN%' OR query = '-- ping')") }
