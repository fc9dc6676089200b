package test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestAwkwardIDsWorkAlike(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.TextChild.Call(ctx, s).Await()
		})
		world.TextChild.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echo.Call(ctx, s).Await()
		})
		p, large := w.Serve(), strings.Repeat("é", 40_000)
		ids := []string{
			"job1", "job10", "job1/", "JOB1", `a/b\c#d?e`, "it's 100%", "a^0b", "a/b", "x@y", " padded ", "订单😀",
			"..", "^dead", `"; DROP TABLE x`,
			strings.Repeat("x", 100), strings.Repeat("😀", 256), strings.Repeat("/", 256),
		}
		for _, id := range ids {
			world.Same(w, "whether the payload of "+id+" came back",
				world.Result(w, world.Start(p, world.Text, id, large+id)) == large+id,
				true)
		}
		p.UntilQuiet()
		for _, id := range ids {
			world.Same(w, "whether "+id+" is intact after the purges before it",
				strings.Contains(p.StatusOf(id).Output.Text(), large),
				true)
			world.Same(w, "listed status of "+id, p.Statuses(tracking.Query{IDPrefix: id})[id], history.Completed)
			w.OK(p.Purge(w.Ctx(), id, &taskhub.PurgeOptions{Recursive: true}))
		}
		p.CheckEmpty(ids...)
	})
}

func TestBadInputIsRefusedBeforeAnyWrite(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Client()
		world.Start(p, world.Main, "a", 0)
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Write {
				w.Errorf("%s was called", c.Op)
			}
			return do()
		})
		for want, o := range map[string]taskhub.StartOptions{
			"257 characters":    {ID: strings.Repeat("é", 257)},
			"control character": {ID: "a\tb"},
			"UTF-8":             {ID: "a\xff"},
			"reserved":          {ID: "@a@b"},
			"tag key":           {Tags: map[string]string{"": "v"}},
			"128 KiB":           {Tags: map[string]string{"k": strings.Repeat("v", limit.TagBytes)}},
		} {
			_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, &o)
			w.ErrorIs(err, taskhub.ErrInvalid, want)
		}
		huge := strings.Repeat("x", limit.PayloadBytes)
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, huge, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "32 MiB")
		_, err = taskhub.Start(w.Ctx(), p.Hub, task.Orchestration[float64, int](""), 0, nil)
		w.ErrorIs(err, taskhub.ErrInvalid, "name is empty")
		notJSON := taskhub.Raise(w.Ctx(), p.Hub, "a", task.Event[float64]("E"), math.NaN(), nil)
		w.ErrorIs(notJSON, taskhub.ErrInvalid, "JSON")
		w.ErrorIs(p.Terminate(w.Ctx(), "a", huge+"x", nil), taskhub.ErrInvalid, "32 MiB")
	})
}

func TestValueThatCannotBeStoredFailsItsStep(t *testing.T) {
	const Float = task.Activity[float64, float64]("Float")
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		Float.Register(w.Registry, func(context.Context, float64) (float64, error) {
			runs.Add("Float")
			return math.Inf(1), nil
		})
		world.Echo.Register(w.Registry, func(context.Context, string) (string, error) {
			runs.Add("Echo")
			return strings.Repeat("x", limit.PayloadBytes), nil
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, result := Float.Call(ctx, 0, task.Retry{}).Await()
			_, input := Float.Call(ctx, math.NaN()).Await()
			_, size := world.Echo.Call(ctx, "", task.Retry{}).Await()
			_, id := world.Child.Call(ctx, 0, task.ID("")).Await()
			return errors.Join(result, input, size, id).Error(), nil
		})
		w.Mentions(world.Result(w, world.Start(w.Serve(), world.Text, "a", "")),
			"activity Float: the result cannot be encoded", "activity Float: the input cannot be encoded",
			"activity Echo: the result is 33554434 bytes, over the limit of 32 MiB",
			"child Child: instance ID is empty")
		world.Same(w, "runs", runs.All(), map[string]int{"Float": 1, "Echo": 1})
	})
}

