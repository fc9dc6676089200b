package test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestOpen(t *testing.T) {
	onEach(t, func(w *world) {
		open := func(o taskhub.Options) error {
			if o.Tracking == nil {
				o.Tracking = w.tracking
			}
			hub, err := taskhub.Open(w.ctx(), w.store, &o)
			if err != nil {
				return err
			}
			return hub.Close()
		}
		w.is(open(taskhub.Options{MustExist: true}), taskhub.ErrNoHub)
		w.is(open(taskhub.Options{Name: "my-hub", Partitions: 65, MaxPollInterval: -1}), taskhub.ErrInvalid, "my-hub", "65", "MaxPollInterval")
		w.ok(open(taskhub.Options{Partitions: 7}))
		w.is(open(taskhub.Options{Partitions: 4}), nil, "7 partitions", "the 4")
		same(w, "partitions", len(w.client().info().Partitions), 7)

		other := storagetest.Open(w.T, memory.New(), "other").Tracking
		if w.tracking != nil {
			w.tracking, other = nil, nil
		}
		w.is(open(taskhub.Options{Tracking: other}), nil, "custom tracking store")
	})
}

func TestWorkerLifeCycle(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.serve()
		again, err := p.StartWorker(w.ctx(), w.reg, nil)
		w.ok(err)
		same(w, "whether the running worker is returned", again == p.worker, true)
		_, err = p.StartWorker(w.ctx(), w.reg, &taskhub.WorkerOptions{ID: "\n", MaxActivities: -1, LeaseDuration: 1})
		w.is(err, taskhub.ErrInvalid, "worker ID", "MaxActivities", "lease")

		time.Sleep(time.Second)
		p.stop()
		p.stop()
		w.ok(p.worker.Wait())
		same(w, "owners after a stop", p.shares(), map[string]int{"": 4})
		same(w, "whether a stopped worker is returned", p.work().worker == again, false)

		w.ok(p.Close())
		w.ok(p.Close())
		w.ok(p.worker.Wait())
		_, err = p.StartWorker(w.ctx(), w.reg, nil)
		w.is(err, taskhub.ErrClosed)
		_, err = taskhub.Start(w.ctx(), p.Hub, Main, 0, nil)
		w.is(err, taskhub.ErrClosed)
	})
}

func TestDeletedHubStopsItsWorkersAndCanBeMadeAgain(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, doubleOnce)
		Child.Register(w.reg, waitOnce)
		old := w.serve()
		start(old, Child, "a", 0)
		w.ok(w.client().Delete(w.ctx(), nil))
		if w.tracking != nil {
			w.tracking = storagetest.Open(w.T, memory.New(), "fresh").Tracking
		}
		w.options.Partitions = 2
		p := w.serve()
		w.is(old.worker.Wait(), taskhub.ErrNoHub)
		same(w, "result", result(w, start(p, Main, "a", 2)), 4)
	})
}

func TestOneOfConcurrentStartsWins(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			_, err := Number.Wait(ctx).Await()
			return n, err
		})
		p := w.serve()
		clients := []*process{p, w.client(), w.client()}
		for _, policy := range []taskhub.IfExists{taskhub.Refuse, taskhub.Replace} {
			errs := make([]error, 12)
			var wg sync.WaitGroup
			for i := range errs {
				wg.Go(func() {
					_, errs[i] = taskhub.Start(w.Context(), clients[i%3].Hub, Main, i, &taskhub.StartOptions{ID: "a", IfExists: policy})
				})
			}
			wg.Wait()
			winner := slices.Index(errs, nil)
			for i, err := range errs {
				if i != winner {
					w.is(err, taskhub.ErrExists)
				}
			}
			// A refused start does the first no damage, even across a crash.
			p.kill()
			p = w.serve()
			clients[0] = p
			raise(p, "a", Number, 0)
			same(w, "input of the run", result(w, taskhub.Find(p.Hub, Main, "a")), winner)
		}
	})
}

