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
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const textChild = task.Orchestration[string, string]("TextChild")

func TestAwkwardIDsWorkAlike(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return textChild.Call(ctx, s).Await() })
		textChild.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return Echo.Call(ctx, s).Await() })
		p, large := w.serve(), strings.Repeat("é", 40_000)
		ids := []string{
			"job1", "job10", "job1/", "JOB1", `a/b\c#d?e`, "it's 100%", "a^0b", "a/b", "x@y", " padded ", "订单😀", "..", "^dead", `"; DROP TABLE x`,
			strings.Repeat("x", 100), strings.Repeat("😀", 256), strings.Repeat("/", 256),
		}
		for _, id := range ids {
			same(w, "whether the payload of "+id+" came back", result(w, start(p, Text, id, large+id)) == large+id, true)
		}
		p.quiet()
		for _, id := range ids {
			same(w, "whether "+id+" is intact after the purges before it", strings.Contains(p.status(id).Output.Text(), large), true)
			same(w, "listed status of "+id, p.list(tracking.Query{IDPrefix: id})[id], history.Completed)
			w.ok(p.Purge(w.ctx(), id, &taskhub.PurgeOptions{Recursive: true}))
		}
		p.empty(ids...)
	})
}

func TestBadInputIsRefusedBeforeAnyWrite(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.client()
		start(p, Main, "a", 0)
		p.intercept(func(c faulty.Call, do func() error) error {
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
			_, err := taskhub.Start(w.ctx(), p.Hub, Main, 0, &o)
			w.is(err, taskhub.ErrInvalid, want)
		}
		huge := strings.Repeat("x", limit.PayloadBytes)
		_, err := taskhub.Start(w.ctx(), p.Hub, Text, huge, nil)
		w.is(err, taskhub.ErrInvalid, "32 MiB")
		_, err = taskhub.Start(w.ctx(), p.Hub, task.Orchestration[float64, int](""), 0, nil)
		w.is(err, taskhub.ErrInvalid, "name is empty")
		w.is(taskhub.Raise(w.ctx(), p.Hub, "a", task.Event[float64]("E"), math.NaN(), nil), taskhub.ErrInvalid, "JSON")
		w.is(p.Terminate(w.ctx(), "a", huge+"x", nil), taskhub.ErrInvalid, "32 MiB")
	})
}

func TestValueThatCannotBeStoredFailsItsStep(t *testing.T) {
	const Float = task.Activity[float64, float64]("Float")
	onEach(t, func(w *world) {
		var runs tally
		Float.Register(w.reg, func(context.Context, float64) (float64, error) { runs.add("Float"); return math.Inf(1), nil })
		Echo.Register(w.reg, func(context.Context, string) (string, error) {
			runs.add("Echo")
			return strings.Repeat("x", limit.PayloadBytes), nil
		})
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, result := Float.Call(ctx, 0, task.Retry{}).Await()
			_, input := Float.Call(ctx, math.NaN()).Await()
			_, size := Echo.Call(ctx, "", task.Retry{}).Await()
			_, id := Child.Call(ctx, 0, task.ID("")).Await()
			return errors.Join(result, input, size, id).Error(), nil
		})
		w.mentions(result(w, start(w.serve(), Text, "a", "")),
			"activity Float: the result cannot be encoded", "activity Float: the input cannot be encoded",
			"activity Echo: the result is 33554434 bytes, over the limit of 32 MiB",
			"child Child: instance ID is empty")
		same(w, "runs", runs.all(), map[string]int{"Float": 1, "Echo": 1})
	})
}

func TestLargestPayloadPassesThrough(t *testing.T) {
	onEach(t, func(w *world) {
		w.basics()
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) { return Echo.Call(ctx, s).Await() })
		p, text := w.serve(), strings.Repeat("x", w.fullOnFile(limit.PayloadBytes)-2)
		same(w, "whether it came back", result(w, start(p, Text, "a", text)) == text, true)
		same(w, "size in history", len(p.events("a", history.TaskCompleted)[0].Payload.Text()), len(text)+2)
		p.quiet()
		w.ok(p.Purge(w.ctx(), "a", nil))
		p.empty("a")
	})
}

