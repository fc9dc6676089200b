package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) purgeCommand() *cobra.Command {
	c := &change{verb: "purge", doing: "Purging", done: "Purged", kind: "finished instance", count: "instancesDeleted"}
	c.all = func(ctx context.Context, hub *taskhub.Hub, q tracking.Query, r round) (int, error) {
		o := taskhub.PurgeAllOptions{DryRun: r.dryRun, Recursive: c.recursive, Token: r.token, OnPurged: r.step}
		return hub.PurgeAll(ctx, q, &o)
	}
	cmd := &cobra.Command{
		Short: "Delete finished instances", Args: takes,
		Long: `Delete one finished instance, or all that match the filters, with their
histories and payloads. A live instance is never purged. If a purge of many is
interrupted, run it again.`,
		Example: a.examples("purge order-001", "purge --status completed --until 30d --dry-run", "purge --all --yes"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			purged := 0
			o := taskhub.PurgeOptions{Recursive: c.recursive, OnPurged: func(string) { purged++ }}
			if err := hub.Purge(ctx, args[0], &o); err != nil {
				return err
			}
			text := fmt.Sprintf("Purged %s.", args[0])
			if purged > 1 {
				text = fmt.Sprintf("Purged %s and %s.", args[0], words.Plural(purged-1, "descendant"))
			}
			return result(a, map[string]int{c.count: purged}, text)
		}),
	}
	a.widen(cmd, c)
	cmd.Flags().Lookup("status").Usage = "any of these `STATUSES`: completed, failed, canceled, terminated"
	cmd.Flags().BoolVar(&c.recursive, "recursive", false, "also all finished descendants")
	return cmd
}
