package schedules

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// without is the version of the code that does not declare the schedule.
const without = -1

// serveVersion starts a worker that declares the schedule "s", with the version as its input.
func serveVersion(w *world.World, noted *notes, version int) *world.Process {
	w.Registry = noted.registry()
	if version != without {
		Job.Schedule(w.Registry, "s", everyTick, version)
	}
	return w.Serve()
}

// checkStays checks that the schedule has one version for longer than any worker takes to count as gone.
func checkStays(p *world.Process, version int) {
	p.World.Helper()
	for range 50 {
		info := get(p)
		world.Same(p.World, "version", fmt.Sprint(info.Input.Text(), info.Retired), fmt.Sprint(version, "false"))
		time.Sleep(time.Second)
	}
}

func untilVersion(p *world.Process, version int) {
	p.World.Helper()
	p.World.Until(fmt.Sprint("version ", version), func() bool { return get(p).Input.Text() == fmt.Sprint(version) })
}

func TestRollingDeployAndRollback(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := new(notes)
		old := serveVersion(w, noted, 1)
		world.Same(w, "declared", get(old).Declared, true)
		updated := serveVersion(w, noted, 2)
		old.Kill()
		restarted := serveVersion(w, noted, 1)
		checkStays(restarted, 2)
		updated.Stop()
		time.Sleep(5 * time.Second)
		updated = serveVersion(w, noted, 2)
		checkStays(restarted, 2)

		updated.Stop()
		untilVersion(restarted, 1)
		checkStays(restarted, 1)
		untilIdle(restarted)
		ticks := noted.ticks()
		world.Same(w, "repeats", slices.Compact(slices.Clone(ticks)), ticks)
		world.Same(w, "runs", len(ticks), get(restarted).Started)
	})
}

func TestDeclaringKeepsThePauseAndTheLastFiring(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		noted := new(notes)
		p := serveVersion(w, noted, 0)
		sleepPast(1)
		p.Stop()
		sleepPast(20)
		p = serveVersion(w, noted, 1)
		w.Until("the missed time has run", func() bool { return len(noted.all()) == 2 })
		world.Same(w, "ticks", noted.ticks(), []int{1, 20})
		world.Same(w, "input of that run", p.StatusOf(runID(20)).Input.Text(), "1")
		pause(p)
		p.Stop()
		p = serveVersion(w, noted, 2)
		world.Same(w, "version and pause", fmt.Sprint(get(p).Input.Text(), get(p).Paused), "2true")

		w.ErrorIs(taskhub.SetSchedule(w.Ctx(), p.Hub, "s", Job, everyTick, 0, nil), taskhub.ErrInvalid, "in code")
		w.ErrorIs(p.DeleteSchedule(w.Ctx(), "s", nil), taskhub.ErrInvalid, "pause it")
	})
}

func TestScheduleThatHasLeftTheCodeIsRetired(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := new(notes)
		old := serveVersion(w, noted, 0)
		p := serveVersion(w, noted, without)
		checkStays(p, 0)
		old.Kill()
		w.Until("it is retired", func() bool { return get(p).Retired })
		begun := len(noted.all())
		time.Sleep(3 * tick)
		world.Same(w, "runs", len(noted.all()), begun)
		w.Mentions(skips(p), "retired")
		world.Same(w, "warnings", w.Logs.FilterMessageSnippet("is retired").Len(), 1)
		w.ErrorIs(p.ResumeSchedule(w.Ctx(), "s", nil), taskhub.ErrInvalid, "no longer in the code")

		_, err := p.TriggerSchedule(w.Ctx(), "s", nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "no longer in the code")

		// After more than a day, a schedule that comes back does not catch up.
		p.Stop()
		time.Sleep(25 * time.Hour)
		time.Sleep(time.Until(time.Now().Truncate(tick).Add(tick + time.Second)))
		back := serveVersion(w, noted, 0)
		time.Sleep(tick)
		world.Same(w, "runs once it is back", len(noted.all()), begun+1)
		back.Stop()
		p = serveVersion(w, noted, without)
		w.Until("it is retired again", func() bool { return get(p).Retired })
		w.OK(p.DeleteSchedule(w.Ctx(), "s", nil))
	})
}

