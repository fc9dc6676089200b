package instance

import (
	"errors"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/tracking"
)

func TestStartAfterAResetWaitsForTheEndOfTheAbandonedChild(t *testing.T) {
	parent := history.Address{InstanceID: "parent", Incarnation: "p", ExecutionID: "before"}
	child := &Record{id: "child", whole: true, instance: tracking.Instance{
		ID: "child", Status: history.Running, Incarnation: "old", ExecutionID: "old",
		Parent: &history.Parent{Address: parent},
	}}
	for name, c := range map[string]struct {
		incarnation, execution string
		afterReset             bool
		tries                  int
		want                   Action
	}{
		"after a reset":           {"p", "after", true, 0, RetryLater},
		"no terminate comes":      {"p", "after", true, abandonedTries, Refuse},
		"after a continue-as-new": {"p", "after", false, 0, Refuse},
		"the ID is used twice":    {"p", "before", true, 0, Refuse},
		"from another parent":     {"q", "after", true, 0, Refuse},
	} {
		start := history.Message{
			ID:    "start",
			To:    newIncarnation("child"),
			From:  history.Address{InstanceID: "parent", Incarnation: c.incarnation, ExecutionID: c.execution},
			Event: history.Event{Kind: history.ExecutionStarted, AfterReset: c.afterReset},
		}
		if got := Triage(child, Conditions{}, []Arrival{{start, c.tries}})[0].Action; got != c.want {
			t.Errorf("%s: action %d, want %d", name, got, c.want)
		}
	}
}

func TestResetDoesNotRepeatAChildThatAnSDKHasRetried(t *testing.T) {
	opening := history.Event{Kind: history.OrchestratorStarted}
	closing := history.Event{Kind: history.OrchestratorCompleted}
	past := []history.Event{
		opening, {Kind: history.ExecutionStarted},
		{Kind: history.ChildCreated, Step: 1}, {Kind: history.TaskScheduled, Step: 2}, closing,
		opening, {Kind: history.ChildFailed, Step: 1, Failure: &history.Failure{}},
		{Kind: history.TimerCreated, Step: 3}, closing,
		opening, {Kind: history.TimerFired, Step: 3},
		{Kind: history.ChildCreated, Step: 100, FirstStep: 1, Attempt: 2, Action: new(1)}, closing,
		opening, {Kind: history.ChildCompleted, Step: 100}, {Kind: history.TaskScheduled, Step: 4}, closing,
	}
	r := &Record{id: "a", whole: true, instance: tracking.Instance{ID: "a", Status: history.Running}}
	for step, want := range map[int]error{1: nil, 2: outcome.ErrNotResettable, 4: nil} {
		if _, err := r.PlanReset(past, ResetRequest{Step: step}); !errors.Is(err, want) {
			t.Errorf("a reset to step %d gives %v, want %v", step, err, want)
		}
	}
}
