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
	Trip    = task.Orchestration[[]string, []Booking]("Trip")
	Book    = task.Activity[Booking, struct{}]("Book")
	Unbook  = task.Activity[Booking, struct{}]("Unbook")
	SoldOut = task.ErrorCode("SoldOut")
)

// Booking is one part of a trip. The supplier knows it by its reference.
type Booking struct{ Reference, Part string }

func trip(ctx *task.Context, parts []string) ([]Booking, error) {
	var bookings []Booking
	for _, part := range parts {
		// The booking is listed before the call, since a call that fails may still have booked.
		booking := Booking{Reference: ctx.NewID(), Part: part}
		bookings = append(bookings, booking)

		_, err := Book.Call(ctx, booking, task.Retry{}, task.Timeout(time.Minute)).Await()
		if err != nil {
			undoErr := undo(ctx.WithoutCancel(), bookings)
			return nil, errors.Join(err, undoErr)
		}
	}
	return bookings, nil
}

// undo releases the bookings, newest first. It goes on after a failure, so that the others are still released.
func undo(ctx *task.Context, bookings []Booking) error {
	var failures []error
	for _, booking := range slices.Backward(bookings) {
		_, err := Unbook.Call(ctx, booking, task.Retry{MaxAttempts: 20}, task.Timeout(time.Minute)).Await()
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func registry(out io.Writer) *task.Registry {
	reg := task.NewRegistry()
	Trip.Register(reg, trip)
	// A real Book passes the reference to the supplier as an idempotency key.
	Book.Register(reg, func(_ context.Context, booking Booking) (struct{}, error) {
		if booking.Part == "opera" {
			return struct{}{}, task.NonRetriable(fmt.Errorf("the %s: %w", booking.Part, SoldOut))
		}
		_, err := fmt.Fprintln(out, "booked the", booking.Part)
		return struct{}{}, err
	})
	// Like any compensation, Unbook must do no harm if there is nothing to undo.
	Unbook.Register(reg, func(_ context.Context, booking Booking) (struct{}, error) {
		_, err := fmt.Fprintln(out, "released the", booking.Part)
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
	hub, err := taskhub.Open(ctx, sqlite.File("saga.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(out), nil)
	if err != nil {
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
