package talk

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Collector reads one event, and all others that are there by then. It hands them to an activity that takes as many
// milliseconds as its input says, and ends.
const (
	Collector = task.Orchestration[int, []int]("Collector")
	Record    = task.Activity[batch, int]("Record")
)

var underA = taskhub.StartOptions{ID: "a"}

type batch struct {
	Numbers      []int
	Milliseconds int
}

// registerCollector returns a function that gives the numbers of all runs so far, in order.
func registerCollector(w *world.World) (recorded func() []int) {
	var mu sync.Mutex
	var all []int
	Record.Register(w.Registry, func(ctx context.Context, b batch) (int, error) {
		mu.Lock()
		all = append(all, b.Numbers...)
		mu.Unlock()
		return 0, world.Sleep(ctx, time.Duration(b.Milliseconds)*time.Millisecond)
	})
	Collector.Register(w.Registry, func(ctx *task.Context, milliseconds int) (numbers []int, _ error) {
		for {
			n, ok, err := world.Number.Poll(ctx)
			if err != nil {
				return nil, err
			}
			if !ok {
				break
			}
			numbers = append(numbers, n)
		}
		if len(numbers) == 0 && !w.BackEnd.Stepwise {
			w.Error("a run has begun without an event")
		}
		_, err := Record.Call(ctx, batch{numbers, milliseconds}).Await()
		return numbers, err
	})
	return func() []int {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(all)
	}
}

func collect(p *world.Process, key string, milliseconds, n int) *taskhub.Run[[]int] {
	p.World.Helper()
	o := taskhub.StartOptions{ID: "a", Key: key}
	run, err := taskhub.RaiseOrStart(p.World.Ctx(), p.Hub, Collector, milliseconds, world.Number, n, &o)
	p.World.OK(err)
	return run
}

func TestRaiseOrStartBeginsARunOnlyIfNoneIsLive(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.TwoDigits)
		p := w.Client()
		raise := func(n int) *taskhub.Run[int] {
			run, err := taskhub.RaiseOrStart(w.Ctx(), p.Hub, world.Main, 0, world.Number, n, &underA)
			w.OK(err)
			return run
		}
		first := raise(1)
		world.Same(w, "status", p.StatusOf("a").Status, history.Pending)
		raise(2)
		p.Work()
		world.Same(w, "result", world.Result(w, first), 12)

		raise(3)
		world.Same(w, "the next run is live at once", p.StatusOf("a").Status.Live(), true)
		world.Same(w, "result", world.Result(w, raise(4)), 34)
		checkPurgeLeavesNothing(p, "a")
	})
}

func TestEventThatARunLeavesUnreadBeginsTheNext(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		recorded := registerCollector(w)
		p := w.Serve()
		collect(p, "", 30_000, 1)
		p.UntilWaits("a", "activity Record")
		collect(p, "", 0, 2)
		w.Until("it has arrived", func() bool { return p.StatusOf("a").Unread["Number"] == 1 })
		last := collect(p, "", 5, 3)
		world.Same(w, "result of the last run", world.Result(w, last), []int{2, 3})
		world.Same(w, "numbers", recorded(), []int{1, 2, 3})
		world.Same(w, "input of the last run", p.StatusOf("a").Input.Text(), "5")
		checkPurgeLeavesNothing(p, "a")
	})
}

// The pauses and the runs are about as long, so the events meet each stage of a run's end.
func TestNoEventFallsBetweenTwoRuns(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		recorded := registerCollector(w)
		p, client := w.Serve(), w.Client()
		var want []int
		var last *taskhub.Run[[]int]
		for n := range w.Scaled(600) {
			last = collect(client, fmt.Sprint(n), 40, n)
			if n%5 == 0 {
				collect(p, fmt.Sprint(n), 40, n)
			}
			want = append(want, n)
			time.Sleep(time.Duration(n*37%190) * time.Millisecond)
		}
		world.Result(w, last)
		w.Until("all are recorded", func() bool { return len(recorded()) >= len(want) })
		p.UntilQuiet()
		got := recorded()
		if w.BackEnd.Stepwise {
			slices.Sort(got)
		}
		world.Same(w, "numbers", got, want)
		world.Same(w, "dead letters", len(p.AllDeadLetters()), 0)
		p.CheckHealthy()
	})
}

