package test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func onStepwise(t *testing.T, test func(*world)) {
	on(t, slices.DeleteFunc(soakOnly("custom"), func(b backEnd) bool { return !b.stepwise }), test)
}

func doubleThrice(ctx *task.Context, n int) (_ int, err error) {
	for i := 0; i < 3 && err == nil; i++ {
		n, err = Double.Call(ctx, n).Await()
	}
	return n, err
}

// calls counts a process's storage calls from now on.
func (p *process) calls() *tally {
	calls := new(tally)
	p.intercept(func(c faulty.Call, do func() error) error {
		calls.add(c.Op)
		return do()
	})
	return calls
}

// settled starts a worker, and waits until it has its partitions and polls slowly.
func (w *world) settled() *process {
	p := w.serve()
	time.Sleep(2 * time.Second)
	return p
}

func TestALocalRunIsNeverReadAndSendsNoActivity(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, doubleThrice)
		p := w.settled()
		calls := p.calls()
		same(w, "result", result(w, start(p, Main, "a", 1)), 8)
		for op, n := range calls.all() {
			if op == "Head" || op == "Load" || (op == "Queues.Send" && n > 1) {
				w.Errorf("%s was called %d times", op, n)
			}
		}
		p.quiet()
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"a": history.Completed})
	})
}

func TestALentActivitySurvivesAKillAtAnyMoment(t *testing.T) {
	for _, after := range []time.Duration{200 * time.Millisecond, 700 * time.Millisecond, 1100 * time.Millisecond} { // in the first loan, in the second, and once that is stored
		t.Run(fmt.Sprint(after), func(t *testing.T) {
			onStepwise(t, func(w *world) {
				runs := w.slowDouble(600 * time.Millisecond)
				Main.Register(w.reg, doubleThrice)
				p := w.settled()
				start(p, Main, "a", 1)
				time.Sleep(after)
				p.kill()
				next := w.serve()
				same(w, "result", result(w, taskhub.Find(next.Hub, Main, "a")), 8)
				next.quiet()
				want := map[string]int{"1": 1, "2": 2, "4": 1}
				if after < 600*time.Millisecond {
					want["1"], want["2"] = 2, 1
				}
				same(w, "runs", runs.all(), want)
			})
		})
	}
}

func TestALongActivityIsStoredWithinASecondAndRunsOnce(t *testing.T) {
	onStepwise(t, func(w *world) {
		runs := w.slowDouble(10 * time.Second)
		Main.Register(w.reg, doubleOnce)
		p := w.settled()
		run := start(p, Main, "a", 1)
		time.Sleep(900 * time.Millisecond)
		same(w, "work items and all messages", []int{p.info().WorkItems, p.queued()}, []int{0, 1})
		time.Sleep(200 * time.Millisecond)
		same(w, "work items and all messages", []int{p.info().WorkItems, p.queued()}, []int{1, 1})
		same(w, "listing", p.list(tracking.Query{}), map[string]history.Status{"a": history.Running})
		same(w, "result", result(w, run), 2)
		same(w, "runs", runs.all(), map[string]int{"1": 1})
	})
}

func TestAnActivityThatHasBegunReportsItsOutcomeAfterACancelAndAKill(t *testing.T) {
	for name, others := range map[string]int{"alone": 0, "among too many to lend": 20} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(w *world) {
				Double.Register(w.reg, func(_ context.Context, n int) (int, error) {
					time.Sleep(700 * time.Millisecond)
					return 2 * n, nil
				})
				Main.Register(w.reg, fanOut)
				p, n := w.settled(), 1+others
				start(p, Main, "a", n)
				time.Sleep(100 * time.Millisecond)
				w.ok(p.Cancel(w.ctx(), "a", "", nil))
				time.Sleep(200 * time.Millisecond)
				p.kill()
				time.Sleep(time.Second)
				same(w, "result", result(w, taskhub.Find(w.serve().Hub, Main, "a")), n*(n-1))
			})
		})
	}
}

func TestALoanDoesNotKeepAFinishedActivityInItsQueue(t *testing.T) {
	onStepwise(t, func(w *world) {
		runs := w.slowDouble(1500 * time.Millisecond)
		Main.Register(w.reg, doubleThrice)
		p := w.settled()
		start(p, Main, "a", 1)
		time.Sleep(2 * time.Second)
		p.kill()
		result(w, taskhub.Find(w.serve().Hub, Main, "a"))
		same(w, "runs", runs.all(), map[string]int{"1": 1, "2": 2, "4": 1})
	})
}

// Another worker may have deleted the message that this one holds, and be relying on the copy.
func TestNotEvenADuplicateIsDeletedWhileAnActivityIsLent(t *testing.T) {
	onStepwise(t, func(w *world) {
		w.slowDouble(10 * time.Second)
		Main.Register(w.reg, doubleOnce)
		p, watcher := w.settled(), w.client()
		start(p, Main, "a", 1)
		var deletions atomic.Int64
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Queues.Delete" && deletions.Add(1) == 1 && watcher.info().WorkItems != 1 {
				w.Error("a message was deleted while the activity was in no queue")
			}
			return do()
		})
		for range 2 {
			w.ok(taskhub.Raise(w.ctx(), p.Hub, "a", Number, 1, &taskhub.RaiseOptions{Key: "same"}))
			time.Sleep(400 * time.Millisecond)
		}
		same(w, "whether the duplicate is deleted", deletions.Load() > 0, true)
	})
}

func TestAResultIsNeverLateForAnEndThatItHasMissed(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(_ *task.Context, n int) (int, error) { return n, nil })
		p := w.settled()
		atOnce := func() context.Context { return w.within(10 * time.Millisecond) }
		ended, purged := start(p, Main, "ended", 1), start(p, Main, "purged", 2)
		time.Sleep(10 * time.Millisecond)
		w.ok(p.Purge(w.ctx(), "purged", nil))
		joined, err := taskhub.Start(w.ctx(), p.Hub, Main, 3, &taskhub.StartOptions{ID: "ended", IfExists: taskhub.Join})
		w.ok(err)
		for _, run := range []*taskhub.Run[int]{ended, ended, joined} {
			n, err := run.Result(atOnce())
			w.ok(err)
			same(w, "result", n, 1)
		}
		_, err = purged.Result(atOnce())
		w.is(err, taskhub.ErrNotFound)
	})
}
