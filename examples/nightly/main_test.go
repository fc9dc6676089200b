package main

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestBooksCloseOnceEachNight(t *testing.T) {
	kit := tasktest.New(t, registry())
	kit.StartTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	year := kit.RunSchedule("books", 365*24*time.Hour)
	if len(year.Runs) != 365 || len(year.Skips) != 0 {
		t.Fatalf("it has had %d runs, and has skipped %v", len(year.Runs), year.Skips)
	}
	if last := tasktest.Calls(kit, Settle)[364].Input.Until; last != time.Date(2030, 12, 31, 1, 30, 0, 0, time.UTC) {
		t.Errorf("the last night was settled until %v", last)
	}
}

func TestProgram(t *testing.T) {
	runIn2030 := func(ctx context.Context, out io.Writer) error {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))) // The fake clock begins in 2000.
		return run(ctx, out)
	}
	exampletest.Prints(t, runIn2030, "Sat 02:30 CET Completed\nSun 03:30 CEST Completed\nMon 02:30 CEST Completed\n")
}