func TestLargestPayloadPassesThrough(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.RegisterBasics()
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			return world.Echo.Call(ctx, s).Await()
		})
		p, text := w.Serve(), strings.Repeat("x", w.FullOnSQLite(limit.PayloadBytes)-2)
		world.Same(w, "whether it came back", world.Result(w, world.Start(p, world.Text, "a", text)) == text, true)
		world.Same(w, "size in history", len(p.Events("a", history.TaskCompleted)[0].Payload.Text()), len(text)+2)
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "a", nil))
		p.CheckEmpty("a")
	})
}

func TestLargeCustomStatus(t *testing.T) {
	const Status = task.Event[string]("Status")
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for {
				if status, _ := Status.Wait(ctx).Await(); status != "" {
					if err := task.SetCustomStatus(ctx, status); err != nil {
						return 0, err
					}
				}
			}
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		for _, fill := range []string{"a", "😀"} {
			for _, kb := range []int{31, 33, 200} {
				status := strings.Repeat(fill, kb*1024/len(fill))
				world.Raise(p, "a", Status, status)
				p.UntilQuiet()
				world.Same(w, fmt.Sprint("whether ", kb, " KB of ", fill, " came back"),
					p.StatusOf("a").CustomStatus.Text() == `"`+status+`"`,
					true)
			}
		}
		before := w.BlobNames()
		world.Raise(p, "a", Status, "")
		p.UntilQuiet()
		world.Same(w, "blobs after an episode that left the status alone", w.BlobNames(), before)
	})
}

func TestEndlessOrchestrationLeaksNothing(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.UseLongLeases()
		var generation, most atomic.Int64
		p := w.Client()
		blobs := w.RawHub().Blobs
		world.Echo.Register(w.Registry, func(ctx context.Context, s string) (string, error) {
			names, _, err := blobs.List(ctx, "", "", 1000)
			most.Store(max(most.Load(), int64(len(names))))
			return fmt.Sprint(generation.Add(1), s[10:], "123456789")[:len(s)], err
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, s string) (string, error) {
			s, err := world.Echo.Call(ctx, s).Await()
			if err := errors.Join(err, task.SetCustomStatus(ctx, s+"!"), ctx.Sleep(100*time.Millisecond)); err != nil {
				return "", err
			}
			return world.Text.ContinueAsNew(ctx, s)
		})
		run := world.Start(p.Work(), world.Text, "a", strings.Repeat("x", 200<<10))
		many := int64(world.Scale(200))
		if w.IsAzure() {
			many = 25
		}
		w.Until("many generations have run", func() bool { return generation.Load() >= many })
		if most.Load() > 8 {
			w.Errorf("there were %d blobs at once", most.Load())
		}
		w.OK(p.Terminate(w.Ctx(), "a", "", nil))
		w.ErrorIs(world.Failure(w, run), task.ErrTerminated)
		p.UntilQuiet()
		w.OK(p.Purge(w.Ctx(), "a", nil))
		p.CheckEmpty("a")
	})
}

func TestWideFanOut(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		runs, n := w.RegisterBasics(), w.FullOnSQLite(10_000)
		if w.IsAzure() {
			n /= 5 // still far too much for one transaction, and an outbox too large for a row
		}
		world.Main.Register(w.Registry, world.FanOut)
		world.Same(w, "result", world.Result(w, world.Start(w.Serve(), world.Main, "a", n)), n*(n-1))
		world.Same(w, "distinct activities", len(runs.All()), n)
	})
}

func TestRunawayOrchestrationFailsAtTheHistoryLimit(t *testing.T) {
	world.SQLite.Run(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			for {
				ctx.Timer(time.Hour)
			}
		})
		p := w.Serve()
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), task.ErrHistoryLimit, "500000", "ContinueAsNew")
		world.Same(w, "messages sent", p.Queued(), 0)
	})
}

