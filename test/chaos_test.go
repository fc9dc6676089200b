//go:build unix

package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

var kills = flag.Int("kills", defaultKills(), "how many workers TestChaos kills")

func defaultKills() int {
	if world.Soak {
		return 500
	}
	return 8
}

// disruption is a kill of a process, or a freeze that lasts until end.
type disruption struct {
	pid        int
	begin, end time.Time
}

func (b disruption) within(from, to time.Time) bool { return !b.end.Before(from) && !b.begin.After(to) }

func TestChaos(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		s.Patience += time.Duration(*kills) * time.Second
		spawn := func() *child { return s.spawn("worker", "--lease", "1s", "--lock", "4s", "--max-activities", "16") }
		workers := []*child{spawn(), spawn(), spawn()}
		var killed, frozen []disruption
		var thaw func()
		acknowledged := 0
		pause := 10 * time.Millisecond
		if s.IsAzure() {
			pause = 300 * time.Millisecond
		}
		stop, stopped := make(chan struct{}), make(chan error, 1)
		go func() {
			var err error
			defer func() { stopped <- err }()
			for ; err == nil; acknowledged++ {
				select {
				case <-stop:
					return
				case <-time.After(pause):
				}
				options := &taskhub.StartOptions{ID: fmt.Sprint(acknowledged)}
				_, err = taskhub.Start(s.Context(), s.hub.Hub, world.Main, 40, options)
				if err == nil {
					err = taskhub.Signal(s.Context(), s.hub.Hub, world.Add, world.Counter.Key("starts"), 1, nil)
				}
			}
		}()

		s.Until("work is under way", func() bool { return len(s.ledger()) > 0 })
		for len(killed) < *kills || thaw != nil {
			time.Sleep(rand.N(1200 * time.Millisecond))
			i, now := rand.N(len(workers)), time.Now()
			switch w := workers[i]; {
			case thaw != nil && now.After(frozen[len(frozen)-1].end):
				thaw()
				thaw = nil
				frozen[len(frozen)-1].end = time.Now()
			case thaw != nil && (w.Process.Pid == frozen[len(frozen)-1].pid || len(killed) == *kills):
			case thaw == nil && len(killed) >= 20*len(frozen)+2 && s.outlivesAFreeze(w):
				// The freeze comes wherever the worker is. On SQLite it may hold the write lock, and so stop the
				// others.
				s.signal(w, syscall.SIGSTOP)
				thaw = func() { s.signal(w, syscall.SIGCONT) }
				frozen = append(frozen, disruption{w.Process.Pid, now, now.Add(5 * time.Second)})
			default:
				s.signal(w, syscall.SIGKILL)
				s.exitCode(w)
				workers[i] = spawn()
				killed = append(killed, disruption{w.Process.Pid, now, time.Now()})
			}
		}
		close(stop)
		s.OK(<-stopped)

		convicted := 0
		s.Until("all is done", func() bool {
			for _, d := range s.hub.AllDeadLetters() {
				// After many kills in a row, sound work can be taken for their cause.
				s.Mentions(d.Reason, " died")
				s.OK(s.hub.RetryDeadLetter(s.Ctx(), d.ID, nil))
				convicted++
			}
			return s.hub.Queued() == 0 && s.completed() == acknowledged
		})
		world.Same(t, "signals", world.State(s.hub, world.Counter.Key("starts")), acknowledged)
		s.hub.CheckHealthy()
		runs, repeats := s.bookings(), 0
		world.Same(t, "calls that have run", len(runs), 3*acknowledged)
		for i := range acknowledged {
			repeats += s.checkRepeats(fmt.Sprint(i), runs, killed, frozen)
		}
		t.Logf("%d kills, %d freezes, %d instances, %d repeats of %d activities, %d dead letters retried",
			len(killed), len(frozen), acknowledged, repeats, len(runs), convicted)
	})
}

// outlivesAFreeze is false for a worker that is still connecting to a server. It would give up, as if the server
// were silent.
func (s *site) outlivesAFreeze(w *child) bool {
	return s.BackEnd.Name == world.SQLite.Name || w.hasStarted()
}

// checkRepeats fails unless each repeat of a call was in flight during a disruption. It returns the number of repeats.
func (s *site) checkRepeats(id string, runs map[string][]booking, killed, frozen []disruption) (repeats int) {
	s.Helper()
	in := s.hub.StatusOf(id)
	world.Same(s, "output of "+id, in.Output.Text(), "3")
	var asked time.Time
	var answered []int
	var episodes []history.Event
	for e, err := range s.hub.History(s.Ctx(), id, nil) {
		s.OK(err)
		switch e.Kind {
		case history.TaskScheduled, history.TaskCompleted, history.OrchestratorCompleted:
			episodes = append(episodes, e)
		}
	}
	for i, e := range episodes {
		if e.Kind == history.TaskScheduled {
			asked = e.Time
		}
		if e.Kind != history.TaskCompleted {
			continue
		}
		answered = append(answered, e.Step)
		recorded, all := episodes[i+1].Time, runs[fmt.Sprint(in.ExecutionID, ":", e.Step)]
		if last := all[len(all)-1].at; last.After(recorded) {
			recorded = last // the turn's clock is from before its commit, which a freeze may have held up
		}
		// Without transactions any worker may have held the instance, or have had the work item yet to delete.
		// Each disruption can cost a delivery and a copy from the outbox.
		excuses := 2 * len(slices.DeleteFunc(slices.Concat(killed, frozen), func(b disruption) bool {
			return !b.within(asked, recorded.Add(4*time.Second))
		}))
		unexplained := slices.DeleteFunc(slices.Clone(all), func(run booking) bool {
			if s.BackEnd.Stepwise {
				excuses--
				return excuses >= 0
			}
			return slices.ContainsFunc(frozen, func(b disruption) bool { return b.within(asked, recorded) }) ||
				slices.ContainsFunc(killed, func(b disruption) bool {
					return b.pid == run.pid && b.within(run.at, recorded)
				})
		})
		repeats += len(all) - 1
		if len(unexplained) > 1 {
			s.Errorf("step %d of %s has run as %v, and no disruption explains %v", e.Step, id, all, unexplained)
		}
	}
	world.Same(s, "results recorded for "+id, answered, []int{0, 1, 2})
	return repeats
}
