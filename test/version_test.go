package test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// deploy gives the world a registry with these versions of Text, which notes its
// version and then, for each event but 0, continues as new.
func (w *world) deploy(versions ...task.Version) {
	w.reg = task.NewRegistry()
	for _, v := range versions {
		Text.Register(w.reg, func(ctx *task.Context, trail string) (string, error) {
			if trail += "(" + string(ctx.Version()) + ")"; ctx.Version() != v {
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

func TestInstanceThatNeedsALaterReleaseIsLeftAsItIs(t *testing.T) {
	onEach(t, func(w *world) {
		Main.Register(w.reg, waitOnce)
		p := w.serve()
		run := start(p, Main, "a", 0)
		p.untilWaits("a", "event")
		p.stop()
		raise(p, "a", Number, 7)
		instances := w.raw().Instances()
		store := func(state string) tracking.Head {
			head, err := instances.Head(w.ctx(), "a")
			w.ok(err)
			head.State = history.TextPayload(state)
			change, raw := tracking.Change{Head: head}, w.raw()
			if w.stepwise {
				_, err = raw.Tracking.Commit(w.ctx(), "a", change)
			} else {
				_, err = raw.Atomic.Apply(w.ctx(), storage.Transaction{Instance: "a", Change: &change})
			}
			w.ok(err)
			head, err = instances.Head(w.ctx(), "a")
			w.ok(err)
			return head
		}
		later := store(`{"needs":2,"held":"in a new form"}`)

		p.work()
		w.is(p.Terminate(w.ctx(), "a", "", nil), nil, "upgrade taskhub")
		_, err := p.Doctor(w.ctx(), &taskhub.DoctorOptions{Repair: true})
		w.is(err, nil, "upgrade taskhub")
		start(p, Main, "b", 0)
		raise(p, "b", Number, 1)
		same(w, "another's result", result(w, taskhub.Find(p.Hub, Main, "b")), 1)
		time.Sleep(10 * time.Second)
		head, err := instances.Head(w.ctx(), "a")
		w.ok(err)
		same(w, "the head", head, later)
		same(w, "status", p.status("a").Status, history.Running)
		same(w, "dead letters", p.deadLetters(), nil)

		store(`{"needs":1}`)
		same(w, "result", result(w, run), 7)
	})
}
