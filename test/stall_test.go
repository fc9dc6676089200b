package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestChangedCodeStallsUntilRolledBack(t *testing.T) {
	const Triple = task.Activity[int, int]("Triple")
	// program takes a step for each name, waits for two events, and takes one more step.
	program := func(steps ...task.Activity[int, int]) func(*task.Context, int) (int, error) {
		return func(ctx *task.Context, n int) (_ int, err error) {
			for _, step := range steps {
				n, err = step.Call(ctx, n).Await()
				if err != nil {
					return 0, err
				}
			}
			events, err := task.All(Number.Wait(ctx), Number.Wait(ctx))
			if err != nil {
				return 0, err
			}
			return Double.Call(ctx, n+10*events[0]+100*events[1]).Await()
		}
	}
	for want, changed := range map[string]func(*task.Context, int) (int, error){
		"step 1 (history event 6): the history has activity Double, but the code asks for activity Triple": program(Double, Triple),
		"step 2 (history event 10): the history has a wait, but the code asks for activity Triple":         program(Double, Double, Triple),
		"step 1 (history event 6): the history has activity Double, but the code waits":                    program(Double),
		"step 1 (history event 6): the history has activity Double, but the code returns":                  doubleOnce,
	} {
		t.Run(want[len(want)-20:], func(t *testing.T) {
			onEach(t, func(w *world) {
				w.unhurried()
				runs, good := w.basics(), w.reg
				Main.Register(good, program(Double, Double))
				p := w.serve()
				run := start(p, Main, "a", 1)
				p.quiet()
				p.stop()

				w.reg = task.NewRegistry()
				strays := w.basics()
				Triple.Register(w.reg, func(context.Context, int) (int, error) { return strays.add("Triple"), nil })
				Main.Register(w.reg, changed)
				p.work()
				raise(p, "a", Number, 1)
				w.mentions(p.stalled("a"), want, p.worker.ID())
				raise(p, "a", Number, 2)
				time.Sleep(3 * time.Minute)
				same(w, "status", p.status("a").Status, history.Running)
				same(w, "messages while it is stalled", p.queued(), 1)
				same(w, "log lines", w.logs.FilterMessage("instance stalled").Len(), 1)
				p.stop()

				w.reg, w.patience = good, time.Second
				if w.azure() {
					w.patience += time.Minute // what was put back stays hidden for its time
				}
				p.work()
				same(w, "result", result(w, run), 428)
				same(w, "reason at the end", p.status("a").Stalled, "")
				same(w, "events recorded", len(p.events("a", history.EventRaised)), 2)
				same(w, "activities of the changed code", strays.all(), nil)
				same(w, "activities", runs.all(), map[string]int{"1": 1, "2": 1, "214": 1})
			})
		})
	}
}

func TestUnknownOrchestrationWaitsForItsCode(t *testing.T) {
	onEach(t, func(w *world) {
		Text.Register(w.reg, func(*task.Context, string) (string, error) { return "", nil })
		p := w.serve()
		run, doomed := start(p, Main, "a", 0), start(p, Child, "b", 0)
		w.mentions(p.stalled("a"), "orchestration Main is not registered")
		raise(p, "a", Number, 5)
		time.Sleep(10 * time.Second)
		same(w, "status", p.status("a").Status, history.Pending)
		w.ok(p.Terminate(w.ctx(), "b", "", nil))
		w.is(failure(w, doomed), task.ErrTerminated)
		same(w, "reason after termination", p.status("b").Stalled, "")

		Main.Register(w.reg, waitOnce)
		same(w, "result", result(w, run), 5)
		p.quiet()
	})
}

func TestUnknownActivitiesSlowNothing(t *testing.T) {
	const Later = task.Activity[int, int]("Later")
	onEachQuick(t, func(w *world) {
		w.basics()
		w.unhurried()
		w.worker.MaxActivities = 4
		register := func() {
			Main.Register(w.reg, fanOut)
			Child.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return Later.Call(ctx, n).Await() })
		}
		register()
		p, n := w.serve(), w.count(1000)
		startMany(p, Child, "unknown", 11)
		began := time.Now()
		same(w, "result", result(w, start(p, Main, "good", n)), n*(n-1))
		if waited := time.Since(began); waited > 100*time.Millisecond {
			w.Errorf("the good activities waited for %v of the fake clock", waited)
		}
		for i := range 11 {
			w.mentions(p.stalled(fmt.Sprint("unknown", i)), "activity Later (step 0) is not registered")
		}
		same(w, "warnings", w.logs.FilterMessageSnippet("activity is not registered").Len(), 11)

		// The work item of an instance that is gone does not go round for ever.
		w.ok(p.Terminate(w.ctx(), "unknown10", "", nil))
		w.is(failure(w, taskhub.Find(p.Hub, Child, "unknown10")), task.ErrTerminated)
		w.ok(p.Purge(w.ctx(), "unknown10", nil))
		w.until("it is withdrawn", func() bool { return p.info().WorkItems == 10 })
		time.Sleep(time.Minute) // the worker has settled into a beat, which must not keep them from the next

		w.reg = task.NewRegistry()
		register()
		Later.Register(w.reg, func(_ context.Context, n int) (int, error) { return -n, nil })
		w.serve()
		for i := range 10 {
			id := fmt.Sprint("unknown", i)
			same(w, "result", result(w, taskhub.Find(p.Hub, Child, id)), -i)
			same(w, "reason at the end", p.status(id).Stalled, "")
		}
	})
}