func TestReusePolicies(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		again := func(o task.Orchestration[int, int], policy taskhub.IfExists) (*taskhub.Run[int], error) {
			return taskhub.Start(w.ctx(), p.Hub, o, 0, &taskhub.StartOptions{ID: "a", IfExists: policy})
		}
		first := start(p, Main, "a", 0)
		_, err := again(Main, taskhub.Replace)
		w.is(err, taskhub.ErrExists)
		_, err = again(Child, taskhub.Join)
		w.is(err, taskhub.ErrExists, "Main")
		_, err = again(Main, "overwrite")
		w.is(err, taskhub.ErrInvalid, "overwrite")
		_, err = taskhub.Find(p.Hub, Child, "a").Result(w.ctx())
		w.is(err, taskhub.ErrInvalid, "runs Main")
		joined, err := again(Main, taskhub.Join)
		w.ok(err)
		raise(p, "a", Number, 1)
		same(w, "results", []int{result(w, first), result(w, joined)}, []int{1, 1})

		_, err = again(Main, "")
		w.is(err, taskhub.ErrExists, "Completed")
		second, err := again(Main, taskhub.Replace)
		w.ok(err)
		raise(p, "a", Number, 2)
		same(w, "result", result(w, second), 2)
		_, err = first.Result(w.ctx())
		w.is(err, taskhub.ErrNotFound, "replaced")
	})
}

func TestRefusedStartLeavesTheFirstWholeThroughAKill(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		Child.Register(w.reg, doubleOnce)
		p := w.serve()
		start(p, Main, "a", 0)
		_, err := taskhub.Start(w.ctx(), p.Hub, Child, 1, &taskhub.StartOptions{ID: "a"})
		w.is(err, taskhub.ErrExists)
		p.kill()
		p = w.serve()
		raise(p, "a", Number, 7)
		same(w, "result", result(w, taskhub.Find(p.Hub, Main, "a")), 7)
		same(w, "starts", len(p.events("a", history.ExecutionStarted)), 1)
	})
}

func TestReusedIDSeesNothingOfTheOldRun(t *testing.T) {
	onEach(t, func(w *world) {
		Double.Register(w.reg, func(_ context.Context, n int) (int, error) {
			time.Sleep(time.Duration(n) * time.Second) // past the terminate, so that its result comes late
			return n, nil
		})
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			timer, call, event := ctx.Timer(time.Duration(n+1)*time.Second), Double.Call(ctx, n), Number.Wait(ctx)
			if first, _ := task.First(ctx, timer, call, event); first != call {
				return 0, errors.New("woken by something of an earlier run")
			}
			return call.Await()
		})
		p := w.serve()
		old := start(p, Main, "a", 5)
		time.Sleep(time.Second)
		w.ok(p.Terminate(w.ctx(), "a", "why not", nil))
		w.is(failure(w, old), task.ErrTerminated, "why not")
		same(w, "output", p.status("a").Output.Text(), "why not")
		run, err := taskhub.Start(w.ctx(), p.Hub, Main, 20, &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace})
		w.ok(err)
		same(w, "result", result(w, run), 20)
		same(w, "discards", w.discards("meant for another execution"), 2)
		same(w, "logged discards", w.logs.FilterMessage("message discarded").Len(), 2)
	})
}

func TestEmptyIDIsGenerated(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		id := start(p, Main, "", 0).ID()
		p.kill()
		p = w.serve()
		raise(p, id, Number, 1)
		result(w, taskhub.Find(p.Hub, Main, id))
		p.quiet()
		same(w, "instances", p.list(tracking.Query{}), map[string]history.Status{id: history.Completed})
		same(w, "length of the ID", len(id), 32)

		_, err := p.Status(w.ctx(), "", nil)
		for _, err := range []error{err, p.Purge(w.ctx(), "", nil), p.Terminate(w.ctx(), "", "", nil), taskhub.Raise(w.ctx(), p.Hub, "", Number, 0, nil)} {
			w.is(err, taskhub.ErrInvalid, "empty")
		}
	})
}

func TestStartLater(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p, at := w.serve(), time.Now().Add(30*time.Second)
		time.Sleep(time.Second)
		for _, id := range []string{"a", "b"} {
			_, err := taskhub.Start(w.ctx(), p.Hub, Main, 0, &taskhub.StartOptions{ID: id, At: at})
			w.ok(err)
			raise(p, id, Number, 1)
		}
		w.ok(p.Terminate(w.ctx(), "b", "", nil))
		time.Sleep(28 * time.Second)
		same(w, "statuses", p.list(tracking.Query{}), map[string]history.Status{"a": history.Pending, "b": history.Terminated})
		same(w, "result", result(w, taskhub.Find(p.Hub, Main, "a")), 1)
		same(w, "time of the first episode", p.events("a", history.OrchestratorStarted)[0].Time, at)
		same(w, "events recorded", len(p.events("a", history.EventRaised)), 1)
		p.quiet()
		same(w, "status of the terminated one", p.status("b").Status, history.Terminated)
	})
}

