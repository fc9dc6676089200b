package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

var causeLayout = layout[taskhub.CauseGroup, view.CauseGroup]{
	view:   view.OfCauseGroup,
	header: []string{"COUNT", "NAME", "CAUSE", "LAST", "WHAT THEY SAY"},
	cells: func(g taskhub.CauseGroup) []string {
		return []string{
			strconv.Itoa(g.Count), g.Name, g.Cause.ID, words.FormatTime(g.Last), words.Shorten(g.Cause.Pattern, 200),
		}
	},
}

func (a *app) causesCommand() *cobra.Command {
	var f filters
	var o taskhub.CausesOptions
	cmd := &cobra.Command{
		Use:   "causes",
		Short: "Group failed and stalled instances by name and cause",
		Long: `Count the failed and the stalled instances that match the filters, by their name and
by what their error or stall says. Other commands select a group with --name and --cause.`,
		Example: a.examples("causes", "causes --since 2h --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			causes, err := hub.Causes(ctx, q, &o)
			if err != nil {
				return err
			}
			n, err := printList(a, streamOf(causes.Groups), causeLayout)
			if n == 0 {
				a.say("No instance that matches has failed or is stalled.")
			}
			if causes.Partial {
				a.say("There are more than were read, so the counts may be too low. Add filters, or raise --sample.")
			}
			return err
		}),
	}
	f.addTo(cmd)
	cmd.Flags().IntVar(&o.Sample, "sample", 0, "read at most `N` failed and as many stalled instances (default 20000)")
	return cmd
}
