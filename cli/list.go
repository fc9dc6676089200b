package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) listCommand() *cobra.Command {
	var f filters
	var o taskhub.ExportOptions
	var p page
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List instances",
		Long: `List the instances that match every filter given. On SQLite and PostgreSQL the
newest come first. On Azure, and under --prefix alone, the order is by ID.`,
		Example: a.examples(
			"list",
			"list --status failed,terminated --since 24h",
			"list --name ProcessOrder --tag region=eu --json",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			o.OmitPayloads = !a.json
			page := p.of(hub.Export(ctx, q, &o)) // Reading the page sets p.hasMore.
			n, err := a.printInstances(page, o)
			if err == nil && p.hasMore {
				const format = "%s shown; there are more. For the next, add --resume %s"
				a.sayf(format, words.Plural(n, "instance"), p.last.Token())
				return nil
			}
			a.sayOutcome(n, "listed", err)
			return err
		}),
	}
	f.addTo(cmd)
	cmd.Flags().UintVar(&p.size, "limit", 0, "stop after `N` instances (default: list all)")
	resumeFlag(cmd, &o.Token)
	return cmd
}

// page cuts a stream of instances short, and remembers where.
type page struct {
	// size is zero for no limit.
	size uint
	// last and hasMore are set as the page is read.
	last    taskhub.Exported
	hasMore bool
}

func (p *page) of(all instanceStream) instanceStream {
	return func(yield func(taskhub.Exported, error) bool) {
		var taken uint
		for e, err := range all {
			isFull := p.size > 0 && taken >= p.size
			if err == nil && isFull {
				p.hasMore = true
				return
			}
			taken++
			p.last = e
			if !yield(e, err) {
				return
			}
		}
	}
}

// printInstances prints a table, or under --json an export. It returns the number of instances printed.
func (a *app) printInstances(instances instanceStream, o taskhub.ExportOptions) (int, error) {
	if a.json {
		return a.writeExport("Listing", instances, o)
	}
	return printTable(a, instances, []string{"ID", "NAME", "STATUS", "CREATED", "UPDATED"}, instanceCells)
}

func instanceCells(e taskhub.Exported) []string {
	in := e.Instance
	status := statusText(in)
	if in.Stalled != "" {
		status += " (stalled)"
	}
	return []string{in.ID, in.Name, status, words.FormatTime(in.CreatedAt), words.FormatTime(in.UpdatedAt)}
}
