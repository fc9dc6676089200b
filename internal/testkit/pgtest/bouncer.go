package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// NewBouncer starts PgBouncer in transaction mode in front of a server, for the length of a test. It returns the
// address, for [Server.URLAt]. PgBouncer keeps no prepared statements, and has fewer sessions than a hub has
// connections.
func (s *Server) NewBouncer(t testing.TB) (address string) {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil {
		t.Skip("this needs PgBouncer; run 'apt install pgbouncer' or 'brew install pgbouncer'")
	}
	port, err := freePort()
	skipOrFail(t, err)
	dir, err := newFolder()
	skipOrFail(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	const settings = `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
default_pool_size = 4
max_client_conn = 200
server_round_robin = 1
`
	skipOrFail(t, writeFile(dir, "users", fmt.Sprintf("%q %q\n", Admin, s.Password)))
	skipOrFail(t, writeFile(dir, "pgbouncer.ini", fmt.Sprintf(settings, s.Port, port)))
	bouncer, err := startProcess(dir, program, "pgbouncer.ini")
	skipOrFail(t, err)
	t.Cleanup(func() { bouncer.stop("KILL") })

	address = fmt.Sprint("127.0.0.1:", port)
	skipOrFail(t, awaitConnection(s.URLAt(address, "postgres")))
	return address
}
