// Tenants sends the mail of two tenants through an API that allows five requests a second. Each tenant's mailings go
// out one at a time, in order, and an urgent mail does not wait for the backlog.
//
//	go run ./examples/tenants
package main

import (
	"context"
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
	Mailing = task.Orchestration[int, int]("Mailing")
	Send    = task.Activity[int, struct{}]("Send")

	MailAPI   = task.Limit("MailAPI")
	PerTenant = task.Limit("PerTenant")
)

// mailing asks for all its mails at once. The limit spreads them over time, across all workers.
func mailing(ctx *task.Context, mails int) (int, error) {
	calls := make([]*task.Future[struct{}], mails)
	for i := range calls {
		calls[i] = Send.Call(ctx, i, MailAPI.Key(""), task.Retry{})
	}
	sent, err := task.All(calls...)
	return len(sent), err
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	MailAPI.Register(reg, task.Bound{Rate: 5, Per: time.Second})
	PerTenant.Register(reg, task.Bound{Concurrent: 1})
	Mailing.Register(reg, mailing)
	Send.Register(reg, func(context.Context, int) (struct{}, error) {
		return struct{}{}, nil // A real program calls the API here.
	})
	return reg
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("tenants.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(), nil); err != nil {
		return err
	}

	large := &taskhub.StartOptions{Limit: PerTenant.Key("large")}
	newsletter, err := taskhub.Start(ctx, hub, Mailing, 20, large)
	if err != nil {
		return err
	}
	correction, err := taskhub.Start(ctx, hub, Mailing, 5, large)
	if err != nil {
		return err
	}
	small := &taskhub.StartOptions{Limit: PerTenant.Key("small"), Priority: 1}
	urgent, err := taskhub.Start(ctx, hub, Mailing, 1, small)
	if err != nil {
		return err
	}

	// This is the order in which they finish.
	for _, mailing := range []*taskhub.Run[int]{urgent, newsletter, correction} {
		sent, err := mailing.Result(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "sent", sent)
	}
	return nil
}
