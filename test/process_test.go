//go:build unix

package test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/cli"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// With this variable set, the test binary is a user's worker binary, whose
// activities write to the ledger file that the variable names.
const ledgerVariable = "TEST_LEDGER"

var workerEnv = []string{ledgerVariable + "=ledger", "TASKHUB_GRPC=off", "TASKHUB_HTTP=off"}

func TestMain(m *testing.M) {
	capMemory()
	if path := os.Getenv(ledgerVariable); path != "" {
		cli.Main(nil, &cli.Options{Setup: func(_ context.Context, reg *task.Registry) (func(), error) {
			return setUpLedger(path, reg)
		}})
	}
	forgetCollectors()
	world.RunTests(m)
}

// forgetCollectors keeps the processes of the tests from sending telemetry to the developer's own collector.
func forgetCollectors() {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "OTEL_") || strings.HasPrefix(name, "TASKHUB_OTLP") {
			_ = os.Unsetenv(name) // This fails only for a name that is not valid.
		}
	}
}

// With this variable set, the test binary has only so many MiB to allocate.
const capVariable = "TEST_MEMORY"

func capMemory() {
	if mib, err := strconv.ParseUint(os.Getenv(capVariable), 10, 32); err == nil {
		if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: mib << 20, Max: mib << 20}); err != nil {
			panic(err)
		}
		debug.SetMemoryLimit(int64(mib<<20) / 2) // the collector cannot see the cap, and SQLite's memory is not its own
	}
}

// Book writes its key, its process and the time to the ledger, and takes so many milliseconds. A negative number kills
// the process.
const Book = task.Activity[int, int]("Book")

func setUpLedger(path string, reg *task.Registry) (func(), error) {
	ledger, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	Book.Register(reg, func(ctx context.Context, ms int) (int, error) {
		if _, err := fmt.Fprintln(ledger, task.Info(ctx).Key, os.Getpid(), time.Now().UnixMicro()); err != nil {
			return 0, err
		}
		if ms < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return 1, world.Sleep(ctx, time.Duration(ms)*time.Millisecond)
	})
	world.Main.Register(reg, func(ctx *task.Context, ms int) (sum int, err error) {
		for range 3 {
			n, err := Book.Call(ctx, ms).Await()
			if err != nil {
				return 0, err
			}
			sum += n
		}
		return sum, nil
	})
	world.Child.Register(reg, world.WaitOnce)
	world.RegisterEntities(reg)
	world.Transfer.Register(reg, world.RunTransfer)
	Across.Register(reg, across)
	registerLargeWork(reg)
	registerPayments(reg)
	return func() { fmt.Fprintln(os.Stderr, "cleaned up", ledger.Close()) }, err
}

// site is a folder with a hub, for real processes on the real clock.
type site struct {
	*world.World
	dir string
	hub *world.Process
	// These fields apply to the processes that are started from now on.
	env   []string
	stdin io.Reader
}

func newSite(t *testing.T) *site {
	dir := t.TempDir()
	w := &world.World{
		T:        t,
		BackEnd:  world.SQLite,
		Store:    sqlite.File(filepath.Join(dir, "taskhub.db")),
		Patience: 2 * time.Minute,
	}
	return &site{World: w, dir: dir, hub: w.Client()}
}

func newPostgresSite(t *testing.T, url string) *site {
	w := &world.World{T: t, BackEnd: world.PostgreSQL, Store: postgres.URL(url), Patience: 2 * time.Minute}
	env := []string{"TASKHUB_STORE=" + url, "TASKHUB_LEASE=4s", "TASKHUB_LOCK=4s"}
	return &site{World: w, dir: t.TempDir(), hub: w.Client(), env: env}
}

// onEachSite runs a test on a file, and on PostgreSQL and Azure with leases and polls as short as the file's.
func onEachSite(t *testing.T, test func(*testing.T, *site)) { onSites(t, true, test) }

