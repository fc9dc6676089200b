package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
)

var weekend = []string{"flight", "hotel", "opera"}

func TestCancelUndoesWhatWasBegun(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Fake(kit, Book, func(ctx context.Context, _ Booking) (struct{}, error) {
		select {
		case <-time.After(20 * time.Second):
			return struct{}{}, nil
		case <-ctx.Done():
			return struct{}{}, ctx.Err()
		}
	})
	kit.Cancel(30 * time.Second)

	_, err := tasktest.Run(kit, Trip, weekend)
	if !errors.Is(err, task.ErrCanceled) {
		t.Errorf("error = %v", err)
	}
	booked, undone := tasktest.Calls(kit, Book), tasktest.Calls(kit, Unbook)
	if len(booked) != 2 || len(undone) != 2 {
		t.Fatalf("it has booked %v, and undone %v", booked, undone)
	}
	if undone[0].Input != booked[1].Input || undone[1].Input != booked[0].Input {
		t.Errorf("it has booked %v, and undone %v", booked, undone)
	}
}

func TestFailedUndoDoesNotStopTheOthers(t *testing.T) {
	const Unreachable = task.ErrorCode("Unreachable")
	kit := tasktest.New(t, registry(io.Discard))
	var released []string
	tasktest.Fake(kit, Unbook, func(_ context.Context, booking Booking) (struct{}, error) {
		if booking.Part == "hotel" {
			return struct{}{}, Unreachable
		}
		released = append(released, booking.Part)
		return struct{}{}, nil
	})

	_, err := tasktest.Run(kit, Trip, weekend)
	if !errors.Is(err, SoldOut) || !errors.Is(err, Unreachable) {
		t.Errorf("error = %v", err)
	}
	if !slices.Equal(released, []string{"opera", "flight"}) {
		t.Errorf("it has released %v", released)
	}
}

// dyingWriter ends the process when an activity writes a certain line.
type dyingWriter struct{ line string }

func (w dyingWriter) Write(text []byte) (int, error) {
	if string(text) == w.line {
		exampletest.Die("")
	}
	return len(text), nil
}

func TestUndoGoesOnAfterACrash(t *testing.T) {
	hub, _ := exampletest.Crash(t, registry(dyingWriter{"released the hotel\n"}), Trip, "weekend", weekend)

	var out strings.Builder
	stop := exampletest.StartWorker(t, hub, registry(&out))
	_, err := taskhub.Find(hub, Trip, "weekend").Result(t.Context())
	stop()
	if !errors.Is(err, SoldOut) || out.String() != "released the hotel\nreleased the flight\n" {
		t.Errorf("it has returned %v, and after the crash printed:\n%s", err, &out)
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

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "saga") }