func TestScheduleThatSoonComesBackCatchesUpAsAfterDowntime(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := new(notes)
		declare := func() *world.Process {
			w.Registry = noted.registry()
			Job.Schedule(w.Registry, "s", task.Schedule{Every: tick, CatchUp: time.Hour}, 4)
			return w.Serve()
		}
		declaring := declare()
		other := serveVersion(w, noted, without)
		backfill(other, -19, 0)
		declaring.Stop()
		sleepPast(10)
		world.Same(w, "retired", get(other).Retired, true)
		declare()
		sleepPast(30)
		world.Same(w, "runs", len(noted.all()), 50)
		world.Same(w, "skips", skips(other), "")
	})
}

func TestRollbackAfterDowntimeIsInTimeForAScheduleWithoutCatchUp(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := new(notes)
		declare := func(version int) *world.Process {
			w.Registry = noted.registry()
			Job.Schedule(w.Registry, "s", task.Schedule{Cron: "@hourly", CatchUp: task.NoCatchUp}, version)
			return w.Serve()
		}
		declare(1).Stop()
		declare(2).Stop()
		sleepPast(360)
		p := declare(1)
		time.Sleep(tick)
		p.RestartAfter(0)
		sleepPast(369)
		world.Same(w, "ticks", noted.ticks(), []int{360})
	})
}

func TestWorkersThatAllDifferDoNotKeepChangingTheSchedule(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		var p *world.Process
		for version := range 10 {
			p = serveVersion(w, new(notes), version)
		}
		checkStays(p, 7)
	})
}

func TestCodeThatIsGoneDoesNotCatchUpAfterDowntime(t *testing.T) {
	for name, version := range map[string]int{"removed": without, "rolled back": 1} {
		t.Run(name, func(t *testing.T) {
			world.OnEachQuick(t, func(w *world.World) {
				noted := new(notes)
				serveVersion(w, noted, 1).Stop()
				serveVersion(w, noted, 2).Stop()
				sleepPast(100)
				p := serveVersion(w, noted, version)
				sleepPast(110)
				world.Same(w, "retired", get(p).Retired, version == without)
				world.Same(w, "has run", len(noted.all()) > 0, version != without)
				for _, n := range noted.ticks() {
					world.Same(w, "input", p.StatusOf(runID(n)).Input.Text(), "1")
				}
			})
		})
	}
}

func TestNeitherAnOutageNorAWorkerOfActivitiesRetiresASchedule(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := new(notes)
		declaring := serveVersion(w, noted, 0)
		other := serveVersion(w, noted, without)
		sleepPast(1)
		declaring.Dead.Store(true)
		other.Dead.Store(true)
		sleepPast(20)
		other.Dead.Store(false)
		sleepPast(21)
		declaring.Dead.Store(false)
		checkStays(other, 0)

		other.Stop()
		declaring.Stop()
		w.Registry = task.NewRegistry()
		w.RegisterBasics()
		checkStays(w.Serve(), 0)
	})
}

func TestDeclaredScheduleRunsOnAWorkerWhoseClockIsFarAhead(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		noted := new(notes)
		w.Registry = task.NewRegistry() // This worker declares the schedule, and holds no partition.
		Job.Schedule(w.Registry, "s", everyTick, 0)
		w.Serve()
		w.Wrap = world.Altered(func(hub *storage.Hub) { faulty.Skew(hub, 2*time.Minute) })
		checkStays(serveVersion(w, noted, without), 0)
		w.Until("it has run", func() bool { return len(noted.all()) > 0 })
	})
}

func TestBadDeclarationPanics(t *testing.T) {
	for want, declare := range map[string]func(*task.Registry){
		`task: schedule "s": the zone "Berlin" is unknown`: func(reg *task.Registry) {
			Job.Schedule(reg, "s", task.Schedule{Cron: "@daily", Zone: "Berlin"}, 0)
		},
		"no time limit":  func(reg *task.Registry) { Job.Schedule(reg, "s", everyTick, 0, task.Grace(tick)) },
		"declared twice": func(reg *task.Registry) { Job.Schedule(reg, "taken", everyTick, 0) },
		"taskhub.SetSchedule": func(reg *task.Registry) {
			for i := range 1000 {
				Job.Schedule(reg, fmt.Sprint(i), everyTick, 0)
			}
		},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %s, want %s", got, want)
				}
			}()
			reg := task.NewRegistry()
			Job.Schedule(reg, "taken", everyTick, 0)
			declare(reg)
		}()
	}
}
