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
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestUndecodableMessagesBecomeDeadLetters(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Main.Register(w.reg, doubleOnce)
		p := w.serve()
		for _, q := range []storage.Queue{0, 1, 2, 3, storage.WorkItems} {
			_, err := w.raw().Queues.Send(w.ctx(), []storage.Outgoing{{Queue: q, Body: []byte("\xff{" + q.String())}})
			w.ok(err)
		}
		same(w, "result", result(w, start(p, Main, "a", 2)), 4)
		p.quiet()
		dead := p.deadLetters()
		same(w, "dead letters", len(dead), 5)
		same(w, "their count", p.info().DeadLetters, 5)
		for _, d := range dead {
			same(w, "body", string(d.Body), "\xff{"+d.Queue)
			w.mentions(d.Reason, "cannot be decoded")
		}

		w.ok(p.DropDeadLetter(w.ctx(), dead[0].ID, nil))
		w.is(p.RetryDeadLetter(w.ctx(), dead[0].ID, nil), taskhub.ErrNotFound)
		w.ok(p.RetryDeadLetter(w.ctx(), dead[1].ID, nil))
		p.quiet()
		same(w, "dead letters after a drop and a vain retry", len(p.deadLetters()), 4)
	})
}

// supervise restarts a worker whenever code calls the function that it is given, until done holds.
func (w *world) supervise(register func(die func()), done func() bool) (deaths int) {
	var p *process
	w.until("the workers have stopped dying", func() bool {
		if p != nil && p.dead.Load() {
			p.kill()
			p, deaths = nil, deaths+1
		}
		if p == nil {
			own := w.client()
			w.reg = task.NewRegistry()
			register(func() { own.dead.Store(true) })
			p = own.work()
		}
		return done()
	})
	p.stop()
	return deaths
}

func TestActivityThatKillsWorkersIsSetAsideAlone(t *testing.T) {
	onEach(t, func(w *world) {
		w.patience = time.Hour
		client, fixed := w.client(), false
		register := func(die func()) {
			Main.Register(w.reg, doubleOnce)
			Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
				if n == 2 && !fixed {
					die()
				}
				return 2 * n, sleep(ctx, 10*time.Second) // the innocent are running at every death
			})
		}
		for i := range 5 {
			start(client, Main, fmt.Sprint(i), i)
		}
		deaths := w.supervise(register, func() bool {
			return len(client.list(tracking.Query{Statuses: []history.Status{history.Completed}})) == 4 && client.queued() == 0
		})
		dead := client.deadLetters()
		same(w, "dead letters", len(dead), 1)
		same(w, "the dead letter", dead[0].InstanceID+" "+dead[0].Name, "2 Double")
		most := 7
		if w.azure() {
			most++ // it does not count the delivery of a message that is written locked
		}
		if w.stepwise {
			most *= 2 // the first death may leave the activity to be sent again
		}
		if deaths > most {
			w.Errorf("it killed %d workers", deaths)
		}
		w.mentions(client.stalled("2"), "activity Double", "dead letter")

		fixed = true
		w.ok(client.RetryDeadLetter(w.ctx(), dead[0].ID, nil))
		same(w, "result", result(w, taskhub.Find(w.serve().Hub, Main, "2")), 4)
		same(w, "dead letters at the end", client.deadLetters(), nil)
	})
}

func TestOrchestrationThatKillsWorkersIsSetAside(t *testing.T) {
	onEach(t, func(w *world) {
		client, fixed := w.client(), false
		register := func(die func()) {
			Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
				n, err := Number.Wait(ctx).Await()
				if !fixed {
					die()
				}
				return n, err
			})
		}
		run := start(client, Main, "a", 0)
		raise(client, "a", Number, 7)
		w.supervise(register, func() bool { return client.status("a").Stalled != "" && client.queued() == 0 })
		w.mentions(client.stalled("a"), "dead letter")

		fixed = true
		w.ok(client.RetryDeadLetter(w.ctx(), client.deadLetters()[0].ID, nil))
		w.serve()
		same(w, "result", result(w, run), 7)
	})
}

func TestInnocentWorkResumesAfterTwoKills(t *testing.T) {
	onEach(t, func(w *world) {
		const n = 100
		runs := w.slowDouble(10 * time.Second)
		Main.Register(w.reg, fanOut)
		run := start(w.client(), Main, "a", n)
		for round := 1; round <= 3; round++ {
			p, began := w.serve(), time.Now()
			w.until("all are running", func() bool {
				return slices.Equal(slices.Collect(maps.Values(runs.all())), slices.Repeat([]int{round}, n))
			})
			if took := time.Since(began); took > 7*time.Second {
				w.Errorf("after %d kills they took %v to resume", round-1, took)
			}
			if round < 3 {
				p.kill()
			}
		}
		same(w, "result", result(w, run), n*(n-1))
	})
}

func TestUnawaitedActivityIsNotLostToAWorkerThatLacksIt(t *testing.T) {
	onEachQuick(t, func(w *world) {
		register := func() {
			Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
				Double.Call(ctx, n)
				return n, nil
			})
		}
		register()
		w.unhurried()
		old := w.serve()
		result(w, start(old, Main, "a", 1))
		old.quiet()
		dead := old.deadLetters()
		same(w, "dead letters while nobody has it", len(dead), 1)

		result(w, start(old, Main, "b", 2))
		time.Sleep(10 * time.Second)
		w.reg = task.NewRegistry()
		register()
		runs := w.basics()
		p := w.serve()
		old.stop()
		w.ok(p.RetryDeadLetter(w.ctx(), dead[0].ID, nil))
		p.quiet()
		same(w, "runs", runs.all(), map[string]int{"1": 1, "2": 1})
	})
}