func TestCodeThatNeverYieldsStallsAlone(t *testing.T) {
	onEach(t, func(w *world) {
		w.unhurried()
		hang := make(chan struct{})
		var entries tally
		w.basics()
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			entries.add(ctx.InstanceID())
			<-hang
			return n, nil
		})
		Child.Register(w.reg, doubleOnce)
		w.worker.MaxOrchestrations = 2
		p := w.serve()
		run, doomed := start(p, Main, "a", 1), start(p, Main, "b", 2)
		w.mentions(p.stalled("a"), "without waiting on a future", "activities", "stall_test.go:")
		same(w, "result of a healthy one", result(w, start(p, Child, "c", 1)), 2)
		w.ok(p.Terminate(w.ctx(), "b", "", nil))
		w.is(failure(w, doomed), task.ErrTerminated)
		time.Sleep(5 * time.Minute)
		same(w, "goroutines left hanging", entries.all(), map[string]int{"a": 1, "b": 1})
		close(hang)
		same(w, "result", result(w, run), 1)
	})
}

func TestInstanceThatCannotCommitLeavesRoomForOthers(t *testing.T) {
	onEachQuick(t, func(w *world) {
		const n = 2500 // more results than a worker holds
		w.unhurried()
		runs := w.basics()
		Main.Register(w.reg, fanOut)
		Child.Register(w.reg, doubleOnce)
		p := w.client().intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Head.Instance.ID == "bad" && c.Change.Keep() > 0 {
				return errInjected
			}
			return do()
		}).work()
		bad := start(p, Main, "bad", n)
		w.until("its activities have run", func() bool { return len(runs.all()) == n })
		_, err := start(p, Child, "healthy", -1).Result(w.within(10 * time.Second))
		w.ok(err)
		p.hook.Store(nil)
		same(w, "result", result(w, bad), n*(n-1))
	})
}

func TestCorruptInstanceSaysSoAndCanBeRepairedOrEnded(t *testing.T) {
	onEach(t, func(w *world) {
		w.worker.CacheSize = -1
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		run, doomed := start(p, Main, "a", 0), start(p, Main, "b", 0)
		p.quiet()
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" {
				return tracking.ErrCorrupt
			}
			return do()
		})
		raise(p, "a", Number, 1)
		w.mentions(p.stalled("a"), "corrupt", "dead letters")
		w.ok(p.Terminate(w.ctx(), "b", "", nil))
		w.is(failure(w, doomed), task.ErrTerminated)
		w.ok(p.Purge(w.ctx(), "b", nil))
		p.quiet()

		p.hook.Store(nil)
		dead := p.deadLetters()
		same(w, "dead letters", len(dead), 1)
		w.ok(p.RetryDeadLetter(w.ctx(), dead[0].ID, nil))
		same(w, "result", result(w, run), 1)
	})
}

func TestLogsHoldNoPayloadAndReplayLogsNothing(t *testing.T) {
	const Secret = task.Event[string]("Secret")
	onEach(t, func(w *world) {
		w.worker.CacheSize = -1
		Echo.Register(w.reg, func(_ context.Context, s string) (string, error) { return "", errors.New(s) })
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			defer ctx.Logger().Info("leaving")
			ctx.Logger().Info("entering")
			return Echo.Call(ctx, s, task.Retry{}).Await()
		})
		p := w.serve()
		run := start(p, Text, "a", "hunter2")
		raise(p, "a", Secret, "hunter2")
		w.is(failure(w, run), nil, "hunter2")
		p.quiet()
		for _, line := range []string{"entering", "leaving", "instance failed"} {
			same(w, "lines of "+line, w.logs.FilterMessage(line).Len(), 1)
		}
		for _, e := range w.logs.All() {
			if line := fmt.Sprint(e.Message, e.ContextMap()); strings.Contains(line, "hunter2") {
				w.Error("logged", line)
			}
		}
	})
}
