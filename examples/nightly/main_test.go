package main

import (
	"context"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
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

func TestMissedNightsAreMadeUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		hub := exampletest.Open(t, store)
		stop := exampletest.StartWorker(t, hub, registry())
		stop()
		time.Sleep(3 * 24 * time.Hour)
		exampletest.StartWorker(t, hub, registry())
		exampletest.StartWorker(t, exampletest.Open(t, store), registry())
		time.Sleep(time.Minute)

		info, err := hub.GetSchedule(t.Context(), "books", nil)
		exampletest.Check(t, err)
		var results []string
		for _, night := range slices.Backward(info.Runs) {
			result, err := taskhub.Find(hub, CloseBooks, night.ID).Result(t.Context())
			exampletest.Check(t, err)
			results = append(results, result)
		}
		want := []string{
			"settled berlin-1 until 2000-01-01T01:30:00Z",
			"settled berlin-1 until 2000-01-02T01:30:00Z",
			"settled berlin-1 until 2000-01-03T01:30:00Z",
		}
		if !slices.Equal(results, want) {
			t.Errorf("the runs have returned %q", results)
		}
	})
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "nightly-job") }

func TestProgram(t *testing.T) {
	runIn2030 := func(ctx context.Context, out io.Writer) error {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))) // The fake clock begins in 2000.
		return run(ctx, out)
	}
	exampletest.Prints(t, runIn2030, "Sat 02:30 CET Completed\nSun 03:30 CEST Completed\nMon 02:30 CEST Completed\n")
}
