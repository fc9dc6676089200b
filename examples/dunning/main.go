// Dunning collects an invoice over two weeks: it tries the card three times, reminds the customer, and at last
// suspends the account. In the program the customer pays by transfer, so it ends at once. Its tests run the two weeks.
//
//	go run ./examples/dunning
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Collect  = task.Orchestration[Invoice, string]("Collect")
	Charge   = task.Activity[Invoice, struct{}]("Charge")
	Remind   = task.Activity[Invoice, struct{}]("Remind")
	Suspend  = task.Activity[Invoice, struct{}]("Suspend")
	Paid     = task.Event[struct{}]("Paid")
	Declined = task.ErrorCode("Declined")
)

type Invoice struct {
	ID    string
	Cents int
}

const day = 24 * time.Hour

// collect tries the card on days 0, 3 and 7, and suspends the account on day 14.
func collect(ctx *task.Context, invoice Invoice) (string, error) {
	retry := task.Retry{MaxElapsed: 6 * time.Hour}
	timeout := task.Timeout(30 * time.Second)

	for _, pause := range []time.Duration{3 * day, 4 * day, 7 * day} {
		_, err := Charge.Call(ctx, invoice, retry, timeout).Await()
		if err == nil {
			return "paid by card", nil
		}
		if !errors.Is(err, Declined) {
			return "", err // The card may have been charged, so another charge is not safe.
		}

		_, err = Remind.Call(ctx, invoice, retry, timeout).Await()
		if err != nil {
			ctx.Slog().Warn("the reminder was not sent", "error", err)
		}

		_, err = Paid.Wait(ctx, task.Timeout(pause)).Await()
		if err == nil {
			return "paid another way", nil
		}
		if !errors.Is(err, task.ErrTimeout) {
			return "", err
		}
	}

	_, err := Suspend.Call(ctx, invoice, retry, timeout).Await()
	if err != nil {
		return "", err
	}
	return "suspended", nil
}

func registry(out io.Writer) *task.Registry {
	reg := task.NewRegistry()
	Collect.Register(reg, collect)
	// A real Charge passes the idempotency key of its call to the provider, as in the example "payment".
	Charge.Register(reg, func(context.Context, Invoice) (struct{}, error) {
		return struct{}{}, task.NonRetriable(Declined)
	})
	Remind.Register(reg, func(_ context.Context, invoice Invoice) (struct{}, error) {
		_, err := fmt.Fprintln(out, "please pay", invoice.ID)
		return struct{}{}, err
	})
	Suspend.Register(reg, func(_ context.Context, invoice Invoice) (struct{}, error) {
		_, err := fmt.Fprintln(out, "suspended the account for", invoice.ID)
		return struct{}{}, err
	})
	return reg
}

func main() {
	err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("dunning.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(out), nil)
	if err != nil {
		return err
	}

	collection, err := taskhub.Start(ctx, hub, Collect, Invoice{ID: "invoice-17", Cents: 1999}, nil)
	if err != nil {
		return err
	}
	err = taskhub.Raise(ctx, hub, collection.ID(), Paid, struct{}{}, nil)
	if err != nil {
		return err
	}
	outcome, err := collection.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, outcome)
	return nil
}
