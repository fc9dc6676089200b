package instance

import (
	"testing"

	"github.com/taskhub-go/durable/history"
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
