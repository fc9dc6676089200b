package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (p *process) untilIs(id string, want history.Status) {
	p.w.Helper()
	p.w.until(id+" is "+string(want), func() bool { return p.status(id).Status == want })
}

func TestSuspendedInstanceKeepsWhatReachesIt(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			timer := ctx.Timer(time.Second)
			n, err := twoDigits(ctx, 0)
			if _, timerErr := timer.Await(); err != nil || timerErr != nil {
				return 0, errors.Join(err, timerErr)
			}
			return doubleOnce(ctx, n)
		})
		p := w.client()
		run := start(p, Main, "a", 0)
		start(p, Main, "doomed", 0)
		for _, id := range []string{"a", "doomed"} {
			w.ok(p.Suspend(w.ctx(), id, "before any worker", nil))
			same(w, "status", p.status(id).Status, history.Suspended)
		}
		w.ok(p.Terminate(w.ctx(), "doomed", "", nil))
		same(w, "status", p.status("doomed").Status, history.Terminated)
		p.work().quiet()
		w.ok(p.Resume(w.ctx(), "a", "", nil))
		p.untilWaits("a", "event Number")

		w.ok(p.Suspend(w.ctx(), "a", "", nil))
		p.untilIs("a", history.Suspended)
		raise(p, "a", Number, 1)
		raise(p, "a", Number, 2)
		p.quiet()
		same(w, "listing", p.list(tracking.Query{Statuses: []history.Status{history.Suspended}}), map[string]history.Status{"a": history.Suspended})
		same(w, "runs while suspended", len(runs.all()), 0)
		w.mentions(p.waits("a"), "a resume")
		w.ok(w.client().Resume(w.ctx(), "a", "", nil))
		if got := result(w, run); got != 24 && (got != 42 || !w.azure()) {
			w.Errorf("result = %d", got)
		}
		w.is(p.Suspend(w.ctx(), "a", "", nil), taskhub.ErrFinished)
	})
}

func TestTogglingDisturbsNothingAndTheLastToggleWins(t *testing.T) {
	onEach(t, func(w *world) {
		steps := w.count(500)
		if w.azure() {
			steps = 20
			w.account.Play(azurite.Mischief{Reorder: true})
		}
		runs := w.slowDouble(100 * time.Millisecond)
		Main.Register(w.reg, func(ctx *task.Context, n int) (sum int, _ error) {
			for i := range n {
				d, err := doubleOnce(ctx, i)
				sum += d
				if err != nil {
					return 0, err
				}
			}
			return sum, nil
		})
		w.serve()
		client := w.client()
		run := start(client, Main, "a", steps)
		for i := range steps / 5 {
			w.ok(client.Suspend(w.ctx(), "a", "", nil))
			time.Sleep(time.Duration(1+i%2*300) * time.Millisecond)
			w.ok(client.Resume(w.ctx(), "a", "", nil))
			time.Sleep(170 * time.Millisecond)
		}
		same(w, "result", result(w, run), steps*(steps-1))
		for input, n := range runs.all() {
			same(w, "runs of "+input, n, 1)
		}
	})
}

func TestRequestRepeatsNothingOfAWorkerThatHasJustStarted(t *testing.T) {
	on(t, slices.DeleteFunc(slices.Clone(backEnds), func(b backEnd) bool { return !b.stepwise }), func(w *world) {
		runs := w.slowDouble(2 * time.Second)
		Main.Register(w.reg, doubleOnce)
		client := w.client()
		run := start(client, Main, "a", 1)
		client.intercept(func(c faulty.Call, do func() error) error { // after it has found the partition free
			if c.Op == "Queues.Send" && len(runs.all()) == 0 {
				w.serve()
				w.until("the activity runs", func() bool { return len(runs.all()) > 0 })
			}
			return do()
		})
		w.ok(client.Suspend(w.ctx(), "a", "", nil))
		w.ok(client.Resume(w.ctx(), "a", "", nil))
		same(w, "result", result(w, run), 2)
		client.quiet()
		same(w, "runs", runs.all(), map[string]int{"1": 1})
	})
}

