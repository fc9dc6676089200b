package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func (s *site) openFails(url string, texts ...string) {
	s.Helper()
	_, err := taskhub.Open(s.Within(10*time.Second), postgres.URL(url), nil)
	s.ErrorIs(err, nil, texts...)
	if errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "\n") {
		s.Errorf("the error is late, or has several lines: %v", err)
	}
	for _, secret := range []string{s.db.Server.Password, "SECRET"} {
		if strings.Contains(err.Error(), secret) {
			s.Errorf("the error shows the password: %v", err)
		}
	}
}

func TestWrongURLIsNamedWithoutItsPassword(t *testing.T) {
	s := newSite(t)
	server := s.db.Server
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	s.OK(err)
	s.OK(closed.Close())
	at := "@" + server.Address() + "/" + s.db.Name

	s.openFails("postgres://admin:SECRET"+at, "password authentication failed", "check the user and the password")
	s.openFails("postgres://admin"+at+"?password=SECRET@x", "password authentication failed")
	s.openFails(fmt.Sprint("host=127.0.0.1 user=admin password=SECRET port=", server.Port), "password")
	s.openFails(server.URL("missing"), `database "missing" does not exist`, "create it first")
	s.openFails(server.URLAt(closed.Addr().String(), "shop"), closed.Addr().String(), "check the host, the port")
	s.openFails("postgres://admin:SECRET"+at+"?sslmode=sometimes", "sslmode is invalid")
	s.openFails("postgres://admin:SECRET"+at+"?pool_max_conns=many", "pool_max_conns")
	s.openFails("", "URL is empty")
	for _, password := range []string{
		"a@SECRET", "1/SECRET", "a=b/SECRET", "a=@SECRET", "1/a?SECRET", "1/a?b=SECRET", "SECRET%zz", "a@b/c?d=SECRET",
	} {
		s.openFails("postgres://admin:"+password+at, "percent-encode")
	}
	s.openFails("postgres://admin:SECRET/shop", "invalid port")
	s.openFails("jdbc:postgresql://admin:SECRET"+at+"?a=b", "postgres://user@host")
	s.openFails("host=127.0.0.1 password='a SECRET", "cannot be parsed")

	s.openFails("postgres:/admin:SECRET"+at+"?sslmode=disable", "postgres://user@host")
	s.openFails("admin:SECRET"+at+"?sslmode=disable", "wrong place")
	s.openFails("postgres://admin"+at+"&password=SECRET", "wrong place")
	s.openFails("postgres://admin"+at+"?pool_max_conns=1;password%3DSECRET", "cannot be parsed")
	s.openFails(fmt.Sprint("host=127.0.0.1 port=", server.Port, " user= password=SECRET"), "wrong place")

	several := pgtest.NewPool(t, server.URLAt(server.Address()+","+closed.Addr().String(), s.db.Name), nil)
	_, err = taskhub.Open(s.Ctx(), postgres.Pool(several), nil)
	s.ErrorIs(err, taskhub.ErrInvalid, "target_session_attrs=read-write")

	listenElsewhere := postgres.ListenAt(server.URL("missing"))
	_, err = taskhub.Open(s.Ctx(), postgres.URL(s.db.URL(), listenElsewhere), nil)
	s.ErrorIs(err, nil, "the address for notifications", "does not exist")
	_, err = taskhub.Open(s.Ctx(), postgres.URL(s.db.URL(), postgres.ListenAt(server.URL("postgres"))), nil)
	s.ErrorIs(err, taskhub.ErrInvalid, "the address for notifications", "does not have the hub")
	s.openFails(s.db.URL()+"&pool_max_con=4", "pool_max_con", "check the user, the password, the database and")
}

func TestLocationHasNoPassword(t *testing.T) {
	s := newSite(t)
	want := fmt.Sprintf("postgres://admin@%s/%s", s.db.Server.Address(), s.db.Name)
	world.Same(t, "location", s.Client().HubInfo().Location, want)
}

