package test

import (
	"context"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// serveApp starts a worker of an app with the parts of the code that are asked for.
// Its Double takes n seconds, and counts its runs under the app's name.
func (w *world) serveApp(app string, runs *tally, orchestrations, activities bool) *process {
	w.reg, w.worker.App = task.NewRegistry(), app
	if orchestrations {
		Main.Register(w.reg, doubleOnce)
	}
	if activities {
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			runs.add(app)
			return 2 * n, sleep(ctx, time.Duration(n)*time.Second)
		})
	}
	p := w.serve()
	time.Sleep(time.Second)
	return p
}

func TestStandbyAppRunsNothingUntilASwap(t *testing.T) {
	onEach(t, func(w *world) {
		var runs tally
		w.worker.MaxActivities = 1 // so that the second activity waits in the queue, for any worker
		blue := w.serveApp("blue", &runs, true, true)
		green := w.serveApp("green", &runs, true, true)
		long := start(blue, Main, "long", 15)
		w.until("the first activity runs", func() bool { return runs.all()["blue"] == 1 })
		queued := start(blue, Main, "queued", 1)
		time.Sleep(5 * time.Second)
		same(w, "runs before the swap", runs.all(), map[string]int{"blue": 1})

		w.ok(blue.Swap(w.ctx(), "green", nil))
		same(w, "result of the queued activity", result(w, queued), 2)
		same(w, "result of the activity that was running", result(w, long), 30)
		first, second := start(blue, Main, "first", 2), start(blue, Main, "second", 2)
		same(w, "results after the swap", result(w, first)+result(w, second), 8)
		same(w, "runs after the swap", runs.all(), map[string]int{"blue": 1, "green": 3})

		// The process that asks for a job tells its own worker first.
		w.ok(blue.RunJob(w.ctx(), taskhub.RebalanceJob, nil))
		same(w, "the worker of the job", blue.ran(taskhub.RebalanceJob, time.Time{}).Worker, green.worker.ID())
	})
}

func TestWorkerWithOnlyActivitiesFollowsItsApp(t *testing.T) {
	onEach(t, func(w *world) {
		var runs tally
		blue := w.serveApp("blue", &runs, true, false)
		run := start(blue, Main, "a", 1)
		blue.untilWaits("a", "activity")
		blue.stop()
		time.Sleep(6 * time.Second) // the app lease runs out

		w.serveApp("green", &runs, false, true)
		time.Sleep(3 * time.Second)
		same(w, "runs of an app that never had the lease", runs.all(), nil)
		w.serveApp("blue", &runs, false, true)
		w.until("the last holder's worker runs the activity", func() bool { return runs.all()["blue"] == 1 })

		w.serveApp("blue", &runs, true, false)
		same(w, "result", result(w, run), 2)
		green := w.serveApp("green", &runs, true, false)
		w.ok(green.Swap(w.ctx(), "green", nil))
		time.Sleep(6 * time.Second) // a third of Azure's shortest app lease is 5 s
		for _, id := range []string{"b", "c", "d"} {
			same(w, "result", result(w, start(green, Main, id, 1)), 2)
		}
		same(w, "runs", runs.all(), map[string]int{"blue": 1, "green": 3})
	})
}
