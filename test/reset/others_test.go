package reset

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These tests are about what an instance shares with others: children, parents, entities, limits and clients.

// registerChild registers a child that echoes its input, after which it waits for a Number if that begins with "live".
func registerChild(w *world.World) {
	world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
		if strings.HasPrefix(s, "live") {
			return echoes(s, "?")(ctx, "")
		}
		return world.Echoes(ctx, s)
	})
}

func TestLateStartFromBeforeAResetReplacesNoLaterChild(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterOutage("")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = world.TextChild.Call(ctx, "work", task.ID("child")).Await()
			return echoes("?")(ctx, "")
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilQuiet()
		// This start is like that of the first child, but the store has never delivered it.
		start := p.Events("child", history.ExecutionStarted)[0]
		start.Target = history.Address{InstanceID: "child", Incarnation: ids.New(), ExecutionID: ids.New()}
		late := history.Message{ID: ids.New(), From: start.Parent.Address, To: start.Target, Event: start}

		time.Sleep(time.Second)
		mustReset(p, 0, nil)
		p.UntilQuiet()
		later := p.StatusOf("child")
		world.Same(w, "status of the later child", later.Status, history.Completed)
		w.OK(controlqueue.Send(w.Ctx(), (*inside.Of(p.Hub)).Queues, late))
		p.UntilQuiet()
		world.Same(w, "the child's incarnation", p.StatusOf("child").Incarnation, later.Incarnation)
		world.Same(w, "dead letters", len(p.AllDeadLetters()), 0)
	})
}

func TestResetKeepsEarlierChildrenAndReplacesLaterOnes(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			named := func(id string) *task.Future[string] { return world.TextChild.Call(ctx, id, task.ID(id)) }
			children := []*task.Future[string]{named("live-early"), world.TextChild.Call(ctx, "early")}
			_, _ = world.Echoes(ctx, "one")
			children = append(children, named("live-beside"), // The cut comes after this step.
				named("late"), named("live-named"), world.TextChild.Call(ctx, "live-unnamed"))
			_, startErr := world.TextChild.Start(ctx, "started")
			all, err := task.All(children...)
			return strings.Join(all, ","), errors.Join(startErr, err)
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilQuiet()
		unnamed := func() string { return p.Events("a", history.ChildCreated)[5].Target.InstanceID }
		abandoned := unnamed()
		w.Mentions(planOf(p, 4, nil), "goes on, kept, kept, goes on, runs again, runs again, runs again, runs again.",
			"if they are still running: live-named, "+abandoned)
		mustReset(p, 4, nil)
		checkSettled(p)
		world.Same(w, "the abandoned child", p.StatusOf(abandoned).Status, history.Terminated)
		for n, id := range []string{"live-early", "live-beside", "live-named", unnamed()} {
			world.Raise(p, id, world.Number, n)
		}
		checkOutput(p, "a", "live-early 0,early,live-beside 1,late,live-named 2,live-unnamed 3")
		checkRuns(w, o, map[string]string{
			"live-early": "1/1", "early": "1/1", "one": "1/1", "live-beside": "1/1",
			"late": "2/2", "live-named": "2/2", "live-unnamed": "2/2", "started": "2/2",
		})
		checkSettled(p)
		w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
		world.Same(w, "the started instances, which are left", len(p.Statuses(tracking.Query{})), 2)
	})
}

func TestResetDoesNotRunAnEarlierChildAgain(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		o := w.RegisterOutage("failing")
		world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return echoes("?", s)(ctx, "")
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			failing := world.TextChild.Call(ctx, "failing", task.ID("failing"))
			stopped := world.TextChild.Call(ctx, "stopped", task.ID("stopped"))
			_, _ = world.Echoes(ctx, "one")
			_, err := failing.Await()
			out, _ := stopped.Await()
			return fmt.Sprint(err != nil, " ", out), nil
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilQuiet()
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		w.OK(p.Terminate(w.Ctx(), "stopped", "", nil))
		world.Raise(p, "failing", world.Number, 1)
		p.UntilQuiet()
		checkRefused(p, 2, nil, taskhub.ErrNotResettable, `the child "stopped"`, "reset it to step 1")
		mustReset(p, 1, nil)
		p.UntilQuiet()
		world.Raise(p, "stopped", world.Number, 2)
		checkOutput(p, "a", "true 2 stopped")
		checkRuns(w, o, map[string]string{"failing": "1/1", "stopped": "1/1", "one": "2/2"})
	})
}

