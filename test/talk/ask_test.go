package talk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func serveAdder(w *world.World) (*world.Process, *taskhub.Run[int]) {
	Adder.Register(w.Registry, adder)
	p := w.Serve()
	return p, world.Start(p, Adder, "a", 0)
}

func TestAskGetsTheReplyInAnyProcess(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		metrics := recordMetrics(w)
		p, run := serveAdder(w)
		world.Same(w, "reply", ask(p, "", 2), 2)
		world.Same(w, "reply elsewhere", ask(w.Client(), "", 3), 5)
		w.Mentions(p.Waits("a"), "request Add")

		_, err := tryAsk(p, "a", "", refused)
		w.ErrorIs(err, world.Negative, "cannot add that")
		if _, isFailure := errors.AsType[*task.Failure](err); !isFailure {
			t.Errorf("the error is a %T", err)
		}
		world.Same(w, "last reply", ask(p, "", replyAndEnd), 5)
		world.Same(w, "result", world.Result(w, run), 5)
		world.Same(w, "replies counted", metrics()["request.outcomes{name=Add,outcome=Replied}"], 3)
		checkPurgeLeavesNothing(p, "a")
	})
}

func TestAskRefusesWhatCannotBeSent(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		p, run := serveAdder(w)
		_, err := tryAsk(p, "nobody", "", 1)
		w.ErrorIs(err, taskhub.ErrNotFound)
		_, err = tryAsk(p, "@counter@a", "", 1)
		w.ErrorIs(err, taskhub.ErrInvalid, "entity")
		_, err = taskhub.Ask(w.Ctx(), p.Hub, "a", task.Request[int, int](""), 1, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "request name")
		ofAnotherRun := taskhub.AskOptions{Expect: taskhub.Expected{Incarnation: "x"}}
		_, err = taskhub.Ask(w.Ctx(), p.Hub, "a", Add, 1, &ofAnotherRun)
		w.ErrorIs(err, taskhub.ErrInvalid, "another instance")

		ask(p, "", replyAndEnd)
		world.Same(w, "result", world.Result(w, run), 0)
		_, err = tryAsk(p, "a", "", 1)
		w.ErrorIs(err, taskhub.ErrFinished, "has not taken")
	})
}

func TestKeyGivesOneReplyAcrossExecutionsAndRuns(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p, run := serveAdder(w)
		first, second := askInBackground(p, "k", 7), askInBackground(w.Client(), "k", 7)
		world.Same(w, "replies side by side", []int{(<-first).total, (<-second).total}, []int{7, 7})
		world.Same(w, "another key", ask(p, "other", 1), 8)

		ask(p, "", replyAndContinue)
		world.Same(w, "after a continue-as-new", ask(p, "k", 7), 7)
		ask(p, "", replyAndEnd)
		world.Same(w, "result", world.Result(w, run), 8)
		world.Same(w, "after the end", ask(p, "k", 7), 7)

		run, err := taskhub.Start(w.Ctx(), p.Hub, Adder, 100, &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace})
		w.OK(err)
		world.Same(w, "in the next run", ask(p, "k", 7), 7)
		world.Same(w, "total of the next run", ask(p, "", replyAndEnd), 100)
		world.Result(w, run)
		checkPurgeLeavesNothing(p, "a")

		world.Start(p, Adder, "a", 20)
		world.Same(w, "after a purge", ask(p, "k", 7), 27)
	})
}

func TestRequestOfAnotherTypeIsRefusedToItsSender(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.WorkerOptions.CacheSize = -1
		p, _ := serveAdder(w)
		_, err := taskhub.Ask(w.Ctx(), p.Hub, "a", task.Request[string, int](Add), "two", nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "int")
		_, err = taskhub.Ask(w.Ctx(), p.Hub, "a", task.Request[json.RawMessage, int](Add), json.RawMessage(`{}`), nil)
		w.ErrorIs(err, taskhub.ErrInvalid)

		world.Same(w, "reply", ask(p, "", 2), 2)
		in := p.StatusOf("a")
		world.Same(w, "traces", fmt.Sprint(in.Stalled, in.Requests, len(in.Unread)), "0 0")
	})
}