func TestRaise(t *testing.T) {
	onEach(t, func(w *world) {
		counter.Register(w.reg, count)
		p := w.serve()
		w.is(taskhub.Raise(w.ctx(), p.Hub, "a", Number, 0, nil), taskhub.ErrNotFound)
		run := start(w.client(), counter, "a", [2]int{0, 8})
		keyed := func(n int) {
			w.ok(taskhub.Raise(w.ctx(), p.Hub, "a", Number, n, &taskhub.RaiseOptions{Key: fmt.Sprint(n)}))
		}
		for n := range 7 {
			keyed(n)
			keyed(n)
			time.Sleep(time.Second)
			keyed(0) // also after continue-as-new
			w.ok(taskhub.Raise(w.ctx(), p.Hub, "a", task.Event[int]("NUMBER"), n, &taskhub.RaiseOptions{Key: fmt.Sprint(n)}))
		}
		p.kill()
		p = w.serve()
		keyed(1)
		keyed(7)
		same(w, "result", result(w, run), 8)
		w.is(taskhub.Raise(w.ctx(), p.Hub, "a", Number, 0, nil), taskhub.ErrFinished)
		w.is(p.Terminate(w.ctx(), "a", "", nil), taskhub.ErrFinished)
	})
}

func TestNoStepFollowsATerminateOnSQLite(t *testing.T) {
	backEnds[0].run(t, func(w *world) {
		release, runs := make(chan struct{}), w.slowDouble(0)
		Echo.Register(w.reg, func(context.Context, string) (string, error) { <-release; return "", nil })
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			_, _ = Echo.Call(ctx, "").Await()
			return doubleOnce(ctx, n)
		})
		w.serve()
		client := w.client()
		run := start(client, Main, "a", 1)
		time.Sleep(5*time.Second + time.Millisecond) // just after a poll
		w.ok(client.Terminate(w.ctx(), "a", "", nil))
		close(release)
		w.is(failure(w, run), task.ErrTerminated)
		client.quiet()
		same(w, "later activities", runs.all(), nil)
	})
}

// Each run has a clock of its own, and the second's is behind the first's.
func TestStartedInstanceIgnoresItsStartTime(t *testing.T) {
	file := newFile(t)
	b := backEnd{make: func(*testing.T) (taskhub.Storage, tracking.Store) { return file, nil }}
	b.run(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		_, err := taskhub.Start(w.ctx(), p.Hub, Main, 0, &taskhub.StartOptions{ID: "a", At: time.Now().Add(10 * time.Second)})
		w.ok(err)
		p.quiet()
	})
	b.run(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		raise(p, "a", Number, 1)
		same(w, "result", result(w, taskhub.Find(p.Hub, Main, "a")), 1)
	})
}

func TestTerminateAndPurgeNeedNoWorker(t *testing.T) {
	onEach(t, func(w *world) {
		runs := w.basics()
		Main.Register(w.reg, doubleOnce)
		p := w.client()
		start(p, Main, "a", 1)
		w.is(p.Purge(w.ctx(), "a", nil), taskhub.ErrLive)
		w.ok(p.Terminate(w.ctx(), "a", "", nil))
		same(w, "statuses", p.list(tracking.Query{}), map[string]history.Status{"a": history.Terminated})
		w.ok(p.Purge(w.ctx(), "a", nil))
		w.is(p.Purge(w.ctx(), "a", nil), taskhub.ErrNotFound)
		w.serve().empty("a")
		same(w, "activity runs", runs.all(), nil)
	})
}

func TestWaitingIsBoundedByItsContextAndByClose(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.client()
		run := start(p, Main, "a", 0)
		_, err := run.Result(w.within(time.Second))
		w.is(err, context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { _ = p.Close() })
		_, err = run.Result(w.ctx())
		w.is(err, taskhub.ErrClosed)
	})
}

