package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) purgeCommand() *cobra.Command {
	var recursive bool
	c := &change{
		verb: "purge", doing: "Purging", done: "Purged", kind: "finished instance", count: "instancesDeleted",
		all: func(ctx context.Context, hub *taskhub.Hub, q tracking.Query, r round) (int, error) {
			return hub.PurgeAll(ctx, q, &taskhub.PurgeAllOptions{DryRun: r.dryRun, Token: r.token, OnPurged: r.step})
		},
	}
	cmd := &cobra.Command{
		Short: "Delete finished instances", Args: takes,
		Long: `Delete one finished instance, or all that match the filters, with their
histories and payloads. A live instance is never purged. If a purge of many is
interrupted, run it again.`,
		Example: a.examples("purge order-001", "purge --status completed --until 30d --dry-run", "purge --all --yes"),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 && recursive {
				return limit.Refuse("--recursive goes with an ID only")
			}
			return nil
		},
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.Purge(ctx, args[0], &taskhub.PurgeOptions{Recursive: recursive}); err != nil {
				return err
			}
			return result(a, map[string]int{c.count: 1}, fmt.Sprintf("Purged %s.", args[0]))
		}),
	}
	a.widen(cmd, c)
	cmd.Flags().Lookup("status").Usage = "any of these `STATUSES`: completed, failed, canceled, terminated"
	cmd.Flags().BoolVar(&recursive, "recursive", false, "with an ID, also its finished children and theirs")
	return cmd
}
