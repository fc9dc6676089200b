// Approval waits for a person's decision, with reminders and a deadline.
//
//	go run ./examples/approval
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
	Approve = task.Orchestration[Expense, bool]("Approve")
	Ask     = task.Activity[Expense, struct{}]("Ask")
	Decided = task.Event[bool]("Decided")
	Expired = task.ErrorCode("Expired")
)

type Expense struct {
	Item string
	// Patience is how long to wait after each of three requests.
	Patience time.Duration
}

func approve(ctx *task.Context, e Expense) (bool, error) {
	for range 3 {
		_, err := Ask.Call(ctx, e, task.Retry{MaxAttempts: 10}).Await()
		if err != nil {
			return false, err
		}
		yes, err := Decided.Wait(ctx, task.Timeout(e.Patience)).Await()
		if errors.Is(err, task.ErrTimeout) {
			continue // Ask again.
		}
		return yes, err
	}
	return false, fmt.Errorf("nobody decided on the %s: %w", e.Item, Expired)
}

// decide is for the handler of the two buttons. It returns the decision that counts, which may be an earlier one.
func decide(ctx context.Context, hub *taskhub.Hub, id string, yes bool) (bool, error) {
	err := taskhub.Raise(ctx, hub, id, Decided, yes, nil)
	if err != nil && !errors.Is(err, taskhub.ErrFinished) {
		return false, err
	}
	return taskhub.Find(hub, Approve, id).Result(ctx)
}

func registry(out io.Writer) *task.Registry {
	reg := task.NewRegistry()
	Approve.Register(reg, approve)
	Ask.Register(reg, func(_ context.Context, e Expense) (struct{}, error) {
		_, err := fmt.Fprintf(out, "please decide on the %s\n", e.Item)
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
	hub, err := taskhub.Open(ctx, sqlite.File("approval.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(out), nil)
	if err != nil {
		return err
	}

	answered, err := taskhub.Start(ctx, hub, Approve, Expense{"desk", 24 * time.Hour}, nil)
	if err != nil {
		return err
	}
	yes, err := decide(ctx, hub, answered.ID(), true)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "approved:", yes)

	ignored, err := taskhub.Start(ctx, hub, Approve, Expense{"yacht", time.Second}, nil)
	if err != nil {
		return err
	}
	_, err = ignored.Result(ctx)
	if !errors.Is(err, Expired) {
		return err
	}
	fmt.Fprintln(out, err)
	return nil
}
