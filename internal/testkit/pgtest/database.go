package pgtest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/testkit/outside"
)

// shared is the one server of a test binary.
var shared struct {
	mu     sync.Mutex
	server *Server
	err    error
	// free holds the databases that earlier tests have emptied. Made counts all that there are.
	free []string
	made int
}

// Database is an empty database for the length of a test.
type Database struct {
	Server *Server
	Name   string
	t      testing.TB
}

// New returns a database on the shared server. TestMain must go through [outside.Main].
func New(t testing.TB) *Database {
	t.Helper()
	d := &Database{t: t}
	var err error
	outside.Do(func() {
		d.Name, err = takeDatabase()
		d.Server = shared.server
	})
	skipOrFail(t, err)
	t.Cleanup(func() {
		outside.Do(func() { err = giveBack(d) })
		if err != nil {
			t.Error("empty the database: ", err)
		}
	})
	return d
}

func takeDatabase() (string, error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.server == nil && shared.err == nil {
		shared.err = startShared()
	}
	if shared.err != nil {
		return "", shared.err
	}
	if last := len(shared.free) - 1; last >= 0 {
		name := shared.free[last]
		shared.free = shared.free[:last]
		return name, nil
	}
	shared.made++
	name := fmt.Sprint("test", shared.made)
	return name, Exec(shared.server.URL("postgres"), "CREATE DATABASE "+name)
}

// fakeClockSQL makes functions that stand in for the server's clock, for a session that puts their schema first.
const fakeClockSQL = `CREATE SCHEMA fake_clock;
	CREATE FUNCTION fake_clock.clock_timestamp() RETURNS timestamptz STABLE
		RETURN current_setting('fake_clock.now')::timestamptz;
	CREATE FUNCTION fake_clock.statement_timestamp() RETURNS timestamptz STABLE
		RETURN current_setting('fake_clock.now')::timestamptz`

func startShared() error {
	server, err := Start("max_connections=400")
	if err != nil {
		return err
	}
	shared.server = server
	outside.AtExit(server.Remove)
	return Exec(server.URL("template1"), fakeClockSQL)
}

const emptySQL = `DO $$ DECLARE name text; BEGIN
	PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend';
	FOR name IN SELECT nspname FROM pg_namespace WHERE nspname LIKE 'taskhub%' OR nspname = 'public' LOOP
		EXECUTE format('DROP SCHEMA %I CASCADE', name);
	END LOOP;
	CREATE SCHEMA public;
END $$`

func giveBack(d *Database) error {
	if err := Exec(d.URL(), emptySQL); err != nil {
		return err
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.free = append(shared.free, d.Name)
	return nil
}

// URL returns the address of the database, for the superuser.
func (d *Database) URL() string { return d.Server.URL(d.Name) }

// Exec runs SQL as the superuser.
func (d *Database) Exec(sql string) {
	d.t.Helper()
	skipOrFail(d.t, Exec(d.URL(), sql))
}

// Pool returns a pool for the length of the test.
func (d *Database) Pool() *pgxpool.Pool { return NewPool(d.t, d.URL(), nil) }

// FakeClockPool returns a pool on which the server's clock shows this process's time. In a synctest bubble that is the
// fake time, which stands still while a query is under way. Change is as in [NewPool].
func (d *Database) FakeClockPool(change func(*pgxpool.Config)) *pgxpool.Pool {
	return NewPool(d.t, d.URL(), func(config *pgxpool.Config) {
		config.MaxConns = 8
		config.ConnConfig.RuntimeParams["search_path"] = "fake_clock, pg_catalog, public"
		config.PrepareConn = setClock
		// Tests let years pass.
		const never = 200 * 365 * 24 * time.Hour
		config.MaxConnLifetime = never
		config.HealthCheckPeriod = never
		config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
		if change != nil {
			change(config)
		}
	})
}

func setClock(ctx context.Context, conn *pgx.Conn) (usable bool, _ error) {
	now := time.Now().UTC().Format("2006-01-02 15:04:05.000000Z")
	known := conn.PgConn().CustomData()
	if known["now"] == now {
		return true, nil
	}
	_, err := conn.Exec(context.WithoutCancel(ctx), "SET fake_clock.now = '"+now+"'")
	known["now"] = now
	return err == nil, err
}

// NewPool returns a pool for the length of a test. Change, unless nil, changes its settings.
func NewPool(t testing.TB, url string, change func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	skipOrFail(t, err)
	if change != nil {
		change(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	skipOrFail(t, err)
	t.Cleanup(pool.Close)
	return pool
}
