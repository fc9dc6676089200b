//go:build soak && unix

package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/sqlite"
)

func TestMain(m *testing.M) {
	azurite.AcceptsAnyAPIVersion = true
	world.RunTests(m)
}

// releasedCommit is release 1.0.0, which knows only the first format.
const releasedCommit = "a1a36ef0a4351cdaacc85062721eb1a72684a867"

// programs holds the paths of two builds of testdata/worker.
type programs struct{ released, current string }

var buildOnce = sync.OnceValues(build)

func build() (programs, error) {
	dir, err := os.MkdirTemp("", "upgrade-")
	if err != nil {
		return programs{}, err
	}
	outside.AtExit(func() { _ = os.RemoveAll(dir) }) // The folder is temporary.
	built := programs{released: filepath.Join(dir, "released"), current: filepath.Join(dir, "current")}
	archive, tree := filepath.Join(dir, "released.tar"), filepath.Join(dir, "tree")
	source := filepath.Join(outside.ModuleRoot, "test", "upgrade", "testdata", "worker")
	for _, args := range [][]string{
		{"git", "-C", outside.ModuleRoot, "archive", "--prefix=tree/", "--output", archive, releasedCommit},
		{"tar", "-C", dir, "-xf", archive},
		{"cp", filepath.Join(source, "main.go"), filepath.Join(tree, "cmd", "main.go")},
		{"go", "build", "-C", tree, "-o", built.released, "./cmd"},
		{"go", "build", "-C", source, "-o", built.current},
	} {
		out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		if err != nil {
			const remedy = "if the checkout lacks the released commit, run 'git fetch --unshallow'"
			return programs{}, fmt.Errorf("%s: %w; %s\n%s", strings.Join(args, " "), err, remedy, out)
		}
	}
	return built, nil
}

// site is a folder and a store, for real processes on the real clock.
type site struct {
	*world.World
	programs
	dir string
	// address is the store as --store takes it.
	address string
}

// onEachStore runs a test on the stores of the previous release, each with a hub which that release has created.
func onEachStore(t *testing.T, test func(*site)) {
	built, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	for _, backEnd := range world.Only(world.SQLite, world.Azure) {
		t.Run(backEnd.Name, func(t *testing.T) {
			w := &world.World{T: t, BackEnd: backEnd, Patience: 5 * time.Minute}
			s := &site{World: w, programs: built, dir: t.TempDir()}
			if w.IsAzure() {
				w.Account = azurite.New(t)
				s.address = w.Account.Serve()
			} else {
				s.address = filepath.Join(s.dir, "hub.db")
				w.Store = sqlite.File(s.address)
			}
			s.mustRun(s.released, "hub", "create")
			test(s)
		})
	}
}

// command returns a process that has none of the developer's settings, and that the end of the test kills.
func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{
		"TASKHUB_STORE=" + s.address,
		"TASKHUB_GRPC=off",
		"TASKHUB_HTTP=off",
		"TASKHUB_MAX_POLL=250ms",
		// Leases and locks must outlast a busy machine's pauses, since work is rightly repeated when they run out.
		"TASKHUB_LEASE=12s",
		"TASKHUB_LOCK=30s",
	}
	return cmd
}

// run returns what a command prints. A command that outlasts the test's patience is killed.
func (s *site) run(program string, args ...string) (string, error) {
	var out strings.Builder
	cmd := s.command(program, args...)
	cmd.Stdout = &out
	cmd.Stderr = &out
	s.OK(cmd.Start())
	// The kill fails only if the process has ended.
	killer := time.AfterFunc(s.Patience, func() { _ = cmd.Process.Kill() })
	defer killer.Stop()
	err := cmd.Wait()
	return out.String(), err
}

func (s *site) mustRun(program string, args ...string) string {
	s.Helper()
	out, err := s.run(program, args...)
	if err != nil {
		s.Fatalf("%s %v: %v\n%s", filepath.Base(program), args, err, out)
	}
	return out
}

// mustRefuse checks that a command fails, and that it says a text.
func (s *site) mustRefuse(text, program string, args ...string) {
	s.Helper()
	out, err := s.run(program, args...)
	if err == nil {
		s.Fatalf("%s %v has succeeded:\n%s", filepath.Base(program), args, out)
	}
	s.Mentions(out, text)
}

// startWorker returns a function that stops the worker in order, as a deploy does.
func (s *site) startWorker(program, id string) (stop func()) {
	s.Helper()
	log, err := os.Create(filepath.Join(s.dir, id+".log"))
	s.OK(err)
	defer log.Close()
	logged := func() string {
		text, _ := os.ReadFile(log.Name()) // The file was just created.
		return string(text)
	}
	cmd := s.command(program, "worker")
	cmd.Env = append(cmd.Env, "TASKHUB_WORKER_ID="+id)
	cmd.Stderr = log
	s.OK(cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	s.Cleanup(func() {
		_ = wait() // The end of the test has killed a worker that was still running.
		if s.Failed() {
			s.Logf("%s logged:\n%.20000s", id, logged())
		}
	})
	s.Until(id+" has started", func() bool { return strings.Contains(logged(), "worker started") })
	return func() {
		s.Helper()
		s.OK(cmd.Process.Signal(syscall.SIGTERM))
		s.OK(wait())
	}
}

// stepRun is a line of the ledger.
type stepRun struct{ instance, key, worker string }

func (s *site) ledger() (runs []stepRun) {
	text, _ := os.ReadFile(filepath.Join(s.dir, "ledger")) // There is no file before the first run.
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // The last line is half written.
		}
		var r stepRun
		_, err := fmt.Sscanf(line, "%q %q %q\n", &r.instance, &r.key, &r.worker)
		s.OK(err)
		runs = append(runs, r)
	}
	return runs
}
