package taskhub_test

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
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestOpen(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		open := func(o taskhub.Options) error {
			if o.Tracking == nil {
				o.Tracking = w.Tracking
			}
			hub, err := taskhub.Open(w.Ctx(), w.Store, &o)
			if err != nil {
				return err
			}
			return hub.Close()
		}
		w.ErrorIs(open(taskhub.Options{MustExist: true}), taskhub.ErrNoHub)
		invalid := taskhub.Options{Name: "my-hub", Partitions: 65, MaxPollInterval: -1}
		w.ErrorIs(open(invalid), taskhub.ErrInvalid, "my-hub", "65", "MaxPollInterval")
		w.OK(open(taskhub.Options{Partitions: 7}))
		w.ErrorIs(open(taskhub.Options{Partitions: 4}), nil, "7 partitions", "the 4")
		world.Same(w, "partitions", len(w.Client().HubInfo().Partitions), 7)

		other := storagetest.Open(w.T, memory.New(), "other").Tracking
		if w.Tracking != nil {
			w.Tracking, other = nil, nil
		}
		w.ErrorIs(open(taskhub.Options{Tracking: other}), nil, "custom tracking store")
	})
}

func TestWorkerLifeCycle(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Serve()
		again, err := p.StartWorker(w.Ctx(), w.Registry, nil)
		w.OK(err)
		world.Same(w, "whether the running worker is returned", again == p.Worker, true)
		_, err = p.StartWorker(w.Ctx(), w.Registry, &taskhub.WorkerOptions{
			ID:            "\n",
			MaxActivities: -1,
			LeaseDuration: 1,
		})
		w.ErrorIs(err, taskhub.ErrInvalid, "worker ID", "MaxActivities", "lease")

		time.Sleep(time.Second)
		p.Stop()
		p.Stop()
		w.OK(p.Worker.Wait())
		world.Same(w, "owners after a stop", p.PartitionsByOwner(), map[string]int{"": 4})
		world.Same(w, "whether a stopped worker is returned", p.Work().Worker == again, false)

		w.OK(p.Close())
		w.OK(p.Close())
		w.OK(p.Worker.Wait())
		_, err = p.StartWorker(w.Ctx(), w.Registry, nil)
		w.ErrorIs(err, taskhub.ErrClosed)
		_, err = taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, nil)
		w.ErrorIs(err, taskhub.ErrClosed)
	})
}

func TestDeletedHubStopsItsWorkersAndCanBeMadeAgain(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		world.Child.Register(w.Registry, world.WaitOnce)
		old := w.Serve()
		world.Start(old, world.Child, "a", 0)
		w.OK(w.Client().Delete(w.Ctx(), nil))
		if w.Tracking != nil {
			w.Tracking = storagetest.Open(w.T, memory.New(), "fresh").Tracking
		}
		w.Options.Partitions = 2
		p := w.Serve()
		w.ErrorIs(old.Worker.Wait(), taskhub.ErrNoHub)
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 2)), 4)
	})
}

func TestOneOfConcurrentStartsWins(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			_, err := world.Number.Wait(ctx).Await()
			return n, err
		})
		p := w.Serve()
		clients := []*world.Process{p, w.Client(), w.Client()}
		for _, policy := range []taskhub.IfExists{taskhub.Refuse, taskhub.Replace} {
			errs := make([]error, 12)
			var wg sync.WaitGroup
			for i := range errs {
				wg.Go(func() {
					_, errs[i] = taskhub.Start(w.Context(), clients[i%3].Hub, world.Main, i, &taskhub.StartOptions{
						ID:       "a",
						IfExists: policy,
					})
				})
			}
			wg.Wait()
			winner := slices.Index(errs, nil)
			for i, err := range errs {
				if i != winner {
					w.ErrorIs(err, taskhub.ErrExists)
				}
			}
			// A refused start does the first no damage, even across a crash.
			p.Kill()
			p = w.Serve()
			clients[0] = p
			world.Raise(p, "a", world.Number, 0)
			world.Same(w, "input of the run", world.Result(w, taskhub.Find(p.Hub, world.Main, "a")), winner)
		}
	})
}

