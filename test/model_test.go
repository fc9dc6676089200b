package test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// everything uses each kind of step, and returns 2n + 4n + the event's number + 6.
func everything(ctx *task.Context, n int) (int, error) {
	child, abandoned := world.Child.Call(ctx, 2*n), ctx.Timer(time.Second)
	abandoned.Cancel()
	own, err := world.Double.Call(ctx, n).Await()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(ctx.Sleep(2*time.Second), task.SetCustomStatus(ctx, "waiting")); err != nil {
		return 0, err
	}
	results, err := task.All(child, world.Number.Wait(ctx), world.Double.Call(ctx, 3))
	return own + results[0] + results[1] + results[2], err
}

// The cache size of -1 replays from the start on every turn, with a canceled timer in the history.
func TestOutcomeDoesNotDependOnSettings(t *testing.T) {
	for _, c := range []struct{ cache, partitions, threshold int }{{0, 0, 0}, {-1, 1, 0}, {1, 7, 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				w.WorkerOptions.CacheSize = c.cache
				w.Options.Partitions = c.partitions
				w.Options.LargePayloadBytes = c.threshold
				runs := w.RegisterBasics()
				world.Main.Register(w.Registry, everything)
				world.Child.Register(w.Registry, world.DoubleOnce)
				p := w.Serve()
				run := world.Start(p, world.Main, "a", 10)
				world.Raise(p, "a", world.Number, 100)
				world.Same(w, "result", world.Result(w, run), 166)
				world.Same(w, "custom status", p.StatusOf("a").CustomStatus.Text(), `"waiting"`)
				p.UntilQuiet()
				world.Same(w, "activity runs", runs.All(), map[string]int{"10": 1, "20": 1, "3": 1})
				w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
				p.CheckEmpty("a")
			})
		})
	}
}

func TestRetriesBackOffAndShareAKey(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		began := time.Now()
		var at []time.Duration
		var keys world.Tally
		world.Double.Register(w.Registry, func(ctx context.Context, succeedOn int) (int, error) {
			info := task.Info(ctx)
			keys.Add(info.Key)
			at = append(at, time.Since(began))
			if info.Attempt != succeedOn {
				return 0, fmt.Errorf("attempt %d of %s", info.Attempt, info.InstanceID)
			}
			return info.Attempt, nil
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			retry := task.Retry{MaxAttempts: 4, FirstDelay: time.Second, Backoff: 3, MaxDelay: 5 * time.Second}
			return world.Double.Call(ctx, n, retry).Await()
		})
		p := w.Serve()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 4)), 4)
		for i, want := range [][2]float64{{1, 1.2}, {3, 3.6}, {4, 5}} { // The last is spread below its cap.
			if delay := (at[i+1] - at[i]).Seconds(); delay < want[0] || delay > want[1]+w.TimerSlack().Seconds() {
				w.Errorf("delay %d is %v s, want %v to %v", i+1, delay, want[0], want[1])
			}
		}
		world.Same(w, "failure",
			world.Failure(w, world.Start(p, world.Main, "b", 5)).Message,
			"activity Double: attempt 4 of b")
		world.Same(w, "number of keys", len(keys.All()), 2)
	})
}

func TestFailuresSurviveStorage(t *testing.T) {
	const Declined, Fraud, Other = task.ErrorCode("Declined"), task.ErrorCode("Fraud"), task.ErrorCode("Other")
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		world.Double.Register(w.Registry, func(_ context.Context, n int) (int, error) {
			runs.Add(fmt.Sprint(n))
			switch n {
			case 1:
				return 0, task.NonRetriable(errors.Join(fmt.Errorf("card: %w", Declined), Fraud))
			case 2:
				return 0, &fs.PathError{Op: "open", Path: "x\xff", Err: fs.ErrNotExist}
			case 3:
				panic("out of cheese")
			default:
				runtime.Goexit()
				return 0, nil
			}
		})
		retry := task.Retry{MaxAttempts: 2}
		world.Child.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Double.Call(ctx, n, retry).Await()
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			return world.Child.Call(ctx, n, retry, task.ID(ctx.InstanceID()+"-child")).Await()
		})
		world.Text.Register(w.Registry, func(_ *task.Context, s string) (string, error) { return s[:5], nil })
		p, remote := w.Serve(), w.Client()

		for _, from := range []*world.Process{p, remote} {
			f := world.Failure(w, world.Start(from, world.Main, "", 1))
			w.ErrorIs(f, Declined, "child Child: activity Double: card: Declined")
			w.ErrorIs(f, Fraud)
			world.Same(w, "match with another code", errors.Is(f, Other), false)
			world.Same(w, "type", f.Type, "Declined")
		}
		f := world.Failure(w, world.Start(remote, world.Main, "", 2))
		world.Same(w, "root cause",
			f.Cause.Cause,
			&task.Failure{Type: "*fs.PathError", Message: "open x\uFFFD: file does not exist"})
		f = world.Failure(w, world.Start(remote, world.Child, "", 3))
		w.ErrorIs(f, task.ErrPanic, "out of cheese")
		w.Mentions(f.Cause.Stack, "model_test.go")
		w.ErrorIs(world.Failure(w, world.Start(remote, world.Child, "", 4)), task.ErrPanic, "Goexit")
		world.Same(w, "runs", runs.All(), map[string]int{"1": 2, "2": 4, "3": 2, "4": 2})

		f = world.Failure(w, world.Start(remote, world.Text, "", ""))
		w.ErrorIs(f, task.ErrPanic, "slice bounds")
		w.Mentions(f.Stack, "model_test.go")
	})
}