// onEachQuickSite is like onEachSite, but uses Azure only in a soak.
func onEachQuickSite(t *testing.T, test func(*testing.T, *site)) { onSites(t, world.Soak, test) }

func onSites(t *testing.T, azure bool, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newSite(t)) })
	if world.RaceDetector {
		return
	}
	t.Run("postgres", func(t *testing.T) { test(t, newPostgresSite(t, pgtest.New(t).URL())) })
	if !azure {
		return
	}
	t.Run("azure", func(t *testing.T) {
		w := &world.World{T: t, BackEnd: world.Azure, Account: azurite.New(t), Patience: 2 * time.Minute}
		env := []string{
			"TASKHUB_STORE=" + w.Account.Serve(),
			"TASKHUB_LEASE=4s",
			"TASKHUB_LOCK=4s",
			"TASKHUB_MAX_POLL=250ms",
		}
		test(t, &site{World: w, dir: t.TempDir(), hub: w.Client(), env: env})
	})
}

type child struct {
	*exec.Cmd
	log  string // the file that holds its standard error
	done chan struct{}
}

// spawn runs the command as a process that ends with the test at the latest.
func (s *site) spawn(args ...string) *child {
	s.Helper()
	self, err := os.Executable()
	s.OK(err)
	return s.run(self, args...)
}

// workerCommand is spawn for a benchmark, which starts and ends the process itself.
func workerCommand(tb testing.TB, dir string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	cmd := exec.CommandContext(tb.Context(), self, args...)
	cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), workerEnv)
	return cmd
}

// run is spawn for any program.
func (s *site) run(program string, args ...string) *child {
	s.Helper()
	log, err := os.CreateTemp(s.dir, "*.log")
	s.OK(err)
	defer log.Close()
	c := &child{exec.CommandContext(s.Context(), program, args...), log.Name(), make(chan struct{})}
	c.Dir, c.Stderr, c.Stdout, c.Env = s.dir, log, new(bytes.Buffer), slices.Concat(os.Environ(), workerEnv, s.env)
	c.Stdin = s.stdin
	s.OK(c.Start())
	go func() {
		defer close(c.done)
		// The tests look at ProcessState.
		_ = c.Wait()
	}()
	s.Cleanup(func() {
		<-c.done
		if s.Failed() || strings.Contains(c.logged(), "DATA RACE") {
			s.Errorf("%v ended with %v, and logged:\n%s%.20000s", args, c.ProcessState, c.logged(), c.Stdout)
		}
	})
	return c
}

func (c *child) logged() string {
	text, _ := os.ReadFile(c.log)
	return string(text)
}

func (c *child) hasStarted() bool { return strings.Contains(c.logged(), "worker started") }

func (c *child) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (s *site) signal(c *child, sig syscall.Signal) {
	s.Helper()
	s.OK(c.Process.Signal(sig))
}

func (s *site) exitCode(c *child) int {
	s.Helper()
	s.Until("the process ends", c.ended)
	return c.ProcessState.ExitCode()
}

// booking is a line of the ledger.
type booking struct {
	pid int
	at  time.Time
}

// bookings returns the runs of each call.
func (s *site) bookings() map[string][]booking {
	text, _ := os.ReadFile(filepath.Join(s.dir, "ledger"))
	runs := map[string][]booking{}
	for line := range strings.Lines(string(text)) {
		key, pid, at := "", 0, int64(0)
		if _, err := fmt.Sscanln(line, &key, &pid, &at); err == nil { // the last may be half written
			runs[key] = append(runs[key], booking{pid, time.UnixMicro(at)})
		}
	}
	return runs
}

// ledger returns the number of runs of each call.
func (s *site) ledger() map[string]int {
	counts := map[string]int{}
	for key, runs := range s.bookings() {
		counts[key] = len(runs)
	}
	return counts
}

