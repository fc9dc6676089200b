package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestEachTimeIsStartedOnceByAnyNumberOfWorkers(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		noted := register(w)
		client := w.Client()
		set(client, everyTick, 0)
		world.Same(w, "next", get(client).Next, []time.Time{tickAt(1), tickAt(2), tickAt(3), tickAt(4), tickAt(5)})
		w.Serve()
		w.Serve()
		sleepPast(3)
		world.Same(w, "ticks", noted.ticks(), []int{1, 2, 3})
		world.Same(w, "outcomes", outcomes(client), "Completed Completed Completed")
		world.Same(w, "result", world.Result(w, taskhub.Find(client.Hub, Job, runID(2))), tickAt(2))
		client.CheckHealthy()
	})
}

func TestOverlap(t *testing.T) {
	for overlap, want := range map[task.Overlap]struct {
		ticks           []int
		skips, outcomes string
	}{
		"":                  {[]int{1, 4}, "2-3 overlap, 5-6 overlap", "Completed Completed"},
		task.OverlapQueue:   {[]int{1, 2, 4}, "3 overlap, 5 overlap", "Completed Completed Running"},
		task.OverlapAllow:   {[]int{1, 2, 3, 4, 5, 6}, "", "Completed Completed Completed Completed Running Running"},
		task.OverlapReplace: {[]int{1, 2, 3, 4, 5, 6}, "", "Canceled Canceled Canceled Canceled Canceled Running"},
	} {
		t.Run(string(overlap), func(t *testing.T) {
			world.OnEachQuick(t, func(w *world.World) {
				noted := register(w)
				p := w.Serve()
				set(p, task.Schedule{Every: tick, Overlap: overlap}, 22)
				sleepPast(6)
				world.Same(w, "ticks", noted.ticks(), want.ticks)
				world.Same(w, "skips", skips(p), want.skips)
				world.Same(w, "outcomes", outcomes(p), want.outcomes)
			})
		})
	}
}

func TestReplacingRunWaitsForTheCleanUp(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const Tidy = task.Orchestration[int, int]("Tidy")
		Tidy.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_, err := world.Number.Wait(ctx).Await()
			return 0, errors.Join(err, ctx.WithoutCancel().Sleep(12*time.Second))
		})
		p := w.Serve()
		s := task.Schedule{Every: tick, Overlap: task.OverlapReplace}
		w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "s", Tidy, s, 0, nil))
		sleepPast(2)
		world.Same(w, "waiting", get(p).Waiting, 1)
		sleepPast(3)
		world.Same(w, "skips", skips(p), "2 replaced")
		world.Same(w, "newest run", get(p).Runs[0].ID, runID(3))
	})
}

func TestCatchUpAfterDowntime(t *testing.T) {
	for window, want := range map[time.Duration]struct {
		ticks []int
		skips string
	}{
		0:              {[]int{1, 100, 101, 102}, "2-99 missed"},
		task.NoCatchUp: {[]int{1, 100, 101, 102}, "2-99 missed"},
		4 * tick:       {[]int{1, 97, 98, 99, 100, 101, 102}, "2-96 missed"},
		time.Hour:      {nil, ""},
	} {
		t.Run(fmt.Sprint(window), func(t *testing.T) {
			world.OnEachQuick(t, func(w *world.World) {
				noted := register(w)
				p := w.Serve()
				set(p, task.Schedule{Every: tick, CatchUp: window}, 0)
				sleepPast(1)
				p.Stop()
				sleepPast(100)
				world.Same(w, "overdue", get(p).Overdue, tickAt(2))
				p.Work()
				sleepPast(102)
				ticks := slices.Clone(want.ticks)
				for n := 1; want.ticks == nil && n <= 102; n++ {
					ticks = append(ticks, n)
				}
				world.Same(w, "ticks", noted.ticks(), ticks)
				world.Same(w, "skips", skips(p), want.skips)
			})
		})
	}
}

func TestLateNightRunsUnlessTheScheduleForbidsIt(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		p := w.Client()
		set(p, task.Schedule{Cron: "30 2 * * *", CatchUp: task.NoCatchUp}, 0)
		w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "late", Job, task.Schedule{Cron: "0 3 * * *"}, 0, nil))
		time.Sleep(12 * time.Hour)
		p.Work()
		time.Sleep(tick)
		world.Same(w, "times", noted.all(), []time.Time{epoch.Add(3 * time.Hour)})
		world.Same(w, "skips", skips(p), "900 missed")
	})
}

func TestSlowCatchUpLeavesNoHoles(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		p := w.Client()
		set(p, task.Schedule{Every: tick, CatchUp: time.Hour}, 6)
		sleepPast(5)
		p.Work()
		sleepPast(15)
		world.Same(w, "ticks", noted.ticks(), []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
	})
}

