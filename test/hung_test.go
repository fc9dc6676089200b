package test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Hang    = task.Activity[int, int]("Hang")
	Hanging = task.Orchestration[int, int]("Hanging")
)

// registerHanging registers Hang, which ignores its context and returns 7 once release is called, and Hanging, which
// calls it with a timeout of so many seconds, or none. Main is a healthy orchestration.
func registerHanging(w *world.World) (begun *atomic.Int32, release func()) {
	w.UseLongLeases()
	w.RegisterBasics()
	world.Main.Register(w.Registry, world.DoubleOnce)
	begun, released := new(atomic.Int32), make(chan struct{})
	Hang.Register(w.Registry, func(context.Context, int) (int, error) {
		begun.Add(1)
		<-released
		return 7, nil
	})
	Hanging.Register(w.Registry, func(ctx *task.Context, seconds int) (int, error) {
		if seconds == 0 {
			return Hang.Call(ctx, 0).Await()
		}
		return Hang.Call(ctx, 0, task.Timeout(time.Duration(seconds)*time.Second)).Await()
	})
	release = sync.OnceFunc(func() { close(released) })
	w.Cleanup(release)
	return begun, release
}

// healthChecks returns the answers of a server of this process to its two health checks.
func healthChecks(p *world.Process) (answers string) {
	srv, err := server.New(p.Hub, &server.Options{Worker: p.Worker})
	p.World.OK(err)
	defer srv.Close()
	for _, path := range []string{"/healthz", "/readyz"} {
		reply := httptest.NewRecorder()
		srv.ServeHTTP(reply, httptest.NewRequestWithContext(p.World.Ctx(), http.MethodGet, path, nil))
		answers += fmt.Sprint(reply.Code, " ", reply.Body)
	}
	return answers
}

const healthy = "200 ok\n200 ok\n"

func TestHungActivitiesGiveUpTheirSlotsUpToABound(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		begun, release := registerHanging(w)
		w.WorkerOptions.MaxActivities = 2
		p := w.Serve()
		hang := func(from, to int) {
			for i := from; i < to; i++ {
				world.Start(p, Hanging, fmt.Sprint(i), 1)
			}
			for i := from; i < to; i++ {
				w.ErrorIs(world.Failure(w, taskhub.Find(p.Hub, Hanging, fmt.Sprint(i))), task.ErrTimeout)
			}
		}
		hang(0, 31)
		world.Same(w, "result below the bound", world.Result(w, world.Start(p, world.Main, "below", 1)), 2)
		world.Same(w, "health below the bound", healthChecks(p), healthy)

		hang(31, 32)
		waiting, hung := world.Start(p, world.Main, "past", 2), world.Start(p, Hanging, "one more", 60)
		const why = "too many activities still run after their timeout or cancel"
		w.Mentions(p.UntilStalled("past"), "activity Double", p.Worker.ID(), why, "restart the worker")
		p.UntilStalled("one more")
		world.Same(w, "activities that have begun", begun.Load(), 32)
		world.Same(w, "errors in the log", w.CountLogs(why), 1)
		w.Mentions(healthChecks(p), "503 "+why, "\n503 "+why)

		release()
		world.Same(w, "results once they have returned", world.Result(w, waiting)+world.Result(w, hung), 4+7)
		world.Same(w, "health at the end", healthChecks(p), healthy)
	})
}

func TestActivitiesThatIgnoreACancelOrTerminateGiveUpTheirSlots(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		begun, release := registerHanging(w)
		w.WorkerOptions.MaxActivities = 1
		p := w.Serve()
		world.Start(p, Hanging, "terminated", 0)
		w.Until("the first activity runs", func() bool { return begun.Load() == 1 })
		w.OK(p.Terminate(w.Ctx(), "terminated", "", nil))
		p.UntilQuiet()

		canceled := world.Start(p, Hanging, "canceled", 0)
		w.Until("the second activity runs", func() bool { return begun.Load() == 2 })
		w.OK(p.Cancel(w.Ctx(), "canceled", "", nil))
		world.Same(w, "result of a healthy one", world.Result(w, world.Start(p, world.Main, "healthy", 1)), 2)

		release()
		world.Same(w, "the real outcome of the canceled activity", world.Result(w, canceled), 7)
		world.Same(w, "activities that have begun", begun.Load(), 2)
	})
}

func TestHungActivityThatTakesItsWholeLimitIsNamed(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		begun, release := registerHanging(w)
		w.WorkerOptions.ActivityLimits = map[string]int{string(Hang): 1}
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, Hanging, "a", 1)), task.ErrTimeout)
		waiting := world.Start(p, Hanging, "b", 1)
		w.Mentions(p.UntilStalled("b"), "activity Hang", "still run after their timeout")
		world.Same(w, "activities that have begun", begun.Load(), 1)
		release()
		world.Same(w, "result", world.Result(w, waiting), 7)
	})
}

func TestCodeThatHangsInManyInstancesIsNotCalledAgain(t *testing.T) {
	const bound = 128
	world.OnEachQuick(t, func(w *world.World) {
		var calls world.Tally
		released := make(chan struct{})
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		Hanging.Register(w.Registry, func(_ *task.Context, n int) (int, error) {
			calls.Add("orchestration")
			<-released
			return n, nil
		})
		world.Add.Register(w.Registry, world.Counter, func(_ *task.EntityContext, _ *int, n int) (int, error) {
			calls.Add("entity")
			<-released
			return n, nil
		})
		p := w.Serve()
		signal := func(key string) { w.OK(taskhub.Signal(w.Ctx(), p.Hub, world.Add, world.Counter.Key(key), 1, nil)) }
		world.StartMany(p, Hanging, "", bound)
		for i := range bound {
			signal(fmt.Sprint(i))
		}
		stalled := func() int { return len(p.Statuses(tracking.Query{Stalled: true})) }
		w.Until("all have stalled", func() bool { return stalled() == 2*bound })

		late := world.Start(p, Hanging, "late", 5)
		signal("late")
		w.Until("the late ones have stalled", func() bool { return stalled() == 2*bound+2 })
		world.Same(w, "calls", calls.All(), map[string]int{"orchestration": bound, "entity": bound})
		w.Mentions(p.UntilStalled("late"), "orchestration Hanging hangs in 128 other instances")
		w.Mentions(p.UntilStalled("@counter@late"), "entity counter hangs in 128 other instances")
		w.Mentions(healthChecks(p), "503 an orchestration or entity hangs")
		world.Same(w, "result of other code", world.Result(w, world.Start(p, world.Main, "healthy", 1)), 2)

		close(released)
		world.Same(w, "result once they have returned", world.Result(w, late), 5)
		world.Same(w, "health at the end", healthChecks(p), healthy)
	})
}