// recorded returns the keys of the calls whose results are in history.
func (s *site) recorded() map[string]bool {
	keys := map[string]bool{}
	for id := range s.hub.Statuses(tracking.Query{}) {
		execution := s.hub.StatusOf(id).ExecutionID
		for _, e := range s.hub.Events(id, history.TaskCompleted) {
			keys[fmt.Sprint(execution, ":", e.Step)] = true
		}
	}
	return keys
}

func (s *site) completed() int {
	return len(s.hub.Statuses(tracking.Query{Statuses: []history.Status{history.Completed}}))
}

func TestDemoSurvivesKill(t *testing.T) {
	onEachQuickSite(t, func(t *testing.T, s *site) {
		n, demo := 200, []string{"demo", "--json"}
		if s.IsAzure() {
			var orders []byte
			n, demo = 60, append(demo, "--orders", "orders.jsonl")
			for i := range n {
				orders = fmt.Appendf(orders, `{"id": "o%d", "item": "kettle", "quantity": 1}`+"\n", i)
			}
			s.OK(os.WriteFile(filepath.Join(s.dir, "orders.jsonl"), orders, 0o600))
		}
		first := s.spawn(demo...)
		s.Until("it is well under way", func() bool { return s.completed() >= n/4 })
		s.signal(first, syscall.SIGKILL)
		s.exitCode(first)
		shipped, steps := s.completed(), len(s.recorded())
		if shipped == n {
			t.Fatal("the demo had finished before it was killed")
		}

		second := s.spawn(demo...)
		world.Same(t, "exit status", s.exitCode(second), 0)
		type summary struct{ Shipped, ShippedEarlier, StepsRun int }
		var got summary
		s.OK(json.Unmarshal(second.Stdout.(*bytes.Buffer).Bytes(), &got))
		want := summary{Shipped: n, ShippedEarlier: shipped, StepsRun: 3*n - steps}
		if s.BackEnd.Stepwise {
			// Each of the 25 orders in flight may have a write that lands late, a step that is sent again, or one not
			// yet deleted.
			want.ShippedEarlier = min(max(got.ShippedEarlier, shipped), shipped+25)
			want.StepsRun = min(max(got.StepsRun, want.StepsRun-25), want.StepsRun+50)
		}
		world.Same(t, "summary", got, want)
		world.Same(t, "completed orders and recorded steps", []int{s.completed(), len(s.recorded())}, []int{n, 3 * n})
	})
}

func TestProcessesShareAHubAndTakeOver(t *testing.T) {
	onEachQuickSite(t, func(t *testing.T, s *site) {
		a := s.spawn("worker", "--worker-id", "a", "--max-activities", "8")
		b := s.spawn("worker", "--worker-id", "b", "--max-activities", "8")
		s.Until("they share the partitions", func() bool {
			return s.hub.PartitionsByOwner()["a"] == 2 && s.hub.PartitionsByOwner()["b"] == 2
		})
		const n = 100
		for i := range n {
			world.Start(s.hub, world.Main, fmt.Sprint(i), 100)
		}
		s.Until("they are well under way", func() bool { return len(s.ledger()) >= n/2 })
		s.signal(a, syscall.SIGKILL)
		s.exitCode(a)
		safe, before := s.recorded(), s.ledger()

		for i := range n {
			world.Same(t, "result", world.Result(s.World, taskhub.Find(s.hub.Hub, world.Main, fmt.Sprint(i))), 3)
		}
		after := s.ledger()
		world.Same(t, "calls", len(after), 3*n)
		again, most := 0, 0
		for key := range safe {
			again += after[key] - before[key]
		}
		if s.BackEnd.Stepwise {
			// An activity also runs again if the worker had yet to delete its work item.
			most = 32
		}
		if again > most {
			t.Errorf("calls that were recorded at the kill ran %d more times", again)
		}
		s.signal(b, syscall.SIGTERM)
		world.Same(t, "exit status", s.exitCode(b), 0)
		world.Same(t, "owners", s.hub.PartitionsByOwner(), map[string]int{"": 4})
	})
}

