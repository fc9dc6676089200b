package test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// deploy gives the world a registry with these versions of Text, which notes its
// version and then, for each event but 0, continues as new.
func (w *world) deploy(versions ...task.Version) {
	w.reg = task.NewRegistry()
	for _, v := range versions {
		Text.Register(w.reg, func(ctx *task.Context, trail string) (string, error) {
			trail += "(" + string(ctx.Version()) + ")"
			if ctx.Version() != v {
				panic("the wrong code")
			}
			if n, err := waitOnce(ctx, 0); err != nil || n == 0 {
				return trail, err
			}
			return Text.ContinueAsNew(ctx, trail)
		}, v)
	}
}

func TestExecutionStaysWithItsVersionAndTheNextChoosesAgain(t *testing.T) {
	onEach(t, func(w *world) {
		w.deploy("")
		p := w.serve()
		loop := start(p, Text, "loop", "")
		p.quiet()
		p.stop()

		w.deploy("2")
		w.worker.ID = "green"
		raise(p.work(), "loop", Number, 1)
		w.mentions(p.stalled("loop"), "orchestration Text without a version is not registered on worker green")
		asked, err := taskhub.Start(w.ctx(), p.Hub, Text, "", &taskhub.StartOptions{ID: "asked", Version: "3"})
		w.ok(err)
		w.mentions(p.stalled("asked"), "version 3 of orchestration Text is not registered on worker green")
		p.stop()

		w.deploy("", "2", "3")
		Text.SetDefault(w.reg, "2")
		p.work()
		w.until("the loop moves on", func() bool { return p.status("loop").Version == "2" })
		raise(p, "loop", Number, 0)
		raise(p, "asked", Number, 0)
		same(w, "results", []string{result(w, loop), result(w, asked)}, []string{"()(2)", "(3)"})
	})
}

func TestPatchLetsOldAndNewInstancesFinish(t *testing.T) {
	onEach(t, func(w *world) {
		deploy := func(patched bool) *process {
			w.reg, w.worker.CacheSize = task.NewRegistry(), -1
			w.basics()
			Main.Register(w.reg, func(ctx *task.Context, n int) (_ int, err error) {
				if patched && ctx.Patched("double first") {
					n, _ = doubleOnce(ctx, n)
				}
				if err = ctx.Sleep(time.Millisecond); err == nil {
					_, err = waitOnce(ctx, 0)
				}
				return n, err
			})
			return w.serve()
		}
		p := deploy(false)
		start(p, Main, "old", 1)
		p.quiet()
		p.stop()
		p = deploy(true)
		start(p, Main, "new", 1)
		for id, want := range map[string]int{"old": 1, "new": 2} {
			raise(p, id, Number, 0)
			same(w, "result of "+id, result(w, taskhub.Find(p.Hub, Main, id)), want)
		}
	})
}

func TestRewindStopsUnderCodeThatLacksAPatchAndForceDropsThePatch(t *testing.T) {
	onEach(t, func(w *world) {
		deploy := func(patched bool) *process {
			w.reg = task.NewRegistry()
			w.basics()
			Main.Register(w.reg, func(ctx *task.Context, _ int) (int, error) {
				if patched && ctx.Patched("refuse") {
					return 0, Negative
				}
				return waitOnce(ctx, 0)
			})
			return w.serve()
		}
		p := deploy(true)
		w.is(failure(w, start(p, Main, "a", 0)), Negative)
		p.stop()

		p = deploy(false)
		w.ok(p.Rewind(w.ctx(), "a", "", nil))
		w.mentions(p.stalled("a"), `patch "refuse"`)
		w.ok(p.Rewind(w.ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		p.untilWaits("a", "event Number")
		p.stop()

		// The history now has the old way, so the patched code can replay it.
		p = deploy(true)
		raise(p, "a", Number, 7)
		same(w, "result", result(w, taskhub.Find(p.Hub, Main, "a")), 7)
	})
}
