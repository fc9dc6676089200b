package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

var eventLayout = layout[replay.Event, replay.Event]{
	view:   identity[replay.Event],
	header: []string{"#", "TIME", "EVENT", "STEP", "NAME", "DETAIL"},
	cells:  eventCells,
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "history ID",
		Short: "Show what an instance has done",
		Long: `Show the events of an instance's current execution. The table shortens payloads
and leaves out the events that open and close each turn of the code; --json has everything,
in the form that replay reads.`,
		Example: a.examples("history order-001", "history order-001 --json"),
		Args:    argsFromUse,
		RunE:    a.onHub(a.showHistory),
	}
}

func (a *app) showHistory(ctx context.Context, hub *taskhub.Hub, args []string) error {
	export := replay.Exporter()
	events := func(yield func(replay.Event, error) bool) {
		for e, err := range hub.History(ctx, args[0], nil) {
			exported := export(e) // The exporter numbers the events, so it must also see those that are left out.
			marksEpisode := e.Kind == history.OrchestratorStarted || e.Kind == history.OrchestratorCompleted
			if marksEpisode && !a.json {
				continue
			}
			if !yield(exported, err) {
				return
			}
		}
	}
	n, err := printList(a, events, eventLayout)
	if err == nil && n == 0 {
		a.say("The instance has no history yet.")
	}
	return err
}

func eventCells(e replay.Event) []string {
	step := ""
	if e.Step != nil {
		step = fmt.Sprint(*e.Step)
	}
	timestamp := e.Timestamp.Format("2006-01-02 15:04:05.000Z")
	return []string{fmt.Sprint(e.Position), timestamp, string(e.EventType), step, e.Name, eventDetails(e)}
}

func eventDetails(e replay.Event) string {
	details := []string{string(e.Status)}
	if e.Attempt > 1 {
		details = append(details, fmt.Sprintf("attempt %d", e.Attempt))
	}
	if e.Version != "" {
		details = append(details, "version "+e.Version)
	}
	if e.EventType == history.ExecutionReset && e.InstanceID != "" {
		details = append(details, "a copy of "+e.InstanceID)
	}
	if e.EventType == history.ChildCreated {
		details = append(details, "as "+e.InstanceID)
	} else if e.EventType.IsStep() && e.InstanceID != "" {
		details = append(details, "to "+e.InstanceID)
	}
	details = append(details, words.Shorten(strings.Join(e.Entities, ", "), 100))
	if !e.FireAt.IsZero() {
		details = append(details, "at "+words.FormatTime(e.FireAt))
	}
	if e.Failure != nil {
		details = append(details, words.Shorten(e.Failure.Message, 100))
	} else {
		details = append(details, words.Shorten(string(e.Payload), 60))
	}
	details = slices.DeleteFunc(details, func(s string) bool { return s == "" })
	return strings.Join(details, "  ")
}