// patient registers a Double that runs until its context ends, or for so many seconds, and counts the causes.
func (w *world) patient() *tally {
	causes := new(tally)
	Double.Register(w.reg, func(ctx context.Context, seconds int) (int, error) {
		err := sleep(ctx, time.Duration(seconds)*time.Second)
		causes.add(fmt.Sprint(seconds, " ", context.Cause(ctx)))
		return seconds, err
	})
	return causes
}

func TestCancelReachesChildrenAndActivitiesAndAllowsCompensation(t *testing.T) {
	onEach(t, func(w *world) {
		causes := w.patient()
		Child.Register(w.reg, doubleOnce)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			safe := ctx.WithoutCancel()
			_, err := task.All(Double.Call(ctx, 100, task.Retry{}), Child.Call(ctx, 200, task.ID("child"), task.Retry{}),
				Double.Call(safe, 5), Child.Call(safe, 6, task.ID("shielded")))
			_, undoErr := Double.Call(safe, 2).Await()
			return 0, errors.Join(err, undoErr)
		})
		w.serve()
		client := w.client()
		run := start(client, Main, "a", 0)
		time.Sleep(2 * time.Second)
		for range 2 {
			w.ok(client.Cancel(w.ctx(), "a", "no longer wanted", nil))
		}
		w.is(failure(w, run), task.ErrCanceled)
		same(w, "causes", causes.all(), map[string]int{"100 canceled": 1, "200 canceled": 1, "5 <nil>": 1, "6 <nil>": 1, "2 <nil>": 1})
		client.quiet()
		same(w, "listing", client.list(tracking.Query{}), map[string]history.Status{"a": history.Canceled, "child": history.Canceled, "shielded": history.Completed})
		same(w, "requests", len(client.events("a", history.CancelRequested)), 1)
	})
}

func TestCancelEndsWhatNeverRanAndWhatNeverWaits(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			if n == 0 {
				_ = ctx.Sleep(time.Hour)
				return Main.ContinueAsNew(ctx.WithoutCancel(), 1)
			}
			return Main.ContinueAsNew(ctx, n)
		})
		p := w.client()
		pending := start(p, Child, "pending", 0)
		w.ok(p.Cancel(w.ctx(), "pending", "why", nil))
		w.is(failure(w, pending), task.ErrCanceled, "why")

		loop := start(p.work(), Main, "loop", 0)
		p.untilWaits("loop", "a timer, until 2000-01-01 01:00:0")
		w.ok(p.Cancel(w.ctx(), "loop", "", nil))
		w.is(failure(w, loop), task.ErrCanceled)
		same(w, "input of its last execution", p.status("loop").Input.Text(), "1")
	})
}

func TestTerminateStopsRunningActivitiesAndSkipsWaitingOnes(t *testing.T) {
	onEach(t, func(w *world) {
		causes := w.patient()
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			safe := ctx.WithoutCancel()
			_, err := task.All(Double.Call(safe, 100), Double.Call(safe, 100), Double.Call(safe, 100))
			return 0, err
		})
		w.worker.MaxActivities = 1
		p := w.serve()
		for i, client := range []*process{p, w.client()} {
			start(p, Main, fmt.Sprint(i), 0)
			time.Sleep(2 * time.Second)
			w.ok(client.Terminate(w.ctx(), fmt.Sprint(i), "", nil))
			time.Sleep(3 * time.Second)
			same(w, "causes", causes.all(), map[string]int{"100 terminated": i + 1})
			p.quiet()
		}
	})
}

