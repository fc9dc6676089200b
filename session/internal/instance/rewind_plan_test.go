package instance

import (
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
)

func TestRewindKeepsTheOrderOfLateEventsWhateverTheirSendersClocks(t *testing.T) {
	plan, err := Empty("a").PlanRewind([]history.Event{
		{Kind: history.OrchestratorStarted, Time: now},
		{Kind: history.EventRaised, Name: "first", Time: now},
		{Kind: history.ExecutionCompleted, Status: history.Failed, Time: now},
		{Kind: history.OrchestratorCompleted, Time: now},
		{Kind: history.EventRaised, Name: "second", Time: now.Add(time.Second)},
		{Kind: history.EventRaised, Name: "third", Time: now.Add(-time.Second)},
	})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, e := range plan.heldEvents(nil) {
		names = append(names, e.Name)
	}
	if want := []string{"first", "second", "third"}; !slices.Equal(names, want) {
		t.Errorf("the catch-up has %v, want %v", names, want)
	}
}

func TestRewindLeavesARetryOpenThatTheCodeNeverCameTo(t *testing.T) {
	plan, err := Empty("a").PlanRewind([]history.Event{
		{Kind: history.OrchestratorStarted, Time: now},
		{Kind: history.TaskScheduled, Step: 0},
		{Kind: history.OrchestratorCompleted},
		{Kind: history.OrchestratorStarted, Time: now},
		{Kind: history.TaskFailed, Step: 0, Failure: &history.Failure{}},
		{Kind: history.EventSent, Step: 1},
		{Kind: history.ExecutionCompleted, Status: history.Failed},
		{Kind: history.OrchestratorCompleted},
	})
	if err != nil || len(plan.cutEvents) != 1 || plan.cutEvents[0].Retried != nil {
		t.Errorf("the catch-up has %+v, with the error %v; want the failure, with no decision on it",
			plan.cutEvents, err)
	}
}