func TestResetOfAChildDependsOnItsParent(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("three")
		world.Text.Register(w.Registry, echoes("one", "two", "?", "three"))
		world.TextChild.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			return world.Text.Call(ctx, "", task.ID("a")).Await()
		})
		p := w.Serve()
		parent := world.Start(p, world.TextChild, "parent", "")
		p.UntilQuiet()
		mustReset(p, 1, nil) // The parent is still waiting.
		world.Raise(p, "a", world.Number, 1)
		w.ErrorIs(world.Failure(w, parent), nil, "three is down")

		o.SetDown("")
		w.Mentions(planOf(p, 1, nil), "only if that is rewound")
		mustReset(p, 1, nil)
		checkOutput(p, "a", "one two 1 three")
		p.MustRewind("parent")
		world.Same(w, "result", world.Result(w, parent), "one two 1 three")

		checkRefused(p, 1, nil, taskhub.ErrNotResettable, `its parent "parent" has had its outcome`, "to step 0")
		mustReset(p, 2, &taskhub.ResetOptions{ID: "b"})
		checkOutput(p, "b", "one two 1 three")
		world.Same(w, "the copy has a parent", p.StatusOf("b").Parent != nil, false)
		checkSettled(p)
	})
}

func TestResetInsideALockSection(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		w.RegisterOutage("")
		account := world.Counter.Key("k")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = world.Echoes(ctx, "before")
			unlock, _ := task.Lock(ctx, account)
			defer unlock()
			_, _ = world.Echoes(ctx, "inside")
			_, _ = world.Add.Call(ctx, account, 1).Await()
			return echoes("after", "?")(ctx, "")
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "event Number")
		checkRefused(p, 4, nil, taskhub.ErrNotResettable, "its lock on @counter@k", "reset it to step 1")
		for resets, step := range []int{3, 2, 1} {
			world.Signal(p, world.Add, account, 100) // This waits for the lock, which the reset frees.
			p.UntilQuiet()
			mustReset(p, step, nil)
			checkSettled(p)
			world.Same(w, "balance", world.State(p, account), 1+101*(resets+1))
			world.Same(w, "what the entity waits for", p.Waits(string(account)), "[a to unlock it]")
		}
		world.Raise(p, "a", world.Number, 0)
		checkOutput(p, "a", "after 0")
		checkSettled(p)
		world.Same(w, "what the entity waits for", p.Waits(string(account)), "[]")
	})
}

func TestResetSendsNoLastSignalWithoutItsLock(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		w.RegisterOutage("")
		account := world.Counter.Key("k")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			unlock, _ := task.Lock(ctx, account)
			defer unlock()
			_, _ = world.Echoes(ctx, "inside")
			return "sent", world.Add.Signal(ctx, account, 1)
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		checkOutput(p, "a", "sent")
		mustReset(p, 2, nil)
		w.Mentions(p.UntilStalled("a"), "its reset has stopped", "reset it to step 0")
		mustReset(p, 0, nil)
		checkOutput(p, "a", "sent")
		checkSettled(p)
		world.Same(w, "balance", world.State(p, account), 2)
	})
}

func TestResetIsRefusedWhileAnEarlierOperationIsOpen(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterOutage("")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			call := world.Add.Call(ctx, world.Counter.Key("k"), 1) // No worker has the entity.
			_, _ = world.Echoes(ctx, "one")
			n, err := call.Await()
			return fmt.Sprint(n), err
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		time.Sleep(time.Second)
		p.UntilStalled("@counter@k")
		checkRefused(p, 1, nil, taskhub.ErrNotResettable, "open call to an entity", "reset it to step 0")
		mustReset(p, 0, nil)
		p.Stop()
		world.RegisterEntities(w.Registry)
		p.Work()
		checkOutput(p, "a", "1") // The abandoned call has not run.
	})
}

