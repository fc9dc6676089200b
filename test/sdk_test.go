//go:build unix

package test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These tests run Microsoft's JavaScript SDK against real worker processes. Their programs are in js/.

const (
	JSMain = task.Orchestration[int, int]("JSMain")
	Across = task.Orchestration[int, string]("Across")
)

// across uses an activity, a child and an entity that are written in JavaScript.
func across(ctx *task.Context, _ int) (string, error) {
	booked, err1 := task.Activity[int, int]("JSBook").Call(ctx, 0).Await()
	total, err2 := world.Add.Call(ctx, task.Entity[int]("Total").Key("shared"), 7).Await()
	child, err3 := task.Orchestration[int, string]("JSAcross").Call(ctx, 0).Await()
	_, refused := task.Activity[int, int]("JSRefuse").Call(ctx, 0).Await()
	isRefused := errors.Is(refused, task.ErrorCode("Refused"))
	return fmt.Sprintln(booked, total, child, isRefused), errors.Join(err1, err2, err3)
}

// node runs a program of js/.
func (s *site) node(program string, args ...string) *child {
	s.Helper()
	dir, err := filepath.Abs("js")
	s.OK(err)
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		s.Skip("the JavaScript SDK is not installed; run make test, with Node.js 20")
	}
	return s.run("node", append([]string{filepath.Join(dir, program)}, args...)...)
}

var serving = regexp.MustCompile(`serving gRPC \{"address": "([^"]+)"`)

// address returns where a worker serves gRPC, once it has started.
func (s *site) address(c *child) string {
	s.Helper()
	s.Until("the worker has started", func() bool {
		return c.ended() || strings.Contains(c.logged(), "worker started")
	})
	match := serving.FindStringSubmatch(c.logged())
	if match == nil {
		s.Fatal("the worker does not serve gRPC")
	}
	return match[1]
}

// stock builds the binary that has no code of its own.
func (s *site) stock() string {
	s.Helper()
	path := filepath.Join(s.dir, "taskhub")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	build := exec.CommandContext(s.Context(), "go", "build", "-ldflags=-w", "-o", path, module+"cmd/taskhub")
	if out, err := build.CombinedOutput(); err != nil {
		s.Fatalf("go build: %v\n%s", err, out)
	}
	return path
}

func TestJavaScriptSDKHasEveryFeature(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		const token = "hunter2"
		s.env = append(s.env, "TASKHUB_TOKEN="+token)
		program, _ := os.Executable()
		if !world.RaceDetector {
			// The stock binary would lack the race detector.
			program = s.stock()
		}
		worker := s.run(program, "worker", "--grpc", "127.0.0.1:0", "--log-level", "debug")
		s.env = append(s.env, "HUB="+s.address(worker))
		suite := s.node("features.test.js")
		world.Same(t, "exit status", s.exitCode(suite), 0)
		s.Mentions(fmt.Sprint(suite.Stdout), "# pass 22", "# skipped 0")
		if log := worker.logged(); strings.Contains(log, token) || strings.Contains(log, "overdrawn") {
			t.Error("the log holds the token or a payload")
		}
	})
}

func TestJavaScriptExampleIsAsDocumented(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.env = []string{"HUB=" + s.address(s.spawn("worker", "--grpc", "127.0.0.1:0"))}
	example := s.node("example.js")
	world.Same(t, "exit status", s.exitCode(example), 0)
	s.Mentions(fmt.Sprint(example.Stdout), `["Hello, Oslo!","Hello, Lima!"]`)
}

func TestGoAndJavaScriptCallEachOther(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		s.node("worker.js", s.address(s.spawn("worker", "--grpc", "127.0.0.1:0")))
		world.Same(t, "results", world.Result(s.World, world.Start(s.hub, Across, "", 0)), "1 7 1 3 5 Negative true\n")
	})
}

func TestScheduleStartsAnOrchestrationInJavaScript(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.node("worker.js", s.address(s.spawn("worker", "--grpc", "127.0.0.1:0")))
	s.OK(taskhub.SetSchedule(s.Ctx(), s.hub.Hub, "js", JSMain, task.Schedule{Every: time.Second}, 0, nil))
	var first string
	s.Until("a run has completed", func() bool {
		info, err := s.hub.GetSchedule(s.Ctx(), "js", nil)
		s.OK(err)
		if len(info.Runs) < 2 {
			return false
		}
		first = info.Runs[len(info.Runs)-1].ID
		return true
	})
	world.Same(t, "result", world.Result(s.World, taskhub.Find(s.hub.Hub, JSMain, first)), 3)
}

func TestEitherSideOfTheSDKMayBeKilled(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		const instances, slots = 24, 8
		flags := []string{"worker", "--max-activities", fmt.Sprint(slots), "--grpc"}
		// Until the server is killed, nothing that waits for a lock to end can finish.
		server := s.spawn(append(flags, "127.0.0.1:0", "--lock", "1h")...)
		address := s.address(server)
		worker := s.node("worker.js", address)
		// round returns the calls that ran twice.
		round := func(name string, disturb func()) (repeated []string) {
			before, runs := s.ledger(), make([]*taskhub.Run[int], instances)
			for i := range runs {
				runs[i] = world.Start(s.hub, JSMain, fmt.Sprint(name, i), 100)
			}
			s.Until("it is well under way", func() bool { return len(s.ledger()) >= len(before)+instances/2 })
			disturb()
			for _, run := range runs {
				world.Same(t, "result", world.Result(s.World, run), 3)
				world.Same(t, "recorded results", len(s.hub.Events(run.ID(), history.TaskCompleted)), 3)
			}
			after := s.ledger()
			world.Same(t, "calls", len(after)-len(before), 3*instances)
			for call, n := range after {
				repeated = append(repeated, slices.Repeat([]string{call}, max(n-before[call]-1, 0))...)
			}
			return repeated
		}
		repeated := round("worker", func() {
			s.signal(worker, syscall.SIGKILL)
			s.node("worker.js", address)
		})
		excess := max(len(repeated)-slots, 0)

		s.signal(server, syscall.SIGTERM)
		world.Same(t, "exit status", s.exitCode(server), 0)
		server = s.spawn(append(flags, address)...)
		// A result leaves its slot before it is recorded, so the slots are no bound here.
		safe := map[string]bool{}
		repeated = round("server", func() {
			s.signal(server, syscall.SIGKILL)
			s.exitCode(server)
			for id := range s.hub.Statuses(tracking.Query{IDPrefix: "server"}) {
				for n := range s.hub.Events(id, history.TaskCompleted) {
					safe[fmt.Sprint(id, ":", n+1)] = true
				}
			}
			s.spawn(append(flags, address)...)
		})
		inFlight := len(slices.DeleteFunc(slices.Clone(repeated), func(call string) bool { return safe[call] }))
		excess += len(repeated) - min(inFlight, instances)
		resent := 0
		if s.BackEnd.Stepwise {
			resent = instances // a new owner sends each outbox again
		}
		if excess > resent {
			t.Errorf("%d repeats were of calls that were not in flight at a kill; want at most %d", excess, resent)
		}
	})
}
