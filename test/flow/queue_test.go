package flow

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// servePool starts a worker that has only Work, and returns what it runs.
func servePool(w *world.World, o taskhub.WorkerOptions) *meter {
	m, reg := new(meter), task.NewRegistry()
	m.registerWork(reg)
	o.LeaseDuration, o.LockDuration = w.WorkerOptions.LeaseDuration, w.WorkerOptions.LockDuration
	_, err := w.Client().StartWorker(w.Context(), reg, &o)
	w.OK(err)
	return m
}

func TestNamedQueuesSendAnActivityToTheirPools(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		plain := register(w)
		p := w.Serve()
		gpu := servePool(w, taskhub.WorkerOptions{Queues: []string{"gpu"}})
		large := servePool(w, taskhub.WorkerOptions{Queues: []string{"large-1", "large-2"}})
		world.Result(w, world.Start(p, Caller, "a", []job{
			{Name: "a", Key: "none"}, {Name: "a", Key: "none", Queue: "default"},
			{Name: "b", Key: "none", Queue: "gpu"},
			{Name: "c", Key: "none", Queue: "large-1"}, {Name: "c", Key: "none", Queue: "large-2"},
		}))
		world.Same(w, "runs by pool", []string{plain.order(), gpu.order(), large.order()}, []string{"a a", "b", "c c"})
	})
}

func TestQueueThatNobodyServesShowsInTheStatusAndTheDemand(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w)
		p := w.Serve()
		run := world.Start(p, Caller, "a", jobs(5, job{Key: "none", Queue: "gpu"}))
		p.UntilWaits("a", "waits in queue gpu, and no worker of that queue has it")
		p.CheckHealthy()
		world.Same(w, "work items", p.HubInfo().WorkItems, 5)

		wanted := func(queue string) int {
			o := taskhub.DemandOptions{Queues: []string{queue}, ActivitiesOnly: true, ActivitiesPerWorker: 2}
			demand, err := p.Demand(w.Ctx(), &o)
			w.OK(err)
			return demand.Wanted
		}
		world.Same(w, "workers wanted", []int{wanted("gpu"), wanted("default"), wanted("other")}, []int{3, 0, 0})

		servePool(w, taskhub.WorkerOptions{Queues: []string{"gpu"}})
		world.Same(w, "calls done", world.Result(w, run), 5)
	})
}

// countUpdates counts the calls that renew a message or put one back.
func countUpdates(p *world.Process) *atomic.Int32 {
	updates := new(atomic.Int32)
	p.Intercept(func(call faulty.Call, do func() error) error {
		if call.Op == "Queues.Update" {
			updates.Add(1)
		}
		return do()
	})
	return updates
}

// sorting lists the back ends that can filter and reorder a queue.
var sorting = world.Only(world.SQLite, world.Memory, world.PostgreSQL)

func TestBusyPoolIsNotStalledAndOtherWorkersLeaveItsWorkAlone(t *testing.T) {
	for _, queue := range []string{"default", "gpu"} {
		t.Run(queue, func(t *testing.T) {
			world.On(t, sorting, func(w *world.World) {
				w.RegisterBasics()
				Caller.Register(w.Registry, callAll)
				w.WorkerOptions.LockDuration = time.Hour
				w.WorkerOptions.Queues = []string{"default", "gpu"}
				p := w.Serve()
				updates := countUpdates(p)
				pool := servePool(w, taskhub.WorkerOptions{Queues: []string{queue}, MaxActivities: 1})

				run := world.Start(p, Caller, "a", jobs(8, job{Key: "none", Queue: queue, Seconds: 5}))
				pool.untilBegun(w, 5)
				waits := p.Waits("a")
				w.Mentions(waits, "in queue "+queue+" with 1 ahead")
				world.Same(w, "whether it looks stalled", strings.Contains(waits, "stalled"), false)
				world.Same(w, "reason of a stall", p.StatusOf("a").Stalled, "")
				world.Result(w, run)
				world.Same(w, "messages put back", updates.Load(), 0)
			})
		})
	}
}

func TestActivityLimitsLeaveTheRestInTheQueue(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		m := register(w)
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		w.WorkerOptions.LockDuration = time.Hour
		w.WorkerOptions.ActivityLimits = map[string]int{string(Work): 2}
		p := w.Serve()
		updates := countUpdates(p)
		world.Start(p, Caller, "held back", jobs(500, job{Key: "none", Seconds: 1}))
		m.untilBegun(w, 4)

		began := time.Now()
		for i := range 5 {
			world.Result(w, world.Start(p, world.Main, fmt.Sprint(i), i))
		}
		checkWithin(w, "five quick instances", began, time.Second)
		m.untilBegun(w, 20)
		checkWithin(w, "eight more rounds", began, 9*time.Second)
		world.Same(w, "most at once", m.peaks()["none"], 2)
		world.Same(w, "messages put back", updates.Load(), 0)
	})
}

func TestHigherPrioritiesGoFirstAndStepsInheritTheirs(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		register(w)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			inherited := Caller.Call(ctx, []job{{Name: "inherited", Key: "none", Queue: "gpu"}})
			lowered := Caller.Call(ctx, []job{{Name: "lowered", Key: "none", Queue: "gpu"}}, task.Priority(-5))
			_, err := task.All(inherited, lowered)
			return 0, err
		})
		p := w.Serve()
		world.Start(p, Caller, "plain", []job{
			{Name: "plain", Key: "none", Queue: "gpu"}, {Name: "highest", Key: "none", Queue: "gpu", Priority: 9},
		})
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{Priority: 5})
		w.OK(err)
		w.Until("all are queued", func() bool { return p.HubInfo().WorkItems == 4 })

		pool := servePool(w, taskhub.WorkerOptions{Queues: []string{"gpu"}, MaxActivities: 1})
		world.Result(w, run)
		world.Same(w, "order", pool.order(), "highest inherited plain lowered")
	})
}

func TestSlowPollOfAnEmptyQueueLeavesSlotsForActivitiesHandedOverInMemory(t *testing.T) {
	world.On(t, sorting, func(w *world.World) {
		register(w)
		registerThreeSteps(w)
		w.WorkerOptions.MaxActivities = 4
		p := w.Serve()
		world.Result(w, world.Start(p, ThreeSteps, "first", 0))

		pollsMayEnd := make(chan struct{})
		defer close(pollsMayEnd)
		var openPolls atomic.Int32
		p.Intercept(func(call faulty.Call, do func() error) error {
			if call.Op == "Queues.Receive" {
				openPolls.Add(1)
				<-pollsMayEnd
			}
			return do()
		})
		queues := len(w.RawHub().FixedQueues())
		w.Until("every queue is being polled", func() bool { return int(openPolls.Load()) >= queues })
		world.Result(w, world.Start(p, ThreeSteps, "second", 0))
	})
}
