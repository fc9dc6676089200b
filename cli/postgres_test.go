package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/pgtest"
)

func onPostgres(t *testing.T) (*shell, *pgtest.Database) {
	db := pgtest.New(t)
	return &shell{T: t, env: map[string]string{"TASKHUB_STORE": db.URL()}}, db
}

func TestStoreCanBeAPostgreSQLDatabase(t *testing.T) {
	t.Chdir(t.TempDir())
	s, db := onPostgres(t)
	s.run("list", 1, "hub does not exist", "hub create")
	s.run("demo", 0, "Shipped 200 of 200")
	s.run("list|--status|completed|--prefix|order-00", 0, "order-001")
	s.run("doctor", 0, "0 problems")
	s.run("hub|backup|copy.db", 2, "pg_dump")
	if out := s.run("hub|info", 0, "postgres://admin@127.0.0.1"); strings.Contains(out, db.Server.Password) {
		t.Errorf("the description shows the password: %s", out)
	}
	s.run("bench|--only|latency|--duration|10ms", 0, "three steps")
	s.run("hub|delete|--yes", 0)
	db.Exec("CREATE SCHEMA taskhub_taskhub")
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("it has left the file %s", left[0].Name())
	}
}

func TestHubCreatePrintsSQLThatCreatesTheHub(t *testing.T) {
	s, db := onPostgres(t)
	s.run("hub|create|--grant|admin", 2, "give --sql too")
	s.run("hub|create|--sql|--hub|a-b", 2, "hub name")
	script := s.run("hub|create|--sql|--grant|admin|--hub|Orders|--partitions|2", 0, `TO "admin"`)
	s.run("hub|info|--hub|orders", 1, "hub does not exist")
	db.Exec(script)
	s.run("hub|info|--hub|orders|--json", 0, `"name":"Orders"`, `"partitions":2`)
}

// The shell fails a test whose output holds hunter2.
func TestPasswordOfAPostgreSQLAddressReachesNoOutputAndNoFileName(t *testing.T) {
	t.Chdir(t.TempDir())
	s, db := onPostgres(t)
	at := "@" + db.Server.Address() + "/" + db.Name
	url := "postgres://admin:hunter2" + at
	s.run("hub|create|--store|"+url, 1, "password authentication failed")
	s.run("hub|create|--listen-store|"+url, 1, "the address for notifications")
	s.run("hub|create|--store|a.db|--listen-store|"+url, 2, "for a PostgreSQL store")
	s.run(fmt.Sprint("hub|create|--store|host=127.0.0.1 user=admin password=hunter2 port=", db.Server.Port), 1)
	for _, store := range []string{
		`"` + url + `"`,
		"jdbc:postgresql://admin:hunter2" + at,
		"postgresql+psycopg://admin:hunter2" + at,
		"postgres://admin:a/hunter2" + at,
		"postgres:/admin:hunter2" + at,
	} {
		s.run("hub|create|--store|"+store, 2, "postgres://user@host")
	}
	for _, misplaced := range []string{
		url,
		"postgres://admin:" + strings.Repeat("x", 30) + strings.Repeat("hunter2", 5) + at,
		"postgres://admin" + at + "?password=hunter2",
		"host=db password='a hunter2'",
	} {
		s.run("hub|info|"+misplaced, 2)
	}
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("it has made the file %s", left[0].Name())
	}
}