func TestRestartRunsAgainWithInputAndTags(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			m, err := waitOnce(ctx, 0)
			return n + m, err
		})
		p, tags := w.serve(), map[string]string{"team": "sales"}
		_, err := taskhub.Start(w.ctx(), p.Hub, Main, 10, &taskhub.StartOptions{ID: "a", Tags: tags})
		w.ok(err)
		w.is(p.Restart(w.ctx(), "a", nil), taskhub.ErrLive, "another ID")
		w.is(p.Restart(w.ctx(), "none", nil), taskhub.ErrNotFound)
		w.ok(p.Restart(w.ctx(), "a", &taskhub.RestartOptions{ID: "b"}))
		w.is(p.Restart(w.ctx(), "a", &taskhub.RestartOptions{ID: "b"}), taskhub.ErrExists)
		for i := range 2 {
			raise(p, "b", Number, i)
			same(w, "result", result(w, taskhub.Find(p.Hub, Main, "b")), 10+i)
			same(w, "tags", p.status("b").Tags, tags)
			w.ok(p.Restart(w.ctx(), "b", nil))
		}
	})
}

func TestInstancesStartAndSendEventsToEachOther(t *testing.T) {
	onEach(t, func(w *world) {
		if w.azure() {
			w.account.Play(azurite.Mischief{Duplicate: true})
		}
		Child.Register(w.reg, twoDigits)
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			id, err := Child.Start(ctx, 0, task.At(ctx.Now().Add(2*time.Second)))
			_, again := Child.Start(ctx, 0, task.ID("a"))
			if _, bad := Child.Start(ctx, 0, task.ID("@a")); bad == nil || Number.Send(ctx, "", 0) == nil {
				return "", errors.New("a bad ID was accepted")
			}
			return id, errors.Join(err, again, Number.Send(ctx, id, 1), Number.Send(ctx, id, 2), ctx.Sleep(time.Second))
		})
		p, began := w.serve(), time.Now()
		id := result(w, start(p, Text, "a", ""))
		w.mentions(p.waits(id), "its start time")
		same(w, "result", result(w, taskhub.Find(p.Hub, Child, id)), 12)
		same(w, "whether it waited", time.Since(began) >= 2*time.Second, true)
		dead := p.deadLetters()
		same(w, "starts that were refused", len(dead), 1)
		w.mentions(dead[0].Reason, `instance "a" is already running`)
		w.ok(p.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		same(w, "parent", p.status(id).Parent, nil)
	})
}

func TestRecursiveTerminateNeedsNoWorker(t *testing.T) {
	onEach(t, func(w *world) {
		var runs atomic.Int32
		Double.Register(w.reg, func(ctx context.Context, _ int) (int, error) {
			runs.Add(1)
			return 0, sleep(ctx, time.Hour)
		})
		Main.Register(w.reg, func(ctx *task.Context, depth int) (int, error) {
			if depth == 2 {
				return doubleOnce(ctx, 0)
			}
			return Main.Call(ctx, depth+1, task.ID(fmt.Sprint(depth+1))).Await()
		})
		client, p := w.client(), w.serve()
		start(client, Main, "0", 0)
		w.until("it runs", func() bool { return runs.Load() == 1 })
		w.ok(p.Close())
		w.ok(client.Terminate(w.ctx(), "0", "", &taskhub.TerminateOptions{Recursive: true}))
		same(w, "terminated", len(client.list(tracking.Query{Statuses: []history.Status{history.Terminated}})), 3)
		w.serve().quiet()
		same(w, "runs", runs.Load(), 1)
	})
}

func TestActivityThatRanBeforeACrashCanReportAfterACancel(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		var runs atomic.Int32
		Double.Register(w.reg, func(context.Context, int) (int, error) {
			runs.Add(1)
			time.Sleep(time.Second)
			return 7, nil
		})
		Main.Register(w.reg, doubleOnce)
		client, p := w.client(), w.serve()
		run := start(client, Main, "a", 0)
		w.until("it runs", func() bool { return runs.Load() == 1 })
		p.kill()
		w.ok(client.Cancel(w.ctx(), "a", "", nil))
		time.Sleep(10 * time.Second)
		w.serve()
		same(w, "result", result(w, run), 7)
	})
}
