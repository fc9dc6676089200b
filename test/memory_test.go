package test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These orchestrations take much memory, for the benchmarks that measure a worker process.
const (
	// LargeResult returns 10 MiB after so many milliseconds.
	LargeResult = task.Activity[int, string]("LargeResult")
	// OneResult calls LargeResult once, and FanOfResults 200 times side by side.
	OneResult    = task.Orchestration[int, int]("OneResult")
	FanOfResults = task.Orchestration[int, int]("FanOfResults")
	// LargeStatus waits with a custom status of 1 MiB, and ManyBranches in 500 branches.
	LargeStatus  = task.Orchestration[int, int]("LargeStatus")
	ManyBranches = task.Orchestration[int, int]("ManyBranches")
)

func registerLargeWork(reg *task.Registry) {
	LargeResult.Register(reg, func(ctx context.Context, ms int) (string, error) {
		err := world.Sleep(ctx, time.Duration(ms)*time.Millisecond)
		return strings.Repeat("x", 10<<20), err
	})
	OneResult.Register(reg, func(ctx *task.Context, ms int) (int, error) {
		text, err := LargeResult.Call(ctx, ms).Await()
		return len(text), err
	})
	FanOfResults.Register(reg, func(ctx *task.Context, ms int) (int, error) {
		calls := make([]*task.Future[string], 200)
		for i := range calls {
			calls[i] = LargeResult.Call(ctx, ms)
		}
		texts, err := task.All(calls...)
		return len(texts), err
	})
	LargeStatus.Register(reg, func(ctx *task.Context, _ int) (int, error) {
		if err := task.SetCustomStatus(ctx, strings.Repeat("x", 1<<20)); err != nil {
			return 0, err
		}
		return world.WaitOnce(ctx, 0)
	})
	ManyBranches.Register(reg, func(ctx *task.Context, _ int) (int, error) { return waitInBranches(ctx, 500) })
}

func waitInBranches(ctx *task.Context, n int) (int, error) {
	for range n {
		task.Go(ctx, func(ctx *task.Context) (int, error) { return task.Event[int]("Never").Wait(ctx).Await() })
	}
	return world.WaitOnce(ctx, 0)
}

// Each of the 16 instances has 31.5 MiB in its input and custom status, and 0.8 MiB in its branches.
// So they pass the cache's 512 MiB only if all three are counted.
func TestCacheCountsInputCustomStatusAndBranches(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const n, branches = 16, 100
		const Heavy = task.Orchestration[history.Payload, int]("Heavy")
		status := history.TextPayload(strings.Repeat("1", 31<<20))
		var parked atomic.Int32
		Heavy.Register(w.Registry, func(ctx *task.Context, _ history.Payload) (int, error) {
			parked.Add(1)
			defer parked.Add(-1)
			if err := task.SetCustomStatus(ctx, status); err != nil {
				return 0, err
			}
			return waitInBranches(ctx, branches)
		})
		p := w.Serve()
		for i := range n {
			world.Start(p, Heavy, fmt.Sprint(i), history.TextPayload(strings.Repeat("1", 512<<10)))
		}
		p.UntilQuiet()
		time.Sleep(time.Second)
		world.Same(w, "instances in memory", parked.Load(), n-1)
	})
}

func TestInstanceThatAClientEndsLeavesNoGoroutine(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var parked atomic.Int32
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			parked.Add(1)
			defer parked.Add(-1)
			return waitInBranches(ctx, 3)
		})
		world.Child.Register(w.Registry, world.WaitOnce)
		p, other := w.Serve(), w.Client()
		ended := map[string]*world.Process{"here": p, "elsewhere": other, "purged": other, "replaced": other}
		for _, id := range []string{"here", "elsewhere", "purged", "replaced", "live"} {
			world.Start(p, world.Main, id, 0)
			p.UntilWaits(id, "event")
		}
		for id, client := range ended {
			w.OK(client.Terminate(w.Ctx(), id, "", nil))
			w.ErrorIs(world.Failure(w, taskhub.Find(client.Hub, world.Main, id)), task.ErrTerminated)
		}
		w.OK(other.Purge(w.Ctx(), "purged", nil))
		replace := &taskhub.StartOptions{ID: "replaced", IfExists: taskhub.Replace}
		_, err := taskhub.Start(w.Ctx(), other.Hub, world.Child, 0, replace)
		w.OK(err)
		time.Sleep(5 * time.Second)
		world.Same(w, "instances in memory", parked.Load(), 1)
	})
}