func TestEveryRequestGetsAnOutcomeWhenTheRunEnds(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p, _ := serveAdder(w)
		_, err := tryAsk(p, "a", "", continueWithoutReply)
		w.ErrorIs(err, taskhub.ErrNoReply, "continued as new")

		w.OK(p.Suspend(w.Ctx(), "a", "", nil))
		p.UntilStatus("a", history.Suspended)
		taken := askInBackground(p, "taken", endWithoutReply)
		w.Until("it has arrived", func() bool { return p.StatusOf("a").Requests == 1 })
		waiting := askInBackground(w.Client(), "waiting", 1)
		w.Until("it has arrived", func() bool { return p.StatusOf("a").Requests == 2 })
		w.OK(p.Resume(w.Ctx(), "a", "", nil))

		check := func(taken, waiting error) {
			w.ErrorIs(taken, taskhub.ErrFinished)
			w.ErrorIs(taken, taskhub.ErrNoReply)
			w.ErrorIs(waiting, taskhub.ErrFinished, "has not taken")
			world.Same(w, "may have been taken", errors.Is(waiting, taskhub.ErrNoReply), false)
		}
		check((<-taken).err, (<-waiting).err)
		w.OK(p.Restart(w.Ctx(), "a", nil))
		check((<-askInBackground(p, "taken", 1)).err, (<-askInBackground(p, "waiting", 1)).err)
	})
}

func TestTerminateEndsTheWaitForAReply(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		waiting := askInBackground(w.Client(), "", 1)
		w.Until("it shows as unread", func() bool { return p.StatusOf("a").Unread["request Add"] == 1 })
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		w.ErrorIs((<-waiting).err, taskhub.ErrFinished)
	})
}

func TestRequestsThatAreNotTakenCarryOver(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		Adder.Register(w.Registry, func(ctx *task.Context, total int) (int, error) {
			request, err := Add.Wait(ctx).Await()
			if err == nil {
				total += request.Input
				err = request.Reply(total, nil)
			}
			if err != nil {
				return 0, err
			}
			return Adder.ContinueAsNew(ctx, total)
		})
		p := w.Serve()
		world.Start(p, Adder, "a", 0)
		var all []<-chan answer
		for range 12 {
			all = append(all, askInBackground(p, "", 1))
		}
		var totals []int
		for _, answers := range all {
			a := <-answers
			w.OK(a.err)
			totals = append(totals, a.total)
		}
		slices.Sort(totals)
		world.Same(w, "replies", totals, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12})
	})
}

func TestRequestDoesNotOvertakeAnEarlierEvent(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.PostgreSQL), func(w *world.World) {
		Adder.Register(w.Registry, func(ctx *task.Context, total int) (int, error) {
			task.Go(ctx, func(ctx *task.Context) (int, error) {
				for {
					n, err := world.WaitOnce(ctx, 0)
					if err != nil {
						return 0, err
					}
					total += n
				}
			})
			for {
				request, err := Add.Wait(ctx).Await()
				if err == nil {
					err = request.Reply(total, nil)
				}
				if err != nil {
					return 0, err
				}
			}
		})
		p, elsewhere := w.Serve(), w.Client()
		world.Start(p, Adder, "a", 0)
		for n := range 10 {
			world.Same(w, "events before the request", ask(p, "", 0), n)
			world.Raise(elsewhere, "a", world.Number, 1)
		}
	})
}

func TestRequestStandsAfterItsCallerGivesUp(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		Adder.Register(w.Registry, adder)
		p := w.Client()
		world.Start(p, Adder, "a", 0)
		_, err := taskhub.Ask(w.Within(20*time.Second), p.Hub, "a", Add, 4, &taskhub.AskOptions{Key: "k"})
		w.ErrorIs(err, context.DeadlineExceeded, "may take effect")

		closing := w.Client()
		waiting := askInBackground(closing, "k", 4)
		time.Sleep(time.Second)
		w.OK(closing.Close())
		w.ErrorIs((<-waiting).err, taskhub.ErrClosed)

		p.Work()
		world.Same(w, "reply", ask(p, "k", 4), 4)
		world.Same(w, "total", ask(p, "", 0), 4)
	})
}

func TestOpenRequestsAreBounded(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.SQLite), func(w *world.World) {
		Adder.Register(w.Registry, func(ctx *task.Context, total int) (int, error) {
			if _, err := world.WaitOnce(ctx, 0); err != nil {
				return 0, err
			}
			return adder(ctx, total)
		})
		p := w.Client()
		world.Start(p, Adder, "a", 0)
		const asked = limit.RequestsOfOneName + 5
		var askers sync.WaitGroup
		for range asked {
			askers.Go(func() { _, _ = taskhub.Ask(w.Within(time.Second), p.Hub, "a", Add, 1, nil) })
		}
		askers.Wait()
		p.Work()
		w.Until("it is full", func() bool { return p.StatusOf("a").Requests == limit.RequestsOfOneName })
		_, err := tryAsk(p, "a", "", 1)
		w.ErrorIs(err, taskhub.ErrBusy, "1000")
		_, err = taskhub.Ask(w.Within(time.Second), p.Hub, "a", task.Request[int, int]("Other"), 1, nil)
		w.ErrorIs(err, context.DeadlineExceeded)
		world.Same(w, "open requests", p.StatusOf("a").Requests, limit.RequestsOfOneName+1)

		// The requests that were in the queue already are not lost.
		world.Raise(p, "a", world.Number, 0)
		p.UntilQuiet()
		world.Same(w, "total", ask(p, "", 0), asked)
	})
}