func TestCodePastALimitIsRefused(t *testing.T) {
	const Flood = task.Operation[int, int, int]("Flood")
	world.OnEachQuick(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		Flood.Register(w.Registry, world.Counter, func(ctx *task.EntityContext, _ *int, _ int) (sent int, _ error) {
			for ; ; sent++ {
				if err := world.Add.Signal(ctx, world.Counter.Key("b"), 1); err != nil {
					return 0, fmt.Errorf("after %d: %w", sent, err)
				}
			}
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			var many []task.Lockable
			for i := range limit.LockSet + 1 {
				many = append(many, world.Counter.Key(fmt.Sprint(i)))
			}
			_, locks := task.Lock(ctx, many...)
			_, sends := Flood.Call(ctx, world.Counter.Key("a"), 0).Await()
			var branch *task.Future[int]
			for range limit.Branches + 1 {
				branch = task.Go(ctx, func(ctx *task.Context) (int, error) { return world.Number.Wait(ctx).Await() })
			}
			_, branches := branch.Await()
			statusErr := task.SetCustomStatus(ctx, strings.Repeat("x", limit.PayloadBytes))
			return errors.Join(locks, sends, branches, statusErr).Error(), nil
		})
		p := w.Serve()
		refusals := world.Result(w, world.Start(p, world.Text, "a", ""))
		w.Mentions(refusals, "name 1 to 1000", "after 10000: ", "10000 branches", "limit of 32 MiB")
		p.UntilQuiet()
		world.Same(w, "signals that got through", world.State(p, world.Counter.Key("b")), 0)
	})
}

func TestEventForAFullHistoryIsRefused(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Head.Instance.Status.Live() {
				c.Change.Head.State = history.TextPayload(fmt.Sprintf(`{"bytes":%d}`, limit.HistoryBytes-2))
			}
			return do()
		})
		world.Start(p, world.Main, "a", 0)
		world.Raise(p, "a", world.Number, 12)
		w.ErrorIs(taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 123, nil), taskhub.ErrInvalid, "1024 MiB")
	})
}

func TestWorkerKeepsToItsLimits(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var running, most atomic.Int64
		world.Double.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			defer running.Add(-1)
			for now := running.Add(1); now > most.Load(); {
				most.CompareAndSwap(most.Load(), now)
			}
			return 2 * n, world.Sleep(ctx, time.Second)
		})
		world.Main.Register(w.Registry, world.FanOut)
		p := w.Serve()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 200)), 200*199)
		world.Same(w, "activities at once by default", most.Swap(0), 128)
		p.Stop()
		w.WorkerOptions.MaxActivities, w.WorkerOptions.MaxOrchestrations = 3, 1
		world.Same(w, "result", world.Result(w, world.Start(p.Work(), world.Main, "b", 10)), 90)
		world.Same(w, "activities at once", most.Load(), 3)
	})
}

func TestBlobThatExpandsPastAnyPayloadIsCorrupt(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		p := w.Client()
		world.Start(p, world.Text, "a", strings.Repeat("x", 1<<20))
		hub, names := w.RawHub(), w.BlobNames()
		for _, name := range names {
			w.OK(hub.Blobs.Put(w.Ctx(), storage.Blob{
				Name: name,
				Data: storage.Compress(make([]byte, 2*limit.PayloadBytes+1)),
			}))
		}
		_, err := p.Status(w.Ctx(), "a", nil)
		w.ErrorIs(err, tracking.ErrCorrupt, "expands")
	})
}

func TestTagsOfAChildAreBoundedWithThoseThatItInherits(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		bulky := strings.Repeat("x", 100<<10)
		world.Child.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, nil })
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, call := world.Child.Call(ctx, 0, task.Tags{"child": bulky}).Await()
			_, started := world.Child.Start(ctx, 0, task.Tags{"child": bulky})
			_, replacing := world.Child.Call(ctx, 0, task.Tags{"parent": bulky}).Await()
			return fmt.Sprint(call, "; ", started), replacing
		})
		options := &taskhub.StartOptions{Tags: map[string]string{"parent": bulky}}
		run, err := taskhub.Start(w.Ctx(), w.Serve().Hub, world.Text, "", options)
		w.OK(err)
		world.Same(w, "refusals", strings.Count(world.Result(w, run), "over the limit of 128 KiB"), 2)
	})
}

func TestFailureOfADeepChildCostsEachAncestorTheSame(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Child.Register(w.Registry, func(ctx *task.Context, depth int) (int, error) {
			if depth == 0 {
				return 0, fmt.Errorf("%s and the first cause: %w", strings.Repeat("x", 50_000), world.Negative)
			}
			return world.Child.Call(ctx, depth-1).Await()
		})
		f := world.Failure(w, world.Start(w.Serve(), world.Child, "a", min(w.Scaled(1000), 40)))
		w.ErrorIs(f, world.Negative, "child Child: ", "the first cause")
		if size := limit.FailureSize(f); size > 5<<10 {
			w.Errorf("the failure takes %d bytes", size)
		}
	})
}
