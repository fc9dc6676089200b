package test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestOutageDuringRecoveryStrandsNothing(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.slowDouble(time.Second)
		Main.Register(w.reg, doubleOnce)
		a := w.serve()
		startMany(a, Main, "", 250)
		time.Sleep(500 * time.Millisecond)
		a.kill()

		// The outage begins when the successor first loads an instance.
		var began atomic.Pointer[time.Time]
		w.client().intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" {
				began.CompareAndSwap(nil, new(time.Now()))
			}
			if at := began.Load(); at != nil && time.Since(*at) < 2*time.Second {
				return errInjected
			}
			return do()
		}).work()
		client := w.client()
		for i := range 250 {
			same(w, "result", result(w, taskhub.Find(client.Hub, Main, fmt.Sprint(i))), 2*i)
		}
		same(w, "whether there was an outage", began.Load() != nil, true)
	})
}

// freezeAt holds up every storage call of a process, from the first that matches, until thaw is called.
func (p *process) freezeAt(match func(faulty.Call) bool) (frozen func() bool, thaw func()) {
	var stopped atomic.Bool
	thawed := make(chan struct{})
	p.intercept(func(c faulty.Call, do func() error) error {
		if stopped.Load() || match(c) {
			stopped.Store(true)
			<-thawed
		}
		return do()
	})
	thaw = sync.OnceFunc(func() { close(thawed) })
	p.w.Cleanup(thaw)
	return stopped.Load, thaw
}

func isEpisode(c faulty.Call) bool { return c.Change != nil && len(c.Change.Events) > 0 }

func TestThawedWorkerCommitsAndSendsNothingStale(t *testing.T) {
	onEach(t, func(w *world) {
		var runs tally
		n := w.count(1000)
		// Each worker's code marks its activities, which replay does not check.
		deploy := func(mark string) {
			w.reg = task.NewRegistry()
			Echo.Register(w.reg, func(_ context.Context, s string) (string, error) { runs.add(s); return s, nil })
			Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
				calls := make([]*task.Future[string], n)
				for i := range calls {
					calls[i] = Echo.Call(ctx, mark)
				}
				results, err := task.All(calls...)
				if err == nil {
					_, err = Number.Wait(ctx).Await()
				}
				return len(results), err
			})
		}
		client, a := w.client(), w.client()
		run := start(client, Main, "a", n)
		frozen, thaw := a.freezeAt(isEpisode)
		deploy("a")
		a.work()
		w.until("the first worker is frozen in its checkpoint", frozen)
		deploy("b")
		w.serve()
		w.until("the second has taken over", func() bool { return runs.all()["b"] == n })
		thaw()
		time.Sleep(10 * time.Second)
		raise(client, "a", Number, 0)

		same(w, "result", result(w, run), n)
		client.quiet()
		same(w, "activity runs", runs.all(), map[string]int{"b": n})
		same(w, "steps and results", []int{len(client.events("a", history.TaskScheduled)), len(client.events("a", history.TaskCompleted))}, []int{n, n})
	})
}

func TestEventInTheHandsOfTwoWorkersCountsOnce(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.Partitions, w.worker.CacheSize = 1, -1
		Main.Register(w.reg, twoDigits)
		client, a := w.client(), w.serve()
		run := start(client, Main, "a", 0)
		client.quiet()
		// The first worker gets the event but reads the history only after the second has consumed it.
		var once sync.Once
		consumed := make(chan struct{})
		a.intercept(func(c faulty.Call, do func() error) error {
			switch c.Op {
			case "Load":
				once.Do(func() { <-consumed })
			case "Queues.Update":
				return errInjected // on Azure nobody else gets a message while its lock is renewed
			}
			return do()
		})
		raise(client, "a", Number, 1)
		time.Sleep(time.Second)
		b := w.serve()
		// The lease is not what makes it safe: take it away without telling the holder.
		leases := w.raw().Leases
		w.until("the second worker has consumed it", func() bool {
			if all, err := leases.List(w.ctx()); err == nil && all[0].Owner == a.worker.ID() {
				all[0].Owner, all[0].NextOwner = "", b.worker.ID()
				_ = leases.Swap(w.ctx(), all[0])
			}
			return len(client.events("a", history.EventRaised)) == 1
		})
		close(consumed)
		time.Sleep(10 * time.Second)
		raise(client, "a", Number, 2)
		same(w, "result", result(w, run), 12)
	})
}

func TestLongActivityOutlivesItsLock(t *testing.T) {
	onEach(t, func(w *world) {
		w.worker.LockDuration = 2 * time.Second
		type began struct {
			on  *process
			key string
		}
		starts := make(chan began, 10)
		for range 2 {
			p := w.client()
			w.reg = task.NewRegistry()
			Main.Register(w.reg, doubleOnce)
			Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
				starts <- began{p, task.Info(ctx).Key}
				return 2 * n, sleep(ctx, 10*time.Second)
			})
			p.work()
		}
		client := w.client()
		same(w, "result", result(w, start(client, Main, "a", 1)), 2)
		same(w, "runs", len(starts), 1)
		<-starts

		run := start(client, Main, "b", 2)
		first := <-starts
		time.Sleep(5 * time.Second)
		died := time.Now()
		first.on.kill()
		same(w, "key on redelivery", (<-starts).key, first.key)
		if gap := time.Since(died); gap > 2500*time.Millisecond {
			w.Errorf("it restarted after %v", gap)
		}
		same(w, "result", result(w, run), 4)
	})
}

