//go:build unix

package test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

// load starts instances one after another until it is stopped, and then checks them all.
func (s *site) load() (finish func()) {
	stop, started := make(chan struct{}), make(chan int, 1)
	go func() {
		n := 0
		defer func() { started <- n }()
		pause := 20 * time.Millisecond
		if s.IsAzure() {
			pause = 300 * time.Millisecond
		}
		for ; ; n++ {
			select {
			case <-stop:
				return
			case <-s.Context().Done():
				return
			case <-time.After(pause):
			}
			options := &taskhub.StartOptions{ID: fmt.Sprint(n)}
			if _, err := taskhub.Start(s.Context(), s.hub.Hub, world.Main, 200, options); err != nil {
				// The count of calls below shows that a start has failed.
				return
			}
		}
	}()
	return func() {
		s.Helper()
		world.Same(s, "whether a start has failed", len(started), 0)
		close(stop)
		n := <-started
		for i := range n {
			id := fmt.Sprint(i)
			world.Same(s, "result of "+id, world.Result(s.World, taskhub.Find(s.hub.Hub, world.Main, id)), 3)
			var kinds []history.Kind
			for e, err := range s.hub.History(s.Ctx(), id, nil) {
				s.OK(err)
				if e.Kind != history.OrchestratorStarted && e.Kind != history.OrchestratorCompleted {
					kinds = append(kinds, e.Kind)
				}
			}
			call, answer := history.TaskScheduled, history.TaskCompleted
			world.Same(s, "history of "+id,
				kinds,
				[]history.Kind{
					history.ExecutionStarted,
					call,
					answer,
					call,
					answer,
					call,
					answer,
					history.ExecutionCompleted,
				})
		}
		world.Same(s, "calls that have run", len(s.ledger()), 3*n)
		world.Same(s, "dead letters", s.hub.AllDeadLetters(), nil)
	}
}

// holds waits until the workers hold so many partitions each.
func (s *site) holds(want map[string]int) {
	s.Helper()
	s.Until(fmt.Sprint("the shares are ", want), func() bool {
		return fmt.Sprint(s.hub.PartitionsByOwner()) == fmt.Sprint(want)
	})
}

// freeze stops a process outside any transaction on a file. The function that it returns lets the process go on.
func (s *site) freeze(c *child) (thaw func()) {
	s.Helper()
	if s.BackEnd.Name == world.SQLite.Name {
		db, err := sqlite3.Open(filepath.Join(s.dir, "taskhub.db"))
		s.OK(err)
		defer db.Close()
		s.Until("the file is ours", func() bool { return db.Exec("BEGIN IMMEDIATE") == nil })
	}
	s.signal(c, syscall.SIGSTOP)
	time.Sleep(50 * time.Millisecond) // the signal takes a moment
	return func() { s.signal(c, syscall.SIGCONT) }
}

func TestWorkersJoinStopFreezeAndDieUnderLoad(t *testing.T) {
	t.Parallel()
	for _, m := range managers {
		t.Run(string(m), func(t *testing.T) {
			if world.RaceDetector && m != taskhub.TableManager {
				// The race detector covers the other managers in the tests on the fake clock.
				return
			}
			onSites(t, world.Soak || m == taskhub.TableManager, func(t *testing.T, s *site) {
				lease := "2s"
				if s.IsAzure() && m != taskhub.TableManager {
					lease = "15s"
				}
				worker := func(id string) *child {
					return s.spawn("worker", "--worker-id", id, "--partition-manager", string(m),
						"--lease", lease, "--lock", "2s")
				}
				a := worker("a")
				s.holds(map[string]int{"a": 4})
				finish := s.load()
				b := worker("b")
				s.holds(map[string]int{"a": 2, "b": 2})
				c, d := worker("c"), worker("d")
				s.holds(map[string]int{"a": 1, "b": 1, "c": 1, "d": 1})

				s.signal(c, syscall.SIGKILL)
				s.signal(d, syscall.SIGTERM)
				world.Same(t, "exit status", s.exitCode(d), 0)
				thaw := s.freeze(a)
				s.holds(map[string]int{"b": 4})
				thaw()
				s.holds(map[string]int{"a": 2, "b": 2})
				s.signal(b, syscall.SIGTERM)
				finish()
			})
		})
	}
}

func TestWorkersWaitOutAProcessThatHoldsTheWriteLock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.spawn("worker", "--worker-id", "a", "--lease", "1s")
	b := s.spawn("worker", "--worker-id", "b", "--lease", "1s")
	s.holds(map[string]int{"a": 2, "b": 2})
	finish := s.load()
	s.Until("work is under way", func() bool { return len(s.ledger()) > 20 })

	db, err := sqlite3.Open(filepath.Join(s.dir, "taskhub.db"))
	s.OK(err)
	s.Until("the file is ours", func() bool { return db.Exec("BEGIN IMMEDIATE") == nil })
	s.Until("both say why they wait", func() bool {
		return strings.Contains(a.logged(), "write lock") && strings.Contains(b.logged(), "write lock")
	})
	s.holds(map[string]int{"": 4})
	s.OK(db.Close())
	s.holds(map[string]int{"a": 2, "b": 2})
	finish()
}

func TestSwapBetweenProcessesUnderLoad(t *testing.T) {
	onEachQuickSite(t, func(t *testing.T, s *site) {
		run := func(status int, args ...string) string {
			c := s.spawn(args...)
			world.Same(t, fmt.Sprint("exit status of ", args), s.exitCode(c), status)
			return c.Stdout.(*bytes.Buffer).String() + c.logged()
		}
		s.spawn("worker", "--worker-id", "blue-1", "--app", "blue")
		s.holds(map[string]int{"blue-1": 4})
		green := s.spawn("worker", "--worker-id", "green-1", "--app", "green")
		s.Until("it stands by", func() bool { return strings.Contains(green.logged(), "another app holds") })
		finish := s.load()
		for _, app := range []string{"green", "blue"} {
			s.Mentions(run(0, "hub", "swap", app), "App "+app+" holds")
			world.Same(t, "owners", s.hub.PartitionsByOwner(), map[string]int{app + "-1": 4})
			s.Mentions(run(0, "hub", "info", "--json"), `"app":"`+app+`"`, `"partitionManager":"table"`)
		}
		s.Mentions(run(0, "partitions"), "OWNER", "NEXT OWNER", "LEASE AGE", "BACKLOG", "blue-1")
		s.Mentions(run(1, "worker", "--partition-manager", "blob", "--lease", "15s"), "uses table, not blob")
		finish()
	})
}