func TestResetLeaksNoPlaceOfALimit(t *testing.T) {
	const Runs, Calls = task.Limit("Runs"), task.Limit("Calls")
	world.OnEach(t, func(w *world.World) {
		Runs.Register(w.Registry, task.Bound{Concurrent: 1})
		Calls.Register(w.Registry, task.Bound{Concurrent: 1})
		runs := w.RegisterSlowDouble(5 * time.Second)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			call := func(n int) *task.Future[int] { return world.Double.Call(ctx, n, Calls.Key("")) }
			all, err := task.All(call(1), call(2), call(3))
			return fmt.Sprint(all), err
		})
		p := w.Serve()
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, "", &taskhub.StartOptions{ID: "a", Limit: Runs.Key("")})
		w.OK(err)
		w.Until("the first call runs", func() bool { return len(runs.All()) == 1 })
		mustReset(p, 1, nil)
		time.Sleep(3 * time.Second)
		limits, err := p.Limits(w.Ctx(), nil)
		w.OK(err)
		world.Same(w, "calls that wait, none of them abandoned", limits[0].Waiting, 3)
		checkOutput(p, "a", "[2 4 6]")
		world.Same(w, "runs", runs.All(), map[string]int{"1": 2, "2": 1, "3": 1})

		// A finished instance and a copy each wait for a place of their own.
		mustReset(p, 2, &taskhub.ResetOptions{ID: "b"})
		w.Until("the copy runs", func() bool { return runs.All()["3"] == 2 })
		mustReset(p, 2, nil)
		p.UntilWaits("a", "limit Runs")
		checkOutput(p, "b", "[2 4 6]")
		checkOutput(p, "a", "[2 4 6]")
		checkSettled(p)
		limits, err = p.Limits(w.Ctx(), nil)
		w.OK(err)
		for _, l := range limits {
			world.Same(w, "use of "+string(l.Name), l.InUse+l.Waiting, 0)
		}
	})
}

func TestResetDeliversOpenRequestsAndTakesBackItems(t *testing.T) {
	const Speak = task.Activity[string, int]("Speak")
	world.OnEach(t, func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, word string) (int, error) {
			return 0, Words.Write(ctx, fmt.Sprintf("%-9000s", word)) // Each item fills a page.
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, _ = Speak.Call(ctx, "one").Await()
			_, _ = Speak.Call(ctx, "two").Await()
			first, _ := Add.Wait(ctx).Await()
			_ = first.Reply(first.Input, nil)
			_, _ = world.WaitOnce(ctx, 0)
			return fmt.Sprint(first.Input), nil
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "request Add")
		ask := func(n int) (int, error) {
			return taskhub.Ask(w.Context(), p.Hub, "a", Add, n, &taskhub.AskOptions{Key: fmt.Sprint(n)})
		}
		_, err := ask(1)
		w.OK(err)
		replies := make(chan string, 1)
		go func() { replies <- fmt.Sprint(ask(2)) }()
		w.Until("a request is open", func() bool { return p.StatusOf("a").Requests == 1 })
		w.Mentions(planOf(p, 1, nil), "not get the 1 request that it has answered")
		mustReset(p, 1, nil)
		world.Same(w, "the open request", <-replies, "2 <nil>")
		world.Same(w, "the answered request", fmt.Sprint(ask(1)), "1 <nil>")
		world.Raise(p, "a", world.Number, 0)
		checkOutput(p, "a", "2")

		var items []string
		writers := map[string]int{}
		for item, err := range taskhub.Read(w.Ctx(), p.Hub, "a", Words, nil) {
			w.OK(err)
			if _, known := writers[item.Writer]; !known {
				writers[item.Writer] = len(writers)
			}
			items = append(items, fmt.Sprint(writers[item.Writer], strings.TrimSpace(item.Value), item.Reset))
		}
		world.Same(w, "items", items, []string{"0onefalse", "1twofalse", "1true", "2twofalse"})
	})
}
