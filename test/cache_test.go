package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// A client can end an instance and reuse its ID while a worker has the old one cached.
func TestStaleCacheDiscardsNoStart(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		// Its history is long enough to stay cached after it has finished.
		Main.Register(w.reg, fanOut)
		p, client := w.serve(), w.client()
		result(w, start(p, Main, "a", 600))
		p.quiet()
		run, err := taskhub.Start(w.ctx(), client.Hub, Main, 2, &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace})
		w.ok(err)
		same(w, "result of the second run", result(w, run), 2)
	})
}

func TestEvictionRepeatsNoActivity(t *testing.T) {
	onEach(t, func(w *world) {
		w.unhurried()
		w.worker.CacheSize = -1
		runs := w.slowDouble(time.Minute)
		Main.Register(w.reg, doubleOnce)
		p := w.serve()
		run := start(p, Main, "a", 1)
		for i := range 5 { // each of these loads the instance while its activity runs
			time.Sleep(2 * time.Second)
			raise(p, "a", task.Event[int](fmt.Sprint("Other", i)), 0)
		}
		same(w, "result", result(w, run), 2)
		p.quiet()
		same(w, "runs", runs.all(), map[string]int{"1": 1})
	})
}