func TestReusePolicies(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		again := func(o task.Orchestration[int, int], policy taskhub.IfExists) (*taskhub.Run[int], error) {
			return taskhub.Start(w.Ctx(), p.Hub, o, 0, &taskhub.StartOptions{ID: "a", IfExists: policy})
		}
		first := world.Start(p, world.Main, "a", 0)
		_, err := again(world.Main, taskhub.Replace)
		w.ErrorIs(err, taskhub.ErrExists)
		_, err = again(world.Child, taskhub.Join)
		w.ErrorIs(err, taskhub.ErrExists, "Main")
		_, err = again(world.Main, "overwrite")
		w.ErrorIs(err, taskhub.ErrInvalid, "overwrite")
		_, err = taskhub.Find(p.Hub, world.Child, "a").Result(w.Ctx())
		w.ErrorIs(err, taskhub.ErrInvalid, "runs Main")
		joined, err := again(world.Main, taskhub.Join)
		w.OK(err)
		world.Raise(p, "a", world.Number, 1)
		world.Same(w, "results", []int{world.Result(w, first), world.Result(w, joined)}, []int{1, 1})

		_, err = again(world.Main, "")
		w.ErrorIs(err, taskhub.ErrExists, "Completed")
		second, err := again(world.Main, taskhub.Replace)
		w.OK(err)
		world.Raise(p, "a", world.Number, 2)
		world.Same(w, "result", world.Result(w, second), 2)
		_, err = first.Result(w.Ctx())
		w.ErrorIs(err, taskhub.ErrNotFound, "replaced")
	})
}

func TestRefusedStartLeavesTheFirstWholeThroughAKill(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		world.Child.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Child, 1, &taskhub.StartOptions{ID: "a"})
		w.ErrorIs(err, taskhub.ErrExists)
		p.Kill()
		p = w.Serve()
		world.Raise(p, "a", world.Number, 7)
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Main, "a")), 7)
		world.Same(w, "starts", len(p.Events("a", history.ExecutionStarted)), 1)
	})
}

func TestReusedIDSeesNothingOfTheOldRun(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Double.Register(w.Registry, func(_ context.Context, n int) (int, error) {
			time.Sleep(time.Duration(n) * time.Second) // past the terminate, so that its result comes late
			return n, nil
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			timer := ctx.Timer(time.Duration(n+1) * time.Second)
			call := world.Double.Call(ctx, n)
			event := world.Number.Wait(ctx)
			if first, _ := task.First(ctx, timer, call, event); first != call {
				return 0, errors.New("woken by something of an earlier run")
			}
			return call.Await()
		})
		p := w.Serve()
		old := world.Start(p, world.Main, "a", 5)
		// For its first second the activity may be only in the outbox, and a terminate would then send a copy of it.
		time.Sleep(1500 * time.Millisecond)
		w.OK(p.Terminate(w.Ctx(), "a", "why not", nil))
		w.ErrorIs(world.Failure(w, old), task.ErrTerminated, "why not")
		world.Same(w, "output", p.StatusOf("a").Output.Text(), "why not")
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 20, &taskhub.StartOptions{
			ID:       "a",
			IfExists: taskhub.Replace,
		})
		w.OK(err)
		world.Same(w, "result", world.Result(w, run), 20)
		world.Same(w, "logged discards", w.CountLogs("message discarded"), 2)
		world.Same(w, "discards", w.Discards("meant for another execution"), 2)
	})
}

func TestEmptyIDIsGenerated(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		id := world.Start(p, world.Main, "", 0).ID()
		p.Kill()
		p = w.Serve()
		world.Raise(p, id, world.Number, 1)
		world.Result(w, taskhub.Find(p.Hub, world.Main, id))
		p.UntilQuiet()
		world.Same(w, "instances", p.Statuses(tracking.Query{}), map[string]history.Status{id: history.Completed})
		world.Same(w, "length of the ID", len(id), 32)

		_, err := p.Status(w.Ctx(), "", nil)
		for _, err := range []error{
			err,
			p.Purge(w.Ctx(), "", nil),
			p.Terminate(w.Ctx(), "", "", nil),
			taskhub.Raise(w.Ctx(), p.Hub, "", world.Number, 0, nil),
		} {
			w.ErrorIs(err, taskhub.ErrInvalid, "empty")
		}
	})
}

