// Import loads 10,000 rows, and reports how far it has come. Its first attempt hangs. The missed heartbeat fails that
// attempt, and the next one goes on from the last offset.
//
//	go run ./examples/import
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
	// Both take the number of rows, and return the offset at which the attempt that succeeded began.
	Import   = task.Orchestration[int, int]("Import")
	LoadRows = task.Activity[int, int]("LoadRows")

	batchRows = 1000
)

func importRows(ctx *task.Context, rows int) (int, error) {
	return LoadRows.Call(ctx, rows, task.Heartbeat(2*time.Second), task.Retry{FirstDelay: time.Second}).Await()
}

func loadRows(ctx context.Context, rows int) (int, error) {
	first, _ := task.LastProgress[int](ctx)
	for offset := first; offset < rows; {
		if err := loadBatch(ctx, offset); err != nil {
			return 0, err
		}
		offset += batchRows
		if err := task.Progress(ctx, offset); err != nil {
			return 0, err
		}
	}
	return first, nil
}

// loadBatch stands for a write to a database. A real one must be safe to repeat, since after a crash the stored
// progress may be a second behind.
func loadBatch(ctx context.Context, offset int) error {
	takes := 100 * time.Millisecond
	if offset == 6000 && task.Info(ctx).Attempt == 1 {
		takes = 24 * time.Hour
	}
	select {
	case <-time.After(takes):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("import.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	reg := task.NewRegistry()
	Import.Register(reg, importRows)
	LoadRows.Register(reg, loadRows)
	if _, err := hub.StartWorker(ctx, reg, nil); err != nil {
		return err
	}

	started, err := taskhub.Start(ctx, hub, Import, 10_000, nil)
	if err != nil {
		return err
	}
	if err := printFirstFailure(ctx, out, hub, started.ID()); err != nil {
		return err
	}
	resumedAt, err := started.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "the next attempt began at row", resumedAt, "and has finished")
	return nil
}

// printFirstFailure watches what "taskhub status" would show.
func printFirstFailure(ctx context.Context, out io.Writer, hub *taskhub.Hub, id string) error {
	for {
		waits, err := hub.Explain(ctx, id, nil)
		if err != nil || len(waits) == 0 {
			return err
		}
		if w := waits[0]; w.LastError != "" && w.Progress != nil {
			fmt.Fprintf(out, "%s has failed at row %s: %s\n", w.Name, w.Progress.Value, w.LastError)
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
}
