package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestOnlyChangesAreReported(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Fake(kit, Look, func(context.Context, string) (string, error) {
		if time.Now().Day() == 10 {
			return "missing", nil
		}
		return "there", nil
	})
	kit.Cancel(30 * 24 * time.Hour)

	if _, err := tasktest.Run(kit, Monitor, Watch{Path: "f", Every: time.Hour}); !errors.Is(err, task.ErrCanceled) {
		t.Errorf("error = %v", err)
	}
	alerts := fmt.Sprint(tasktest.Calls(kit, Alert))
	if alerts != "[{f is there 0s 1} {f is missing 216h0m0s 1} {f is there 240h0m0s 1}]" {
		t.Errorf("alerts = %s", alerts)
	}
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, func(ctx context.Context, out io.Writer) error {
		ctx, stop := context.WithTimeout(ctx, 15*time.Second)
		defer stop()
		_ = os.Remove("f") // The first run has left the file.
		time.AfterFunc(10*time.Second, func() { _ = os.WriteFile("f", nil, 0o600) })
		return run(ctx, out, "f")
	}, "f is missing\nf is there\n")
}
