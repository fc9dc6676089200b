// Bank keeps accounts as entities, and moves money between them under locks.
//
//	go run ./examples/bank
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Account = task.Entity[int]("Account")
	Open    = task.Operation[int, int, int]("Open")
	Add     = task.Operation[int, int, int]("Add")

	Transfer  = task.Orchestration[Order, struct{}]("Transfer")
	Overdrawn = task.ErrorCode("Overdrawn")
)

type Order struct {
	From, To string
	Cents    int
}

func open(_ *task.EntityContext, balance *int, cents int) (int, error) {
	*balance = cents
	return cents, nil
}

func add(ctx *task.EntityContext, balance *int, cents int) (int, error) {
	*balance += cents
	if *balance < 0 {
		return 0, fmt.Errorf("%s: %w", ctx.Key(), Overdrawn) // An error undoes the change to the balance.
	}
	return *balance, nil
}

// transfer holds both locks, so no other operation can look while the money is between the accounts.
func transfer(ctx *task.Context, o Order) (done struct{}, err error) {
	if o.Cents <= 0 {
		return done, errors.New("the amount must be positive")
	}
	from, to := Account.Key(o.From), Account.Key(o.To)
	unlock, err := task.Lock(ctx, from, to)
	if err != nil {
		return done, err
	}
	defer unlock()
	if _, err := Add.Call(ctx, from, -o.Cents).Await(); err != nil {
		return done, err
	}
	// The money has left, so not even a cancel may stop it from arriving.
	_, err = Add.Call(ctx.WithoutCancel(), to, o.Cents).Await()
	return done, err
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	Open.Register(reg, Account, open)
	Add.Register(reg, Account, add)
	Transfer.Register(reg, transfer)
	return reg
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("bank.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(), nil); err != nil {
		return err
	}

	for _, key := range []string{"rent", "savings"} {
		if err := taskhub.Signal(ctx, hub, Open, Account.Key(key), 1000, nil); err != nil {
			return err
		}
	}
	orders := []Order{
		{From: "savings", To: "rent", Cents: 300},
		{From: "rent", To: "savings", Cents: 50},
		{From: "savings", To: "rent", Cents: 200},
		{From: "rent", To: "savings", Cents: 5000},
	}
	var transfers []*taskhub.Run[struct{}]
	for _, o := range orders {
		started, err := taskhub.Start(ctx, hub, Transfer, o, nil)
		if err != nil {
			return err
		}
		transfers = append(transfers, started)
	}
	for _, t := range transfers {
		_, err := t.Result(ctx)
		if errors.Is(err, Overdrawn) {
			fmt.Fprintln(out, "refused:", err)
		} else if err != nil {
			return err
		}
	}
	for account, err := range taskhub.ListEntities(ctx, hub, Account, nil) {
		if err != nil {
			return err
		}
		fmt.Fprintln(out, account.ID.Key(), "has", account.State)
	}
	return nil
}
