package reset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestCopyOutlastsItsOriginal(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.Options.LargePayloadBytes = 1500
		o, large := w.RegisterOutage(""), " "+strings.Repeat("x", 2000)
		const Note = task.Event[string]("Note")
		world.Text.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			one, _ := world.Echoes(ctx, "one"+in)
			both, _ := task.All(world.Echo.Call(ctx, "two"+in), world.Echo.Call(ctx, "three"+in))
			note, err := Note.Wait(ctx).Await()
			return fmt.Sprint(len(one), len(both[0]), len(both[1]), len(note), ctx.InstanceID(), ctx.Tags()), err
		})
		p := w.Serve()
		start := &taskhub.StartOptions{ID: "a", Tags: map[string]string{"k": "v"}, Timeout: time.Hour}
		_, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, large, start)
		w.OK(err)
		p.UntilWaits("a", "event Note")
		world.Raise(p, "a", Note, large)
		checkOutput(p, "a", "2004 2004 2006 2001amap[k:v]")

		p.Stop()
		original := p.StatusOf("a")
		mustReset(p, 2, &taskhub.ResetOptions{ID: "b"})
		world.Same(w, "the original", p.StatusOf("a"), original)
		checkRefused(p, 2, &taskhub.ResetOptions{ID: "b"}, taskhub.ErrExists)
		world.Same(w, "the copy's time limit", p.StatusOf("b").TimeLimit.Timeout, time.Hour)
		w.OK(p.Purge(w.Ctx(), "a", nil))
		p.Work()
		checkOutput(p, "b", "2004 2004 2006 2001bmap[k:v]")
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "1/1", "three": "2/2"})
		world.Same(w, "copy of", p.Events("b", history.ExecutionReset)[0].Target.InstanceID, "a")
		p.CheckHealthy()
	})
}

func TestCopyLeavesTheChildrenOfItsOriginalAlone(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		w.WorkerOptions.CacheSize = -1 // Every turn replays the steps that have been copied.
		o := w.RegisterOutage("")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			child := func(name string) *task.Future[string] {
				return world.TextChild.Call(ctx, name+" of "+ctx.InstanceID(), task.ID(ctx.InstanceID()+"-"+name))
			}
			first, _ := child("first").Await()
			rest, err := task.All(child("second"), child("third"), world.TextChild.Call(ctx, "fourth"))
			return fmt.Sprint(first, rest), err
		})
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		mustReset(p, 2, &taskhub.ResetOptions{ID: "b"})
		checkOutput(p, "b", "first of a[second of a third of b fourth]")
		checkRuns(w, o, map[string]string{"first": "1/1", "second": "1/1", "third": "2/2", "fourth": "2/2"})
		checkSettled(p)

		var purged world.Tally
		count := func(string) { purged.Add("") }
		w.OK(p.Purge(w.Ctx(), "b", &taskhub.PurgeOptions{Recursive: true, OnPurged: count}))
		world.Same(w, "purged with the copy", purged.All()[""], 3)
		for _, id := range []string{"a-first", "a-second", "a-third"} {
			world.Same(w, id, p.StatusOf(id).Status, history.Completed)
		}
	})
}

func TestCopyOfALiveInstanceSharesNoOpenCall(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		doubles := w.RegisterSlowDouble(10 * time.Second)
		o := w.RegisterOutage("")
		registerChild(w)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			slow, timer := world.Double.Call(ctx, 4), ctx.Timer(30*time.Second)
			_, _ = world.Echoes(ctx, "one")
			child, _ := world.TextChild.Call(ctx, "live").Await()
			_, _ = timer.Await()
			n, err := slow.Await()
			return fmt.Sprint(child, " ", n), err
		})
		p := w.Serve()
		world.Start(p, world.Text, "a", "")
		p.UntilWaits("a", "child")
		asCopy := &taskhub.ResetOptions{ID: "b"}
		checkRefused(p, 3, asCopy, taskhub.ErrNotResettable, "step 0 (Double) has no outcome", "reset it to step 0")
		time.Sleep(15 * time.Second)
		w.Mentions(planOf(p, 3, asCopy), "kept, goes on, kept, runs again.", "The original goes on too")
		mustReset(p, 3, asCopy)
		p.UntilWaits("b", "child")
		time.Sleep(time.Second)
		for n, id := range []string{"a", "b"} {
			world.Raise(p, p.Events(id, history.ChildCreated)[0].Target.InstanceID, world.Number, n)
			checkOutput(p, id, fmt.Sprint("live ", n, " 8"))
		}
		world.Same(w, "runs of Double", doubles.All(), map[string]int{"4": 1})
		checkRuns(w, o, map[string]string{"one": "1/1", "live": "2/2"})
		checkSettled(p)
	})
}
