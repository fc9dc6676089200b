package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestCancelUndoesWhatWasBegun(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Fake(kit, Book, func(ctx context.Context, _ string) (struct{}, error) {
		select {
		case <-time.After(20 * time.Second):
			return struct{}{}, nil
		case <-ctx.Done():
			return struct{}{}, ctx.Err()
		}
	})
	kit.Cancel(30 * time.Second)

	if _, err := tasktest.Run(kit, Trip, []string{"flight", "hotel", "car"}); !errors.Is(err, task.ErrCanceled) {
		t.Errorf("error = %v", err)
	}
	if undone := fmt.Sprint(tasktest.Calls(kit, Unbook)); undone != "[{hotel 30s 1} {flight 30s 1}]" {
		t.Errorf("undid %s", undone)
	}
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, `booked the flight
booked the hotel
released the opera
released the hotel
released the flight
no trip: activity Book: the opera: SoldOut
`)
}