// newRole returns a role that may create nothing, and the URL with which it connects.
func (s *site) newRole() (name, url string) {
	name = "App " + ids.New()[:8]
	s.db.Exec(fmt.Sprintf("CREATE ROLE %q LOGIN PASSWORD 'SECRET'", name))
	return name, fmt.Sprintf("host=127.0.0.1 port=%d dbname=%s user='%s' password=SECRET",
		s.db.Server.Port, s.db.Name, name)
}

func TestRoleThatMayCreateNothingRunsAHubThatTheScriptHasMade(t *testing.T) {
	s := newSite(t)
	role, url := s.newRole()
	s.openFails(url, "permission denied for database", "hub create --sql")

	script := func(role string) string {
		text, err := postgres.SetupSQL(&taskhub.Options{Partitions: 3}, role)
		s.OK(err)
		return text
	}
	s.ErrorIs(pgtest.Exec(s.db.URL(), script("mistyped")), nil, "does not exist")
	s.openFails(url, "permission denied for database")
	s.db.Exec(script(""))
	s.openFails(url, "permission denied for schema taskhub_taskhub", "--grant")
	s.db.Exec(script(role) + fmt.Sprintf("REVOKE DELETE ON taskhub_taskhub.messages FROM %q", role))
	s.openFails(url, role+" lacks DELETE on taskhub_taskhub.messages", "--grant")

	s.db.Exec(script(role))
	s.Store = postgres.URL(url)
	runEverything(s.World)
	client := s.Client()
	world.Same(t, "partitions", len(client.HubInfo().Partitions), 3)
	s.ErrorIs(client.Delete(s.Ctx(), nil), nil, "must be owner", "connect as the role that has created the hub")
}

func TestRoleCreatesAHubInASchemaThatItWasGiven(t *testing.T) {
	s := newSite(t)
	role, url := s.newRole()
	s.db.Exec(fmt.Sprintf("CREATE SCHEMA taskhub_taskhub; GRANT ALL ON SCHEMA taskhub_taskhub TO %q", role))
	s.Store = postgres.URL(url)
	s.OK(s.Client().Delete(s.Ctx(), nil))
	world.Same(t, "partitions of a second hub", len(s.Client().HubInfo().Partitions), 4)
}

func TestSetupSQLRefusesABadName(t *testing.T) {
	_, err := postgres.SetupSQL(&taskhub.Options{Name: "a'; DROP TABLE orders; --"}, "")
	if !errors.Is(err, taskhub.ErrInvalid) {
		t.Errorf("error = %v", err)
	}
}

func TestDeleteDropsNothingOfTheUsers(t *testing.T) {
	s := newSite(t)
	s.Options.Name = "public"
	client := s.Client()
	s.db.Exec("CREATE VIEW report AS SELECT id FROM taskhub_public.instances; CREATE TABLE taskhub_public.notes ()")
	s.ErrorIs(client.Delete(s.Ctx(), nil), nil, "depend")
	s.db.Exec("DROP VIEW report")
	s.OK(client.Delete(s.Ctx(), nil))
	world.Same(t, "tables left", s.number("SELECT count(*) FROM pg_tables WHERE schemaname LIKE '%public'"), 2)
}

func TestLaterFormatStopsEveryCall(t *testing.T) {
	s := newSite(t)
	s.WorkerOptions.LeaseDuration = time.Second
	world.Main.Register(s.Registry, world.WaitOnce)
	p := s.Serve()
	s.db.Exec("UPDATE taskhub_taskhub.hub SET format = format + 1")
	s.ErrorIs(p.Worker.Wait(), nil, "upgrade taskhub")
	_, err := taskhub.Start(s.Ctx(), p.Hub, world.Main, 0, nil)
	s.ErrorIs(err, nil, "upgrade taskhub")
	_, err = taskhub.Start(s.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{Tx: postgres.Tx(s.begin())})
	s.ErrorIs(err, nil, "upgrade taskhub")
	s.openFails(s.db.URL(), "upgrade taskhub")
}

