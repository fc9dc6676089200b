package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
)

var secret = []byte("a secret")

func TestWebhookBeforeTheWaitIsKept(t *testing.T) {
	kit := tasktest.New(t, registry())
	tasktest.Fake(kit, OpenPayment, func(ctx context.Context, _ string) (struct{}, error) {
		deliver(ctx, webhook{taskhub.From(ctx), secret}, secret, "test")
		time.Sleep(time.Minute)
		return struct{}{}, nil
	})
	_, err := tasktest.Run(kit, Checkout, "test")
	if err != nil || !slices.Equal(kit.Steps(), []string{"OpenPayment", "Ship"}) || kit.Elapsed() != time.Minute {
		t.Errorf("got %v after %v, with the steps %v", err, kit.Elapsed(), kit.Steps())
	}
}

func TestRepeatedWebhookCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := exampletest.Open(t, memory.New())
		expect := func(when string, signedWith []byte, want int) {
			status := deliver(t.Context(), webhook{hub, secret}, signedWith, "order-17")
			if status != want {
				t.Errorf("%s the status is %d", when, status)
			}
		}

		expect("before the start", secret, http.StatusNotFound)
		order, err := taskhub.Start(t.Context(), hub, Checkout, "order-17", &taskhub.StartOptions{ID: "order-17"})
		exampletest.Check(t, err)
		expect("with a wrong signature", []byte("a guess"), http.StatusBadRequest)
		expect("with no worker", secret, http.StatusNoContent)
		expect("for a repeat", secret, http.StatusNoContent)
		exampletest.StartWorker(t, hub, registry())
		_, err = order.Result(t.Context())
		exampletest.Check(t, err)
		expect("after the end", secret, http.StatusNoContent)

		time.Sleep(time.Minute)
		var names []string
		for event, err := range hub.History(t.Context(), "order-17", nil) {
			exampletest.Check(t, err)
			if event.Kind == history.EventRaised || event.Kind == history.TaskScheduled {
				names = append(names, event.Name)
			}
		}
		slices.Sort(names)
		if !slices.Equal(names, []string{"OpenPayment", "Paid", "Ship"}) {
			t.Errorf("the history has %v", names)
		}
	})
}

func TestLostWebhookStillShips(t *testing.T) {
	kit := tasktest.New(t, registry())
	tasktest.Fake(kit, ClosePayment, func(context.Context, string) (bool, error) { return true, nil })
	result, err := tasktest.Run(kit, Checkout, "test")
	if err != nil || result != "shipped test" || kit.Elapsed() != 24*time.Hour {
		t.Errorf("got %q and %v after %v", result, err, kit.Elapsed())
	}
}

func TestUnpaidOrderIsNotShipped(t *testing.T) {
	kit := tasktest.New(t, registry())
	_, err := tasktest.Run(kit, Checkout, "test")
	if !errors.Is(err, Unpaid) || slices.Contains(kit.Steps(), "Ship") {
		t.Errorf("got %v, with the steps %v", err, kit.Steps())
	}
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, "the webhook got 204\nthe webhook got 204\nshipped order-17\n")
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "webhook") }
