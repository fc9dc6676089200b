package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/ids"
)

// Admin is the superuser of every server.
const Admin = "admin"

// Server is a PostgreSQL server. Its methods are not safe for concurrent use.
type Server struct {
	Port     int
	Password string

	bin, dir string
	settings []string
	// running is nil while the server is stopped.
	running *process
}

// Start makes a server in a temporary folder. The server has default settings, but for those that are given, as in
// "fsync=off". The caller calls [Server.Remove].
func Start(settings ...string) (*Server, error) {
	s, err := prepare(ids.New(), settings)
	if err != nil {
		return nil, err
	}
	err = writeFile(s.dir, "password", s.Password)
	if err == nil {
		// MD5 makes a connection several times cheaper than the default does.
		err = runCommand(s.dir, s.Program("initdb"), "--pgdata=data", "--username="+Admin,
			"--pwfile=password", "--auth=md5", "--encoding=UTF8", "--no-sync")
	}
	if err == nil {
		err = writeFile(s.dir, "data/pg_hba.conf", "host all all samenet md5\nhost replication all samenet md5\n")
	}
	if err == nil {
		err = s.Run()
	}
	if err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

func prepare(password string, settings []string) (*Server, error) {
	bin, err := binFolder()
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	dir, err := newFolder()
	return &Server{Port: port, Password: password, bin: bin, dir: dir, settings: settings}, err
}

// NewServer is [Start] for the length of a test.
func NewServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := Start(settings...)
	skipOrFail(t, err)
	s.removeAfter(t)
	return s
}

func skipOrFail(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (s *Server) removeAfter(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			log := s.Log()
			t.Logf("the server's log ends:\n%s", log[max(0, len(log)-3000):])
		}
		s.Remove()
	})
}

// URL returns the address of a database, for the superuser.
func (s *Server) URL(database string) string { return s.URLAt(s.Address(), database) }

// Program returns the path of one of PostgreSQL's programs, such as psql.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// Address returns the host and the port.
func (s *Server) Address() string { return fmt.Sprint("127.0.0.1:", s.Port) }

// URLAt is [Server.URL] through another address, or several with commas between them.
func (s *Server) URLAt(address, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", Admin, s.Password, address, database)
}

// Run starts a server that is stopped, and returns once that takes connections.
func (s *Server) Run() error {
	args := []string{
		s.Program("postgres"), "-D", "data", "-p", strconv.Itoa(s.Port),
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
	}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	running, err := startProcess(s.dir, args...)
	if err != nil {
		return err
	}
	s.running = running
	if err := awaitConnection(s.URL("postgres")); err != nil {
		return fmt.Errorf("%w\n%s", err, s.Log())
	}
	return nil
}

func awaitConnection(url string) error { return execUntilItWorks(url, "SELECT") }

func execUntilItWorks(url, sql string) error {
	deadline := time.Now().Add(time.Minute)
	for {
		err := Exec(url, sql)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Exec runs SQL on a connection of its own.
func Exec(url, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

// Stop shuts the server down in order, and ends its sessions.
func (s *Server) Stop() { s.stop("INT") }

// Crash is an immediate shutdown, after which the server has to recover from its log.
func (s *Server) Crash() { s.stop("QUIT") }

func (s *Server) stop(signal string) {
	if s.running != nil {
		s.running.stop(signal)
		s.running = nil
	}
}

// Remove stops the server, and deletes its files.
func (s *Server) Remove() {
	s.Crash()
	_ = os.RemoveAll(s.dir) // The folder is temporary.
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

// NewStandby starts a standby for the length of a test. From its return on, s acknowledges only the commits that the
// standby has.
func (s *Server) NewStandby(t testing.TB) *Server {
	t.Helper()
	standby, err := prepare(s.Password, s.settings)
	skipOrFail(t, err)
	standby.removeAfter(t)
	skipOrFail(t, runCommand(standby.dir, s.Program("pg_basebackup"), "--pgdata=data",
		"--dbname="+s.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	skipOrFail(t, standby.Run())
	skipOrFail(t, Exec(s.URL("postgres"), "ALTER SYSTEM SET synchronous_standby_names = '*'"))
	skipOrFail(t, Exec(s.URL("postgres"), "SELECT pg_reload_conf()"))
	skipOrFail(t, execUntilItWorks(s.URL("postgres"),
		"DO $$ BEGIN ASSERT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync'); END $$"))
	return standby
}

// Promote makes a standby the primary.
func (s *Server) Promote() error { return Exec(s.URL("postgres"), "SELECT pg_promote()") }
