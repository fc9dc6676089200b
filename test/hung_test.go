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

	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Hang    = task.Activity[int, int]("Hang")
	Hanging = task.Orchestration[int, int]("Hanging")
)

// hanging registers Hang, which ignores its context and returns 7 once release is called, and Hanging, which
// calls it with a timeout of so many seconds, or none. Main is a healthy orchestration.
func (w *world) hanging() (begun *atomic.Int32, release func()) {
	w.unhurried()
	w.basics()
	Main.Register(w.reg, doubleOnce)
	begun, released := new(atomic.Int32), make(chan struct{})
	Hang.Register(w.reg, func(context.Context, int) (int, error) {
		begun.Add(1)
		<-released
		return 7, nil
	})
	Hanging.Register(w.reg, func(ctx *task.Context, seconds int) (int, error) {
		if seconds == 0 {
			return Hang.Call(ctx, 0).Await()
		}
		return Hang.Call(ctx, 0, task.Timeout(time.Duration(seconds)*time.Second)).Await()
	})
	release = sync.OnceFunc(func() { close(released) })
	w.Cleanup(release)
	return begun, release
}

// health returns the answers of a server of this process to its two health checks.
func (p *process) health() (answers string) {
	srv, err := server.New(p.Hub, &server.Options{Worker: p.worker})
	p.w.ok(err)
	defer srv.Close()
	for _, path := range []string{"/healthz", "/readyz"} {
		reply := httptest.NewRecorder()
		srv.ServeHTTP(reply, httptest.NewRequestWithContext(p.w.ctx(), http.MethodGet, path, nil))
		answers += fmt.Sprint(reply.Code, " ", reply.Body)
	}
	return answers
}

const healthy = "200 ok\n200 ok\n"

func TestHungActivitiesGiveUpTheirSlotsUpToABound(t *testing.T) {
	onEach(t, func(w *world) {
		begun, release := w.hanging()
		w.worker.MaxActivities = 2
		p := w.serve()
		hang := func(from, to int) {
			for i := from; i < to; i++ {
				start(p, Hanging, fmt.Sprint(i), 1)
			}
			for i := from; i < to; i++ {
				w.is(failure(w, taskhub.Find(p.Hub, Hanging, fmt.Sprint(i))), task.ErrTimeout)
			}
		}
		hang(0, 31)
		same(w, "result below the bound", result(w, start(p, Main, "below", 1)), 2)
		same(w, "health below the bound", p.health(), healthy)

		hang(31, 32)
		waiting, hung := start(p, Main, "past", 2), start(p, Hanging, "one more", 60)
		const why = "too many activities still run after their timeout or cancel"
		w.mentions(p.stalled("past"), "activity Double", p.worker.ID(), why, "restart the worker")
		p.stalled("one more")
		same(w, "activities that have begun", begun.Load(), 32)
		same(w, "errors in the log", w.logs.FilterMessageSnippet(why).Len(), 1)
		w.mentions(p.health(), "503 "+why, "\n503 "+why)

		release()
		same(w, "results once they have returned", result(w, waiting)+result(w, hung), 4+7)
		same(w, "health at the end", p.health(), healthy)
	})
}

func TestActivitiesThatIgnoreACancelOrTerminateGiveUpTheirSlots(t *testing.T) {
	onEach(t, func(w *world) {
		begun, release := w.hanging()
		w.worker.MaxActivities = 1
		p := w.serve()
		start(p, Hanging, "terminated", 0)
		w.until("the first activity runs", func() bool { return begun.Load() == 1 })
		w.ok(p.Terminate(w.ctx(), "terminated", "", nil))
		p.quiet()

		canceled := start(p, Hanging, "canceled", 0)
		w.until("the second activity runs", func() bool { return begun.Load() == 2 })
		w.ok(p.Cancel(w.ctx(), "canceled", "", nil))
		same(w, "result of a healthy one", result(w, start(p, Main, "healthy", 1)), 2)

		release()
		same(w, "the real outcome of the canceled activity", result(w, canceled), 7)
		same(w, "activities that have begun", begun.Load(), 2)
	})
}

func TestHungActivityThatTakesItsWholeLimitIsNamed(t *testing.T) {
	onEach(t, func(w *world) {
		begun, release := w.hanging()
		w.worker.ActivityLimits = map[string]int{string(Hang): 1}
		p := w.serve()
		w.is(failure(w, start(p, Hanging, "a", 1)), task.ErrTimeout)
		waiting := start(p, Hanging, "b", 1)
		w.mentions(p.stalled("b"), "activity Hang", "still run after their timeout")
		same(w, "activities that have begun", begun.Load(), 1)
		release()
		same(w, "result", result(w, waiting), 7)
	})
}

func TestCodeThatHangsInManyInstancesIsNotCalledAgain(t *testing.T) {
	const bound = 128
	onEachQuick(t, func(w *world) {
		var calls tally
		released := make(chan struct{})
		w.basics()
		Main.Register(w.reg, doubleOnce)
		Hanging.Register(w.reg, func(_ *task.Context, n int) (int, error) {
			calls.add("orchestration")
			<-released
			return n, nil
		})
		Add.Register(w.reg, Counter, func(_ *task.EntityContext, _ *int, n int) (int, error) {
			calls.add("entity")
			<-released
			return n, nil
		})
		p := w.serve()
		signal := func(key string) { w.ok(taskhub.Signal(w.ctx(), p.Hub, Add, Counter.Key(key), 1, nil)) }
		startMany(p, Hanging, "", bound)
		for i := range bound {
			signal(fmt.Sprint(i))
		}
		stalled := func() int { return len(p.list(tracking.Query{Stalled: true})) }
		w.until("all have stalled", func() bool { return stalled() == 2*bound })

		late := start(p, Hanging, "late", 5)
		signal("late")
		w.until("the late ones have stalled", func() bool { return stalled() == 2*bound+2 })
		same(w, "calls", calls.all(), map[string]int{"orchestration": bound, "entity": bound})
		w.mentions(p.stalled("late"), "orchestration Hanging hangs in 128 other instances")
		w.mentions(p.stalled("@counter@late"), "entity counter hangs in 128 other instances")
		w.mentions(p.health(), "503 an orchestration or entity hangs")
		same(w, "result of other code", result(w, start(p, Main, "healthy", 1)), 2)

		close(released)
		same(w, "result once they have returned", result(w, late), 5)
		same(w, "health at the end", p.health(), healthy)
	})
}
