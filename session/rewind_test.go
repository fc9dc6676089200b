package session

import (
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
)

func TestRewindKeepsTheOrderOfLateEventsWhateverTheirSendersClocks(t *testing.T) {
	plan, err := planRewind([]history.Event{
		{Kind: history.OrchestratorStarted, Time: now},
		{Kind: history.EventRaised, Name: "first", Time: now},
		{Kind: history.ExecutionCompleted, Status: history.Failed, Time: now},
		{Kind: history.OrchestratorCompleted, Time: now},
		{Kind: history.EventRaised, Name: "second", Time: now.Add(time.Second)},
		{Kind: history.EventRaised, Name: "third", Time: now.Add(-time.Second)},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, e := range plan.write("old", nil, nil) {
		names = append(names, e.Name)
	}
	if want := []string{"first", "second", "third"}; !slices.Equal(names, want) {
		t.Errorf("the script has %v, want %v", names, want)
	}
}
