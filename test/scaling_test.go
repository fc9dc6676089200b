package test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

var managers = []taskhub.PartitionManager{taskhub.TableManager, taskhub.BlobManager, taskhub.LegacyBlobManager}

// manage gives the workers started from now on a manager, and a lease that the store allows it.
func (w *world) manage(m taskhub.PartitionManager) (lease time.Duration) {
	w.worker.PartitionManager, lease = m, 4*time.Second
	if w.azure() && m != taskhub.TableManager {
		lease = 15 * time.Second
	}
	w.worker.LeaseDuration = lease
	return lease
}

func TestWorkersShareAndTakeOver(t *testing.T) {
	t.Parallel()
	for _, m := range managers {
		t.Run(string(m), func(t *testing.T) {
			onEach(t, func(w *world) {
				lease := w.manage(m)
				w.options.Partitions = 13
				Main.Register(w.reg, waitOnce)
				a := w.serve()
				time.Sleep(10 * time.Millisecond)
				same(w, "shares of a lone worker", a.shares(), map[string]int{a.worker.ID(): 13})
				const n = 26
				startMany(a, Main, "", n)
				b, c := w.serve(), w.serve()
				time.Sleep(5 * lease)
				same(w, "shares", slices.Sorted(maps.Values(a.shares())), []int{4, 4, 5})

				b.kill()
				c.stop()
				for i := range n {
					raise(a, fmt.Sprint(i), Number, i)
				}
				w.patience = lease * 5 / 4
				a.quiet()
				for i := range n {
					same(w, "result", result(w, taskhub.Find(a.Hub, Main, fmt.Sprint(i))), i)
				}
			})
		})
	}
}

func TestAnotherManagerIsRefusedWhileOneIsLive(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, doubleOnce)
		client := w.client()
		for i, live := range managers {
			w.manage(live)
			p := w.serve()
			same(w, "result", result(w, start(p, Main, "", i)), 2*i)
			same(w, "live manager", client.info().PartitionManager, live)
			for _, other := range managers {
				if other != live {
					_, err := client.StartWorker(w.ctx(), w.reg, &taskhub.WorkerOptions{PartitionManager: other})
					w.is(err, nil, p.worker.ID(), fmt.Sprintf("uses %s, not %s", live, other))
				}
			}
			p.stop()
		}
		_, err := client.StartWorker(w.ctx(), w.reg, &taskhub.WorkerOptions{PartitionManager: "safe"})
		w.is(err, taskhub.ErrInvalid, "table, blob or legacy-blob")
		if w.azure() {
			_, err = client.StartWorker(w.ctx(), w.reg, &taskhub.WorkerOptions{PartitionManager: taskhub.BlobManager, LeaseDuration: 5 * time.Second})
			w.is(err, taskhub.ErrInvalid, "15s to 1m")
		}
	})
}

func TestDeletingTheHubEndsWorkersOfEveryManager(t *testing.T) {
	t.Parallel()
	for _, m := range managers {
		t.Run(string(m), func(t *testing.T) {
			onEach(t, func(w *world) {
				w.manage(m)
				Main.Register(w.reg, waitOnce)
				holder := w.serve()
				time.Sleep(time.Second)
				w.worker.App = "green"
				standby := w.serve()
				w.ok(w.client().Delete(w.ctx(), nil))
				w.is(holder.worker.Wait(), taskhub.ErrNoHub)
				w.is(standby.worker.Wait(), taskhub.ErrNoHub)
				if w.azure() {
					same(w, "containers", w.account.Resources("blob"), nil)
				}
			})
		})
	}
}

func TestWorkerWithOnlyActivitiesHoldsNoPartitions(t *testing.T) {
	onEach(t, func(w *world) {
		runs, activities := w.basics(), w.reg
		helper := w.serve()
		run := start(helper, Main, "a", 21)
		time.Sleep(10 * time.Second)
		info := helper.info()
		same(w, "owners", helper.shares(), map[string]int{"": 4})
		same(w, "app", info.App, "")
		same(w, "backlog of the instance's partition", info.Partitions[0].Backlog, 1)

		w.reg = task.NewRegistry()
		Main.Register(w.reg, doubleOnce)
		owner := w.serve()
		same(w, "result", result(w, run), 42)
		same(w, "runs", runs.all(), map[string]int{"21": 1})
		same(w, "owners", helper.shares(), map[string]int{owner.worker.ID(): 4})

		Main.Register(activities, doubleOnce)
		w.until("it takes its share", func() bool { return helper.shares()[helper.worker.ID()] == 2 })
	})
}

