package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// endings are the ways to end an instance from outside.
var endings = map[string]func(p *world.Process, id string) error{
	"cancel":    func(p *world.Process, id string) error { return p.Cancel(p.World.Ctx(), id, "", nil) },
	"terminate": func(p *world.Process, id string) error { return p.Terminate(p.World.Ctx(), id, "", nil) },
	"purge": func(p *world.Process, id string) error {
		if err := p.Terminate(p.World.Ctx(), id, "", nil); err != nil {
			return err
		}
		p.UntilStatus(id, history.Terminated)
		return p.Purge(p.World.Ctx(), id, nil)
	},
}

func TestEndedCallerLeaksNoPlace(t *testing.T) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				m := register(w, task.Bound{Concurrent: 2})
				p := w.Serve()
				// One call runs, one has its place and lies in a queue, and two wait for a place.
				world.Start(p, Caller, "ended", []job{
					{Name: "a", Seconds: 20}, {Queue: "nobody"}, {Name: "x"}, {Name: "y"},
				})
				m.untilBegun(w, 1)
				untilUse(p, 2, 2)
				next := world.Start(p, Caller, "next", jobs(2, job{Name: "next", Seconds: 30}))
				untilUse(p, 2, 4)

				w.OK(end(p, "ended"))
				if w.IsAzure() { // Only a worker can take a message out of a queue there.
					w.WorkerOptions.Queues = []string{"nobody"}
					w.Serve()
				}
				m.untilBegun(w, 3)
				world.Same(w, "most at once", m.peaks()[""], 2)
				world.Result(w, next)
				begun := slices.Sorted(strings.FieldsSeq(m.order()))
				world.Same(w, "what has begun", begun, []string{"a", "next0", "next1"})
				checkAtRest(p)
			})
		})
	}
}

func TestEndedInstanceLeaksNoPlace(t *testing.T) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				m := register(w, task.Bound{Concurrent: 1})
				p := w.Serve()
				for i, id := range []string{"holder", "waiter", "last"} {
					startSession(p, id, underLimit(0))
					untilUse(p, 1, i)
				}
				m.untilBegun(w, 1)
				w.OK(end(p, "waiter"))
				untilUse(p, 1, 1)
				w.OK(end(p, "holder"))
				m.untilBegun(w, 2)
				world.Same(w, "order", m.order(), "holder last")
				w.OK(end(p, "last"))
				checkAtRest(p)
			})
		})
	}
}

// A shielded call outlasts its caller, and no worker may ever come to find that the caller has been purged.
func TestPurgedCallerOfAWaitingActivityLeaksNoPlace(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			Work.Call(ctx.WithoutCancel(), job{}, PerTenant.Key(""), task.Queue("nobody"))
			return 0, nil
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "purged", 0))
		untilUse(p, 1, 0)
		w.OK(p.Purge(w.Ctx(), "purged", nil))
		world.Same(w, "calls done", world.Result(w, world.Start(p, Caller, "next", []job{{}})), 1)
	})
}

func TestPurgeThatDeletesALargeInputLeaksNoPlace(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p, client := w.Serve(), w.Client()
		world.Start(client, Caller, "a", []job{{Name: strings.Repeat("x", 2<<20), Seconds: 3600}})
		m.untilBegun(w, 1)
		p.Kill()
		time.Sleep(time.Minute)
		w.OK(endings["purge"](client, "a"))

		w.WorkerOptions.ID = "next"
		client.Work()
		w.Patience = time.Second // Soon the repair job would free the place too.
		untilUse(client, 0, 0)
	})
}

func TestKilledWorkerLeaksNoPlace(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 2})
		doomed := w.Serve()
		time.Sleep(time.Second) // Storing the bound gives the keys a turn, which must not come between.
		world.Start(doomed, Caller, "a", jobs(2, job{Seconds: 5}))
		m.untilBegun(w, 2)
		time.Sleep(2 * time.Second) // Without transactions, a kill in the middle of a grant may send a call twice.
		doomed.Kill()

		p := w.Serve()
		// Its requests have the next worker load the record of the key.
		next := world.Start(p, Caller, "b", jobs(5, job{Seconds: 1}))
		world.Same(w, "calls done", world.Result(w, taskhub.Find(p.Hub, Caller, "a"))+world.Result(w, next), 7)
		world.Same(w, "most at once", m.peaks()[""], 2)
		world.Same(w, "runs", len(m.beginnings()), 9)
		checkAtRest(p)
	})
}