func TestListFiltersAndResumes(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, doubleOnce)
		Child.Register(w.reg, waitOnce)
		p, began := w.serve(), time.Now()
		for i := range 10 {
			_, err := taskhub.Start(w.ctx(), p.Hub, []task.Orchestration[int, int]{Main, Child}[i%2], i,
				&taskhub.StartOptions{ID: fmt.Sprint("ab"[i/5:][:1], i), Tags: map[string]string{"third": fmt.Sprint(i % 3)}})
			w.ok(err)
			time.Sleep(time.Second)
		}
		for want, q := range map[string]tracking.Query{
			"[a1 a3 b5 b7 b9]": {Statuses: []history.Status{history.Running}},
			"[b6 b8]":          {Name: "Main", IDPrefix: "b"},
			"[a0 a3 b6 b9]":    {Tags: map[string]string{"third": "0"}},
			"[a2 a3 a4]":       {Since: began.Add(1500 * time.Millisecond), Until: began.Add(4500 * time.Millisecond)},
		} {
			same(w, fmt.Sprintf("%+v", q), fmt.Sprint(slices.Sorted(maps.Keys(p.list(q)))), want)
		}

		page, err := p.ListPage(w.ctx(), tracking.Query{}, &taskhub.ListOptions{PageSize: 4})
		w.ok(err)
		inputs := map[string]bool{}
		for in, err := range w.client().List(w.ctx(), tracking.Query{}, &taskhub.ListOptions{Token: page.Next, PageSize: 4}) {
			w.ok(err)
			page.Instances = append(page.Instances, in)
		}
		for _, in := range page.Instances {
			inputs[in.Input.Text()] = true
		}
		same(w, "instances and distinct inputs", []int{len(page.Instances), len(inputs)}, []int{10, 10})
		_, err = p.ListPage(w.ctx(), tracking.Query{}, &taskhub.ListOptions{Token: "?"})
		w.is(err, taskhub.ErrInvalid, "token")
		_, err = p.ListPage(w.ctx(), tracking.Query{Statuses: []history.Status{"Done"}}, nil)
		w.is(err, taskhub.ErrInvalid, "Done")
	})
}

func TestBulkPurgeResumesCountsAndSparesTheLive(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(*task.Context, int) (int, error) { return 0, nil })
		Child.Register(w.reg, waitOnce)
		total, p := w.count(20_000), w.serve()
		startMany(p, Main, "done", total)
		startMany(p, Child, "live", 20)
		p.quiet()
		_, err := p.PurgeAll(w.ctx(), tracking.Query{Statuses: []history.Status{history.Running}}, nil)
		w.is(err, taskhub.ErrInvalid, "Running")
		n, err := p.PurgeAll(w.ctx(), tracking.Query{}, &taskhub.PurgeAllOptions{DryRun: true})
		w.ok(err)
		same(w, "dry run", n, total)

		ctx, interrupt := context.WithCancel(w.ctx())
		defer interrupt()
		reported := 0
		first, err := p.PurgeAll(ctx, tracking.Query{}, &taskhub.PurgeAllOptions{OnPurged: func(string) {
			reported++
			if reported == total/3 {
				interrupt()
			} else if reported <= 10 {
				raise(p, fmt.Sprint("live", reported), task.Event[int]("Ignored"), 0)
			}
		}})
		w.is(err, context.Canceled)
		same(w, "instances left", len(p.list(tracking.Query{})), total-first+20)
		second, err := p.PurgeAll(w.ctx(), tracking.Query{}, nil)
		w.ok(err)
		same(w, "purged in all", first+second, total)
		same(w, "live instances", len(p.list(tracking.Query{Statuses: []history.Status{history.Running}})), 20)
	})
}

// startMany starts instances side by side, each with its number as its input and the end of its ID.
func startMany(p *process, o task.Orchestration[int, int], prefix string, n int) {
	p.w.Helper()
	ctx, errs := p.w.ctx(), make([]error, 64)
	var wg sync.WaitGroup
	for lane := range errs {
		wg.Go(func() {
			for i := lane; i < n && errs[lane] == nil; i += len(errs) {
				_, errs[lane] = taskhub.Start(ctx, p.Hub, o, i, &taskhub.StartOptions{ID: fmt.Sprint(prefix, i)})
			}
		})
	}
	wg.Wait()
	p.w.ok(errors.Join(errs...))
}

func TestListingFollowsALiveInstance(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			for {
				if n, _ := Number.Wait(ctx).Await(); n > 0 {
					w.ok(task.SetCustomStatus(ctx, n))
				}
			}
		})
		p := w.serve()
		start(p, Main, "a", 0)
		for _, n := range []int{1, 2, 0, 0, 0, 0, 0, 0, 0, 3} {
			raise(p, "a", Number, n)
			time.Sleep(time.Second)
			for listed, err := range p.List(w.ctx(), tracking.Query{}, nil) {
				w.ok(err)
				in := p.status("a")
				if lag := in.UpdatedAt.Sub(listed.UpdatedAt); lag >= 0 && lag < 5*time.Second {
					listed.UpdatedAt = in.UpdatedAt
				}
				same(w, "listed instance", listed, in)
			}
		}
	})
}