func TestHandoverReturnsBufferedMessagesAtOnce(t *testing.T) {
	onEach(t, func(w *world) {
		w.options.Partitions, w.worker.MaxOrchestrations, w.worker.LockDuration = 1, 1, time.Hour
		Main.Register(w.reg, func(_ *task.Context, n int) (int, error) { return n, nil })
		client := w.client()
		startMany(client, Main, "", 20)
		slow := w.client().intercept(func(c faulty.Call, do func() error) error {
			if isEpisode(c) {
				time.Sleep(300 * time.Millisecond)
			}
			return do()
		}).work()
		time.Sleep(time.Second)
		w.serve()
		same(w, "backlog while all is in the buffer", client.info().Partitions[0].Backlog, 0)
		w.patience = 2 * time.Second
		slow.stop()
		client.quiet()
		same(w, "result", result(w, taskhub.Find(client.Hub, Main, "19")), 19)
	})
}

// steps doubles n three times, with a timer of a second after each, and returns 8n.
func steps(ctx *task.Context, n int) (_ int, err error) {
	for i := 0; i < 3 && err == nil; i++ {
		before := ctx.Now()
		n, err = Double.Call(ctx, n).Await()
		if err == nil {
			err = ctx.Sleep(time.Second)
		}
		if err == nil && ctx.Now().Sub(before) < time.Second {
			err = fmt.Errorf("the time went from %v to %v", before, ctx.Now())
		}
	}
	return n, err
}

// finished checks the results and histories of instances of steps, which are named by their inputs.
func (p *process) finished(n int) {
	p.w.Helper()
	for i := range n {
		id := fmt.Sprint(i)
		same(p.w, "result", result(p.w, taskhub.Find(p.Hub, Main, id)), 8*i)
		kinds := map[history.Kind]int{}
		for e, err := range p.History(p.w.ctx(), id, nil) {
			p.w.ok(err)
			kinds[e.Kind]++
		}
		same(p.w, "starts, calls, results, timers and ends of "+id, []int{
			kinds[history.ExecutionStarted], kinds[history.TaskScheduled], kinds[history.TaskCompleted], kinds[history.TimerFired], kinds[history.ExecutionCompleted],
		}, []int{1, 3, 3, 3, 1})
	}
}

func TestSwapAwayAndBackLosesNothing(t *testing.T) {
	onEachQuick(t, func(w *world) {
		runs := w.slowDouble(2 * time.Second)
		Main.Register(w.reg, steps)
		apps := map[string]*process{}
		for _, app := range []string{"blue", "green"} {
			w.worker.App, w.worker.ID = app, app+"-1"
			apps[app] = w.serve()
			time.Sleep(time.Second)
		}
		client := w.client()
		same(w, "owners", client.shares(), map[string]int{"blue-1": 4})
		const n = 8
		startMany(client, Main, "", n)
		for _, app := range []string{"green", "blue"} {
			time.Sleep(time.Second)
			w.ok(client.Swap(w.ctx(), app, nil))
			same(w, "owners", client.shares(), map[string]int{app + "-1": 4})
			same(w, "app", client.info().App, app)
		}
		client.finished(n)
		same(w, "runs of one call", runs.all()["7"], 1)

		w.is(client.Swap(w.within(time.Second), "red", nil), context.DeadlineExceeded)
		same(w, "the wish of a swap that was called off", client.info().NextApp, "")
		w.is(client.Swap(w.ctx(), "", nil), taskhub.ErrInvalid)
		apps["blue"].kill()
		same(w, "result after the holder has died", result(w, start(client, Main, "late", 1)), 8)
		same(w, "app", client.info().App, "green")
	})
}

func TestClocksApartCostNoCorrectness(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.slowDouble(time.Second)
		Main.Register(w.reg, steps)
		skewed := func(skew time.Duration) *process {
			w.wrap = altered(func(hub *storage.Hub) { hub.Skew = skew })
			return w.client()
		}
		const n = 12
		client, behind := skewed(30*time.Second), skewed(0).work()
		startMany(client, Main, "", n/2)
		time.Sleep(500 * time.Millisecond)
		ahead := skewed(30 * time.Second).work() // it takes the live leases for dead ones
		for i := n / 2; i < n; i++ {
			start(behind, Main, fmt.Sprint(i), i)
		}
		time.Sleep(3 * time.Second)
		ahead.kill()
		client.finished(n)
		client.quiet()
	})
}