func TestTimedOutAndPanickingCallsGiveTheirPlacesBack(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) { panic("broken") })
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			slow := Work.Call(ctx, job{Seconds: 60}, PerTenant.Key(""), task.Timeout(time.Second))
			_, panicked := world.Double.Call(ctx, 1, PerTenant.Key("")).Await()
			_, timedOut := slow.Await()
			if panicked == nil || !errors.Is(timedOut, task.ErrTimeout) {
				return 0, fmt.Errorf("the calls have ended otherwise: %w", errors.Join(panicked, timedOut))
			}
			return callAll(ctx, []job{{}})
		})
		p := w.Serve()
		world.Same(w, "calls done", world.Result(w, world.Start(p, world.Main, "a", 0)), 1)
		checkAtRest(p)
	})
}

func TestDoctorRepairsWhatLostMessagesLeave(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		world.Start(p, Caller, "holder", []job{{Name: "holder", Queue: "gpu"}})
		untilUse(p, 1, 0)
		waiter := world.Start(p, Caller, "waiter", []job{{Name: "waiter"}})
		untilUse(p, 1, 1)
		p.Stop()
		w.LoseMessages()
		time.Sleep(time.Hour)

		problems := p.Problems(false)
		record := flow.RecordID(&history.LimitKey{Name: string(PerTenant)})
		w.Mentions(problems[record], `held for "holder", which will never give it back`)
		w.Mentions(problems["holder"], "Work")
		world.Same(w, "problems", len(problems), 2)

		w.WorkerOptions.Queues = []string{"default", "gpu"}
		p.Work()
		p.Problems(true)
		world.Result(w, waiter)
		world.Result(w, taskhub.Find(p.Hub, Caller, "holder"))
		world.Same(w, "runs", len(m.beginnings()), 2)
		checkAtRest(p)
	})
}

// A purge removes a delayed work item that holds a place. The terminate's withdrawal then gets that place freed.
func TestDoctorWaitsForAWithdrawalThatIsOnItsWay(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		world.Start(p, Caller, "holder", []job{{Name: "holder", Queue: "gpu"}})
		untilUse(p, 1, 0)
		p.Stop()
		time.Sleep(time.Minute)
		// The terminate itself would take a work item that is not locked, and give back its place.
		queues := w.RawHub().Queues
		lock := storage.Lock{Reader: 1, For: time.Minute}
		items, err := queues.Receive(w.Ctx(), storage.Named("gpu"), lock, 1, storage.Filter{})
		w.OK(err)
		w.OK(p.Terminate(w.Ctx(), "holder", "", nil))
		w.OK(queues.Update(w.Ctx(), []storage.Update{{Item: items[0], Release: true, Hide: time.Hour}})[0].Err)
		w.OK(p.Purge(w.Ctx(), "holder", nil))
		p.CheckHealthy()
		checkAtRest(p.Work())
	})
}

func TestDoctorWakesALineThatHasLostItsTimer(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		m := register(w, task.Bound{Rate: 1, Per: time.Hour})
		p := w.Serve()
		startSession(p, "first", underLimit(0))
		p.UntilWaits("first", "event Number")
		startSession(p, "second", underLimit(0))
		p.UntilWaits("second", "a place under limit")
		p.Stop()
		time.Sleep(2 * time.Hour)
		w.LoseMessages()

		record := flow.RecordID(&history.LimitKey{Name: string(PerTenant), Key: "acme"})
		w.Mentions(p.Problems(true)[record], "no message will wake it")
		p.Work()
		m.untilBegun(w, 2)
	})
}

func TestDoctorHasAnInstanceAskAgainForALostPlace(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Client()
		startSession(p, "lost", underLimit(0))
		w.LoseMessages()
		time.Sleep(time.Second)

		p.Work()
		w.Mentions(p.Problems(true)["lost"], "its request for a place under limit PerTenant, or the answer, is lost")
		m.untilBegun(w, 1)
	})
}

func TestDamagedRecordOfAKeyIsResetByATerminate(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		m := register(w, task.Bound{Concurrent: 1})
		p := w.Serve()
		startSession(p, "holder", underLimit(0))
		startSession(p, "waiter", underLimit(0))
		untilUse(p, 1, 1)
		record := flow.RecordID(&history.LimitKey{Name: string(PerTenant), Key: "acme"})
		w.ErrorIs(p.Terminate(w.Ctx(), record, "", nil), taskhub.ErrInvalid)
		p.Stop()

		raw := w.RawHub()
		head, err := raw.Instances().Head(w.Ctx(), record)
		w.OK(err)
		head.State = history.TextPayload(`{"limit": 7}`)
		_, err = raw.Atomic.Apply(w.Ctx(), storage.Transaction{Instance: record, Change: &tracking.Change{Head: head}})
		w.OK(err)
		time.Sleep(time.Second)
		w.Mentions(p.Problems(false)[record], "cannot be read")

		w.OK(p.Terminate(w.Ctx(), record, "", nil))
		p.Work().Problems(true)
		m.untilBegun(w, 2)
	})
}
