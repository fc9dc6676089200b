package session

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
			cp := &checkpoint{record: stored(history.Running), situation: situation{now: now}}
			cp.length, cp.notes.Bytes = c.length, c.bytes
			events := cp.inbound(nil, now)
			cp.episode(events, cp.bounded(events, executor.Outcome{Steps: []history.Event{step}}))
			failed := cp.inst.Status == history.Failed && errors.Is(cp.inst.Failure, executor.HistoryLimit)
			if failed != c.fails || (len(cp.send) == 0) != c.fails {
				t.Errorf("status %s, %d messages sent", cp.inst.Status, len(cp.send))
			}
		})
	}
}

func TestStatusNamesAStuckActivityUntilNoneIsLeft(t *testing.T) {
	c := &checkpoint{record: stored(history.Running), situation: situation{now: now}}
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
		c.accept([]history.Message{{Event: history.Event{Kind: step.kind, Step: step.step, Payload: history.TextPayload(step.text)}}})
		if c.inst.Stalled != step.want {
			t.Errorf("after %+v the reason is %q", step, c.inst.Stalled)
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
		if got := r.inbound(c.arrived, c.now)[0].Time; !got.Equal(c.want) {
			t.Errorf("clock = %v, want %v", got, c.want)
		}
	}
}

func TestSeenSetForgetsOnlyBehindTheWindow(t *testing.T) {
	var s seenSet
	for i := range seenSlack {
		s.add(tracking.Seen{MessageID: fmt.Sprint("old", i), Stamp: now.Add(-2*window + time.Duration(i))})
	}
	if floor := s.forget(now); !floor.IsZero() {
		t.Errorf("a small set forgot up to %v", floor)
	}
	s.add(tracking.Seen{MessageID: "recent", Stamp: now.Add(-window)})
	if floor := s.forget(now); !floor.Equal(now.Add(-2*window+seenSlack-1)) || s.has("old0") || !s.has("recent") {
		t.Errorf("floor = %v, with %d IDs left", floor, len(s.stamps))
	}
}

func TestLatestOfSuspendAndResumeWinsInAnyOrder(t *testing.T) {
	c := &checkpoint{record: stored(history.Running), situation: situation{now: now}}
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
		if c.control(history.Message{Event: history.Event{Kind: step.kind, Time: now.Add(step.sent)}}); c.inst.Status != step.want {
			t.Errorf("after %+v the status is %s", step, c.inst.Status)
		}
	}
}
