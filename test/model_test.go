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
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// everything uses each kind of step, and returns 2n + 4n + the event's number + 6.
func everything(ctx *task.Context, n int) (int, error) {
	child, abandoned := Child.Call(ctx, 2*n), ctx.Timer(time.Second)
	abandoned.Cancel()
	own, err := Double.Call(ctx, n).Await()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(ctx.Sleep(2*time.Second), task.SetCustomStatus(ctx, "waiting")); err != nil {
		return 0, err
	}
	results, err := task.All(child, Number.Wait(ctx), Double.Call(ctx, 3))
	return own + results[0] + results[1] + results[2], err
}

// The cache size of -1 replays from the start on every turn, with a canceled timer in the history.
func TestOutcomeDoesNotDependOnSettings(t *testing.T) {
	for _, c := range []struct{ cache, partitions, threshold int }{{0, 0, 0}, {-1, 1, 0}, {1, 7, 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			onEach(t, func(w *world) {
				w.worker.CacheSize, w.options.Partitions, w.options.LargePayloadBytes = c.cache, c.partitions, c.threshold
				runs := w.basics()
				Main.Register(w.reg, everything)
				Child.Register(w.reg, doubleOnce)
				p := w.serve()
				run := start(p, Main, "a", 10)
				raise(p, "a", Number, 100)
				same(w, "result", result(w, run), 166)
				same(w, "custom status", p.status("a").CustomStatus.Text(), `"waiting"`)
				p.quiet()
				same(w, "activity runs", runs.all(), map[string]int{"10": 1, "20": 1, "3": 1})
				w.ok(p.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true}))
				p.empty("a")
			})
		})
	}
}

func TestRetriesBackOffAndShareAKey(t *testing.T) {
	onEach(t, func(w *world) {
		began := time.Now()
		var at []time.Duration
		var keys tally
		Double.Register(w.reg, func(ctx context.Context, succeedOn int) (int, error) {
			info := task.Info(ctx)
			keys.add(info.Key)
			at = append(at, time.Since(began))
			if info.Attempt != succeedOn {
				return 0, fmt.Errorf("attempt %d of %s", info.Attempt, info.InstanceID)
			}
			return info.Attempt, nil
		})
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			return Double.Call(ctx, n, task.Retry{MaxAttempts: 4, FirstDelay: time.Second, Backoff: 3, MaxDelay: 5 * time.Second}).Await()
		})
		p := w.serve()
		same(w, "result", result(w, start(p, Main, "a", 4)), 4)
		for i, want := range [][2]float64{{1, 1.2}, {3, 3.6}, {4, 5}} { // The last is spread below its cap.
			if delay := (at[i+1] - at[i]).Seconds(); delay < want[0] || delay > want[1]+w.grain().Seconds() {
				w.Errorf("delay %d is %v s, want %v to %v", i+1, delay, want[0], want[1])
			}
		}
		same(w, "failure", failure(w, start(p, Main, "b", 5)).Message, "activity Double: attempt 4 of b")
		same(w, "number of keys", len(keys.all()), 2)
	})
}

func TestFailuresSurviveStorage(t *testing.T) {
	const Declined, Fraud, Other = task.ErrorCode("Declined"), task.ErrorCode("Fraud"), task.ErrorCode("Other")
	onEach(t, func(w *world) {
		var runs tally
		Double.Register(w.reg, func(_ context.Context, n int) (int, error) {
			runs.add(fmt.Sprint(n))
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
		Child.Register(w.reg, func(ctx *task.Context, n int) (int, error) { return Double.Call(ctx, n, retry).Await() })
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			return Child.Call(ctx, n, retry, task.ID(ctx.InstanceID()+"-child")).Await()
		})
		Text.Register(w.reg, func(_ *task.Context, s string) (string, error) { return s[:5], nil })
		p, remote := w.serve(), w.client()

		for _, from := range []*process{p, remote} {
			f := failure(w, start(from, Main, "", 1))
			w.is(f, Declined, "child Child: activity Double: card: Declined")
			w.is(f, Fraud)
			same(w, "match with another code", errors.Is(f, Other), false)
			same(w, "type", f.Type, "Declined")
		}
		f := failure(w, start(remote, Main, "", 2))
		same(w, "root cause", f.Cause.Cause, &task.Failure{Type: "*fs.PathError", Message: "open x\uFFFD: file does not exist"})
		f = failure(w, start(remote, Child, "", 3))
		w.is(f, task.ErrPanic, "out of cheese")
		w.mentions(f.Cause.Stack, "model_test.go")
		w.is(failure(w, start(remote, Child, "", 4)), task.ErrPanic, "Goexit")
		same(w, "runs", runs.all(), map[string]int{"1": 2, "2": 4, "3": 2, "4": 2})

		f = failure(w, start(remote, Text, "", ""))
		w.is(f, task.ErrPanic, "slice bounds")
		w.mentions(f.Stack, "model_test.go")
	})
}

