package test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

// A call under WithoutCancel outlasts a failure. So after a rewind the queue may still hold the failed execution's copy
// of that call, beside the one that the new execution sends.

// shieldedCase is an orchestration that calls Double under WithoutCancel, and fails until it is mended.
type shieldedCase struct {
	code func(ctx *task.Context, isMended bool) (int, error)
	// failedRewinds is how often the instance is rewound before it is mended.
	failedRewinds int
	// failsWhenMended says that the code ends with a failure even then.
	failsWhenMended bool
	wantRuns        map[string]int
}

// callThenFail makes its call before the cut. Once it is mended, it does what then says with the call.
func callThenFail(then func(*task.Future[int]) error) func(*task.Context, bool) (int, error) {
	return func(ctx *task.Context, isMended bool) (int, error) {
		call := world.Double.Call(ctx.WithoutCancel(), 1)
		_ = ctx.Sleep(time.Second)
		if !isMended {
			return 0, world.Negative
		}
		_ = ctx.Sleep(time.Second)
		return 0, then(call)
	}
}

func awaitCall(call *task.Future[int]) error {
	_, err := call.Await()
	return err
}

func cancelCall(call *task.Future[int]) error {
	call.Cancel()
	if err := awaitCall(call); !errors.Is(err, task.ErrCanceled) {
		return errors.Join(errors.New("the call was not canceled"), err)
	}
	return nil
}

// refundOnFailure makes its call only because it fails.
func refundOnFailure(ctx *task.Context, isMended bool) (int, error) {
	_ = ctx.Sleep(time.Second)
	if isMended {
		return 0, nil
	}
	world.Double.Call(ctx.WithoutCancel(), 1)
	return 0, world.Negative
}

// refundAlways makes its call and fails, even once it is mended. The mended code first waits, and makes an ordinary
// call before the shielded one.
func refundAlways(wait func(*task.Context)) func(*task.Context, bool) (int, error) {
	return func(ctx *task.Context, isMended bool) (int, error) {
		_ = ctx.Sleep(time.Second)
		if isMended {
			wait(ctx)
			world.Echo.Call(ctx, "alert")
		}
		world.Double.Call(ctx.WithoutCancel(), 1)
		return 0, world.Negative
	}
}

func sleepAgain(ctx *task.Context) { _ = ctx.Sleep(2 * time.Second) }

func TestShieldedCallThatIsQueuedAtARewindRunsOnceIfTheCodeStillWantsIt(t *testing.T) {
	t.Parallel()
	once := map[string]int{"1": 1}
	for name, c := range map[string]shieldedCase{
		"the code awaits the call":                                 {code: callThenFail(awaitCall), wantRuns: once},
		"the code cancels the call":                                {code: callThenFail(cancelCall)},
		"the code no longer makes the call":                        {code: refundOnFailure},
		"the code cancels it after more rewinds than a head lists": {code: callThenFail(cancelCall), failedRewinds: 40},
		"the code fails again during its catch-up": {
			code: refundAlways(func(*task.Context) {}), failsWhenMended: true, wantRuns: once,
		},
		"the code fails again later": {
			code: refundAlways(sleepAgain), failsWhenMended: true, wantRuns: once,
		},
	} {
		t.Run(name, func(t *testing.T) { world.OnEachQuick(t, c.check) })
	}
}

func (c shieldedCase) check(w *world.World) {
	var isMended atomic.Bool
	runs := w.RegisterSlowDouble(0)
	world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) { return c.code(ctx, isMended.Load()) })
	p, free := occupySlot(w)
	world.Start(p, world.Main, "a", 0)
	p.UntilStatus("a", history.Failed)
	for range c.failedRewinds {
		p.MustRewind("a")
		p.UntilStatus("a", history.Failed)
	}
	isMended.Store(true)
	p.MustRewind("a")

	time.Sleep(time.Minute)
	free()
	p.UntilQuiet()
	world.Same(w, "whether it has failed", p.StatusOf("a").Status == history.Failed, c.failsWhenMended)
	world.Same(w, "runs", runs.All(), c.wantRuns)
}

// The event comes after the rewind, so the code takes it and fails in the turn that has caught up.
func TestShieldedCallRunsOnceIfTheCodeFailsRightAfterItsCatchUp(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		var isMended atomic.Bool
		runs := w.RegisterSlowDouble(0)
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			_ = ctx.Sleep(time.Second)
			if isMended.Load() {
				_, _ = world.WaitOnce(ctx, 0)
			}
			world.Double.Call(ctx.WithoutCancel(), 1, task.Queue("other"))
			return 0, world.Negative
		})
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilStatus("a", history.Failed)
		p.Stop()
		isMended.Store(true)
		p.MustRewind("a")
		world.Raise(p, "a", world.Number, 1)
		p.Work().UntilStatus("a", history.Failed)

		w.WorkerOptions.Queues = []string{"other"}
		w.Serve().UntilQuiet()
		world.Same(w, "runs", runs.All(), map[string]int{"1": 1})
	})
}
