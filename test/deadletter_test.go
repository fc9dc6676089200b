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
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestUndecodableMessagesBecomeDeadLetters(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		for _, q := range (storage.Info{Partitions: 4}).FixedQueues() {
			_, err := w.RawHub().Queues.Send(w.Ctx(), []storage.Outgoing{{
				Queue: q,
				Body:  []byte("\xff{" + q.String()),
			}})
			w.OK(err)
		}
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 2)), 4)
		p.UntilQuiet()
		dead := p.AllDeadLetters()
		world.Same(w, "dead letters", len(dead), 5)
		world.Same(w, "their count", p.HubInfo().DeadLetters, 5)
		for _, d := range dead {
			world.Same(w, "body", string(d.Body), "\xff{"+d.Queue)
			w.Mentions(d.Reason, "cannot be decoded")
		}

		w.OK(p.DropDeadLetter(w.Ctx(), dead[0].ID, nil))
		w.ErrorIs(p.RetryDeadLetter(w.Ctx(), dead[0].ID, nil), taskhub.ErrNotFound)
		w.OK(p.RetryDeadLetter(w.Ctx(), dead[1].ID, nil))
		p.UntilQuiet()
		world.Same(w, "dead letters after a drop and a vain retry", len(p.AllDeadLetters()), 4)
	})
}

// supervise restarts a worker whenever code calls the function that it is given, until done holds.
func supervise(w *world.World, register func(die func()), done func() bool) (deaths int) {
	var p *world.Process
	w.Until("the workers have stopped dying", func() bool {
		if p != nil && p.Dead.Load() {
			p.Kill()
			p, deaths = nil, deaths+1
		}
		if p == nil {
			own := w.Client()
			w.Registry = task.NewRegistry()
			register(func() { own.Dead.Store(true) })
			p = own.Work()
		}
		return done()
	})
	p.Stop()
	return deaths
}

func TestActivityThatKillsWorkersIsSetAsideAlone(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Patience = time.Hour
		client, fixed := w.Client(), false
		register := func(die func()) {
			world.Main.Register(w.Registry, world.DoubleOnce)
			world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
				if n == 2 && !fixed {
					die()
				}
				// The other activities are running whenever the worker dies.
				return 2 * n, world.Sleep(ctx, 10*time.Second)
			})
		}
		for i := range 5 {
			world.Start(client, world.Main, fmt.Sprint(i), i)
		}
		deaths := supervise(w, register, func() bool {
			completed := client.Statuses(tracking.Query{Statuses: []history.Status{history.Completed}})
			return len(completed) == 4 && client.Queued() == 0
		})
		dead := client.AllDeadLetters()
		world.Same(w, "dead letters", len(dead), 1)
		world.Same(w, "the dead letter", dead[0].InstanceID+" "+dead[0].Name, "2 Double")
		most := 7
		if w.IsAzure() {
			// Azure does not count the delivery of a message that is written locked.
			most++
		}
		if w.BackEnd.Stepwise {
			most *= 2 // the first death may leave the activity to be sent again
		}
		if deaths > most {
			w.Errorf("it killed %d workers", deaths)
		}
		w.Mentions(client.UntilStalled("2"), "activity Double", "dead letter")

		fixed = true
		w.OK(client.RetryDeadLetter(w.Ctx(), dead[0].ID, nil))
		world.Same(w, "result", world.Result(w, taskhub.Find(w.Serve().Hub, world.Main, "2")), 4)
		world.Same(w, "dead letters at the end", client.AllDeadLetters(), nil)
	})
}

func TestOrchestrationThatKillsWorkersIsSetAside(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		client, fixed := w.Client(), false
		register := func(die func()) {
			world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
				n, err := world.Number.Wait(ctx).Await()
				if !fixed {
					die()
				}
				return n, err
			})
		}
		run := world.Start(client, world.Main, "a", 0)
		world.Raise(client, "a", world.Number, 7)
		supervise(w, register, func() bool { return client.StatusOf("a").Stalled != "" && client.Queued() == 0 })
		w.Mentions(client.UntilStalled("a"), "dead letter")

		fixed = true
		w.OK(client.RetryDeadLetter(w.Ctx(), client.AllDeadLetters()[0].ID, nil))
		w.Serve()
		world.Same(w, "result", world.Result(w, run), 7)
	})
}

func TestInnocentWorkResumesAfterTwoKills(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const n = 100
		runs := w.RegisterSlowDouble(10 * time.Second)
		world.Main.Register(w.Registry, world.FanOut)
		run := world.Start(w.Client(), world.Main, "a", n)
		for round := 1; round <= 3; round++ {
			p, began := w.Serve(), time.Now()
			w.Until("all are running", func() bool {
				return slices.Equal(slices.Collect(maps.Values(runs.All())), slices.Repeat([]int{round}, n))
			})
			if took := time.Since(began); took > 7*time.Second {
				w.Errorf("after %d kills they took %v to resume", round-1, took)
			}
			if round < 3 {
				p.Kill()
			}
		}
		world.Same(w, "result", world.Result(w, run), n*(n-1))
	})
}

func TestUnawaitedActivityIsNotLostToAWorkerThatLacksIt(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		register := func() {
			world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
				world.Double.Call(ctx, n)
				return n, nil
			})
		}
		register()
		w.UseLongLeases()
		old := w.Serve()
		world.Result(w, world.Start(old, world.Main, "a", 1))
		old.UntilQuiet()
		dead := old.AllDeadLetters()
		world.Same(w, "dead letters while nobody has it", len(dead), 1)

		world.Result(w, world.Start(old, world.Main, "b", 2))
		time.Sleep(10 * time.Second)
		w.Registry = task.NewRegistry()
		register()
		runs := w.RegisterBasics()
		p := w.Serve()
		old.Stop()
		w.OK(p.RetryDeadLetter(w.Ctx(), dead[0].ID, nil))
		p.UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1, "2": 1})
	})
}
