package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status ID", Short: "Show an instance, and what it is waiting for", Args: takes,
		Example: a.examples("status order-001", "status order-001 --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			in, err := hub.Status(ctx, args[0], nil)
			if err != nil {
				return err
			}
			v := view.Of(in)
			if in.Status.Live() {
				// The status still says what is wrong with a history that cannot be read.
				v.WaitingFor, err = hub.Explain(ctx, in.ID, nil)
				if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
					return err
				}
			}
			return result(a, v, describeInstance(in, v.WaitingFor))
		}),
	}
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history ID", Short: "Show what an instance has done", Args: takes,
		Long: `Show the events of an instance's current execution. The table shortens payloads
and leaves out the events that open and close each episode; --json has everything,
in the form that replay reads.`,
		Example: a.examples("history order-001", "history order-001 --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			view := replay.Exporter()
			events := func(yield func(replay.Event, error) bool) {
				for e, err := range hub.History(ctx, args[0], nil) {
					marker := e.Kind == history.OrchestratorStarted || e.Kind == history.OrchestratorCompleted
					if v := view(e); (a.json || !marker) && !yield(v, err) {
						return
					}
				}
			}
			n, err := listing(a, events, same,
				[]string{"#", "TIME", "EVENT", "STEP", "NAME", "DETAIL"}, eventCells)
			if n == 0 && err == nil {
				a.say("The instance has no history yet.")
			}
			return err
		}),
	}
}