func TestStaleTimeoutDoesNotUndoAnEvent(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			first := Number.Wait(ctx)
			if winner, err := task.First(ctx, ctx.Timer(time.Second), first); err != nil || winner != first {
				return 0, errors.New("timed out")
			}
			if err := ctx.Sleep(2 * time.Second); err != nil {
				return 0, err
			}
			both, err := task.All(first, Number.Wait(ctx))
			return 10*both[0] + both[1], err
		})
		p := w.serve()
		run := start(p, Main, "a", 0)
		raise(p, "a", Number, 1)
		time.Sleep(5 * time.Second)
		raise(p, "a", task.Event[int]("number"), 2)
		same(w, "result", result(w, run), 12)
	})
}

func TestEventThatBeatItsDeadlineWinsAfterAnOutage(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			event := Number.Wait(ctx)
			if winner, err := task.First(ctx, ctx.Timer(time.Hour), event); winner != event {
				return -1, err
			}
			return event.Await()
		})
		p := w.serve()
		early, late := start(p, Main, "early", 0), start(p, Main, "late", 0)
		time.Sleep(time.Second)
		p.stop()
		raise(p, "early", Number, 1)
		time.Sleep(2 * time.Hour)
		raise(p, "late", Number, 1)
		w.serve()
		same(w, "results", []int{result(w, early), result(w, late)}, []int{1, -1})
	})
}

func TestEventBeforeTheWaitIsKept(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.client()
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			return 0, errors.Join(taskhub.Raise(ctx, p.Hub, task.Info(ctx).InstanceID, Number, n, nil), sleep(ctx, time.Second))
		})
		Main.Register(w.reg, func(ctx *task.Context, n int) (int, error) {
			if _, err := Double.Call(ctx, n).Await(); err != nil {
				return 0, err
			}
			return Number.Wait(ctx).Await()
		})
		same(w, "result", result(w, start(p.work(), Main, "a", 7)), 7)
	})
}

// counter expects the events 0, 1, 2 and so on up to its limit, and continues as new after every third.
const counter = task.Orchestration[[2]int, int]("Counter")

func count(ctx *task.Context, state [2]int) (int, error) {
	next, limit := state[0], state[1]
	for range 3 {
		if next == limit {
			return next, nil
		}
		if got, err := Number.Wait(ctx).Await(); got != next || err != nil {
			return 0, fmt.Errorf("got event %d, %w; want %d", got, err, next)
		}
		next++
	}
	// A timer just before, and one just after, must not be mistaken for each other.
	ctx.Timer(50 * time.Millisecond)
	return counter.ContinueAsNew(ctx, [2]int{next, limit})
}

func TestEventsKeepTheirOrderThroughContinueAsNewAndFailover(t *testing.T) {
	onEach(t, func(w *world) {
		counter.Register(w.reg, count)
		client, p := w.client(), w.serve()
		run := start(client, counter, "a", [2]int{0, 200})
		for i := range 200 {
			raise(client, "a", Number, i)
			switch i % 50 {
			case 10, 30:
				time.Sleep(300 * time.Millisecond)
			case 20:
				p.kill()
				p = w.serve()
				time.Sleep(5 * time.Second)
			case 40:
				old := p
				p = w.serve()
				old.stop()
			}
		}
		same(w, "result", result(w, run), 200)
	})
}

func TestLocalEventDoesNotOvertakeAQueuedOne(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, twoDigits)
		p, remote := w.serve(), w.client()
		run := start(p, Main, "a", 0)
		time.Sleep(5 * time.Second) // the worker now polls slowly
		raise(remote, "a", Number, 1)
		raise(p, "a", Number, 2)
		same(w, "result", result(w, run), 12)
	})
}

func TestEventsKeepTheirOrderThroughAnOutage(t *testing.T) {
	const Word = task.Event[string]("Word")
	onEach(t, func(w *world) {
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			both, err := task.All(Word.Wait(ctx), Word.Wait(ctx))
			return fmt.Sprintf("%.1s%.1s", both[0], both[1]), err
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		p.quiet()
		p.intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Blobs.Get" || c.Op == "Queues.Update" {
				return errInjected
			}
			return do()
		})
		raise(p, "a", Word, strings.Repeat("1", 100_000))
		time.Sleep(100 * time.Millisecond)
		p.hook.Store(nil)
		raise(p, "a", Word, "2")
		same(w, "result", result(w, run), "12")
	})
}