func TestStopDrains(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.slowDouble(20 * time.Second)
		Main.Register(w.reg, fanOut)
		w.worker.MaxActivities = 2
		a := w.serve()
		run := start(a, Main, "a", 4)
		time.Sleep(time.Second)
		a.stop()
		same(w, "activities begun", len(runs.all()), 2)
		w.serve()
		same(w, "result", result(w, run), 12)
		same(w, "runs", runs.all(), map[string]int{"0": 1, "1": 1, "2": 1, "3": 1})
	})
}

func TestStopKeepsItsDeadlineAndIsNoFailure(t *testing.T) {
	onEach(t, func(w *world) {
		const stops = 10 // more than it takes to make a dead letter of a crash
		var runs tally
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			if runs.add(fmt.Sprint(n)) > stops {
				return 2 * n, nil
			}
			if n == 0 {
				ctx = w.Context() // it ignores the worker's
			}
			<-ctx.Done()
			return 0, ctx.Err()
		})
		Main.Register(w.reg, fanOut)
		client := w.client()
		run := start(client, Main, "a", 2)
		for round := 1; round <= stops; round++ {
			p := w.serve()
			w.until("both are running", func() bool { return runs.all()["0"] == round && runs.all()["1"] == round })
			began := time.Now()
			w.is(p.worker.Stop(w.within(time.Second)), context.DeadlineExceeded)
			if took := time.Since(began); took > 1300*time.Millisecond {
				w.Errorf("the stop took %v", took)
			}
			same(w, "owners", client.shares(), map[string]int{"": 4})
		}
		w.patience = time.Second
		w.serve()
		same(w, "result", result(w, run), 2)
		same(w, "failures", client.events("a", history.TaskFailed), nil)
	})
}

func TestManyStopsUnderOneActivityDoNotConvictIt(t *testing.T) {
	onEachQuick(t, func(w *world) {
		runs := w.slowDouble(time.Minute)
		Main.Register(w.reg, doubleOnce)
		client := w.client()
		run := start(client, Main, "a", 1)
		for n := range 2 * (queue.SuspectAfter + queue.MaxCrashes) {
			p := w.serve()
			w.until("it runs again", func() bool { return runs.all()["1"] > n })
			w.is(p.worker.Stop(w.within(time.Second)), context.DeadlineExceeded)
		}
		w.serve()
		same(w, "result", result(w, run), 2)
	})
}

func TestStopKeepsResultsThatWereOnlyInMemory(t *testing.T) {
	onEach(t, func(w *world) {
		w.worker.CacheSize = -1
		runs := w.slowDouble(time.Second)
		Main.Register(w.reg, fanOut)
		p := w.serve()
		run := start(p, Main, "a", 3)
		time.Sleep(500 * time.Millisecond)
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" { // the turn that would record them outlasts the worker
				_ = sleep(w.Context(), time.Hour)
				return errInjected
			}
			return do()
		})
		time.Sleep(time.Second)
		w.is(p.worker.Stop(w.within(time.Second)), context.DeadlineExceeded)
		p.hook.Store(nil)
		w.serve()
		same(w, "result", result(w, run), 6)
		p.quiet()
		same(w, "runs", runs.all(), map[string]int{"0": 1, "1": 1, "2": 1})
	})
}

func TestWorkerThatCannotRenewStopsReading(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		run := start(p, Main, "a", 0)
		p.quiet()
		var healed atomic.Bool
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Leases.Swap" && !healed.Load() {
				return errInjected
			}
			return do()
		})
		w.until("its leases have ended", func() bool { return p.shares()[""] == 4 })
		raise(p, "a", Number, 1)
		time.Sleep(10 * time.Second)
		same(w, "status", p.status("a").Status, history.Running)
		healed.Store(true)
		same(w, "result", result(w, run), 1)
	})
}

func TestIdleHubKeepsItsBudgetAndStartsAtOnce(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		w.options.MaxPollInterval = 250 * time.Millisecond
		Main.Register(w.reg, doubleOnce)
		p := w.serve()
		time.Sleep(5 * time.Second)
		var calls tally
		p.intercept(func(c faulty.Call, do func() error) error {
			calls.add(c.Op)
			return do()
		})
		minutes := scale(10)
		if w.azure() {
			minutes = 1 // its own budget is tested in its package
		}
		time.Sleep(time.Duration(minutes) * time.Minute)
		// The budget in the docs, per second.
		budget := map[string]int{"Queues.Receive": 20, "Leases.List": 1, "Leases.Swap": 1, "TimedLeases.Renew": 1, "Board.Read": 1}
		for op, n := range calls.all() {
			if n > budget[op]*(60*minutes+1) {
				w.Errorf("%d calls of %s in %d minutes", n, op, minutes)
			}
		}
		began := time.Now()
		same(w, "result", result(w, start(p, Main, "a", 1)), 2)
		same(w, "time spent waiting for anything", time.Since(began), 0)
	})
}
