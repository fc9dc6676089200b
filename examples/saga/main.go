// Saga books the parts of a trip, and takes them back if one fails or the trip is canceled.
//
//	go run ./examples/saga
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Trip    = task.Orchestration[[]string, int]("Trip")
	Book    = task.Activity[string, struct{}]("Book")
	Unbook  = task.Activity[string, struct{}]("Unbook")
	SoldOut = task.ErrorCode("SoldOut")
)

func trip(ctx *task.Context, parts []string) (int, error) {
	for i, part := range parts {
		if _, err := Book.Call(ctx, part, task.Retry{}, task.Timeout(time.Minute)).Await(); err != nil {
			// The part that failed is undone too, since an attempt that timed out may have booked it.
			return 0, errors.Join(err, undo(ctx.WithoutCancel(), parts[:i+1]))
		}
	}
	return len(parts), nil
}

func undo(ctx *task.Context, parts []string) (failures error) {
	for _, part := range slices.Backward(parts) {
		_, err := Unbook.Call(ctx, part, task.Retry{MaxAttempts: 20}).Await()
		failures = errors.Join(failures, err)
	}
	return failures
}

func registry(out io.Writer) *task.Registry {
	reg := task.NewRegistry()
	Trip.Register(reg, trip)
	Book.Register(reg, func(_ context.Context, part string) (struct{}, error) {
		if part == "opera" {
			return struct{}{}, task.NonRetriable(fmt.Errorf("the %s: %w", part, SoldOut))
		}
		_, err := fmt.Fprintln(out, "booked the", part)
		return struct{}{}, err
	})
	// Like any compensation, Unbook must do no harm if there is nothing to undo.
	Unbook.Register(reg, func(_ context.Context, part string) (struct{}, error) {
		_, err := fmt.Fprintln(out, "released the", part)
		return struct{}{}, err
	})
	return reg
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("saga.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(out), nil); err != nil {
		return err
	}

	weekend, err := taskhub.Start(ctx, hub, Trip, []string{"flight", "hotel", "opera"}, nil)
	if err != nil {
		return err
	}
	_, err = weekend.Result(ctx)
	if !errors.Is(err, SoldOut) {
		return err
	}
	fmt.Fprintln(out, "no trip:", err)
	return nil
}
