package schedules

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestDueScheduleWakesAHubThatIsScaledToZero(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Client()
		wanted := func() int {
			demand, err := p.Demand(w.Ctx(), nil)
			w.OK(err)
			return demand.Wanted
		}
		set(p, task.Schedule{Every: 5 * tick}, 0)
		sleepPast(4)
		world.Same(w, "workers wanted before", wanted(), 0)
		sleepPast(5)
		world.Same(w, "workers wanted", wanted(), 1)
	})
}

func TestClientThatDiesAtAnyWriteLeavesAScheduleThatRunsOrNone(t *testing.T) {
	for writes := range int32(5) {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			world.On(t, world.Only(world.Memory, world.Custom), func(w *world.World) {
				noted := register(w)
				p := w.Serve()
				w.OK(p.SetLimit(w.Ctx(), "RaisesTheFormat", task.Bound{}, nil))
				dying := w.Client()
				var done atomic.Int32
				dying.Intercept(func(c faulty.Call, do func() error) error {
					if c.Write && done.Add(1) > writes {
						return world.ErrInjected
					}
					return do()
				})
				_ = taskhub.SetSchedule(w.Ctx(), dying.Hub, "s", Job, everyTick, 0, nil)
				sleepPast(7)
				_, err := p.GetSchedule(w.Ctx(), "s", nil)
				page, listErr := p.ListSchedulesPage(w.Ctx(), nil)
				w.OK(listErr)
				world.Same(w, "has run", len(noted.all()) > 0, err == nil)
				world.Same(w, "is listed", len(page.Schedules) > 0, err == nil)
			})
		})
	}
}

func TestDoctorSendsALostWakeAgain(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		noted := register(w)
		p := w.Client()
		set(p, task.Schedule{Every: 100 * tick}, 0)
		set(p, everyTick, 0) // The Wake of the first timing stays in the queue, and comes too late.
		p.CheckHealthy()
		sleepPast(1)
		loseDueMessages(w)
		w.Mentions(p.Problems(true)["@@schedule@s"], `repaired=true no message will wake schedule "s"`)
		p.Work()
		sleepPast(2)
		world.Same(w, "ticks", noted.ticks(), []int{1, 2})
	})
}

func loseDueMessages(w *world.World) {
	hub := w.RawHub()
	for _, q := range hub.FixedQueues() {
		items, err := hub.Queues.Receive(w.Ctx(), q, storage.Lock{Reader: 1, For: time.Minute}, 10, storage.Filter{})
		w.OK(err)
		w.OK(hub.Queues.Delete(w.Ctx(), items))
	}
}

func TestLostReportHoldsUpNothing(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		noted := register(w)
		p := w.Serve()
		set(p, everyTick, 1000)
		sleepPast(1)
		p.Stop()
		w.OK(p.Terminate(w.Ctx(), runID(1), "", nil))
		loseDueMessages(w)
		p.Work()
		sleepPast(2)
		world.Same(w, "ticks", noted.ticks(), []int{1, 2})
		world.Same(w, "outcomes", outcomes(p), "Terminated Running")
	})
}

func TestStartThatOnlyWaitsForAWorkerStaysLive(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		p := w.Client()
		set(p, task.Schedule{Cron: "@yearly"}, 0)
		_, err := p.TriggerSchedule(w.Ctx(), "s", nil)
		w.OK(err)
		for range 3 {
			time.Sleep(time.Hour)
			resume(p)
			p.CheckHealthy()
		}
		_, err = p.TriggerSchedule(w.Ctx(), "s", nil)
		w.ErrorIs(err, taskhub.ErrLive)
	})
}

func TestDoctorFreesABackfillFromALostStartAndALostReport(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL, world.Memory), func(w *world.World) {
		noted := register(w)
		p := w.Client()
		set(p, everyTick, 1000)
		pause(p)
		backfill(p, -2, 0)
		loseAndRepair := func(problem string) {
			time.Sleep(11 * time.Minute)
			loseDueMessages(w)
			w.Mentions(p.Problems(true)["@@schedule@s"], "repaired=true", problem)
			p.Work()
			time.Sleep(tick)
		}
		loseAndRepair("has no instance")
		world.Same(w, "outcomes", outcomes(p), " Running")

		p.Stop()
		w.OK(p.Terminate(w.Ctx(), runID(-1), "", nil))
		loseAndRepair("has not heard")
		world.Same(w, "outcomes", outcomes(p), " Terminated Running")
		world.Same(w, "ticks", noted.ticks(), []int{-1, 0})
	})
}

// damage rewrites the stored state of the schedule "s".
func damage(w *world.World, old, replacement string) {
	store := w.RawHub().Tracking
	head, err := store.Head(w.Ctx(), "@@schedule@s")
	w.OK(err)
	head.State = history.TextPayload(strings.Replace(head.State.Text(), old, replacement, 1))
	_, err = store.Commit(w.Ctx(), "@@schedule@s", tracking.Change{Head: head})
	w.OK(err)
}

func TestScheduleThatCannotBeReadShowsAndCanBeDeleted(t *testing.T) {
	for want, edit := range map[string][2]string{
		"the zone": {"Europe/Berlin", "Europe/Atlantis"},
		"corrupt":  {`"schedule":{`, `"schedule":{{`},
	} {
		t.Run(want, func(t *testing.T) {
			world.On(t, world.Only(world.Memory), func(w *world.World) {
				noted := register(w)
				p := w.Client()
				set(p, task.Schedule{Cron: "* * * * *", Zone: "Europe/Berlin"}, 0)
				damage(w, edit[0], edit[1])
				p.Work()
				sleepPast(7)
				info, err := p.GetSchedule(w.Ctx(), "s", nil)
				w.Mentions(fmt.Sprint(info.Stalled, err), want)
				w.OK(p.DeleteSchedule(w.Ctx(), "s", nil))
				set(p, everyTick, 0)
				w.Until("the new one has run", func() bool { return len(noted.all()) > 0 })
			})
		})
	}
}

func TestMetricsAndLogsCountWhatIsSkipped(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		register(w)
		reader := sdkmetric.NewManualReader()
		w.Options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		p := w.Client()
		set(p, everyTick, 1000)
		sleepPast(4)
		p.Work()
		sleepPast(5)
		series := w.Metrics(reader)
		world.Same(w, "starts", series["schedule.starts{cause=due,name=Job}"], 1)
		world.Same(w, "missed", series["schedule.skips{name=Job,reason=missed}"], 3)
		world.Same(w, "overlaps", series["schedule.skips{name=Job,reason=overlap}"], 1)
		world.Same(w, "warnings", w.CountLogs("a schedule has skipped times"), 2)
	})
}

func TestFirstScheduleMovesTheHubToTheLatestFormat(t *testing.T) {
	for name, use := range map[string]func(*world.Process){
		"made":     func(p *world.Process) { set(p, everyTick, 0) },
		"declared": func(p *world.Process) { serveVersion(p.World, new(notes), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, world.Only(world.SQLite), func(w *world.World) {
				format := func() int {
					version, err := w.RawHub().Format.Version(w.Ctx())
					w.OK(err)
					return version
				}
				p := serveVersion(w, new(notes), without)
				sleepPast(1)
				world.Same(w, "format before", format(), storage.FirstFormat)
				use(p)
				world.Same(w, "format", format(), storage.LatestFormat)
			})
		})
	}
}