func TestEventInTheQueueIsNotOvertakenByTheNextStart(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		recorded := registerCollector(w)
		p := w.Client()
		_, err := taskhub.Start(w.Ctx(), p.Hub, Collector, 0, &taskhub.StartOptions{ID: "a"})
		w.OK(err)
		collect(p, "", 0, 1)
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		last := collect(p, "", 0, 2)
		p.Work()
		world.Result(w, last)
		world.Same(w, "numbers", recorded(), []int{1, 2})
	})
}

func TestFirstEventDoesNotUndoATerminate(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		recorded := registerCollector(w)
		p := w.Serve()
		world.Result(w, collect(p, "", 0, 1))
		p.Stop()
		collect(p, "", 0, 2)
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		p.Work()
		p.UntilQuiet()
		world.Same(w, "status", p.StatusOf("a").Status, history.Terminated)
		world.Same(w, "numbers", recorded(), []int{1})
		world.Same(w, "the result of a later call", world.Result(w, collect(p, "", 0, 3)), []int{3})
	})
}

func TestTimeLimitPassesUnreadEventsOn(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		recorded := registerCollector(w)
		p := w.Serve()
		o := taskhub.StartOptions{ID: "a", Timeout: 30 * time.Second}
		_, err := taskhub.RaiseOrStart(w.Ctx(), p.Hub, Collector, 3_600_000, world.Number, 1, &o)
		w.OK(err)
		p.UntilWaits("a", "activity Record")
		world.Same(w, "result", world.Result(w, collect(p, "", 0, 2)), []int{2})
		world.Same(w, "numbers", recorded(), []int{1, 2})
	})
}

func TestHandleDoesNotWaitForAnEventThatAPurgeHasTaken(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		handle, err := taskhub.RaiseOrStart(w.Ctx(), p.Hub, world.Main, 0, world.Number, 1, &underA)
		w.OK(err)
		p.UntilStatus("a", history.Completed)
		w.OK(p.Purge(w.Ctx(), "a", nil))
		world.Start(p, world.Main, "a", 0)
		world.Raise(p, "a", world.Number, 2)
		world.Same(w, "result", world.Result(w, handle), 2)
	})
}

func TestCallersThatRaceBeginOneRun(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		recorded := registerCollector(w)
		var callers sync.WaitGroup
		for n := range 6 {
			client := w.Client()
			callers.Go(func() { collect(client, fmt.Sprint(n/2), 0, n/2) })
		}
		callers.Wait()
		p := w.Serve()
		p.UntilQuiet()
		world.Result(w, collect(p, "0", 0, 0))
		world.Same(w, "numbers", slices.Sorted(slices.Values(recorded())), []int{0, 1, 2})
	})
}

func TestRunsThatReadNoEventComeToAnEnd(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		doubles := w.RegisterBasics()
		world.Main.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		for n := range 2 {
			run, err := taskhub.RaiseOrStart(w.Ctx(), p.Hub, world.Main, n, world.Number, 0, &underA)
			w.OK(err)
			world.Result(w, run)
			p.UntilQuiet()
		}
		world.Same(w, "runs", doubles.All(), map[string]int{"0": 1, "1": 1})
		world.Same(w, "unread", p.StatusOf("a").Unread, map[string]int{"Number": 1})
	})
}

func TestRaiseOrStartRefuses(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		p := w.Client()
		world.Start(p, world.Child, "other", 0)
		raise := func(o taskhub.StartOptions) error {
			_, err := taskhub.RaiseOrStart(w.Ctx(), p.Hub, world.Main, 0, world.Number, 1, &o)
			return err
		}
		w.ErrorIs(raise(taskhub.StartOptions{ID: "other"}), taskhub.ErrExists, "Child")
		w.ErrorIs(raise(taskhub.StartOptions{}), taskhub.ErrInvalid, "option ID")
		w.ErrorIs(raise(taskhub.StartOptions{ID: "a", IfExists: taskhub.Join}), taskhub.ErrInvalid, "IfExists")
		w.ErrorIs(raise(taskhub.StartOptions{ID: "@a"}), taskhub.ErrInvalid, "entities")
	})
}
