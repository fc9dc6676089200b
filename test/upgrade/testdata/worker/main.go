// Worker is a user's program. The tests build this file against the previous release and against this one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/taskhub-go/durable/cli"
	"github.com/taskhub-go/durable/task"
)

const (
	Order  = task.Orchestration[int, int]("Order")
	Ship   = task.Orchestration[int, int]("Ship")
	Urgent = task.Orchestration[int, int]("Urgent")

	// Double notes each of its runs in the file ledger.
	Double = task.Activity[int, int]("Double")

	Paid = task.Event[int]("Paid")

	Till = task.Entity[int]("Till")
	Add  = task.Operation[int, int, int]("Add")
)

// urgentOptions is empty under the previous release, which has no priorities.
var urgentOptions []task.ActivityOption

func main() {
	reg := task.NewRegistry()
	Order.Register(reg, order)
	Ship.Register(reg, func(ctx *task.Context, n int) (int, error) { return Double.Call(ctx, n).Await() })
	Urgent.Register(reg, func(ctx *task.Context, n int) (int, error) {
		return Double.Call(ctx, n, urgentOptions...).Await()
	})
	Double.Register(reg, double)
	Add.Register(reg, Till, func(_ *task.EntityContext, total *int, n int) (int, error) {
		*total += n
		return *total, nil
	})
	cli.Main(reg, nil)
}

// order returns 8n plus four times the payment.
func order(ctx *task.Context, n int) (int, error) {
	reserved, err := Double.Call(ctx, n).Await()
	if err != nil {
		return 0, err
	}
	if err := ctx.Sleep(time.Second); err != nil {
		return 0, err
	}
	paid, err := Paid.Wait(ctx).Await()
	if err != nil {
		return 0, err
	}
	if err := Add.Signal(ctx, Till.Key("shop"), paid); err != nil {
		return 0, err
	}
	charged, err := Double.Call(ctx, reserved+paid).Await()
	if err != nil {
		return 0, err
	}
	return Ship.Call(ctx, charged).Await()
}

func double(ctx context.Context, n int) (int, error) {
	ledger, err := os.OpenFile("ledger", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return 0, err
	}
	call := task.Info(ctx)
	_, err = fmt.Fprintf(ledger, "%q %q %q\n", call.InstanceID, call.Key, os.Getenv("TASKHUB_WORKER_ID"))
	time.Sleep(100 * time.Millisecond) // A worker that is told to stop should have activities to finish.
	return 2 * n, errors.Join(err, ledger.Close())
}
