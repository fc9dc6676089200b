package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) purgeCommand() *cobra.Command {
	c := newBulkChange(bulk.Purge)
	cmd := &cobra.Command{
		Short: "Delete finished instances",
		Long: `Delete one finished instance, or all that match the filters, with their
histories and payloads. A live instance is never purged. If a purge of many is
interrupted, run it again with the --resume token that it prints.`,
		Example: a.examples("purge order-001", "purge --status completed --until 30d --dry-run", "purge --all --yes"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			id := args[0]
			purged := 0
			o := taskhub.PurgeOptions{Recursive: c.Recursive, OnPurged: func(string) { purged++ }}
			if err := hub.Purge(ctx, id, &o); err != nil {
				return err
			}
			text := fmt.Sprintf("Purged %s.", id)
			if purged > 1 {
				text = fmt.Sprintf("Purged %s and %s.", id, words.Plural(purged-1, "descendant"))
			}
			return printResult(a, map[string]int{c.countField(): purged}, text)
		}),
	}
	a.addBulkForm(cmd, c)
	cmd.Flags().BoolVar(&c.Recursive, "recursive", false, "also all finished descendants")
	return cmd
}
