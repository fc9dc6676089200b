// Nightly closes a shop's books every night at 02:30 in Berlin. The program makes up for three nights in March
// 2026, when the clocks changed, and ends. A real one would stay up, and run each night as it comes.
//
//	go run ./examples/nightly
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	CloseBooks = task.Orchestration[string, string]("CloseBooks")
	Settle     = task.Activity[Settlement, string]("Settle")
)

// Settlement is for the sales of a shop up to a time.
type Settlement struct {
	Shop  string
	Until time.Time
}

// closeBooks goes by the time that its run stands for, and not by the clock. So a late run settles the same sales.
func closeBooks(ctx *task.Context, shop string) (string, error) {
	settlement := Settlement{Shop: shop, Until: ctx.ScheduledAt()}
	return Settle.Call(ctx, settlement, task.Retry{MaxAttempts: 10}).Await()
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	CloseBooks.Register(reg, closeBooks)
	Settle.Register(reg, func(_ context.Context, s Settlement) (string, error) {
		// A real program calls the bank here.
		return "settled " + s.Shop + " until " + s.Until.Format(time.RFC3339), nil
	})

	nightly := task.Schedule{
		Cron:    "30 2 * * *",
		Zone:    "Europe/Berlin",
		CatchUp: 7 * 24 * time.Hour,
	}
	CloseBooks.Schedule(reg, "books", nightly, "berlin-1", task.Timeout(4*time.Hour))
	return reg
}

func main() {
	err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("nightly.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(), nil)
	if err != nil {
		return err
	}

	// A second run of the program starts nothing, since the hub remembers these nights.
	from := time.Date(2026, 3, 28, 0, 0, 0, 0, time.UTC)
	_, err = hub.BackfillSchedule(ctx, "books", from, from.AddDate(0, 0, 3), nil)
	if err != nil {
		return err
	}
	for {
		info, err := hub.GetSchedule(ctx, "books", nil)
		if err != nil {
			return err
		}
		if info.Waiting == 0 && info.Runs[0].Status.Finished() {
			for _, night := range slices.Backward(info.Runs) {
				fmt.Fprintln(out, night.At.Format("Mon 15:04 MST"), night.Status)
			}
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}
