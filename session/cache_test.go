package session_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// A client can end an instance and reuse its ID while a worker has the old one cached.
func TestStaleCacheDiscardsNoStart(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		// The instance's history is long enough to stay cached after the instance has finished.
		world.Main.Register(w.Registry, world.FanOut)
		p, client := w.Serve(), w.Client()
		world.Result(w, world.Start(p, world.Main, "a", 600))
		p.UntilQuiet()
		run, err := taskhub.Start(w.Ctx(), client.Hub, world.Main, 2, &taskhub.StartOptions{
			ID:       "a",
			IfExists: taskhub.Replace,
		})
		w.OK(err)
		world.Same(w, "result of the second run", world.Result(w, run), 2)
	})
}

func TestEvictionRepeatsNoActivity(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.UseLongLeases()
		w.WorkerOptions.CacheSize = -1
		runs := w.RegisterSlowDouble(time.Minute)
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 1)
		for i := range 5 { // each of these loads the instance while its activity runs
			time.Sleep(2 * time.Second)
			world.Raise(p, "a", task.Event[int](fmt.Sprint("Other", i)), 0)
		}
		world.Same(w, "result", world.Result(w, run), 2)
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1})
	})
}
