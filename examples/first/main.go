// First takes one order through an approval and a payment.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Checkout = task.Orchestration[int, string]("Checkout")
	Charge   = task.Activity[int, string]("Charge")
	Approved = task.Event[bool]("Approved")
	Refused  = task.ErrorCode("Refused")
)

// checkout can wait for three days, across any number of restarts.
func checkout(ctx *task.Context, cents int) (string, error) {
	approval, deadline := Approved.Wait(ctx), ctx.Timer(72*time.Hour)
	first, err := task.First(ctx, approval, deadline)
	if err != nil {
		return "", err
	}
	if first == deadline {
		return "", fmt.Errorf("nobody answered: %w", Refused)
	}
	if yes, err := approval.Await(); err != nil || !yes {
		return "", Refused
	}
	return Charge.Call(ctx, cents, task.Retry{MaxAttempts: 5}).Await()
}

// charge would pass task.Info(ctx).Key to the payment service, so that a repeat charges nothing.
func charge(_ context.Context, cents int) (string, error) {
	return fmt.Sprintf("charged %d cents", cents), nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	reg := task.NewRegistry()
	Checkout.Register(reg, checkout)
	Charge.Register(reg, charge)

	hub, err := taskhub.Open(ctx, sqlite.File("shop.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, reg, nil); err != nil {
		return err
	}

	order, err := taskhub.Start(ctx, hub, Checkout, 1999, nil)
	if err != nil {
		return err
	}
	if err := taskhub.Raise(ctx, hub, order.ID(), Approved, true, nil); err != nil {
		return err
	}
	receipt, err := order.Result(ctx)
	fmt.Println(receipt)
	return err
}
