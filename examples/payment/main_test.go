package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
)

var kettle = Order{ID: "17", Card: "valid", Cents: 1999}

const firstReceipt = "receipt 1 for 1999 cents"

// providerFunc makes a Provider of a function.
type providerFunc func(ctx context.Context, key string, order Order) (string, error)

func (f providerFunc) Charge(ctx context.Context, key string, order Order) (string, error) {
	return f(ctx, key, order)
}

func TestLostReplyChargesOnce(t *testing.T) {
	provider := newFlakyProvider()
	kit := tasktest.New(t, registry(provider))
	receipt, err := tasktest.Run(kit, Pay, kettle)
	attempts := tasktest.Calls(kit, Charge)
	if err != nil || receipt != firstReceipt || len(attempts) != 2 || len(provider.receipts) != 1 {
		t.Errorf("got %q and %v after the attempts %v, with the charges %v", receipt, err, attempts, provider.receipts)
	}
}

func TestCrashAfterTheChargeChargesOnce(t *testing.T) {
	dying := providerFunc(func(_ context.Context, key string, _ Order) (string, error) {
		exampletest.Die(key)
		return "", nil
	})
	hub, key := exampletest.Crash(t, registry(dying), Pay, "payment-17", kettle)

	provider := newFlakyProvider()
	provider.receipts[key] = "the receipt from before the crash"
	exampletest.StartWorker(t, hub, registry(provider))
	// With a key that changes, the provider would never reply, and the retries would go on for hours.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	receipt, err := payOnce(ctx, hub, kettle)
	if err != nil || receipt != provider.receipts[key] || len(provider.receipts) != 1 {
		t.Errorf("got %q and %v, with the charges %v", receipt, err, provider.receipts)
	}
}

func TestDeclineIsNotRetried(t *testing.T) {
	kit := tasktest.New(t, registry(newFlakyProvider()))
	_, err := tasktest.Run(kit, Pay, Order{ID: "18", Card: "expired", Cents: 1999})
	attempts := tasktest.Calls(kit, Charge)
	if !errors.Is(err, Declined) || len(attempts) != 1 {
		t.Errorf("got %v after the attempts %v", err, attempts)
	}
}

func TestRewindAfterAnUnknownOutcomeChargesOnce(t *testing.T) {
	provider := newFlakyProvider()
	// The long wait uses up the retries at once.
	slow := providerFunc(func(ctx context.Context, key string, order Order) (string, error) {
		receipt, err := provider.Charge(ctx, key, order)
		return receipt, task.RetryAfter(err, 7*time.Hour)
	})
	hub := exampletest.Open(t, memory.New())
	exampletest.StartWorker(t, hub, registry(slow))
	_, err := payOnce(t.Context(), hub, kettle)
	if err == nil || errors.Is(err, Declined) {
		t.Fatalf("the payment has ended with %v", err)
	}

	exampletest.Check(t, hub.Rewind(t.Context(), "payment-17", "the provider is back", nil))
	receipt, err := payOnce(t.Context(), hub, kettle)
	if err != nil || receipt != firstReceipt || len(provider.receipts) != 1 {
		t.Errorf("got %q and %v, with the charges %v", receipt, err, provider.receipts)
	}
}

func TestProgram(t *testing.T) { exampletest.Prints(t, run, firstReceipt+"\n"+firstReceipt+"\n") }

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "payment") }