func TestLentPoolStaysOpenAndKeepsItsSettings(t *testing.T) {
	s := newSite(t)
	s.pool = pgtest.NewPool(t, s.db.URL()+"&pool_max_conns=1&synchronous_commit=off", nil)
	s.Store = postgres.Pool(s.pool)
	runEverything(s.World)
	s.OK(s.Client().Close())
	changed := s.number("SELECT count(*) FROM pg_settings WHERE source = 'session'")
	world.Same(t, "settings that were changed", changed, 0)
}

func TestCommitsAreSyncedEvenIfTheSessionSaysOtherwise(t *testing.T) {
	s := newSite(t)
	s.Store = postgres.URL(s.db.URL() + "&synchronous_commit=off")
	client := s.Client()
	s.db.Exec(`ALTER TABLE taskhub_taskhub.instances ADD synced text DEFAULT current_setting('synchronous_commit')`)
	world.Start(client, world.Main, "a", 0)
	world.Same(t, "synced writes", s.number("SELECT count(*) FROM taskhub_taskhub.instances WHERE synced = 'on'"), 1)
}

func TestWorkerKeepsItsLeasesWhileALentPoolIsUsedUp(t *testing.T) {
	s := newSite(t)
	client := s.Client()
	s.pool = pgtest.NewPool(t, s.db.URL()+"&pool_max_conns=1", nil)
	s.Store = postgres.Pool(s.pool)
	s.WorkerOptions = taskhub.WorkerOptions{ID: "a", LeaseDuration: 2 * time.Second}
	world.Main.Register(s.Registry, world.WaitOnce)
	s.Serve()
	s.Until("it has every partition", func() bool { return client.PartitionsByOwner()["a"] == 4 })
	since := client.HubInfo().Partitions[0].OwnedSince
	s.begin()
	time.Sleep(3 * time.Second)
	world.Same(t, "since when it has its lease", client.HubInfo().Partitions[0].OwnedSince, since)
}

func TestTimeIsTheServers(t *testing.T) {
	s := newSite(t)
	const ahead = 5 * time.Hour
	s.db.Exec(`CREATE FUNCTION clock_timestamp() RETURNS timestamptz RETURN pg_catalog.clock_timestamp() + '5 hours';
		CREATE FUNCTION statement_timestamp() RETURNS timestamptz STABLE
			RETURN pg_catalog.statement_timestamp() + '5 hours'`)
	s.Store = postgres.URL(s.db.URL() + "&search_path=public,pg_catalog")
	world.Main.Register(s.Registry, func(ctx *task.Context, n int) (int, error) {
		return n, ctx.Sleep(10 * time.Millisecond)
	})
	p := s.Serve()
	world.Result(s.World, world.Start(p, world.Main, "a", 0))
	world.Same(t, "how far its times are ahead", time.Until(p.StatusOf("a").CreatedAt).Round(time.Hour), ahead)
}

func TestDoctorNamesAnOldSnapshotAndUnsafeSettings(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, "fsync=off", "autovacuum=off")
	w := newWorld(t, postgres.URL(server.URL("postgres")))
	client := w.Client()
	world.Same(t, "warnings on opening", w.Logs.FilterMessage("the database needs attention").Len(), 1)

	report := pgtest.NewPool(t, server.URL("postgres")+"&application_name=report", nil)
	tx, err := report.BeginTx(w.Ctx(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	w.OK(err)
	defer func() { w.OK(tx.Rollback(w.Ctx())) }()
	_, err = tx.Exec(w.Ctx(), "SELECT 1")
	w.OK(err)
	w.OK(pgtest.Exec(server.URL("postgres"),
		"DO $$ BEGIN FOR i IN 1..20001 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"))

	var warnings []string
	note := func(text string) { warnings = append(warnings, text) }
	_, err = client.Doctor(w.Ctx(), &taskhub.DoctorOptions{OnWarning: note})
	w.OK(err)
	w.Mentions(fmt.Sprint(warnings), "fsync=off", "autovacuum=off", "application 'report'", "transactions old")
}
