package taskhub_test

import (
	"errors"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestNoCallActsOnAnotherRunThanItExpects(t *testing.T) {
	const (
		order = task.Orchestration[int, int]("Order")
		paid  = task.Event[bool]("Paid")
	)
	ctx := t.Context()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	if _, err := taskhub.Start(ctx, hub, order, 1, &taskhub.StartOptions{ID: "a"}); err != nil {
		t.Fatal(err)
	}
	before, err := hub.Status(ctx, "a", nil)
	if err != nil {
		t.Fatal(err)
	}

	for _, other := range []taskhub.Expected{
		{Incarnation: "another"},
		{ExecutionID: "another"},
		{Incarnation: before.Incarnation, ExecutionID: "another"},
	} {
		replace := &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace, Expect: other}
		_, startErr := taskhub.Start(ctx, hub, order, 2, replace)
		for call, err := range map[string]error{
			"start":           startErr,
			"raise":           taskhub.Raise(ctx, hub, "a", paid, true, &taskhub.RaiseOptions{Expect: other}),
			"suspend":         hub.Suspend(ctx, "a", "", &taskhub.SuspendOptions{Expect: other}),
			"resume":          hub.Resume(ctx, "a", "", &taskhub.ResumeOptions{Expect: other}),
			"cancel":          hub.Cancel(ctx, "a", "", &taskhub.CancelOptions{Expect: other}),
			"terminate":       hub.Terminate(ctx, "a", "", &taskhub.TerminateOptions{Expect: other}),
			"rewind":          hub.Rewind(ctx, "a", "", &taskhub.RewindOptions{Expect: other}),
			"restart":         hub.Restart(ctx, "a", &taskhub.RestartOptions{ID: "b", Expect: other}),
			"purge":           hub.Purge(ctx, "a", &taskhub.PurgeOptions{Expect: other}),
			"recursive purge": hub.Purge(ctx, "a", &taskhub.PurgeOptions{Recursive: true, Expect: other}),
		} {
			if !errors.Is(err, taskhub.ErrInvalid) {
				t.Errorf("%s with %+v: got %v, want ErrInvalid", call, other, err)
			}
		}
	}
	after, err := hub.Status(ctx, "a", nil)
	if err != nil || !after.UpdatedAt.Equal(before.UpdatedAt) {
		t.Errorf("the instance has changed to %+v: %v", after, err)
	}

	seen := taskhub.Expected{Incarnation: before.Incarnation}
	if err := hub.Terminate(ctx, "a", "", &taskhub.TerminateOptions{Expect: seen}); err != nil {
		t.Errorf("the expected run is refused: %v", err)
	}
}

func TestPurgeOfAnotherRunLeavesAnEntityItsState(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.RegisterEntities(w.Registry)
		p := w.Serve()
		counter := world.Counter.Key("a")
		world.Signal(p, world.Set, counter, 5)
		p.UntilQuiet()

		options := &taskhub.PurgeOptions{EntityState: true, Expect: taskhub.Expected{Incarnation: "another"}}
		w.ErrorIs(p.Purge(w.Ctx(), string(counter), options), taskhub.ErrInvalid)
		world.Same(w, "state", world.State(p, counter), 5)
	})
}

func TestKeyedRestartOfTheExpectedRunCanBeRepeated(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, nil })
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 0))
		seen := taskhub.Expected{Incarnation: p.StatusOf("a").Incarnation}

		w.OK(p.Restart(w.Ctx(), "a", &taskhub.RestartOptions{Key: "k", Expect: seen}))
		p.UntilStatus("a", history.Completed)
		second := p.StatusOf("a").Incarnation
		w.OK(p.Restart(w.Ctx(), "a", &taskhub.RestartOptions{Key: "k", Expect: seen}))
		w.ErrorIs(p.Restart(w.Ctx(), "a", &taskhub.RestartOptions{Key: "other", Expect: seen}), taskhub.ErrInvalid)
		world.Same(w, "incarnation", p.StatusOf("a").Incarnation, second)
	})
}

func TestKeyedReplaceOfTheExpectedRunCanBeRepeated(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(*task.Context, int) (int, error) { return 0, nil })
		p := w.Serve()
		world.Result(w, world.Start(p, world.Main, "a", 0))
		seen := taskhub.Expected{Incarnation: p.StatusOf("a").Incarnation}

		options := &taskhub.StartOptions{ID: "a", IfExists: taskhub.Replace, Key: "k", Expect: seen}
		for range 2 {
			_, err := taskhub.Start(w.Ctx(), p.Hub, world.Main, 0, options)
			w.OK(err)
		}
	})
}

func TestMessageToALiveInstanceCannotExpectAnExecution(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		p := w.Client()
		world.Start(p, world.Main, "a", 0)
		seen := taskhub.Expected{ExecutionID: p.StatusOf("a").ExecutionID}

		err := taskhub.Raise(w.Ctx(), p.Hub, "a", world.Number, 1, &taskhub.RaiseOptions{Expect: seen})
		w.ErrorIs(err, taskhub.ErrInvalid, "set only Expect.Incarnation")
		err = p.Terminate(w.Ctx(), "a", "", &taskhub.TerminateOptions{Expect: seen})
		w.ErrorIs(err, taskhub.ErrInvalid, "set only Expect.Incarnation")
		world.Same(w, "status", p.StatusOf("a").Status, history.Pending)
	})
}
