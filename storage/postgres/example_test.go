package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func ExampleURL() {
	hub, err := taskhub.Open(context.Background(), postgres.URL(os.Getenv("DATABASE_URL")), nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()
}

// The deferred calls close the hub first, and then the pool.
func ExamplePool() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()

	hub, err := taskhub.Open(ctx, postgres.Pool(pool), nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()
}

// The order and its instance are both stored, or neither is.
func ExampleTx() {
	const Fulfil = task.Orchestration[string, string]("Fulfil")
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	hub, err := taskhub.Open(ctx, postgres.Pool(pool), nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "INSERT INTO orders (id) VALUES ($1)", "order-17")
		if err != nil {
			return err
		}
		options := &taskhub.StartOptions{ID: "order-17", Tx: postgres.Tx(tx)}
		_, err = taskhub.Start(ctx, hub, Fulfil, "order-17", options)
		return err
	})
	if err != nil {
		log.Panic(err)
	}
}

// The event is raised only if the update commits. The program must also import a driver, such as pgx's stdlib.
func ExampleSQLTx() {
	const Paid = task.Event[bool]("Paid")
	ctx := context.Background()
	url := os.Getenv("DATABASE_URL")
	db, err := sql.Open("pgx", url)
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	hub, err := taskhub.Open(ctx, postgres.URL(url), nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = tx.Rollback() }() // After a commit this does nothing.
	_, err = tx.ExecContext(ctx, "UPDATE orders SET paid = true WHERE id = $1", "order-17")
	if err != nil {
		log.Panic(err)
	}
	err = taskhub.Raise(ctx, hub, "order-17", Paid, true, &taskhub.RaiseOptions{Tx: postgres.SQLTx(tx)})
	if err != nil {
		log.Panic(err)
	}
	err = tx.Commit()
	if err != nil {
		log.Panic(err)
	}
}

// The update commits together with the activity's result, so it needs no idempotency key.
func ExampleRegister() {
	type Deposit struct {
		Account string
		Cents   int
	}
	const Credit = task.Activity[Deposit, int]("Credit")

	reg := task.NewRegistry()
	postgres.Register(reg, Credit, func(ctx context.Context, tx pgx.Tx, deposit Deposit) (int, error) {
		const update = "UPDATE accounts SET cents = cents + $1 WHERE name = $2 RETURNING cents"
		var balance int
		err := tx.QueryRow(ctx, update, deposit.Cents, deposit.Account).Scan(&balance)
		return balance, err
	})
}

// An administrator runs the script, and the role "app" can then use the hub.
func ExampleSetupSQL() {
	script, err := postgres.SetupSQL(&taskhub.Options{Name: "orders"}, "app")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(strings.Contains(script, "GRANT"))
	// Output: true
}