func TestStaleTimeoutDoesNotUndoAnEvent(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			first := world.Number.Wait(ctx)
			if winner, err := task.First(ctx, ctx.Timer(time.Second), first); err != nil || winner != first {
				return 0, errors.New("timed out")
			}
			if err := ctx.Sleep(2 * time.Second); err != nil {
				return 0, err
			}
			both, err := task.All(first, world.Number.Wait(ctx))
			return 10*both[0] + both[1], err
		})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 0)
		world.Raise(p, "a", world.Number, 1)
		time.Sleep(5 * time.Second)
		world.Raise(p, "a", task.Event[int]("number"), 2)
		world.Same(w, "result", world.Result(w, run), 12)
	})
}

func TestEventThatBeatItsDeadlineWinsAfterAnOutage(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			event := world.Number.Wait(ctx)
			if winner, err := task.First(ctx, ctx.Timer(time.Hour), event); winner != event {
				return -1, err
			}
			return event.Await()
		})
		p := w.Serve()
		early, late := world.Start(p, world.Main, "early", 0), world.Start(p, world.Main, "late", 0)
		time.Sleep(time.Second)
		p.Stop()
		world.Raise(p, "early", world.Number, 1)
		time.Sleep(2 * time.Hour)
		world.Raise(p, "late", world.Number, 1)
		w.Serve()
		world.Same(w, "results", []int{world.Result(w, early), world.Result(w, late)}, []int{1, -1})
	})
}

func TestEventBeforeTheWaitIsKept(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Client()
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			raiseErr := taskhub.Raise(ctx, p.Hub, task.Info(ctx).InstanceID, world.Number, n, nil)
			return 0, errors.Join(raiseErr, world.Sleep(ctx, time.Second))
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			if _, err := world.Double.Call(ctx, n).Await(); err != nil {
				return 0, err
			}
			return world.Number.Wait(ctx).Await()
		})
		world.Same(w, "result", world.Result(w, world.Start(p.Work(), world.Main, "a", 7)), 7)
	})
}

func TestEventsKeepTheirOrderThroughContinueAsNewAndFailover(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.InOrder.Register(w.Registry, world.TakeInOrder)
		client, p := w.Client(), w.Serve()
		run := world.Start(client, world.InOrder, "a", [2]int{0, 200})
		for i := range 200 {
			world.Raise(client, "a", world.Number, i)
			switch i % 50 {
			case 10, 30:
				time.Sleep(300 * time.Millisecond)
			case 20:
				p.Kill()
				p = w.Serve()
				time.Sleep(5 * time.Second)
			case 40:
				old := p
				p = w.Serve()
				old.Stop()
			}
		}
		world.Same(w, "result", world.Result(w, run), 200)
	})
}

func TestLocalEventDoesNotOvertakeAQueuedOne(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.TwoDigits)
		p, remote := w.Serve(), w.Client()
		run := world.Start(p, world.Main, "a", 0)
		time.Sleep(5 * time.Second) // the worker now polls slowly
		world.Raise(remote, "a", world.Number, 1)
		world.Raise(p, "a", world.Number, 2)
		world.Same(w, "result", world.Result(w, run), 12)
	})
}

func TestEventsKeepTheirOrderThroughAnOutage(t *testing.T) {
	const Word = task.Event[string]("Word")
	world.OnEach(t, func(w *world.World) {
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			both, err := task.All(Word.Wait(ctx), Word.Wait(ctx))
			return fmt.Sprintf("%.1s%.1s", both[0], both[1]), err
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		p.UntilQuiet()
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Blobs.Get" || c.Op == "Queues.Update" {
				return world.ErrInjected
			}
			return do()
		})
		world.Raise(p, "a", Word, strings.Repeat("1", 100_000))
		time.Sleep(100 * time.Millisecond)
		p.Hook.Store(nil)
		world.Raise(p, "a", Word, "2")
		world.Same(w, "result", world.Result(w, run), "12")
	})
}

