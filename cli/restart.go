package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) restartCommand() *cobra.Command {
	c := newBulkChange(bulk.Restart)
	var newID string
	cmd := &cobra.Command{
		Short: "Run instances again from the top",
		Long: `Run an instance's orchestration again, and print the new run's ID. The run has the
same input, tags, queue, priority, limit and time limit. It replaces the old instance,
which must have finished. With --as, the run gets another ID and the old instance stays.

With filters, which must have --status or --cause, it restarts all that match, but no
child. Each old instance stays, and the new one has its ID with -restart- and eight
characters added, unless given --replace.`,
		Example: a.examples(
			"restart order-17",
			"restart order-17 --as order-17-again",
			"restart --status failed --name Import --since 2h",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.Restart(ctx, args[0], &taskhub.RestartOptions{ID: newID, Version: c.Version}); err != nil {
				return err
			}
			id := cmp.Or(newID, args[0])
			return printResult(a, acceptedView{id, "restart"}, id)
		}),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if newID != "" && (len(args) == 0 || c.Replace) {
				return limit.Refuse("--as names the copy of one instance, so it needs an ID, and no --replace")
			}
			return nil
		},
	}
	a.addBulkForm(cmd, c)
	cmd.Flags().Lookup("all").Hidden = true // A restart of many must name their statuses.
	cmd.Flags().StringVar(&newID, "as", "", "the `ID` of the new instance; the old one is left as it is")
	cmd.Flags().BoolVar(&c.Replace, "replace", false, "with filters, reuse each ID, and delete the old run's history")
	versionFlag(cmd, &c.Version)
	return cmd
}
