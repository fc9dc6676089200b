package dashboard

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

func TestTimelineGivesACallOneLaneWithAllItsAttempts(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	events := []history.Event{
		{Kind: history.ExecutionStarted, Name: "Order", Time: at(0)},
		{Kind: history.TaskScheduled, Step: 0, Name: "Charge", Time: at(0)},
		{Kind: history.ChildCreated, Step: 1, Name: "Pack", Target: history.Address{InstanceID: "kid"}, Time: at(0)},
		{Kind: history.TaskFailed, Step: 0, Failure: &history.Failure{Message: "busy"}, Time: at(1)},
		{Kind: history.TimerCreated, Step: 2, Attempt: 2, Time: at(1), FireAt: at(2)},
		{Kind: history.TimerFired, Step: 2, Time: at(2)},
		{Kind: history.TaskScheduled, Step: 3, Attempt: 2, Name: "Charge", Time: at(2)},
		{Kind: history.OrchestratorStarted, Time: at(4)},
		{Kind: history.TaskCompleted, Step: 3, Time: at(4)},
	}
	describe := func(in tracking.Instance, waits ...tracking.Wait) (lines []string) {
		lanes := lanesOf(in, events, waits, at(8))
		layOut(lanes)
		for _, l := range lanes[1:] {
			line := fmt.Sprintf("%s %s%s ×%d %q", l.State, l.Name, l.Other, l.Attempts, l.Error)
			for _, b := range l.Bars {
				line += fmt.Sprintf(", %s %s+%s", b.State, b.X, b.Width)
			}
			lines = append(lines, line)
		}
		return lines
	}
	const charge = `done Charge ×2 "busy", failed 0.00%+12.50%, paused 12.50%+12.50%, done 25.00%+25.00%`
	approval := tracking.Wait{For: tracking.ForEvent, Name: "Approved"}
	running := describe(tracking.Instance{Status: history.Running}, approval)
	terminated := describe(tracking.Instance{Status: history.Terminated, FinishedAt: at(8)})
	want := []string{
		charge, `open Packkid ×1 "", open 0.00%+100.00%`, `open Approved ×0 "", open 50.00%+50.00%`,
		charge, `dropped Packkid ×1 "", dropped 0.00%+100.00%`,
	}
	if diff := cmp.Diff(want, append(running, terminated...)); diff != "" {
		t.Error(diff)
	}
}

func TestTimelineCountsNeitherARewindNorASuspensionAsWork(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	lanes := lanesOf(tracking.Instance{Status: history.Running}, []history.Event{
		{Kind: history.TaskScheduled, Name: "Charge", Time: at(0)},
		{Kind: history.ExecutionRewound, Time: at(50)},
		{Kind: history.OrchestratorStarted, Time: at(51)},
		{Kind: history.TaskCompleted, Time: at(51)},
		{Kind: history.OrchestratorStarted, Time: at(70)},
		{Kind: history.ExecutionSuspended, Time: at(60)},
		{Kind: history.ExecutionResumed, Time: at(70)},
	}, []tracking.Wait{{For: tracking.ForEvent}}, at(80))
	if diff := cmp.Diff([]bar{
		{From: at(0), To: at(50), State: paused, What: "before the rewind"},
		{From: at(50), To: at(51), State: done, What: "attempt 1"},
		{From: at(51), To: at(80), State: open, What: "awaited"},
	}, append(lanes[0].Bars, lanes[3].Bars...)); diff != "" {
		t.Error(diff)
	}
}