func TestTimerAfterContinueAsNewIsItsOwn(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, generation int) (int, error) {
			if generation == 0 {
				ctx.Timer(2 * time.Second) // step 0, as is the next generation's
				if err := ctx.Sleep(time.Second); err != nil {
					return 0, err
				}
				return world.Main.ContinueAsNew(ctx, 1)
			}
			return generation, ctx.Sleep(10 * time.Second)
		})
		began := time.Now()
		world.Same(w, "result", world.Result(w, world.Start(w.Serve(), world.Main, "a", 0)), 1)
		world.Same(w, "time taken", time.Since(began).Round(time.Second), 11*time.Second)
	})
}

func TestLongTimersFireOnceAndNeverEarly(t *testing.T) {
	const day = 24 * time.Hour
	world.OnEach(t, func(w *world.World) {
		w.Options.Partitions, w.Options.MaxPollInterval, w.Patience = 1, 2*day, 800*day
		w.WorkerOptions.LeaseDuration, w.WorkerOptions.LockDuration = 20*day, 7*day
		if w.IsAzure() {
			// Azure's app lease would need two years of renewals, so the test keeps that lease in memory.
			leases := storagetest.Open(w.T, memory.New(), "leases").TimedLeases
			w.Wrap = world.Altered(func(hub *storage.Hub) { hub.TimedLeases, hub.Traits.MaxTimedLease = leases, 0 })
		}
		world.Main.Register(w.Registry, func(ctx *task.Context, days int) (int, error) {
			due := ctx.Now().Add(time.Duration(days) * day)
			_, err := ctx.TimerAt(due).Await()
			return int(ctx.Now().Sub(due).Hours() / 24), err
		})
		p, began := w.Serve(), time.Now()
		for _, days := range []int{-5, 3, 44, 730} {
			world.Start(p, world.Main, fmt.Sprint(days), days)
		}
		time.Sleep(day)
		p.Stop()
		time.Sleep(10 * day)
		p = w.Serve()
		for days, late := range map[int]int{-5: 5, 3: 8, 44: 0, 730: 0} {
			id := fmt.Sprint(days)
			if got := world.Result(w, taskhub.Find(p.Hub, world.Main, id)); got < late || got > late+2 {
				w.Errorf("the timer of %d days was %d days late, want %d", days, got, late)
			}
			due := began.Add(time.Duration(days) * day)
			if fired := p.Events(id, history.TimerFired); len(fired) != 1 || fired[0].Time.Before(due) {
				w.Errorf("the timer of %d days fired as %v", days, fired)
			}
		}
	})
}

func TestChildren(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Child.Register(w.Registry, world.WaitOnce)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			child := world.Child.Call(ctx, 0, task.ID("shared"), task.Replace, task.Tags{"b": "child"}, task.Retry{})
			return child.Await()
		})
		p := w.Serve()
		first, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &taskhub.StartOptions{
			ID:   "first",
			Tags: map[string]string{"a": "parent", "b": "parent"},
		})
		w.OK(err)
		w.Until("the child runs", func() bool { return p.Statuses(tracking.Query{})["shared"] == history.Running })
		child := p.StatusOf("shared")
		world.Same(w, "tags", child.Tags, map[string]string{"a": "parent", "b": "child"})
		world.Same(w, "parent", child.Parent.InstanceID, "first")

		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "second", 0)), task.ErrChildExists, `"shared"`)
		world.Raise(p, "shared", world.Number, 5)
		world.Same(w, "result", world.Result(w, first), 5)

		third := world.Start(p, world.Main, "third", 0)
		w.Until("the finished child is replaced", func() bool {
			return p.StatusOf("shared").Parent.InstanceID == "third"
		})
		w.OK(p.Terminate(w.Ctx(), "shared", "enough", nil))
		w.ErrorIs(world.Failure(w, third), task.ErrTerminated, "enough")

		// The first parent's child is gone, and the third's is not its to purge.
		w.OK(p.Purge(w.Ctx(), "first", &taskhub.PurgeOptions{Recursive: true}))
		world.Same(w, "status of another parent's child", p.StatusOf("shared").Status, history.Terminated)
	})
}

func TestTerminateReachesDescendantsOnlyIfAsked(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, depth int) (int, error) {
			if depth == 0 {
				return world.Number.Wait(ctx).Await()
			}
			return world.Main.Call(ctx, depth-1, task.ID(ctx.InstanceID()+"+")).Await()
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 2)
		world.Start(p, world.Main, "b", 2)
		time.Sleep(time.Second)
		w.OK(p.Terminate(w.Ctx(), "a", "", &taskhub.TerminateOptions{Recursive: true}))
		w.OK(p.Terminate(w.Ctx(), "b", "", nil))
		p.UntilQuiet()
		world.Same(w, "statuses", p.Statuses(tracking.Query{}), map[string]history.Status{
			"a": history.Terminated, "a+": history.Terminated, "a++": history.Terminated,
			"b": history.Terminated, "b+": history.Running, "b++": history.Running,
		})
	})
}