func TestStartLater(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p, at := w.Serve(), time.Now().Add(30*time.Second)
		time.Sleep(time.Second)
		for _, id := range []string{"a", "b"} {
			_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{ID: id, At: at})
			w.OK(err)
			world.Raise(p, id, world.Number, 1)
		}
		w.OK(p.Terminate(w.Ctx(), "b", "", nil))
		time.Sleep(28 * time.Second)
		world.Same(w, "statuses",
			p.Statuses(tracking.Query{}),
			map[string]history.Status{"a": history.Pending, "b": history.Terminated})
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Main, "a")), 1)
		world.Same(w, "time of the first episode", p.Events("a", history.OrchestratorStarted)[0].Time, at)
		world.Same(w, "events recorded", len(p.Events("a", history.EventRaised)), 1)
		p.UntilQuiet()
		world.Same(w, "status of the terminated one", p.StatusOf("b").Status, history.Terminated)
	})
}

func TestRaise(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.InOrder.Register(w.Registry, world.TakeInOrder)
		p := w.Serve()
		w.ErrorIs(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 0, nil), taskhub.ErrNotFound)
		run := world.Start(w.Client(), world.InOrder, "a", [2]int{0, 8})
		keyed := func(n int) {
			w.OK(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, n, &taskhub.RaiseOptions{Key: fmt.Sprint(n)}))
		}
		for n := range 7 {
			keyed(n)
			keyed(n)
			time.Sleep(time.Second)
			keyed(0) // also after continue-as-new
			options := &taskhub.RaiseOptions{Key: fmt.Sprint(n)}
			w.OK(taskhub.Raise(w.Ctx(), p.Hub, "a", task.Event[int]("NUMBER"), n, options))
		}
		p.Kill()
		p = w.Serve()
		keyed(1)
		keyed(7)
		world.Same(w, "result", world.Result(w, run), 8)
		w.ErrorIs(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 0, nil), taskhub.ErrFinished)
		w.ErrorIs(p.Terminate(w.Ctx(), "a", "", nil), taskhub.ErrFinished)
	})
}

func TestNoStepFollowsATerminateOnSQLite(t *testing.T) {
	world.SQLite.Run(t, func(w *world.World) {
		release, runs := make(chan struct{}), w.RegisterSlowDouble(0)
		world.Echo.Register(w.Registry, func(context.Context, string) (string, error) { <-release; return "", nil })
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			_, _ = world.Echo.Call(ctx, "").Await()
			return world.DoubleOnce(ctx, n)
		})
		w.Serve()
		client := w.Client()
		run := world.Start(client, world.Main, "a", 1)
		time.Sleep(5*time.Second + time.Millisecond) // just after a poll
		w.OK(client.Terminate(w.Ctx(), "a", "", nil))
		close(release)
		w.ErrorIs(world.Failure(w, run), task.ErrTerminated)
		client.UntilQuiet()
		world.Same(w, "later activities", runs.All(), nil)
	})
}

// Each of the two worlds has a clock of its own, so the second begins at an earlier time than the first has reached.
func TestStartedInstanceIgnoresItsStartTime(t *testing.T) {
	file := world.NewFile(t)
	b := world.BackEnd{NewStore: func(*testing.T) (taskhub.Storage, tracking.Store) { return file, nil }}
	b.Run(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{
			ID: "a",
			At: time.Now().Add(10 * time.Second),
		})
		w.OK(err)
		p.UntilQuiet()
	})
	b.Run(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Raise(p, "a", world.Number, 1)
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Main, "a")), 1)
	})
}

func TestTerminateAndPurgeNeedNoWorker(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		runs := w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Client()
		world.Start(p, world.Main, "a", 1)
		w.ErrorIs(p.Purge(w.Ctx(), "a", nil), taskhub.ErrLive)
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		world.Same(w, "statuses", p.Statuses(tracking.Query{}), map[string]history.Status{"a": history.Terminated})
		w.OK(p.Purge(w.Ctx(), "a", nil))
		w.ErrorIs(p.Purge(w.Ctx(), "a", nil), taskhub.ErrNotFound)
		w.Serve().CheckEmpty("a")
		world.Same(w, "activity runs", runs.All(), nil)
	})
}

func TestWaitingIsBoundedByItsContextAndByClose(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Client()
		run := world.Start(p, world.Main, "a", 0)
		_, err := run.Result(w.Within(time.Second))
		w.ErrorIs(err, context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { _ = p.Close() })
		_, err = run.Result(w.Ctx())
		w.ErrorIs(err, taskhub.ErrClosed)
	})
}

