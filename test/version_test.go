package test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// deployVersions gives the world a registry with these versions of Text, which notes its
// version and then, for each event but 0, continues as new.
func deployVersions(w *world.World, versions ...task.Version) {
	w.Registry = task.NewRegistry()
	for _, v := range versions {
		world.Text.Register(w.Registry, func(ctx *task.Context, trail string) (string, error) {
			trail += "(" + string(ctx.Version()) + ")"
			if ctx.Version() != v {
				panic("the wrong code")
			}
			if n, err := world.WaitOnce(ctx, 0); err != nil || n == 0 {
				return trail, err
			}
			return world.Text.ContinueAsNew(ctx, trail)
		}, v)
	}
}

func TestExecutionStaysWithItsVersionAndTheNextChoosesAgain(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		deployVersions(w, "")
		p := w.Serve()
		loop := world.Start(p, world.Text, "loop", "")
		p.UntilQuiet()
		p.Stop()

		deployVersions(w, "2")
		w.WorkerOptions.ID = "green"
		world.Raise(p.Work(), "loop", world.Number, 1)
		w.Mentions(p.UntilStalled("loop"), "orchestration Text without a version is not registered on worker green")
		asked, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, "", &taskhub.StartOptions{ID: "asked", Version: "3"})
		w.OK(err)
		w.Mentions(p.UntilStalled("asked"), "version 3 of orchestration Text is not registered on worker green")
		p.Stop()

		deployVersions(w, "", "2", "3")
		world.Text.SetDefault(w.Registry, "2")
		p.Work()
		w.Until("the loop moves on", func() bool { return p.StatusOf("loop").Version == "2" })
		world.Raise(p, "loop", world.Number, 0)
		world.Raise(p, "asked", world.Number, 0)
		world.Same(w, "results", []string{world.Result(w, loop), world.Result(w, asked)}, []string{"()(2)", "(3)"})
	})
}

func TestPatchLetsOldAndNewInstancesFinish(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		deploy := func(patched bool) *world.Process {
			w.Registry, w.WorkerOptions.CacheSize = task.NewRegistry(), -1
			w.RegisterBasics()
			world.Main.Register(w.Registry, func(ctx *task.Context, n int) (_ int, err error) {
				if patched && ctx.Patched("double first") {
					n, _ = world.DoubleOnce(ctx, n)
				}
				if err = ctx.Sleep(time.Millisecond); err == nil {
					_, err = world.WaitOnce(ctx, 0)
				}
				return n, err
			})
			return w.Serve()
		}
		p := deploy(false)
		world.Start(p, world.Main, "old", 1)
		p.UntilQuiet()
		p.Stop()
		p = deploy(true)
		world.Start(p, world.Main, "new", 1)
		for id, want := range map[string]int{"old": 1, "new": 2} {
			world.Raise(p, id, world.Number, 0)
			world.Same(w, "result of "+id, world.Result(w, taskhub.Find(p.Hub, world.Main, id)), want)
		}
	})
}

func TestRewindStopsUnderCodeThatLacksAPatchAndForceDropsThePatch(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		deploy := func(patched bool) *world.Process {
			w.Registry = task.NewRegistry()
			w.RegisterBasics()
			world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
				if patched && ctx.Patched("refuse") {
					return 0, world.Negative
				}
				return world.WaitOnce(ctx, 0)
			})
			return w.Serve()
		}
		p := deploy(true)
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "a", 0)), world.Negative)
		p.Stop()

		p = deploy(false)
		w.OK(p.Rewind(w.Ctx(), "a", "", nil))
		w.Mentions(p.UntilStalled("a"), `patch "refuse"`)
		w.OK(p.Rewind(w.Ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		p.UntilWaits("a", "event Number")
		p.Stop()

		// The history now has the old way, so the patched code can replay it.
		p = deploy(true)
		world.Raise(p, "a", world.Number, 7)
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Main, "a")), 7)
	})
}
