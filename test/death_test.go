//go:build unix

package test

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
)

// In these tests no lease or lock runs out, so work moves only if one worker notices what has become of another.

const anHourInMilliseconds = 3_600_000

// deathSite is a site whose workers have leases and locks of an hour.
type deathSite struct {
	*site
	raw *storage.Hub
}

func newDeathSite(s *site) deathSite {
	s.env = append(s.env, "TASKHUB_LEASE=1h", "TASKHUB_LOCK=1h")
	return deathSite{s, s.RawHub()}
}

func onEachDeathSite(t *testing.T, test func(*testing.T, deathSite)) {
	onSites(t, false, func(t *testing.T, s *site) { test(t, newDeathSite(s)) })
}

func (s deathSite) untilAlive(workers int) {
	s.Helper()
	s.Until("the signs show who is alive", func() bool {
		states, err := s.raw.Signs.List(s.Ctx())
		isOther := func(state storage.SignState) bool { return state != storage.Alive }
		return err == nil && len(slices.DeleteFunc(slices.Collect(maps.Values(states)), isOther)) == workers
	})
}

// spawnBusy starts the first worker, which holds every partition and runs an activity that does not end.
func (s deathSite) spawnBusy(args ...string) *child {
	s.Helper()
	world.Start(s.hub, world.Main, "long", anHourInMilliseconds)
	busy := s.spawn(append([]string{"worker", "--worker-id", "busy"}, args...)...)
	s.Until("it is at work", func() bool { return s.runs() == 1 && s.hub.PartitionsByOwner()["busy"] == 4 })
	s.untilAlive(1)
	return busy
}

func (s deathSite) kill(c *child) {
	s.Helper()
	s.signal(c, syscall.SIGKILL)
	s.exitCode(c)
}

// freezeFully returns once every thread of the process has stopped.
func (s deathSite) freezeFully(c *child) (thaw func()) {
	s.Helper()
	thaw = s.freeze(c)
	s.Until("the process has stopped", func() bool {
		pid, _ := syscall.Wait4(c.Process.Pid, nil, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid == c.Process.Pid
	})
	return thaw
}

// runs counts the runs of all activities.
func (s deathSite) runs() (n int) {
	for _, count := range s.ledger() {
		n += count
	}
	return n
}

func (s deathSite) untilLogged(c *child, text string) {
	s.Helper()
	s.Until("the worker logs: "+text, func() bool { return strings.Contains(c.logged(), text) })
}

// checkActivityStays fails if the one activity has run again, or could now.
func (s deathSite) checkActivityStays() {
	s.Helper()
	gauge, err := s.raw.Queues.Gauge(s.Ctx(), storage.WorkItems)
	s.OK(err)
	world.Same(s, "work items that are due", gauge.Due, 0)
	items, _, err := s.raw.Queues.Peek(s.Ctx(), storage.WorkItems, "", 1)
	s.OK(err)
	world.Same(s, "deliveries and runs", []int{items[0].Deliveries, s.runs()}, []int{1, 1})
}

func TestRestartedWorkerGoesOnWithoutWaitingForALease(t *testing.T) {
	for _, manager := range []string{"table", "blob"} {
		t.Run(manager, func(t *testing.T) {
			onEachDeathSite(t, func(t *testing.T, s deathSite) {
				s.kill(s.spawnBusy("--partition-manager", manager))
				s.untilAlive(0)
				s.spawn("worker", "--worker-id", "busy", "--partition-manager", manager)
				s.Until("the activity runs again", func() bool { return s.runs() == 2 })
				world.Same(t, "result", world.Result(s.World, world.Start(s.hub, world.Main, "new", 0)), 3)
				s.Until("only the new worker has a sign", func() bool {
					states, err := s.raw.Signs.List(s.Ctx())
					return err == nil && len(states) == 1
				})
			})
		})
	}
}

func TestSurvivorTakesTheActivitiesOnlyIfTheDeathIsSure(t *testing.T) {
	onEachDeathSite(t, func(_ *testing.T, s deathSite) {
		busy := s.spawnBusy()
		survivor := s.spawn("worker", "--worker-id", "survivor")
		s.untilAlive(2)
		s.kill(busy)
		s.Until("the partitions have moved", func() bool { return s.hub.PartitionsByOwner()["survivor"] == 4 })
		if s.BackEnd.Name == world.PostgreSQL.Name {
			s.untilLogged(survivor, "has lost its connection")
			s.checkActivityStays()
			s.spawn("worker")
		}
		s.Until("the activity runs again", func() bool { return s.runs() == 2 })
	})
}

func TestFrozenWorkerIsNotTakenForDead(t *testing.T) {
	onEachDeathSite(t, func(t *testing.T, s deathSite) {
		busy := s.spawnBusy()
		killed := s.spawn("worker")
		s.untilAlive(2)
		s.freezeFully(busy)
		// The report of another's death shows that the next worker has looked at the signs.
		s.kill(killed)
		s.untilAlive(1)
		s.untilLogged(s.spawn("worker"), "another worker has")
		world.Same(t, "partitions of the frozen worker", s.hub.PartitionsByOwner()["busy"], 4)
		s.checkActivityStays()
	})
}

func TestLiveWorkerWhoseConnectionsHaveEndedKeepsItsActivities(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	s := newDeathSite(newPostgresSite(t, db.URL()))
	s.env = append(s.env, "TASKHUB_STORE="+db.URL()+"&application_name=worker")
	busy := s.spawnBusy()
	// The worker is frozen so that it cannot connect again, as if a proxy were down.
	thaw := s.freezeFully(busy)
	s.Until("its sign has ended", func() bool {
		db.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = 'worker'`)
		states, err := s.raw.Signs.List(s.Ctx())
		return err == nil && slices.Contains(slices.Collect(maps.Values(states)), storage.Disconnected)
	})
	s.untilLogged(s.spawn("worker"), "has lost its connection")
	s.checkActivityStays()
	thaw()
	s.untilAlive(2)
	s.checkActivityStays()
}
