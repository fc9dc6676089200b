package test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func (p *process) wanted(o taskhub.DemandOptions) int {
	p.w.Helper()
	d, err := p.Demand(p.w.ctx(), &o)
	p.w.ok(err)
	return d.Wanted
}

func (p *process) advice() string {
	p.w.Helper()
	s, err := p.Scale(p.w.ctx(), nil)
	p.w.ok(err)
	return fmt.Sprintf("%d %s: %s", s.Workers, s.Advice, s.Reason)
}

func TestTimerIsNoDemandUntilItIsDue(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.Partitions = 2
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return n, ctx.Sleep(30 * time.Minute) })
		p := w.client()
		w.options.Partitions = 0
		watcher := w.client()
		same(w, "advice for a new hub", watcher.advice(), "0 keep: there is nothing to do, and no worker")
		run := start(p, Main, "a", 0)
		same(w, "advice for a start", watcher.advice(), "0 add: there is work to do, and no worker")
		p.work().untilWaits("a", "timer")
		time.Sleep(time.Second)
		same(w, "advice while it sleeps", watcher.advice(), "1 remove: every queue is idle")
		p.stop()
		same(w, "wanted", watcher.wanted(taskhub.DemandOptions{}), 0)

		time.Sleep(31 * time.Minute)
		d, err := watcher.Demand(w.ctx(), nil)
		w.ok(err)
		same(w, "wanted, queues and backlog", []int{d.Wanted, len(d.Queues), d.Queues[1].Backlog + d.Queues[2].Backlog}, []int{1, 3, 1})
		same(w, "minutes since it came due", (d.Queues[1].Oldest + d.Queues[2].Oldest).Round(time.Minute), time.Minute)
		p.work()
		result(w, run)
		p.quiet()
		p.stop()
		w.ok(watcher.RunJob(w.ctx(), taskhub.RepairJob, nil))
		same(w, "wanted for a job", watcher.wanted(taskhub.DemandOptions{}), 1)
	})
}

func TestActivitiesAskForWorkersAndKeepThem(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.Partitions, w.worker.MaxActivities = 1, 2
		runs := w.slowDouble(time.Hour)
		Main.Register(w.reg, fanOut)
		p := w.serve()
		start(p, Main, "a", 6)
		w.until("the worker is full", func() bool { return len(runs.all()) == 2 })
		time.Sleep(time.Second)
		w.mentions(p.advice(), "1 add: an activity has waited")
		same(w, "wanted", p.wanted(taskhub.DemandOptions{ActivitiesPerWorker: 2}), 3)
		if !w.azure() { // which does not show whose the running ones are
			same(w, "wanted for other activities", p.wanted(taskhub.DemandOptions{Activities: []string{"Echo"}, ActivitiesOnly: true}), 0)
		}
		others := []*process{w.serve(), w.serve()}
		w.until("all are running", func() bool { return len(runs.all()) == 6 })
		same(w, "wanted while they run", p.wanted(taskhub.DemandOptions{Activities: []string{"Double"}, ActivitiesPerWorker: 2}), 3)
		s, err := p.Scale(w.ctx(), &taskhub.ScaleOptions{Workers: 3})
		w.ok(err)
		same(w, "advice", s.Advice, taskhub.KeepWorkers)
		for _, p := range append(others, p) {
			p.kill()
		}
	})
}

func TestDemandSeesAStartThatBecomesAnActivityDuringTheLook(t *testing.T) {
	on(t, backEnds[:2], func(w *world) {
		runs := w.slowDouble(time.Hour)
		Main.Register(w.reg, doubleOnce)
		p := w.client()
		start(p, Main, "a", 1)
		begin := sync.OnceFunc(func() {
			p.work()
			w.until("it runs", func() bool { return len(runs.all()) == 1 })
		})
		watcher := w.client().intercept(func(_ faulty.Call, do func() error) error {
			defer begin()
			return do()
		})
		same(w, "wanted", watcher.wanted(taskhub.DemandOptions{}), 1)
		p.kill()
	})
}

func TestDeletedHubIsNotTakenForAnIdleOne(t *testing.T) {
	on(t, backEnds[:2], func(w *world) {
		watcher := w.client()
		w.ok(w.client().Delete(w.ctx(), nil))
		w.client()
		_, err := watcher.Demand(w.ctx(), nil)
		w.is(err, taskhub.ErrNoHub)
		_, err = watcher.Status(w.ctx(), "a", nil)
		w.is(err, taskhub.ErrNoHub)
	})
}
