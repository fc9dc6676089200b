package main

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task/tasktest"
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

func TestGuideShowsThisTest(t *testing.T) {
	tests, _ := os.ReadFile("main_test.go")
	guide, _ := os.ReadFile("../../docs/testing.md")
	shown := regexp.MustCompile("(?s)```go\n(.*?)```").FindSubmatch(guide)
	if shown == nil || !strings.Contains(string(tests), string(shown[1])) {
		t.Error("docs/testing.md shows a test that is not here")
	}
}
