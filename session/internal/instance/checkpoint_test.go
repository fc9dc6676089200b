package instance

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

func TestHistoryLimitFailsTheInstanceAndSendsNothing(t *testing.T) {
	step := history.Event{Kind: history.TaskScheduled, Step: 4, Payload: history.TextPayload("12345")}
	for name, c := range map[string]struct {
		length, bytes int
		fails         bool
	}{
		"at the limits":   {limit.HistoryEvents - 2, limit.HistoryBytes - 5, false},
		"too many events": {limit.HistoryEvents - 1, 0, true},
		"too many bytes":  {9, limit.HistoryBytes - 4, true},
	} {
		t.Run(name, func(t *testing.T) {
			cp := NewCheckpoint(stored(history.Running), Conditions{Now: now})
			cp.length, cp.state.Bytes = c.length, c.bytes
			events := cp.episodeEvents(nil, now)
			cp.RecordEpisode(events, cp.WithinLimits(events, executor.Outcome{Steps: []history.Event{step}}))
			failed := cp.instance.Status == history.Failed && errors.Is(cp.instance.Failure, executor.HistoryLimit)
			if failed != c.fails || (len(cp.outgoing) == 0) != c.fails {
				t.Errorf("status %s, %d messages sent", cp.instance.Status, len(cp.outgoing))
			}
		})
	}
}

func TestStatusNamesAStuckActivityUntilNoneIsLeft(t *testing.T) {
	c := NewCheckpoint(stored(history.Running), Conditions{Now: now})
	c.index([]history.Event{{Kind: history.TaskScheduled, Step: 4}})
	for _, step := range []struct {
		kind       history.Kind
		step       int
		text, want string
	}{
		{history.TaskStalled, 4, "unknown", "unknown"},
		{history.TaskStalled, 4, "dead letter", "dead letter"},
		{history.TaskStalled, 1, "unknown", "unknown"},
		{history.TaskCompleted, 1, "", "dead letter"},
		{history.TaskFailed, 4, "", ""},
	} {
		e := history.Event{Kind: step.kind, Step: step.step, Payload: history.TextPayload(step.text)}
		c.Accept([]history.Message{{Event: e}})
		if c.instance.Stalled != step.want {
			t.Errorf("after %+v the reason is %q", step, c.instance.Stalled)
		}
	}
}

func TestEpisodeClockNeverGoesBackOrBeforeATimer(t *testing.T) {
	r := stored(history.Running)
	fired := history.Event{Kind: history.TimerFired, FireAt: now.Add(time.Second)}
	for _, c := range []struct {
		last, now time.Time
		arrived   []history.Event
		want      time.Time
	}{
		{now, now.Add(1999 * time.Microsecond), nil, now.Add(time.Millisecond)},
		{now, now.Add(-time.Hour), nil, now},
		{now, now, []history.Event{fired}, fired.FireAt},
	} {
		r.clock = c.last
		if got := r.episodeEvents(c.arrived, c.now)[0].Time; !got.Equal(c.want) {
			t.Errorf("clock = %v, want %v", got, c.want)
		}
	}
}

func TestSeenSetForgetsOnlyBehindTheWindow(t *testing.T) {
	var s seenSet
	for i := range alwaysRemembered {
		stamp := now.Add(-2*limit.DuplicateWindow + time.Duration(i))
		s.add(tracking.Seen{MessageID: fmt.Sprint("old", i), Stamp: stamp})
	}
	if floor := s.forget(now); !floor.IsZero() {
		t.Errorf("a small set forgot up to %v", floor)
	}
	s.add(tracking.Seen{MessageID: "recent", Stamp: now.Add(-limit.DuplicateWindow)})
	lastOld := now.Add(-2*limit.DuplicateWindow + alwaysRemembered - 1)
	if floor := s.forget(now); !floor.Equal(lastOld) || s.has("old0") || !s.has("recent") {
		t.Errorf("floor = %v, with %d IDs left", floor, len(s.stamps))
	}
}

func TestLatestOfSuspendAndResumeWinsInAnyOrder(t *testing.T) {
	c := NewCheckpoint(stored(history.Running), Conditions{Now: now})
	for _, step := range []struct {
		kind history.Kind
		sent time.Duration
		want history.Status
	}{
		{history.ExecutionResumed, 2, history.Running},
		{history.ExecutionSuspended, 1, history.Running},
		{history.ExecutionSuspended, 4, history.Suspended},
		{history.ExecutionResumed, 3, history.Suspended},
		{history.ExecutionResumed, 5, history.Running},
	} {
		c.suspendOrResume(history.Message{Event: history.Event{Kind: step.kind, Time: now.Add(step.sent)}})
		if c.instance.Status != step.want {
			t.Errorf("after %+v the status is %s", step, c.instance.Status)
		}
	}
}