func TestJitterDelaysTheStartAndNothingElse(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		p := w.Serve()
		set(p, task.Schedule{Every: tick, Jitter: time.Hour}, 0)
		sleepPast(7)
		world.Same(w, "ticks", noted.ticks()[:6], []int{1, 2, 3, 4, 5, 6})
		// The schedule's name and the time fix each delay, which is shorter than a tick.
		for i, milliseconds := range []int{8732, 5207, 6755, 9381, 8991, 8379} {
			n, want := i+1, time.Duration(milliseconds)*time.Millisecond
			delay := p.StatusOf(runID(n)).CreatedAt.Sub(tickAt(n))
			if delay < want || delay > want+time.Second { // Azure rounds a delay up to whole seconds.
				w.Errorf("tick %d was started after %v, want %v", n, delay, want)
			}
			if delay >= tick && !w.IsAzure() {
				w.Errorf("tick %d was started after %v, when the next was due", n, delay)
			}
		}
	})
}

func TestRunGetsWhatItsScheduleSays(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const PerTenant = task.Limit("PerTenant")
		register(w)
		PerTenant.Register(w.Registry, task.Bound{Concurrent: 1})
		Job.Schedule(w.Registry, "s", everyTick, 1000,
			task.Tags{"team": "books"}, task.Queue("night"), task.Priority(3), PerTenant.Key("a"),
			task.Timeout(tick/2), task.Grace(time.Second))
		p := w.Serve()
		w.Until("the run has begun", func() bool { return outcomes(p) == "Running" })
		p.UntilWaits(runID(1), "night")
		in := p.StatusOf(runID(1))
		world.Same(w, "tags", in.Tags, map[string]string{"team": "books"})
		world.Same(w, "priority", in.Priority, 3)
		world.Same(w, "limit", in.Limit, &history.LimitKey{Name: "PerTenant", Key: "a"})
		world.Same(w, "time", in.Scheduled, &history.Scheduled{Schedule: "s", At: tickAt(1)})
		w.ErrorIs(world.Failure(w, taskhub.Find(p.Hub, Job, runID(1))), task.ErrTimeout)
	})
}

func TestQueueOfAnInstanceIsForActivitiesThatNameNone(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		world.Child.Register(w.Registry, world.DoubleOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			own := world.Double.Call(ctx, n, task.Queue("default"))
			results, err := task.All(own, world.Child.Call(ctx, n, task.ID("child")))
			return len(results), err
		})
		w.WorkerOptions.Queues = []string{"default", "night"}
		p := w.Serve()
		run, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 1, &taskhub.StartOptions{ID: "a", Queue: "night"})
		w.OK(err)
		world.Result(w, run)
		world.Same(w, "own queue", p.Events("a", history.TaskScheduled)[0].Queue, "")
		world.Same(w, "queue in the child", p.Events("child", history.TaskScheduled)[0].Queue, "night")
	})
}

func TestTimeOutlastsAContinueAsNewAndARestart(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const Loop = task.Orchestration[int, time.Time]("Loop")
		Loop.Register(w.Registry, func(ctx *task.Context, left int) (time.Time, error) {
			if left > 0 {
				return Loop.ContinueAsNew(ctx, left-1)
			}
			return ctx.ScheduledAt(), ctx.Sleep(time.Second)
		})
		p := w.Serve()
		w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "s", Loop, everyTick, 2, nil))
		sleepPast(1)
		world.Same(w, "time", world.Result(w, taskhub.Find(p.Hub, Loop, runID(1))), tickAt(1))
		w.OK(p.Restart(w.Ctx(), runID(1), &taskhub.RestartOptions{ID: "again"}))
		world.Same(w, "time after a restart", world.Result(w, taskhub.Find(p.Hub, Loop, "again")), tickAt(1))
		w.OK(p.Restart(w.Ctx(), runID(1), nil))
		w.Until("the schedule has the restart in place", func() bool { return outcomes(p) == "Running" })
	})
}

func TestRewoundRunCountsAsLive(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		var isFixed atomic.Bool
		world.Double.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if !isFixed.Load() {
				return 0, world.Negative
			}
			return 0, world.Sleep(ctx, tick)
		})
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "s", world.Main, everyTick, 0, nil))
		sleepPast(1)
		world.Same(w, "outcomes", outcomes(p), "Failed")
		isFixed.Store(true)
		p.MustRewind(runID(1))
		sleepPast(3)
		world.Same(w, "skips", skips(p), "2 overlap")
		world.Same(w, "outcomes", outcomes(p), "Completed Running")
	})
}

func TestManySchedulesThatAreDueTogetherAreSpreadAndMissNothing(t *testing.T) {
	for every, most := range map[time.Duration]time.Duration{tick: 1500 * time.Millisecond, time.Second: time.Second} {
		t.Run(fmt.Sprint(every), func(t *testing.T) {
			world.On(t, world.Only(world.SQLite), func(w *world.World) {
				const schedules = 500
				register(w)
				p := w.Serve()
				for i := range schedules {
					s := task.Schedule{Every: every, Overlap: task.OverlapAllow}
					w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, fmt.Sprint(i), Job, s, 0, nil))
				}
				time.Sleep(every + most - time.Millisecond)
				var delays []time.Duration
				for in, err := range p.List(w.Ctx(), tracking.Query{}, nil) {
					w.OK(err)
					delays = append(delays, in.CreatedAt.Sub(epoch.Add(every)))
				}
				slices.Sort(delays)
				world.Same(w, "runs", len(delays), schedules)
				if delays[99] > w.TimerSlack() || delays[schedules-1] < most/3 {
					w.Fatalf("the 100th has started after %v, and the last after %v", delays[99], delays[schedules-1])
				}
			})
		})
	}
}
