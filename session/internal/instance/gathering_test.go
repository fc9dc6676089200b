package instance

import (
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
)

func TestGatheringIsBounded(t *testing.T) {
	result := history.Event{Kind: history.TaskCompleted}
	large := history.Event{Kind: history.ChildCompleted, Payload: history.TextPayload(strings.Repeat("x", 1<<18))}
	for name, c := range map[string]struct {
		length, openCalls int
		arrives           history.Event
		want              int
	}{
		"a short history":       {255, 250, result, 1},
		"a chain":               {100_000, 1, result, 1},
		"a fan-out":             {10_000, 9000, result, 2500},
		"the end of a fan-out":  {20_000, 30, result, 30},
		"a huge fan-out":        {400_000, 100_000, result, 4096},
		"large results":         {10_000, 9000, large, 8},
		"a timer":               {10_000, 9000, history.Event{Kind: history.TimerFired}, 1},
		"a request to stop now": {10_000, 9000, history.Event{Kind: history.ExecutionTerminated}, 1},
	} {
		g := gatheringFor(c.length, c.openCalls)
		got := 1
		for g.Add(c.arrives) {
			got++
		}
		if got != c.want || g.LongestGap > 200*time.Millisecond || g.LongestWait > 2*time.Second {
			t.Errorf("%s: a turn has %d messages, want %d; it waits as in %+v", name, got, c.want, g)
		}
	}
}

func TestOnlyCallsCountAsOpenCalls(t *testing.T) {
	var h historyIndex
	h.index([]history.Event{
		{Kind: history.TaskScheduled, Step: 0},
		{Kind: history.ChildCreated, Step: 1},
		{Kind: history.EntityCalled, Step: 2},
		{Kind: history.ChildCreated, Step: 3, Detached: true},
		{Kind: history.TimerCreated, Step: 4},
		{Kind: history.TimerCreated, Step: 5},
		{Kind: history.TimerFired, Step: 5},
		{Kind: history.TaskFailed, Step: 0},
	})
	if h.openCalls != 2 {
		t.Errorf("%d calls are open, want 2", h.openCalls)
	}
}
