// Ledger keeps balances in tables of its own, in the same PostgreSQL database as its hub. A transfer and its workflow
// are stored together, and each of its two steps moves the money exactly once, however often the program is killed.
//
//	DATABASE_URL=postgres://localhost/shop go run ./examples/ledger
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Transfer = task.Orchestration[Order, struct{}]("Transfer")
	Post     = task.Activity[Entry, int]("Post")

	Overdrawn = task.ErrorCode("Overdrawn")
	NoAccount = task.ErrorCode("NoAccount")
)

type Order struct {
	ID, From, To string
	Cents        int
}

type Entry struct {
	Account string
	Cents   int
}

const tables = `
	CREATE TABLE IF NOT EXISTS ledger_accounts (name text PRIMARY KEY, cents bigint NOT NULL);
	CREATE TABLE IF NOT EXISTS ledger_orders (id text PRIMARY KEY, cents bigint NOT NULL);
	INSERT INTO ledger_accounts VALUES ('rent', 1000), ('savings', 1000) ON CONFLICT DO NOTHING`

// post needs no idempotency key, since its write commits together with its result.
func post(ctx context.Context, tx pgx.Tx, e Entry) (balance int, err error) {
	const sql = "UPDATE ledger_accounts SET cents = cents + $1 WHERE name = $2 RETURNING cents"
	err = tx.QueryRow(ctx, sql, e.Cents, e.Account).Scan(&balance)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return 0, fmt.Errorf("%s: %w", e.Account, NoAccount)
	case err == nil && balance < 0:
		return 0, fmt.Errorf("%s: %w", e.Account, Overdrawn) // An error undoes the update.
	default:
		return balance, err
	}
}

// transfer gives the money back if it cannot arrive. A step that has failed has surely written nothing.
func transfer(ctx *task.Context, o Order) (done struct{}, err error) {
	if _, err := Post.Call(ctx, Entry{o.From, -o.Cents}).Await(); err != nil {
		return done, err
	}
	// The money has left, so not even a cancel may stop it from arriving.
	ctx = ctx.WithoutCancel()
	if _, err := Post.Call(ctx, Entry{o.To, o.Cents}).Await(); err != nil {
		_, refundErr := Post.Call(ctx, Entry{o.From, o.Cents}).Await()
		return done, errors.Join(err, refundErr)
	}
	return done, nil
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	Transfer.Register(reg, transfer)
	postgres.Register(reg, Post, post)
	return reg
}

// place stores an order and starts its transfer, or does neither. It leaves an order alone that is stored already.
func place(ctx context.Context, pool *pgxpool.Pool, hub *taskhub.Hub, o Order) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		inserted, err := tx.Exec(ctx, "INSERT INTO ledger_orders VALUES ($1, $2) ON CONFLICT DO NOTHING", o.ID, o.Cents)
		if err != nil || inserted.RowsAffected() == 0 {
			return err
		}
		_, err = taskhub.Start(ctx, hub, Transfer, o, &taskhub.StartOptions{ID: o.ID, Tx: postgres.Tx(tx)})
		return err
	})
}

func main() {
	if err := run(context.Background(), os.Getenv("DATABASE_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	if url == "" {
		return errors.New("set DATABASE_URL to a database in which this example may create tables")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, tables); err != nil {
		return err
	}
	hub, err := taskhub.Open(ctx, postgres.Pool(pool), &taskhub.Options{Name: "ledger"})
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(), nil); err != nil {
		return err
	}

	for _, o := range []Order{
		{ID: "order-1", From: "savings", To: "rent", Cents: 300},
		{ID: "order-2", From: "savings", To: "rent", Cents: 5000},
		{ID: "order-3", From: "rent", To: "holidays", Cents: 50},
	} {
		if err := place(ctx, pool, hub, o); err != nil {
			return err
		}
		_, err := taskhub.Find(hub, Transfer, o.ID).Result(ctx)
		if errors.Is(err, Overdrawn) || errors.Is(err, NoAccount) {
			fmt.Fprintln(out, o.ID, "is refused:", err)
		} else if err != nil {
			return err
		}
	}
	return printBalances(ctx, pool, out)
}

func printBalances(ctx context.Context, pool *pgxpool.Pool, out io.Writer) error {
	rows, err := pool.Query(ctx, "SELECT name, cents FROM ledger_accounts ORDER BY name")
	if err != nil {
		return err
	}
	balances, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Entry])
	for _, b := range balances {
		fmt.Fprintln(out, b.Account, "has", b.Cents)
	}
	return err
}