func TestLargeCustomStatus(t *testing.T) {
	const Status = task.Event[string]("Status")
	onEach(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			for {
				if status, _ := Status.Wait(ctx).Await(); status != "" {
					if err := task.SetCustomStatus(ctx, status); err != nil {
						return 0, err
					}
				}
			}
		})
		p := w.serve()
		start(p, Main, "a", 0)
		for _, fill := range []string{"a", "😀"} {
			for _, kb := range []int{31, 33, 200} {
				status := strings.Repeat(fill, kb*1024/len(fill))
				raise(p, "a", Status, status)
				p.quiet()
				same(w, fmt.Sprint("whether ", kb, " KB of ", fill, " came back"), p.status("a").CustomStatus.Text() == `"`+status+`"`, true)
			}
		}
		before := w.blobs()
		raise(p, "a", Status, "")
		p.quiet()
		same(w, "blobs after an episode that left the status alone", w.blobs(), before)
	})
}

func TestEndlessOrchestrationLeaksNothing(t *testing.T) {
	onEachQuick(t, func(w *world) {
		w.unhurried()
		var generation, most atomic.Int64
		p := w.client()
		blobs := w.raw().Blobs
		Echo.Register(w.reg, func(ctx context.Context, s string) (string, error) {
			names, _, err := blobs.List(ctx, "", "", 1000)
			most.Store(max(most.Load(), int64(len(names))))
			return fmt.Sprint(generation.Add(1), s[10:], "123456789")[:len(s)], err
		})
		Text.Register(w.reg, func(ctx *task.Context, s string) (string, error) {
			s, err := Echo.Call(ctx, s).Await()
			if err := errors.Join(err, task.SetCustomStatus(ctx, s+"!"), ctx.Sleep(100*time.Millisecond)); err != nil {
				return "", err
			}
			return Text.ContinueAsNew(ctx, s)
		})
		run := start(p.work(), Text, "a", strings.Repeat("x", 200<<10))
		many := int64(scale(200))
		if w.azure() {
			many = 25
		}
		w.until("many generations have run", func() bool { return generation.Load() >= many })
		if most.Load() > 8 {
			w.Errorf("there were %d blobs at once", most.Load())
		}
		w.ok(p.Terminate(w.ctx(), "a", "", nil))
		w.is(failure(w, run), task.ErrTerminated)
		p.quiet()
		w.ok(p.Purge(w.ctx(), "a", nil))
		p.empty("a")
	})
}

func TestWideFanOut(t *testing.T) {
	onEachQuick(t, func(w *world) {
		runs, n := w.basics(), w.fullOnFile(10_000)
		if w.azure() {
			n /= 5 // still far too much for one transaction, and an outbox too large for a row
		}
		Main.Register(w.reg, fanOut)
		same(w, "result", result(w, start(w.serve(), Main, "a", n)), n*(n-1))
		same(w, "distinct activities", len(runs.all()), n)
	})
}

func TestRunawayOrchestrationFailsAtTheHistoryLimit(t *testing.T) {
	backEnds[0].run(t, func(w *world) {
		Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
			for {
				ctx.Timer(time.Hour)
			}
		})
		p := w.serve()
		w.is(failure(w, start(p, Main, "a", 0)), task.ErrHistoryLimit, "500000", "ContinueAsNew")
		same(w, "messages sent", p.queued(), 0)
	})
}

func TestCodePastALimitIsRefused(t *testing.T) {
	const Flood = task.Operation[int, int, int]("Flood")
	onEachQuick(t, func(w *world) {
		registerEntities(w.reg)
		Flood.Register(w.reg, Counter, func(ctx *task.EntityContext, _ *int, _ int) (sent int, _ error) {
			for ; ; sent++ {
				if err := Add.Signal(ctx, Counter.Key("b"), 1); err != nil {
					return 0, fmt.Errorf("after %d: %w", sent, err)
				}
			}
		})
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			var many []task.Lockable
			for i := range limit.LockSet + 1 {
				many = append(many, Counter.Key(fmt.Sprint(i)))
			}
			_, locks := task.Lock(ctx, many...)
			_, sends := Flood.Call(ctx, Counter.Key("a"), 0).Await()
			var branch *task.Future[int]
			for range limit.Branches + 1 {
				branch = task.Go(ctx, func(ctx *task.Context) (int, error) { return Number.Wait(ctx).Await() })
			}
			_, branches := branch.Await()
			return errors.Join(locks, sends, branches, task.SetCustomStatus(ctx, strings.Repeat("x", limit.PayloadBytes))).Error(), nil
		})
		p := w.serve()
		w.mentions(result(w, start(p, Text, "a", "")), "name 1 to 1000", "after 10000: ", "10000 branches", "limit of 32 MiB")
		p.quiet()
		same(w, "signals that got through", state(p, Counter.Key("b")), 0)
	})
}

