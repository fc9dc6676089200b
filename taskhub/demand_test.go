package taskhub_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func wantedWorkers(p *world.Process, o taskhub.DemandOptions) int {
	p.World.Helper()
	d, err := p.Demand(p.World.Ctx(), &o)
	p.World.OK(err)
	return d.Wanted
}

func scaleAdvice(p *world.Process) string {
	p.World.Helper()
	s, err := p.Scale(p.World.Ctx(), nil)
	p.World.OK(err)
	return fmt.Sprintf("%d %s: %s", s.Workers, s.Advice, s.Reason)
}

func TestTimerIsNoDemandUntilItIsDue(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions = 2
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return n, ctx.Sleep(30 * time.Minute)
		})
		p := w.Client()
		w.Options.Partitions = 0
		watcher := w.Client()
		world.Same(w, "advice for a new hub", scaleAdvice(watcher), "0 keep: there is nothing to do, and no worker")
		run := world.Start(p, world.Main, "a", 0)
		world.Same(w, "advice for a start", scaleAdvice(watcher), "0 add: there is work to do, and no worker")
		p.Work().UntilWaits("a", "timer")
		time.Sleep(time.Second)
		world.Same(w, "advice while it sleeps", scaleAdvice(watcher), "1 remove: every queue is idle")
		p.Stop()
		world.Same(w, "wanted", wantedWorkers(watcher, taskhub.DemandOptions{}), 0)

		time.Sleep(31 * time.Minute)
		d, err := watcher.Demand(w.Ctx(), nil)
		w.OK(err)
		world.Same(w, "wanted, queues and backlog",
			[]int{d.Wanted, len(d.Queues), d.Queues[1].Backlog + d.Queues[2].Backlog},
			[]int{1, 3, 1})
		world.Same(w, "minutes since it came due",
			(d.Queues[1].Oldest + d.Queues[2].Oldest).Round(time.Minute),
			time.Minute)
		p.Work()
		world.Result(w, run)
		p.UntilQuiet()
		p.Stop()
		w.OK(watcher.RunJob(w.Ctx(), taskhub.RepairJob, nil))
		world.Same(w, "wanted for a job", wantedWorkers(watcher, taskhub.DemandOptions{}), 1)
	})
}

func TestActivitiesAskForWorkersAndKeepThem(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions, w.WorkerOptions.MaxActivities = 1, 2
		runs := w.RegisterSlowDouble(time.Hour)
		world.Main.Register(w.Registry, world.FanOut)
		p := w.Serve()
		world.Start(p, world.Main, "a", 6)
		w.Until("the worker is full", func() bool { return len(runs.All()) == 2 })
		time.Sleep(time.Second)
		w.Mentions(scaleAdvice(p), "1 add: an activity has waited")
		world.Same(w, "wanted", wantedWorkers(p, taskhub.DemandOptions{ActivitiesPerWorker: 2}), 3)
		if !w.IsAzure() {
			// Azure does not show which activities the running work items are for.
			world.Same(w, "wanted for other activities",
				wantedWorkers(p, taskhub.DemandOptions{Activities: []string{"Echo"}, ActivitiesOnly: true}),
				0)
		}
		others := []*world.Process{w.Serve(), w.Serve()}
		w.Until("all are running", func() bool { return len(runs.All()) == 6 })
		world.Same(w, "wanted while they run",
			wantedWorkers(p, taskhub.DemandOptions{Activities: []string{"Double"}, ActivitiesPerWorker: 2}),
			3)
		s, err := p.Scale(w.Ctx(), &taskhub.ScaleOptions{Workers: 3})
		w.OK(err)
		world.Same(w, "advice", s.Advice, taskhub.KeepWorkers)
		for _, p := range append(others, p) {
			p.Kill()
		}
	})
}

func TestDemandSeesAStartThatBecomesAnActivityDuringTheLook(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		runs := w.RegisterSlowDouble(time.Hour)
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Client()
		world.Start(p, world.Main, "a", 1)
		begin := sync.OnceFunc(func() {
			p.Work()
			w.Until("it runs", func() bool { return len(runs.All()) == 1 })
		})
		watcher := w.Client().Intercept(func(_ faulty.Call, do func() error) error {
			defer begin()
			return do()
		})
		world.Same(w, "wanted", wantedWorkers(watcher, taskhub.DemandOptions{}), 1)
		p.Kill()
	})
}

func TestDeletedHubIsNotTakenForAnIdleOne(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		watcher := w.Client()
		w.OK(w.Client().Delete(w.Ctx(), nil))
		w.Client()
		_, err := watcher.Demand(w.Ctx(), nil)
		w.ErrorIs(err, taskhub.ErrNoHub)
		_, err = watcher.Status(w.Ctx(), "a", nil)
		w.ErrorIs(err, taskhub.ErrNoHub)
	})
}
