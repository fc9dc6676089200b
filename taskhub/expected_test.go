package taskhub_test

import (
	"errors"
	"testing"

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

	seen := taskhub.Expected{Incarnation: before.Incarnation, ExecutionID: before.ExecutionID}
	if err := hub.Terminate(ctx, "a", "", &taskhub.TerminateOptions{Expect: seen}); err != nil {
		t.Errorf("the expected run is refused: %v", err)
	}
}
