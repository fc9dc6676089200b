package main

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
)

const day = 24 * time.Hour

func TestLateApprovalGetsOneReminder(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	tasktest.Fake(kit, Ask, func(context.Context, Expense) (struct{}, error) { return struct{}{}, nil })
	tasktest.Raise(kit, 40*day, Decided, true)

	yes, err := tasktest.Run(kit, Approve, Expense{"desk", 30 * day})
	if err != nil || !yes {
		t.Errorf("got %v, %v", yes, err)
	}
	if asks := tasktest.Calls(kit, Ask); len(asks) != 2 || asks[1].After != 30*day {
		t.Errorf("asked %v", asks)
	}
}

func TestSilenceExpires(t *testing.T) {
	kit := tasktest.New(t, registry(io.Discard))
	_, err := tasktest.Run(kit, Approve, Expense{"desk", day})
	if !errors.Is(err, Expired) || kit.Elapsed() != 3*day {
		t.Errorf("got %v after %v", err, kit.Elapsed())
	}
}

func TestFirstDecisionCountsAndALateOneIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := exampletest.Open(t, memory.New())
		for _, id := range []string{"desk", "yacht"} {
			_, err := taskhub.Start(t.Context(), hub, Approve, Expense{id, time.Minute}, &taskhub.StartOptions{ID: id})
			exampletest.Check(t, err)
		}
		// This refusal comes before any worker runs, and so before the wait.
		exampletest.Check(t, taskhub.Raise(t.Context(), hub, "desk", Decided, false, nil))
		exampletest.StartWorker(t, hub, registry(io.Discard))
		for range 2 {
			yes, err := decide(t.Context(), hub, "desk", true)
			if yes || err != nil {
				t.Errorf("a second decision has got %v, %v", yes, err)
			}
		}

		time.Sleep(4 * time.Minute)
		_, err := decide(t.Context(), hub, "yacht", true)
		if !errors.Is(err, Expired) {
			t.Errorf("a late decision has got %v", err)
		}
	})
}

func TestCodeFitsLiveInstances(t *testing.T) {
	tasktest.Replay(t, registry(io.Discard), "testdata/*.jsonl")
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, `please decide on the desk
approved: true
please decide on the yacht
please decide on the yacht
please decide on the yacht
nobody decided on the yacht: Expired
`)
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "approval") }

func TestGuideShowsThisTest(t *testing.T) {
	tests, _ := os.ReadFile("main_test.go")
	guide, _ := os.ReadFile("../../docs/testing.md")
	shown := regexp.MustCompile("(?s)```go\n(.*?)```").FindSubmatch(guide)
	if shown == nil || !strings.Contains(string(tests), string(shown[1])) {
		t.Error("docs/testing.md shows a test that is not here")
	}
}
