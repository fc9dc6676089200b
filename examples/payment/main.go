// Payment charges a card once, although the provider's first reply is lost and the customer clicks twice.
//
//	go run ./examples/payment
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Pay      = task.Orchestration[Order, string]("Pay")
	Charge   = task.Activity[Order, string]("Charge")
	Declined = task.ErrorCode("Declined")
)

type Order struct {
	ID, Card string
	Cents    int
}

// Provider is the client of a payment service. Its Charge returns a receipt, or Declined.
type Provider interface {
	Charge(ctx context.Context, idempotencyKey string, order Order) (string, error)
}

func pay(ctx *task.Context, order Order) (string, error) {
	// The retries must end before the provider forgets the key.
	retry := task.Retry{MaxElapsed: 6 * time.Hour}
	return Charge.Call(ctx, order, retry, task.Timeout(30*time.Second)).Await()
}

type payments struct{ provider Provider }

func (p payments) charge(ctx context.Context, order Order) (string, error) {
	key := task.Info(ctx).Key
	receipt, err := p.provider.Charge(ctx, key, order)
	if errors.Is(err, Declined) {
		return "", task.NonRetriable(err)
	}
	return receipt, err
}

// payOnce returns the same outcome however often it is called for one order.
func payOnce(ctx context.Context, hub *taskhub.Hub, order Order) (string, error) {
	options := &taskhub.StartOptions{ID: "payment-" + order.ID, IfExists: taskhub.Join}
	payment, err := taskhub.Start(ctx, hub, Pay, order, options)
	if err != nil {
		return "", err
	}
	return payment.Result(ctx)
}

func registry(provider Provider) *task.Registry {
	reg := task.NewRegistry()
	Pay.Register(reg, pay)
	Charge.Register(reg, payments{provider}.charge)
	return reg
}

// flakyProvider stands in for a payment service. It loses its reply to the first request under each key.
type flakyProvider struct {
	mu       sync.Mutex
	receipts map[string]string // There is one for each charge, under its key.
}

func newFlakyProvider() *flakyProvider { return &flakyProvider{receipts: map[string]string{}} }

func (p *flakyProvider) Charge(_ context.Context, idempotencyKey string, order Order) (string, error) {
	if order.Card == "expired" {
		return "", Declined
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	receipt, isRepeat := p.receipts[idempotencyKey]
	if isRepeat {
		return receipt, nil
	}
	p.receipts[idempotencyKey] = fmt.Sprintf("receipt %d for %d cents", len(p.receipts)+1, order.Cents)
	return "", errors.New("the connection was lost")
}

func main() {
	err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("payment.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(newFlakyProvider()), nil)
	if err != nil {
		return err
	}

	for range 2 {
		receipt, err := payOnce(ctx, hub, Order{ID: "17", Card: "valid", Cents: 1999})
		if err != nil {
			return err
		}
		fmt.Fprintln(out, receipt)
	}
	return nil
}