func TestEventForAFullHistoryIsRefused(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.client().intercept(func(c faulty.Call, do func() error) error {
			if c.Change != nil && c.Change.Head.Instance.Status.Live() {
				c.Change.Head.State = history.TextPayload(fmt.Sprintf(`{"bytes":%d}`, limit.HistoryBytes-2))
			}
			return do()
		})
		start(p, Main, "a", 0)
		raise(p, "a", Number, 12)
		w.is(taskhub.Raise(w.ctx(), p.Hub, "a", Number, 123, nil), taskhub.ErrInvalid, "1024 MiB")
	})
}

func TestWorkerKeepsToItsLimits(t *testing.T) {
	onEach(t, func(w *world) {
		var running, most atomic.Int64
		Double.Register(w.reg, func(ctx context.Context, n int) (int, error) {
			defer running.Add(-1)
			for now := running.Add(1); now > most.Load(); {
				most.CompareAndSwap(most.Load(), now)
			}
			return 2 * n, sleep(ctx, time.Second)
		})
		Main.Register(w.reg, fanOut)
		p := w.serve()
		same(w, "result", result(w, start(p, Main, "a", 200)), 200*199)
		same(w, "activities at once by default", most.Swap(0), 128)
		p.stop()
		w.worker.MaxActivities, w.worker.MaxOrchestrations = 3, 1
		same(w, "result", result(w, start(p.work(), Main, "b", 10)), 90)
		same(w, "activities at once", most.Load(), 3)
	})
}

func TestBlobThatExpandsPastAnyPayloadIsCorrupt(t *testing.T) {
	on(t, backEnds[:1], func(w *world) {
		p := w.client()
		start(p, Text, "a", strings.Repeat("x", 1<<20))
		hub, names := w.raw(), w.blobs()
		for _, name := range names {
			w.ok(hub.Blobs.Put(w.ctx(), storage.Blob{Name: name, Data: storage.Compress(make([]byte, 2*limit.PayloadBytes+1))}))
		}
		_, err := p.Status(w.ctx(), "a", nil)
		w.is(err, tracking.ErrCorrupt, "expands")
	})
}

func TestTagsOfAChildAreBoundedWithThoseThatItInherits(t *testing.T) {
	onEach(t, func(w *world) {
		bulky := strings.Repeat("x", 100<<10)
		Child.Register(w.reg, func(*task.Context, int) (int, error) { return 0, nil })
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, call := Child.Call(ctx, 0, task.Tags{"child": bulky}).Await()
			_, started := Child.Start(ctx, 0, task.Tags{"child": bulky})
			_, replacing := Child.Call(ctx, 0, task.Tags{"parent": bulky}).Await()
			return fmt.Sprint(call, "; ", started), replacing
		})
		run, err := taskhub.Start(w.ctx(), w.serve().Hub, Text, "", &taskhub.StartOptions{Tags: map[string]string{"parent": bulky}})
		w.ok(err)
		same(w, "refusals", strings.Count(result(w, run), "over the limit of 128 KiB"), 2)
	})
}

func TestFailureOfADeepChildCostsEachAncestorTheSame(t *testing.T) {
	onEach(t, func(w *world) {
		Child.Register(w.reg, func(ctx *task.Context, depth int) (int, error) {
			if depth == 0 {
				return 0, fmt.Errorf("%s and the first cause: %w", strings.Repeat("x", 50_000), Negative)
			}
			return Child.Call(ctx, depth-1).Await()
		})
		f := failure(w, start(w.serve(), Child, "a", min(w.count(1000), 40)))
		w.is(f, Negative, "child Child: ", "the first cause")
		if size := limit.FailureSize(f); size > 5<<10 {
			w.Errorf("the failure takes %d bytes", size)
		}
	})
}