func TestFinishedInstanceLeavesTheCache(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		world.Main.Register(w.Registry, world.FanOut)
		p := w.Serve()
		// The history is long enough to stay cached for a while.
		world.Result(w, world.Start(p, world.Main, "a", 600))
		in := p.StatusOf("a")
		var loads atomic.Int32
		p.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Load" {
				loads.Add(1)
			}
			return do()
		})
		for after, want := range []int32{0, 1} {
			time.Sleep(time.Duration(after) * 70 * time.Second)
			wake(w, history.Address{InstanceID: in.ID, Incarnation: in.Incarnation, ExecutionID: in.ExecutionID})
			p.UntilQuiet()
			world.Same(w, "loads for late messages", loads.Load(), want)
		}
	})
}

// wake sends an execution a message that has no effect.
func wake(w *world.World, to history.Address) {
	raw := w.RawHub()
	m := history.Message{ID: ids.New(), To: to, Event: history.Event{Kind: history.Wake}}
	letter := controlqueue.Route(raw, m)
	body, err := raw.EnvelopeFormat.Encode(storage.Envelope{Message: letter.Message})
	w.OK(err)
	_, err = raw.Queues.Send(w.Ctx(), []storage.Outgoing{{Queue: letter.Route.Queue, Body: body}})
	w.OK(err)
}

// slowResult is a large result whose encoding takes two seconds.
type slowResult struct {
	Text string
	Slow slowPart
}

type slowPart struct{}

var encodingNow, encodingMost atomic.Int32

func (slowPart) MarshalJSON() ([]byte, error) {
	defer encodingNow.Add(-1)
	encodingMost.Store(max(encodingMost.Load(), encodingNow.Add(1)))
	time.Sleep(2 * time.Second)
	return []byte("0"), nil
}

func (*slowPart) UnmarshalJSON([]byte) error { return nil }

func TestLargeResultsAreStoredInTurnAndHoldBackNewActivities(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const Large = task.Activity[int, slowResult]("Large")
		text, runs := strings.Repeat("x", 13<<20), w.RegisterBasics()
		encodingMost.Store(0)
		Large.Register(w.Registry, func(ctx context.Context, _ int) (slowResult, error) {
			return slowResult{Text: text}, world.Sleep(ctx, 500*time.Millisecond)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			// The time that a result waits for its turn does not count towards a timeout.
			result, err := Large.Call(ctx, 0, task.Timeout(time.Second)).Await()
			return len(result.Text), err
		})
		world.Child.Register(w.Registry, world.DoubleOnce)
		p := w.Serve()
		world.Result(w, world.Start(p, world.Child, "first", 1))
		world.StartMany(p, world.Main, "", 5)
		time.Sleep(time.Second)
		late := world.Start(p, world.Child, "late", 2)
		time.Sleep(time.Second)
		world.Same(w, "activities while 65 MiB of results wait", runs.All(), map[string]int{"1": 1})
		world.Same(w, "result of the activity that waited", world.Result(w, late), 4)
		for i := range 5 {
			world.Same(w, "size", world.Result(w, taskhub.Find(p.Hub, world.Main, fmt.Sprint(i))), len(text))
		}
		world.Same(w, "results encoded at once", encodingMost.Load(), 1)
	})
}

func TestActivitiesWithLargeResultsRunOnlyAsManyAsFit(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		const Large = task.Activity[int, history.Payload]("Large")
		large := history.TextPayload(strings.Repeat("1", 8<<20))
		var begun atomic.Int32
		Large.Register(w.Registry, func(ctx context.Context, _ int) (history.Payload, error) {
			nth := begun.Add(1)
			if nth == 1 {
				return large, nil
			}
			return history.Payload{}, world.Sleep(ctx, 10*time.Second)
		})
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			_, err := Large.Call(ctx, n).Await()
			return n, err
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "first", 0))
		world.StartMany(p, world.Main, "", 40)
		time.Sleep(8 * time.Second)
		world.Same(w, "running, with 8 of 256 MiB each", begun.Load()-1, 32)
		p.UntilQuiet()
		world.Same(w, "runs in the end", begun.Load()-1, 40)
	})
}
