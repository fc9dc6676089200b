package reset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// In these tests a reset or a rewind keeps the call of a child whose start is still in the queue. The answer to
// that start goes to the execution that has ended.

// registerParent registers an orchestration that calls "child" in step 0, and sleeps in step 1. It returns the
// child's output, or "taken" if another instance has the child's ID.
func registerParent(w *world.World) {
	registerChild(w)
	world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
		child := world.TextChild.Call(ctx, "work", task.ID("child"))
		if err := ctx.Sleep(time.Second); err != nil {
			return "", err
		}
		out, err := child.Await()
		if errors.Is(err, task.ErrChildExists) {
			return "taken", nil
		}
		return out, err
	})
}

// serveUntilChildIsCalled runs a worker that dies right after it has committed the call of a child.
func serveUntilChildIsCalled(w *world.World) {
	callsChild := func(e history.Event) bool { return e.Kind == history.ChildCreated }
	p := w.Client()
	p.Intercept(func(call faulty.Call, do func() error) error {
		err := do()
		if err == nil && call.Change != nil && slices.ContainsFunc(call.Change.Events, callsChild) {
			p.Dead.Store(true)
		}
		return err
	})
	p.Work()
	w.Until("the parent has called its child", p.Dead.Load)
	p.Kill()
}

func TestKeptCallOfAChildHearsThatItsIDIsTaken(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		o := w.RegisterOutage("")
		registerParent(w)
		p := w.Serve()
		world.Result(w, world.Start(p, world.TextChild, "child", "other"))
		p.Stop()

		world.Start(p, world.Text, "a", "")
		serveUntilChildIsCalled(w)
		mustReset(p, 1, nil)
		p.Work()
		checkOutput(p, "a", "taken")
		checkRuns(w, o, map[string]string{"other": "1/1"})
		checkSettled(p)
	})
}

func TestKeptChildReplacesAnEarlierOneFromAWorkerWhoseClockIsAhead(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.SQLite), func(w *world.World) {
		o := w.RegisterOutage("")
		registerParent(w)
		w.Wrap = world.Altered(func(hub *storage.Hub) { faulty.Skew(hub, time.Minute) })
		ahead := w.Serve()
		world.Start(ahead, world.Text, "a", "")
		ahead.UntilQuiet()
		ahead.Stop()

		w.Wrap = nil
		p := w.Client()
		mustReset(p, 0, nil)
		serveUntilChildIsCalled(w)
		mustReset(p, 1, nil)
		p.Work()
		checkOutput(p, "a", "work")
		checkRuns(w, o, map[string]string{"work": "2/2"})
		checkSettled(p)
	})
}

// slowStarts delays the starts of children by 90 seconds.
type slowStarts struct {
	storage.Queues
	// left counts the starts that are still to be delayed.
	left *atomic.Int32
}

func (q slowStarts) Send(ctx context.Context, out []storage.Outgoing) ([]storage.Item, error) {
	out = slices.Clone(out)
	for i := range out {
		isStart := bytes.Contains(out[i].Body, []byte(history.ExecutionStarted))
		if isStart && bytes.Contains(out[i].Body, []byte(world.TextChild)) && q.left.Add(-1) >= 0 {
			out[i].Delay = 90 * time.Second
		}
	}
	return q.Queues.Send(ctx, out)
}

// serveWithSlowStarts runs two workers. The instance "a" and the IDs that slowChildID returns have a worker each, so
// no start of such a child is handed over in memory. It comes after its request to rejoin has given up.
func serveWithSlowStarts(w *world.World) *world.Process {
	return serveWithFirstStartsSlow(w, math.MaxInt32)
}

// serveWithFirstStartsSlow is like serveWithSlowStarts, but delays only so many starts.
func serveWithFirstStartsSlow(w *world.World, count int32) *world.Process {
	left := new(atomic.Int32)
	left.Store(count)
	w.Wrap = world.Altered(func(hub *storage.Hub) { hub.Queues = slowStarts{hub.Queues, left} })
	w.Options.Partitions = 2
	w.Serve()
	p := w.Serve()
	w.Until("each worker has a partition", func() bool {
		held := p.PartitionsByOwner()
		return len(held) == 2 && held[""] == 0
	})
	return p
}

// slowChildID repeats n, so that all these IDs hash to the same one of two partitions.
func slowChildID(n int) task.ID { return task.ID(fmt.Sprintf("child%d%d", n, n)) }

// resetBeforeChildrenBegin starts "a", which calls children and then sleeps. It resets "a" to that sleep, and waits for
// the stall.
func resetBeforeChildrenBegin(w *world.World, children int, options ...task.ChildOption) *world.Process {
	registerChild(w)
	world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
		var calls []*task.Future[string]
		for n := range children {
			calls = append(calls, world.TextChild.Call(ctx, "work", append(options, slowChildID(n))...))
		}
		if err := ctx.Sleep(time.Second); err != nil {
			return "", err
		}
		all, err := task.All(calls...)
		return fmt.Sprint(len(all)), err
	})
	p := serveWithSlowStarts(w)
	world.Start(p, world.Text, "a", "")
	w.Until("the parent has slept", func() bool { return len(p.Events("a", history.TimerFired)) > 0 })
	mustReset(p, children, nil)
	w.Mentions(p.UntilStalled("a"), `its child "child`)
	return p
}

