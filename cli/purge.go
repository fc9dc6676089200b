package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type purgedView struct {
	InstancesDeleted int `json:"instancesDeleted"`
	// InstancesMatched is set by a dry run only.
	InstancesMatched *int `json:"instancesMatched,omitzero"`
}

func (a *app) purgeCommand() *cobra.Command {
	var f filters
	var all, dryRun, yes, recursive bool
	cmd := &cobra.Command{
		Use: "purge [ID]", Short: "Delete finished instances", Args: takes,
		Long: `Delete one finished instance, or all that match the filters, with their
histories and payloads. A live instance is never purged. If a purge of many is
interrupted, run it again.`,
		Example: a.examples("purge order-001", "purge --status completed --until 30d --dry-run", "purge --all --yes"),
		PreRunE: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 1 && (f.given() || all || dryRun):
				return limit.Refuse("an ID cannot go with filters, --all or --dry-run; give one or the other")
			case len(args) == 0 && !f.given() && !all:
				return limit.Refuse("say what to purge: an ID, some filters, or --all")
			case len(args) == 0 && recursive:
				return limit.Refuse("--recursive goes with an ID only")
			}
			return nil
		},
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if len(args) == 1 {
				if err := hub.Purge(ctx, args[0], &taskhub.PurgeOptions{Recursive: recursive}); err != nil {
					return err
				}
				return result(a, purgedView{InstancesDeleted: 1}, fmt.Sprintf("Purged %s.", args[0]))
			}
			q, err := f.query()
			if err != nil {
				return err
			}
			return a.purgeAll(ctx, hub, q, dryRun, yes)
		}),
	}
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.Lookup("status").Usage = "any of these `STATUSES`: completed, failed, terminated"
	flags.BoolVar(&all, "all", false, "every finished instance")
	flags.BoolVar(&dryRun, "dry-run", false, "count, and delete nothing")
	flags.BoolVar(&yes, "yes", false, "do not ask first")
	flags.BoolVar(&recursive, "recursive", false, "with an ID, also its finished children and theirs")
	return cmd
}

func (a *app) purgeAll(ctx context.Context, hub *taskhub.Hub, q tracking.Query, dryRun, yes bool) error {
	total := -1 // unknown
	if dryRun || !yes {
		var err error
		if total, err = hub.PurgeAll(ctx, q, &taskhub.PurgeAllOptions{DryRun: true}); err != nil {
			return err
		}
		matched := plural(total, "finished instance")
		if dryRun {
			return result(a, purgedView{InstancesMatched: &total}, "Would purge "+matched+".")
		}
		if total == 0 {
			return result(a, purgedView{}, "Purged 0 instances.")
		}
		if err := a.confirm(ctx, fmt.Sprintf("Purge %s from hub %s?", matched, a.hub)); err != nil {
			return err
		}
	}
	bar := a.progress("Purging", total)
	n, err := hub.PurgeAll(ctx, q, &taskhub.PurgeAllOptions{OnPurged: func(string) { bar.step() }})
	bar.end()
	if err != nil {
		if n > 0 {
			a.say(fmt.Sprintf("Purged %s before stopping. Run the command again for the rest.", plural(n, "instance")))
		}
		return err
	}
	return result(a, purgedView{InstancesDeleted: n}, fmt.Sprintf("Purged %s.", plural(n, "instance")))
}
