package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// serveApp starts a worker of an app with the parts of the code that are asked for.
// Its Double takes n seconds, and counts its runs under the app's name.
func serveApp(w *world.World, app string, runs *world.Tally, orchestrations, activities bool) *world.Process {
	w.Registry, w.WorkerOptions.App = task.NewRegistry(), app
	if orchestrations {
		world.Main.Register(w.Registry, world.DoubleOnce)
	}
	if activities {
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			runs.Add(app)
			return 2 * n, world.Sleep(ctx, time.Duration(n)*time.Second)
		})
	}
	p := w.Serve()
	time.Sleep(time.Second)
	return p
}

func TestStandbyAppRunsNothingUntilASwap(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		w.WorkerOptions.MaxActivities = 1 // so that the second activity waits in the queue, for any worker
		blue := serveApp(w, "blue", &runs, true, true)
		green := serveApp(w, "green", &runs, true, true)
		long := world.Start(blue, world.Main, "long", 15)
		w.Until("the first activity runs", func() bool { return runs.All()["blue"] == 1 })
		queued := world.Start(blue, world.Main, "queued", 1)
		time.Sleep(5 * time.Second)
		world.Same(w, "runs before the swap", runs.All(), map[string]int{"blue": 1})

		w.OK(blue.Swap(w.Ctx(), "green", nil))
		world.Same(w, "result of the queued activity", world.Result(w, queued), 2)
		world.Same(w, "result of the activity that was running", world.Result(w, long), 30)
		first, second := world.Start(blue, world.Main, "first", 2), world.Start(blue, world.Main, "second", 2)
		world.Same(w, "results after the swap", world.Result(w, first)+world.Result(w, second), 8)
		world.Same(w, "runs after the swap", runs.All(), map[string]int{"blue": 1, "green": 3})

		// The process that asks for a job tells its own worker first.
		w.OK(blue.RunJob(w.Ctx(), taskhub.RebalanceJob, nil))
		world.Same(w, "the worker of the job",
			blue.UntilJobRan(taskhub.RebalanceJob, time.Time{}).Worker,
			green.Worker.ID())
	})
}

func TestWorkerWithOnlyActivitiesFollowsItsApp(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		blue := serveApp(w, "blue", &runs, true, false)
		run := world.Start(blue, world.Main, "a", 1)
		blue.UntilWaits("a", "activity")
		blue.Stop()
		time.Sleep(6 * time.Second) // the app lease runs out

		serveApp(w, "green", &runs, false, true)
		time.Sleep(3 * time.Second)
		world.Same(w, "runs of an app that never had the lease", runs.All(), nil)
		serveApp(w, "blue", &runs, false, true)
		w.Until("the last holder's worker runs the activity", func() bool { return runs.All()["blue"] == 1 })

		serveApp(w, "blue", &runs, true, false)
		world.Same(w, "result", world.Result(w, run), 2)
		green := serveApp(w, "green", &runs, true, false)
		w.OK(green.Swap(w.Ctx(), "green", nil))
		time.Sleep(6 * time.Second) // a third of Azure's shortest app lease is 5 s
		for _, id := range []string{"b", "c", "d"} {
			world.Same(w, "result", world.Result(w, world.Start(green, world.Main, id, 1)), 2)
		}
		world.Same(w, "runs", runs.All(), map[string]int{"blue": 1, "green": 3})
	})
}
