package cli_test

import (
	"context"
	"fmt"
	"os"

	"github.com/taskhub-go/durable/cli"
	"github.com/taskhub-go/durable/task"
)

// Setup opens what the activities need, and only the commands that run them call it.
func ExampleMain() {
	const Record = task.Activity[string, int]("Record")

	cli.Main(nil, &cli.Options{Setup: func(_ context.Context, reg *task.Registry) (func(), error) {
		records, err := os.OpenFile("records.txt", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, err
		}
		Record.Register(reg, func(ctx context.Context, line string) (int, error) {
			return fmt.Fprintln(records, task.Info(ctx).Key, line)
		})
		return func() { _ = records.Close() }, nil
	}})
}
