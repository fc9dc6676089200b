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
	Mailing = task.Orchestration[[]string, int]("Mailing")
	Send    = task.Activity[string, struct{}]("Send")

	MailAPI   = task.Limit("MailAPI")
	PerTenant = task.Limit("PerTenant")
)

// mailing has at most five mails waiting for the API, so that other tenants' mails get in between.
func mailing(ctx *task.Context, addresses []string) (int, error) {
	sent := 0
	for _, mail := range task.Map(ctx, addresses, 5, sendOne) {
		_, err := mail.Await()
		if err != nil {
			return 0, err
		}
		sent++
	}
	return sent, nil
}

// sendOne uses the empty key, so that all tenants share one rate.
func sendOne(ctx *task.Context, address string) (struct{}, error) {
	return Send.Call(ctx, address, MailAPI.Key(""), task.Retry{}).Await()
}

// someAddresses makes up so many addresses.
func someAddresses(count int) []string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf("reader%d@example.com", i)
	}
	return list
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	MailAPI.Register(reg, task.Bound{Rate: 5, Per: time.Second})
	PerTenant.Register(reg, task.Bound{Concurrent: 1})
	Mailing.Register(reg, mailing)
	Send.Register(reg, func(context.Context, string) (struct{}, error) {
		return struct{}{}, nil // A real program calls the API here.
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
	hub, err := taskhub.Open(ctx, sqlite.File("tenants.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(), nil)
	if err != nil {
		return err
	}

	large := &taskhub.StartOptions{Limit: PerTenant.Key("large")}
	newsletter, err := taskhub.Start(ctx, hub, Mailing, someAddresses(20), large)
	if err != nil {
		return err
	}
	correction, err := taskhub.Start(ctx, hub, Mailing, someAddresses(5), large)
	if err != nil {
		return err
	}
	small := &taskhub.StartOptions{Limit: PerTenant.Key("small"), Priority: 1}
	urgent, err := taskhub.Start(ctx, hub, Mailing, someAddresses(1), small)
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
