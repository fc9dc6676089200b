package pgtest

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/taskhub-go/durable/internal/testkit/outside"
)

// ErrNotInstalled skips a test rather than fail it.
var ErrNotInstalled = errors.New("it is not installed")

// binFolder returns the folder of PostgreSQL's programs.
func binFolder() (string, error) {
	folders := []string{os.Getenv("PGTEST_BIN"), filepath.Join(outside.ModuleRoot, "bin", "postgresql", "bin")}
	initdb, _ := exec.LookPath("initdb")
	// The other programs stand beside the target of a link.
	if initdb, err := filepath.EvalSymlinks(initdb); err == nil {
		folders = append(folders, filepath.Dir(initdb))
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin") // The pattern is valid.
	slices.Reverse(debian)
	for _, folder := range append(folders, debian...) {
		if _, err := os.Stat(filepath.Join(folder, "pg_basebackup")); folder != "" && err == nil {
			return folder, nil
		}
	}
	return "", fmt.Errorf("this needs PostgreSQL 15 or later, and %w; run 'apt install postgresql' or "+
		"'brew install postgresql', or name the folder of its programs in PGTEST_BIN", ErrNotInstalled)
}

// process is a server that ends when its input closes, as it does if the test binary dies.
type process struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

// supervisor runs its arguments, and stops them with the signal that it reads.
const supervisor = `"$@" & read signal; kill -"${signal:-QUIT}" $! 2>/dev/null; wait $!`

// startProcess runs a program in a folder, and appends its output to the file log there.
func startProcess(dir string, args ...string) (*process, error) {
	log, err := os.OpenFile(filepath.Join(dir, "log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := command(dir, "sh", append([]string{"-c", supervisor, "sh"}, args...)...)
	cmd.Stdout = log
	cmd.Stderr = log
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &process{cmd, input}, cmd.Start()
}

// stop sends a signal, such as "INT", and waits for the end.
func (p *process) stop(signal string) {
	fmt.Fprintln(p.input, signal)
	_ = p.cmd.Wait() // A server that is stopped at once reports a failure.
}

func command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	leaveRoot(cmd)
	return cmd
}

func runCommand(dir, program string, args ...string) error {
	out, err := command(dir, program, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// newFolder makes a temporary folder that belongs to the user that servers run as.
func newFolder() (string, error) {
	dir, err := os.MkdirTemp("", "pgtest-")
	if err != nil {
		return "", err
	}
	return dir, handOver(dir)
}

func writeFile(dir, name, text string) error {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return err
	}
	return handOver(path)
}

// freePort returns a port below those that the system gives to outgoing connections. So nothing takes the port while
// its server is stopped.
func freePort() (int, error) {
	var err error
	for range 100 {
		port := 10_000 + rand.IntN(10_000)
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}