func TestLargeRequestAndReplyArriveWhole(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const Shout = task.Request[string, string]("Shout")
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			request, err := Shout.Wait(ctx).Await()
			if err != nil {
				return 0, err
			}
			return 0, request.Reply(strings.ToUpper(request.Input), nil)
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		text := strings.Repeat("é\"<x\n", 100_000)
		reply, err := taskhub.Ask(w.Ctx(), w.Client().Hub, "a", Shout, text, nil)
		w.OK(err)
		world.Same(w, "reply is whole", reply == strings.ToUpper(text), true)
		world.Result(w, run)
		checkPurgeLeavesNothing(p, "a")
	})
}

// The worker dies at each of its writes in turn, before or after that write takes effect.
func TestRequestIsHandledOnceWhereverItFails(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		Adder.Register(w.Registry, adder)
		client := w.Client()
		world.Start(client, Adder, "a", 0)
		for round := range 10 {
			w.WorkerOptions.ID = fmt.Sprint("dying-", round)
			p := w.Serve()
			world.Same(w, "total", ask(client, "", 0), round)
			var writes atomic.Int64
			p.Intercept(func(c faulty.Call, do func() error) error {
				if !c.Write || strings.Contains(c.Op, "Leases") || writes.Add(1) <= int64(round/2) {
					return do()
				}
				if round%2 == 1 {
					_ = do()
				}
				p.Dead.Store(true)
				return world.ErrInjected
			})
			answers := askInBackground(client, "", 1)
			time.Sleep(time.Second)
			p.Kill()
			w.WorkerOptions.ID = fmt.Sprint("next-", round)
			next := w.Serve()
			a := <-answers
			w.OK(a.err)
			world.Same(w, "reply", a.total, round+1)
			next.Stop()
		}
	})
}

func TestRewindAnswersWhatTheFailedRunLeftOpen(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		outage := w.RegisterOutage("pay")
		Adder.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for _, step := range []string{"check", "pay"} {
				request, err := Add.Wait(ctx).Await()
				if err != nil {
					return 0, err
				}
				if _, err := world.Echo.Call(ctx, step).Await(); err != nil {
					return 0, err
				}
				if err := request.Reply(request.Input, nil); err != nil {
					return 0, err
				}
			}
			return 0, nil
		})
		p := w.Serve()
		run := world.Start(p, Adder, "a", 0)
		ask(p, "first", 1)
		_, err := tryAsk(p, "a", "second", 2)
		w.ErrorIs(err, taskhub.ErrNoReply)

		outage.SetDown("")
		p.MustRewind("a")
		p.UntilStatus("a", history.Completed)
		world.Result(w, run)
		world.Same(w, "replies", []int{ask(p, "first", 0), ask(p, "second", 0)}, []int{1, 2})
		outage.Check(w, map[string]int{"check": 1, "pay": 2})
	})
}

// The asker sees neither the failure nor anything else between its request and the rewind.
func TestRequestThatReachesAFailedRunIsAnsweredAfterTheRewind(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		outage := w.RegisterOutage("pay")
		Adder.Register(w.Registry, func(ctx *task.Context, total int) (int, error) {
			if _, err := world.WaitOnce(ctx, 0); err != nil {
				return 0, err
			}
			if _, err := world.Echo.Call(ctx, "pay").Await(); err != nil {
				return 0, err
			}
			return adder(ctx, total)
		})
		p := w.Serve()
		world.Start(p, Adder, "a", 0)
		client := w.Client()
		client.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op != "Queues.Send" {
				return do()
			}
			client.Hook.Store(nil)
			world.Raise(p, "a", world.Number, 0)
			p.UntilStatus("a", history.Failed)
			err := do()
			w.Until("it has arrived", func() bool { return p.StatusOf("a").Requests == 1 })
			outage.SetDown("")
			p.MustRewind("a")
			p.UntilStatus("a", history.Running)
			return err
		})
		world.Same(w, "reply", ask(client, "", 3), 3)
	})
}

func TestOldRepliesAreCollectedButNotThoseOfRememberedKeys(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		p, _ := serveAdder(w)
		countReplies := func() int { return strings.Count(strings.Join(w.BlobNames(), " "), "/reply-") }
		for i := range 300 {
			ask(p, fmt.Sprint("old", i), 1)
		}
		p.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "replies", countReplies(), 300)

		p.RestartAfter(3 * limit.DuplicateWindow)
		ask(p, "new", 1)
		p.RestartAfter(limit.DuplicateWindow / 2)
		p.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "replies", countReplies(), 1)
		world.Same(w, "repeat", ask(p, "new", 1), 301)
		p.CheckHealthy()
	})
}
