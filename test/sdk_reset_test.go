package test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestResetOfAnSDKsInstanceKeepsItsRetriedCall(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var keys world.Tally
		world.Double.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			if keys.Add(task.Info(ctx).Key) == 1 {
				return 0, errors.New("not yet")
			}
			return len(keys.All()), nil
		})
		s := withServer(w.Serve())
		s.connectWorker(python(activityAction(1, string(world.Double))), nil)
		run := world.Start(s.Process, inPython, "a", 0)
		world.Same(w.T, "result", world.Result(w, run), 1)
		world.Same(w.T, "steps", s.sdkHistory("a"), []int32{1, 2, 1, 3})
		s.UntilQuiet()
		w.ErrorIs(s.Reset(w.Ctx(), "a", 2, nil), taskhub.ErrInvalid, "a retry of step 1")

		w.OK(s.Reset(w.Ctx(), "a", 3, nil))
		world.Same(w.T, "result after a reset to the sleep", world.Result(w, run), 1)
		s.UntilQuiet()
		w.OK(s.Reset(w.Ctx(), "a", 1, &taskhub.ResetOptions{ID: "b"}))
		world.Same(w.T, "result of a copy from the top", world.Result(w, taskhub.Find(s.Hub, inPython, "b")), 2)
		world.Same(w.T, "steps of the copy", s.sdkHistory("b"), []int32{1, 2, 1, 3})
		world.Same(w.T, "runs by key", slices.Collect(maps.Values(keys.All())), []int{2, 2})
	})
}

func TestJavaScriptInstanceGoesOnAfterAReset(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.node("worker.js", s.address(s.spawn("worker", "--grpc", "127.0.0.1:0")))
	run := world.Start(s.hub, JSMain, "a", 0)
	world.Same(t, "result", world.Result(s.World, run), 3)
	s.OK(s.hub.Reset(s.Ctx(), "a", 3, nil))
	world.Same(t, "result after the reset", world.Result(s.World, run), 3)
	s.OK(s.hub.Reset(s.Ctx(), "a", 2, &taskhub.ResetOptions{ID: "b"}))
	world.Same(t, "result of the copy", world.Result(s.World, taskhub.Find(s.hub.Hub, JSMain, "b")), 3)
	world.Same(t, "runs", s.ledger(), map[string]int{"a:1": 1, "a:2": 1, "a:3": 2, "b:2": 1, "b:3": 1})
}
