package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite"

	"github.com/taskhub-go/durable/internal/workload"
)

// syncEachCommit makes a peer's connection as durable as taskhub's. DBOS by default does not sync each commit.
const syncEachCommit = "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=busy_timeout(5000)"

type dbosEngine struct {
	ctx dbos.Context
	// start and result are empty unless the workflows go through a queue.
	start  []dbos.WorkflowOption
	result []dbos.GetResultOption
}

func (e dbosEngine) end() error { return dbos.Shutdown(e.ctx, 5*time.Second) }

func launchDBOS(ctx context.Context, config dbos.Config) (dbosEngine, error) {
	config.AppName = "bench"
	config.Logger = slog.New(slog.DiscardHandler)
	d, err := dbos.NewContext(ctx, config)
	if err != nil {
		return dbosEngine{}, err
	}
	dbos.RegisterWorkflow(d, dbosChain)
	dbos.RegisterWorkflow(d, dbosFanOut)
	dbos.RegisterWorkflow(d, dbosFulfil)
	return dbosEngine{ctx: d}, dbos.Launch(d)
}

func openPostgresDBOS(ctx context.Context, url string) (workload.Engine, func() error, error) {
	e, err := launchDBOS(ctx, dbos.Config{DatabaseURL: url})
	return e, e.end, err
}

// openQueuedDBOS has DBOS poll its queue and its results far more often than it does by default, which is each second.
func openQueuedDBOS(ctx context.Context, url string) (workload.Engine, func() error, error) {
	const interval = 10 * time.Millisecond
	e, err := launchDBOS(ctx, dbos.Config{DatabaseURL: url})
	if err != nil {
		return nil, nil, err
	}
	queue, err := dbos.RegisterQueue(e.ctx, "bench", dbos.WithQueueBasePollingInterval(interval))
	e.start = append(e.start, dbos.WithQueue(queue))
	e.result = append(e.result, dbos.WithHandlePollingInterval(interval))
	return e, e.end, err
}

// openDBOS gives DBOS one connection. With more, its writers wait for each other by sleeping, and it is slower.
func openDBOS(ctx context.Context, path string) (workload.Engine, func() error, error) {
	db, err := sql.Open("sqlite", "file:"+path+syncEachCommit+"&_pragma=foreign_keys(ON)&_txlock=immediate")
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(1)
	e, err := launchDBOS(ctx, dbos.Config{SQLiteSystemDB: db})
	if err != nil {
		return nil, nil, err
	}
	const synchronousFull = 2
	var level int
	err = db.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&level)
	if err != nil || level != synchronousFull {
		return nil, nil, errors.Join(errors.New("DBOS does not sync its commits"), err)
	}
	return e, e.end, nil
}

func dbosChain(ctx dbos.Context, steps int) (n int, err error) {
	for range steps {
		n, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return n + 1, nil })
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

func dbosFanOut(ctx dbos.Context, steps int) (sum int, err error) {
	outcomes := make([]<-chan dbos.StepOutcome[int], steps)
	for i := range outcomes {
		outcomes[i], err = dbos.Go(ctx, func(context.Context) (int, error) { return 1, nil })
		if err != nil {
			return 0, err
		}
	}
	for _, outcome := range outcomes {
		o := <-outcome
		sum += o.Result
		err = errors.Join(err, o.Err)
	}
	return sum, err
}

func (e dbosEngine) Chain(_ context.Context, steps int) (int, error) {
	return e.run(dbosChain, steps)
}

func (e dbosEngine) FanOut(_ context.Context, steps int) (int, error) {
	return e.run(dbosFanOut, steps)
}

func (e dbosEngine) run(workflow dbos.Workflow[int, int], steps int) (int, error) {
	handle, err := dbos.RunWorkflow(e.ctx, workflow, steps, e.start...)
	if err != nil {
		return 0, err
	}
	return handle.GetResult(e.result...)
}