func TestListFiltersAndResumes(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		world.Child.Register(w.Registry, world.WaitOnce)
		p, began := w.Serve(), time.Now()
		for i := range 10 {
			_, err := taskhub.Start(w.Ctx(), p.Hub, []task.Orchestration[int, int]{world.Main, world.Child}[i%2], i,
				&taskhub.StartOptions{
					ID:   fmt.Sprint("ab"[i/5:][:1], i),
					Tags: map[string]string{"third": fmt.Sprint(i % 3)},
				})
			w.OK(err)
			time.Sleep(time.Second)
		}
		for want, q := range map[string]tracking.Query{
			"[a1 a3 b5 b7 b9]": {Statuses: []history.Status{history.Running}},
			"[b6 b8]":          {Name: "Main", IDPrefix: "b"},
			"[a0 a3 b6 b9]":    {Tags: map[string]string{"third": "0"}},
			"[a2 a3 a4]":       {Since: began.Add(1500 * time.Millisecond), Until: began.Add(4500 * time.Millisecond)},
		} {
			world.Same(w, fmt.Sprintf("%+v", q), fmt.Sprint(slices.Sorted(maps.Keys(p.Statuses(q)))), want)
		}

		page, err := p.ListPage(w.Ctx(), tracking.Query{}, &taskhub.ListOptions{PageSize: 4})
		w.OK(err)
		inputs := map[string]bool{}
		options := &taskhub.ListOptions{Token: page.Next, PageSize: 4}
		for in, err := range w.Client().List(w.Ctx(), tracking.Query{}, options) {
			w.OK(err)
			page.Instances = append(page.Instances, in)
		}
		for _, in := range page.Instances {
			inputs[in.Input.Text()] = true
		}
		world.Same(w, "instances and distinct inputs", []int{len(page.Instances), len(inputs)}, []int{10, 10})
		_, err = p.ListPage(w.Ctx(), tracking.Query{}, &taskhub.ListOptions{Token: "?"})
		w.ErrorIs(err, taskhub.ErrInvalid, "token")
		_, err = p.ListPage(w.Ctx(), tracking.Query{Statuses: []history.Status{"Done"}}, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "Done")
	})
}

func TestBulkPurgeResumesCountsAndSparesTheLive(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, nil })
		world.Child.Register(w.Registry, world.WaitOnce)
		total, p := w.Scaled(20_000), w.Serve()
		world.StartMany(p, world.Main, "done", total)
		world.StartMany(p, world.Child, "live", 20)
		p.UntilQuiet()
		_, err := p.PurgeAll(w.Ctx(), tracking.Query{Statuses: []history.Status{history.Running}}, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "Running")
		n, err := p.PurgeAll(w.Ctx(), tracking.Query{}, &taskhub.PurgeAllOptions{DryRun: true})
		w.OK(err)
		world.Same(w, "dry run", n, total)

		ctx, interrupt := context.WithCancel(w.Ctx())
		defer interrupt()
		reported := 0
		first, err := p.PurgeAll(ctx, tracking.Query{}, &taskhub.PurgeAllOptions{OnPurged: func(string) {
			reported++
			if reported == total/3 {
				interrupt()
			} else if reported <= 10 {
				world.Raise(p, fmt.Sprint("live", reported), task.Event[int]("Ignored"), 0)
			}
		}})
		w.ErrorIs(err, context.Canceled)
		world.Same(w, "instances left", len(p.Statuses(tracking.Query{})), total-first+20)
		second, err := p.PurgeAll(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		world.Same(w, "purged in all", first+second, total)
		world.Same(w, "live instances",
			len(p.Statuses(tracking.Query{Statuses: []history.Status{history.Running}})),
			20)
	})
}

func TestListingFollowsALiveInstance(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for {
				if n, _ := world.Number.Wait(ctx).Await(); n > 0 {
					w.OK(task.SetCustomStatus(ctx, n))
				}
			}
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		for _, n := range []int{1, 2, 0, 0, 0, 0, 0, 0, 0, 3} {
			world.Raise(p, "a", world.Number, n)
			time.Sleep(time.Second)
			for listed, err := range p.List(w.Ctx(), tracking.Query{}, nil) {
				w.OK(err)
				in := p.StatusOf("a")
				if lag := in.UpdatedAt.Sub(listed.UpdatedAt); lag >= 0 && lag < 5*time.Second {
					listed.UpdatedAt = in.UpdatedAt
				}
				world.Same(w, "listed instance", listed, in)
			}
		}
	})
}
