package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestMain(m *testing.M) { os.Exit(outside.Main{M: m}.Run()) }

func TestTransferRefundsWhatCannotArrive(t *testing.T) {
	kit := tasktest.New(t, registry())
	var posted []Entry
	tasktest.Fake(kit, Post, func(_ context.Context, e Entry) (int, error) {
		if e.Account == "closed" {
			return 0, NoAccount
		}
		posted = append(posted, e)
		return 0, nil
	})
	_, err := tasktest.Run(kit, Transfer, Order{From: "a", To: "closed", Cents: 5})
	if !errors.Is(err, NoAccount) || !slices.Equal(posted, []Entry{{"a", -5}, {"a", 5}}) {
		t.Errorf("it returned %v, and posted %v", err, posted)
	}
}

func TestProgramMovesTheMoneyOnceHoweverOftenItRuns(t *testing.T) {
	const want = `order-2 is refused: activity Post: savings: Overdrawn
order-3 is refused: activity Post: holidays: NoAccount
rent has 1300
savings has 700
`
	url := pgtest.New(t).URL()
	for range 2 {
		var out strings.Builder
		if err := run(t.Context(), url, &out); err != nil || out.String() != want {
			t.Fatalf("it returned %v, and printed:\n%s", err, &out)
		}
	}
}