// There are more children here than an instance records stalls for.
func TestKeptChildrenRunEvenIfTheirStartsComeAfterTheStall(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.Custom), func(w *world.World) {
		o := w.RegisterOutage("")
		p := resetBeforeChildrenBegin(w, 40)
		checkOutput(p, "a", "40")
		checkRuns(w, o, map[string]string{"work": "40/40"})
		checkSettled(p)
	})
}

func TestKeptChildRunsOnceIfItsParentIsForcedBeforeItsStartComes(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		o := w.RegisterOutage("")
		p := resetBeforeChildrenBegin(w, 1)
		w.OK(p.Rewind(w.Ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		checkOutput(p, "a", "1")
		checkRuns(w, o, map[string]string{"work": "1/1"})
		checkSettled(p)
	})
}

func TestKeptChildWhoseStartComesAfterItsTimeLimitFailsItsCall(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.RegisterOutage("")
		p := resetBeforeChildrenBegin(w, 1, task.Timeout(time.Minute))
		w.ErrorIs(world.Failure(w, taskhub.Find(p.Hub, world.Text, "a")), task.ErrTimeout)
		checkSettled(p)
	})
}

func TestRewoundParentHearsOfAShieldedChildWhoseStartComesAfterTheStall(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		o := w.RegisterOutage("one")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			child := world.TextChild.Call(ctx.WithoutCancel(), "work", slowChildID(0))
			if _, err := world.Echoes(ctx, "one"); err != nil {
				return "", err
			}
			return child.Await()
		})
		p := serveWithSlowStarts(w)
		world.Start(p, world.Text, "a", "")
		p.UntilStatus("a", history.Failed)
		o.SetDown("")
		p.MustRewind("a")
		w.Mentions(p.UntilStalled("a"), `its child "child`)
		checkOutput(p, "a", "work")
		checkRuns(w, o, map[string]string{"work": "1/1", "one": "2/1"})
		checkSettled(p)
	})
}

func TestShieldedChildThatIsCanceledAfterARewindNeverBegins(t *testing.T) {
	world.On(t, world.Only(world.Memory, world.Custom), func(w *world.World) {
		o := w.RegisterOutage("one")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			child := world.TextChild.Call(ctx.WithoutCancel(), "work", slowChildID(0))
			if _, err := world.Echoes(ctx, "one"); err != nil {
				return "", err
			}
			_ = ctx.Sleep(5 * time.Second)
			child.Cancel()
			_, err := child.Await()
			return fmt.Sprint(errors.Is(err, task.ErrCanceled)), nil
		})
		p := serveWithSlowStarts(w)
		world.Start(p, world.Text, "a", "")
		p.UntilStatus("a", history.Failed)
		o.SetDown("")
		p.MustRewind("a")
		checkOutput(p, "a", "true")
		checkSettled(p)
		checkRuns(w, o, map[string]string{"one": "2/1"})
	})
}

// The child's first start comes when the child that force has started has continued as new, and has finished.
func TestLateStartDoesNotReplaceTheChildThatForceHasStarted(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		o := w.RegisterOutage("one")
		world.TextChild.Register(w.Registry, func(ctx *task.Context, text string) (string, error) {
			if text == "" {
				return world.TextChild.ContinueAsNew(ctx, "work")
			}
			return world.Echoes(ctx, text)
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			child := world.TextChild.Call(ctx.WithoutCancel(), "", slowChildID(0))
			if _, err := world.Echoes(ctx, "one"); err != nil {
				return "", err
			}
			return child.Await()
		})
		p := serveWithFirstStartsSlow(w, 1)
		world.Start(p, world.Text, "a", "")
		p.UntilStatus("a", history.Failed)
		o.SetDown("")
		p.MustRewind("a")
		p.UntilStalled("a")
		w.OK(p.Rewind(w.Ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		checkOutput(p, "a", "work")
		checkSettled(p)
		checkRuns(w, o, map[string]string{"work": "1/1", "one": "2/1"})
		world.Same(w, "status of the child", p.StatusOf(string(slowChildID(0))).Status, history.Completed)
	})
}

func TestShieldedChildThatNobodyAwaitsRunsEvenIfItsStartComesAfterTheRewoundParentsEnd(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		o := w.RegisterOutage("one")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			world.TextChild.Call(ctx.WithoutCancel(), "work", slowChildID(0))
			return world.Echoes(ctx, "one")
		})
		p := serveWithSlowStarts(w)
		world.Start(p, world.Text, "a", "")
		p.UntilStatus("a", history.Failed)
		o.SetDown("")
		p.MustRewind("a")
		checkOutput(p, "a", "one")
		checkSettled(p)
		checkRuns(w, o, map[string]string{"work": "1/1", "one": "2/1"})
	})
}
