package tasktest_test

import (
	"context"
	"testing"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestLaterFakeReplacesAnEarlierOne(t *testing.T) {
	const (
		parent = task.Orchestration[struct{}, string]("Parent")
		child  = task.Orchestration[string, string]("Child")
		greet  = task.Activity[struct{}, string]("Greet")
	)
	reg := task.NewRegistry()
	parent.Register(reg, func(ctx *task.Context, in struct{}) (string, error) {
		greeting, err := greet.Call(ctx, in).Await()
		if err != nil {
			return "", err
		}
		return child.Call(ctx, greeting).Await()
	})
	kit := tasktest.New(t, reg)
	for _, word := range []string{"early", "late"} {
		tasktest.Fake(kit, greet, func(context.Context, struct{}) (string, error) { return word, nil })
		tasktest.FakeChild(kit, child, func(_ *task.Context, in string) (string, error) { return in + " " + word, nil })
	}

	got, err := tasktest.Run(kit, parent, struct{}{})
	if err != nil || got != "late late" {
		t.Errorf("got %q, %v", got, err)
	}
}