func TestTransfersKeepTheTotalWhileProcessesAreKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.env = []string{"TASKHUB_LEASE=1s", "TASKHUB_LOCK=1s"}
	a, b := s.spawn("worker"), s.spawn("worker")
	const n = 40
	audit := world.OpenAccounts(s.hub, n)
	for _, done := range []int{1, n / 4, n / 2} {
		s.Until("some are done", func() bool { return s.completed() >= done })
		s.signal(a, syscall.SIGKILL)
		a, b = b, s.spawn("worker")
	}
	audit()
}

func TestFirstSignalDrainsAndSecondExits(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		world.Start(s.hub, world.Main, "short", 1500)
		w := s.spawn("worker")
		s.Until("an activity runs", func() bool { return len(s.ledger()) == 1 })
		s.signal(w, syscall.SIGINT)
		world.Same(t, "exit status", s.exitCode(w), 0)
		s.Mentions(w.logged(), "worker stopped", "cleaned up")
		world.Same(t, "work items left", s.hub.HubInfo().WorkItems, 0)
		s.OK(s.hub.Terminate(s.Ctx(), "short", "", nil))

		world.Start(s.hub, world.Main, "long", 3_600_000)
		w = s.spawn("worker", "--drain", "1h")
		s.Until("another runs", func() bool { return len(s.ledger()) == 2 })
		s.signal(w, syscall.SIGTERM)
		s.Until("it drains", func() bool { return strings.Contains(w.logged(), "draining") })
		s.signal(w, syscall.SIGTERM)
		world.Same(t, "exit status", s.exitCode(w), 1)
		world.Same(t, "status", s.hub.StatusOf("long").Status, history.Running)
	})
}

func TestActivityThatKillsItsProcessBecomesADeadLetter(t *testing.T) {
	onEachQuickSite(t, func(t *testing.T, s *site) {
		world.Start(s.hub, world.Main, "poison", -1)
		healthy := world.Start(s.hub, world.Main, "healthy", 0)
		var w *child
		s.Until("the workers have stopped dying", func() bool {
			if w == nil || w.ended() {
				w = s.spawn("worker", "--lease", "1s", "--lock", "1s")
			}
			return len(s.hub.AllDeadLetters()) > 0 && s.hub.Queued() == 0 // on Azure there may be two copies
		})
		world.Same(t, "result of the healthy one", world.Result(s.World, healthy), 3)
		s.Mentions(s.hub.UntilStalled("poison"), "dead letter")
		list := s.spawn("deadletter", "list")
		s.exitCode(list)
		s.Mentions(list.Stdout.(*bytes.Buffer).String(), "poison", "TaskScheduled Book")
		if strings.Contains(list.logged(), "cleaned up") {
			t.Error("a client command called Setup")
		}
	})
}

func TestBusyFileGivesNoErrors(t *testing.T) {
	s := newSite(t)
	s.Registry = task.NewRegistry()
	s.RegisterBasics()
	world.Child.Register(s.Registry, world.DoubleOnce)
	s.hub.Work()
	ctx, stop := context.WithCancel(s.Ctx())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for range 64 {
		wg.Go(func() {
			for ctx.Err() == nil {
				run, err := taskhub.Start(ctx, s.hub.Hub, world.Child, 1, nil)
				if err == nil {
					_, err = run.Result(ctx)
				}
				if err != nil && ctx.Err() == nil {
					t.Error(err)
					return
				}
			}
		})
	}
	// The load never lets up, so these commands end only if the other process gets its turn at the lock.
	for i := range 3 {
		for _, args := range [][]string{
			{"start", "Child", "21", "--wait", "--id", fmt.Sprint("other", i)},
			{"list", "--limit", "50"},
		} {
			other := s.spawn(args...)
			world.Same(t, "exit status", s.exitCode(other), 0)
			if out, _ := bufio.NewReader(other.Stdout.(*bytes.Buffer)).ReadString('\n'); args[0] == "start" {
				world.Same(t, "output", out, "42\n")
			}
		}
	}
}