func TestTimerAfterContinueAsNewIsItsOwn(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, generation int) (int, error) {
			if generation == 0 {
				ctx.Timer(2 * time.Second) // step 0, as is the next generation's
				if err := ctx.Sleep(time.Second); err != nil {
					return 0, err
				}
				return Main.ContinueAsNew(ctx, 1)
			}
			return generation, ctx.Sleep(10 * time.Second)
		})
		began := time.Now()
		same(w, "result", result(w, start(w.serve(), Main, "a", 0)), 1)
		same(w, "time taken", time.Since(began).Round(time.Second), 11*time.Second)
	})
}

func TestLongTimersFireOnceAndNeverEarly(t *testing.T) {
	const day = 24 * time.Hour
	onEach(t, func(w *world) {
		w.options.Partitions, w.options.MaxPollInterval, w.patience = 1, 2*day, 800*day
		w.worker.LeaseDuration, w.worker.LockDuration = 20*day, 7*day
		if w.azure() { // whose app lease would take two years of renewals
			seats := storagetest.Open(w.T, memory.New(), "seats").TimedLeases
			w.wrap = altered(func(hub *storage.Hub) { hub.TimedLeases, hub.Traits.MaxTimedLease = seats, 0 })
		}
		Main.Register(w.reg, func(ctx *task.Context, days int) (int, error) {
			due := ctx.Now().Add(time.Duration(days) * day)
			_, err := ctx.TimerAt(due).Await()
			return int(ctx.Now().Sub(due).Hours() / 24), err
		})
		p, began := w.serve(), time.Now()
		for _, days := range []int{-5, 3, 44, 730} {
			start(p, Main, fmt.Sprint(days), days)
		}
		time.Sleep(day)
		p.stop()
		time.Sleep(10 * day)
		p = w.serve()
		for days, late := range map[int]int{-5: 5, 3: 8, 44: 0, 730: 0} {
			id := fmt.Sprint(days)
			if got := result(w, taskhub.Find(p.Hub, Main, id)); got < late || got > late+2 {
				w.Errorf("the timer of %d days was %d days late, want %d", days, got, late)
			}
			if fired := p.events(id, history.TimerFired); len(fired) != 1 || fired[0].Time.Before(began.Add(time.Duration(days)*day)) {
				w.Errorf("the timer of %d days fired as %v", days, fired)
			}
		}
	})
}

func TestChildren(t *testing.T) {
	onEach(t, func(w *world) {
		Child.Register(w.reg, waitOnce)
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			return Child.Call(ctx, 0, task.ID("shared"), task.Replace, task.Tags{"b": "child"}, task.Retry{}).Await()
		})
		p := w.serve()
		first, err := taskhub.Start(w.ctx(), p.Hub, Main, 0, &taskhub.StartOptions{ID: "first", Tags: map[string]string{"a": "parent", "b": "parent"}})
		w.ok(err)
		w.until("the child runs", func() bool { return p.list(tracking.Query{})["shared"] == history.Running })
		child := p.status("shared")
		same(w, "tags", child.Tags, map[string]string{"a": "parent", "b": "child"})
		same(w, "parent", child.Parent.InstanceID, "first")

		w.is(failure(w, start(p, Main, "second", 0)), task.ErrChildExists, `"shared"`)
		raise(p, "shared", Number, 5)
		same(w, "result", result(w, first), 5)

		third := start(p, Main, "third", 0)
		w.until("the finished child is replaced", func() bool { return p.status("shared").Parent.InstanceID == "third" })
		w.ok(p.Terminate(w.ctx(), "shared", "enough", nil))
		w.is(failure(w, third), task.ErrTerminated, "enough")

		// The first parent's child is gone, and the third's is not its to purge.
		w.ok(p.Purge(w.ctx(), "first", &taskhub.PurgeOptions{Recursive: true}))
		same(w, "status of another parent's child", p.status("shared").Status, history.Terminated)
	})
}

func TestTerminateReachesDescendantsOnlyIfAsked(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, depth int) (int, error) {
			if depth == 0 {
				return Number.Wait(ctx).Await()
			}
			return Main.Call(ctx, depth-1, task.ID(ctx.InstanceID()+"+")).Await()
		})
		p := w.serve()
		start(p, Main, "a", 2)
		start(p, Main, "b", 2)
		time.Sleep(time.Second)
		w.ok(p.Terminate(w.ctx(), "a", "", &taskhub.TerminateOptions{Recursive: true}))
		w.ok(p.Terminate(w.ctx(), "b", "", nil))
		p.quiet()
		same(w, "statuses", p.list(tracking.Query{}), map[string]history.Status{
			"a": history.Terminated, "a+": history.Terminated, "a++": history.Terminated,
			"b": history.Terminated, "b+": history.Running, "b++": history.Running,
		})
	})
}
