package main

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
)

var invoice = Invoice{ID: "invoice-17", Cents: 1999}

// expectDays checks on which days an activity was called.
func expectDays(t *testing.T, kit *tasktest.Kit, activity task.Activity[Invoice, struct{}], want ...int) {
	t.Helper()
	var days []int
	for _, call := range tasktest.Calls(kit, activity) {
		days = append(days, int(call.After/day))
	}
	if !slices.Equal(days, want) {
		t.Errorf("%s was called on the days %v, and not on %v", activity, days, want)
	}
}

func TestTwoWeeksWithoutPaymentSuspend(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	outcome, err := tasktest.Run(kit, Collect, invoice)
	if err != nil || outcome != "suspended" || kit.Elapsed() != 14*day {
		t.Errorf("got %q and %v after %v", outcome, err, kit.Elapsed())
	}
	expectDays(t, kit, Charge, 0, 3, 7)
	expectDays(t, kit, Remind, 0, 3, 7)
	expectDays(t, kit, Suspend, 14)
}

func TestPaymentEndsTheWait(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Raise(kit, 5*day, Paid, struct{}{})
	outcome, err := tasktest.Run(kit, Collect, invoice)
	if err != nil || outcome != "paid another way" || kit.Elapsed() != 5*day {
		t.Errorf("got %q and %v after %v", outcome, err, kit.Elapsed())
	}
	expectDays(t, kit, Charge, 0, 3)
	expectDays(t, kit, Suspend)
}

func TestEachDayChargesUnderItsOwnKey(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	keys := map[string]bool{}
	tasktest.Fake(kit, Charge, func(ctx context.Context, _ Invoice) (struct{}, error) {
		info := task.Info(ctx)
		keys[info.Key] = true
		if info.Attempt == 1 {
			return struct{}{}, errors.New("no reply")
		}
		if len(keys) < 3 {
			return struct{}{}, task.NonRetriable(Declined)
		}
		return struct{}{}, nil
	})
	outcome, err := tasktest.Run(kit, Collect, invoice)
	if err != nil || outcome != "paid by card" {
		t.Errorf("got %q and %v", outcome, err)
	}
	expectDays(t, kit, Charge, 0, 0, 3, 3, 7, 7)
}

func TestUnknownOutcomeStopsTheCharges(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Fake(kit, Charge, func(context.Context, Invoice) (struct{}, error) {
		return struct{}{}, errors.New("no reply")
	})
	_, err := tasktest.Run(kit, Collect, invoice)
	if err == nil || kit.Elapsed() > 6*time.Hour {
		t.Errorf("got %v after %v", err, kit.Elapsed())
	}
	expectDays(t, kit, Remind)
}

func TestFailedReminderDoesNotStopTheCharges(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Fake(kit, Remind, func(context.Context, Invoice) (struct{}, error) {
		return struct{}{}, task.NonRetriable(errors.New("no such mailbox"))
	})
	_, err := tasktest.Run(kit, Collect, invoice)
	exampletest.Check(t, err)
	expectDays(t, kit, Charge, 0, 3, 7)
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, "please pay invoice-17\npaid another way\n")
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "dunning") }
