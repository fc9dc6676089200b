package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) hubCommand() *cobra.Command {
	return family(&cobra.Command{
		Use: "hub", Short: "Create, describe, swap, back up or delete the hub",
		Example: a.examples("hub create --partitions 8", "hub info", "hub swap green", "hub delete --hub staging"),
	}, a.hubCreateCommand(), a.hubInfoCommand(), a.hubSwapCommand(), a.hubBackupCommand(), a.hubDeleteCommand())
}

// partitionsFlag refuses an explicit zero, which the library would take for "any".
func partitionsFlag(cmd *cobra.Command, count *int) {
	cmd.Flags().IntVar(count, "partitions", 0, "`N` control queues for a new hub, 1 to 64 (default 4); an existing hub must have as many")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("partitions") && *count == 0 {
			return limit.Refuse(fmt.Sprintf("the partition count is 0; use 1 to %d", limit.Partitions))
		}
		return nil
	}
}

func (a *app) hubCreateCommand() *cobra.Command {
	var o taskhub.Options
	cmd := &cobra.Command{
		Use: "create", Short: "Create the hub, unless it exists", Args: takes,
		Example: a.examples("hub create", "hub create --store shop.db --hub orders --partitions 8"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withHub(cmd.Context(), o, func(hub *taskhub.Hub) error { return a.describeHub(cmd.Context(), hub, nil) })
		},
	}
	partitionsFlag(cmd, &o.Partitions)
	return cmd
}

func (a *app) hubInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "info", Short: "Describe the hub", Args: takes, Example: a.examples("hub info --json"),
		RunE: a.onHub(a.describeHub),
	}
}

//json:label cli/hub
func (a *app) describeHub(ctx context.Context, hub *taskhub.Hub, _ []string) error {
	info, err := hub.Info(ctx, nil)
	if err != nil {
		return err
	}
	v := struct {
		Name            string                   `json:"name"`
		Store           string                   `json:"store"`
		CreatedTime     time.Time                `json:"createdTime"`
		Partitions      int                      `json:"partitions"`
		Manager         taskhub.PartitionManager `json:"partitionManager"`
		App             string                   `json:"app"`
		NextApp         string                   `json:"nextApp,omitzero"`
		Owners          []string                 `json:"owners"`
		ControlMessages int                      `json:"controlMessages"`
		WorkItems       int                      `json:"workItems"`
		DeadLetters     int                      `json:"deadLetters"`
	}{
		info.Name, info.Location, info.CreatedAt, len(info.Partitions), info.PartitionManager, info.App, info.NextApp,
		owners(info), 0, info.WorkItems, info.DeadLetters,
	}
	for _, p := range info.Partitions {
		v.ControlMessages += p.Messages
	}
	holder := cmp.Or(v.App, "none")
	if v.NextApp != "" {
		holder += " (swapping to " + v.NextApp + ")"
	}
	return result(a, v, fields(
		[2]string{"Hub", v.Name}, [2]string{"Store", v.Store}, [2]string{"Created", words.Clock(v.CreatedTime)},
		[2]string{"Partitions", fmt.Sprint(v.Partitions)}, [2]string{"Partition manager", cmp.Or(string(v.Manager), "none")},
		[2]string{"App", holder}, [2]string{"Partition owners", cmp.Or(strings.Join(v.Owners, ", "), "none")},
		[2]string{"Control messages", fmt.Sprint(v.ControlMessages)}, [2]string{"Work items", fmt.Sprint(v.WorkItems)},
		[2]string{"Dead letters", fmt.Sprint(v.DeadLetters)},
	))
}

// owners returns the workers that hold partitions.
func owners(info taskhub.Info) []string {
	ids := []string{}
	for _, p := range info.Partitions {
		if p.Owner != "" && !slices.Contains(ids, p.Owner) {
			ids = append(ids, p.Owner)
		}
	}
	return ids
}

func (a *app) hubSwapCommand() *cobra.Command {
	return &cobra.Command{
		Use: "swap APP", Short: "Move the orchestrations to another app's workers", Args: takes,
		Long: `Move the app lease to the workers that were started with --app APP, and wait
until they hold every partition. The other apps go on running activities.

If no worker of APP answers, the command fails and nothing changes.`,
		Example: a.examples("hub swap green", "hub swap default"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.Swap(ctx, args[0], nil); err != nil {
				return err
			}
			return result(a, map[string]string{"app": args[0]}, fmt.Sprintf("App %s holds hub %s.", args[0], a.hub))
		}),
	}
}

func (a *app) hubBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy a SQLite hub while it runs", Args: takes,
		Long: `Copy the SQLite file as it stands at one moment, while workers go on. The copy has
every hub of the file. To restore it, stop the workers and give it to them as --store.`,
		Example: a.examples("hub backup shop-monday.db --store shop.db"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if args[0] == "-" {
				return limit.Refuse("a backup cannot go to standard output; name a file")
			} else if err := hub.Backup(ctx, args[0], nil); err != nil {
				return err
			}
			return result(a, map[string]string{"backup": args[0]}, fmt.Sprintf("Copied hub %s to %s.", a.hub, args[0]))
		}),
	}
}

func (a *app) hubDeleteCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "delete", Short: "Delete the hub and every instance in it", Args: takes,
		Long:    "Delete the hub and every instance in it, live ones too. Other hubs in the store stay.",
		Example: a.examples("hub delete --hub staging --yes"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			if !yes {
				if err := a.confirm(ctx, fmt.Sprintf("Delete hub %s and every instance in it?", a.hub)); err != nil {
					return err
				}
			}
			if err := hub.Delete(ctx, nil); err != nil {
				return err
			}
			return result(a, map[string]string{"deleted": a.hub}, fmt.Sprintf("Deleted hub %s.", a.hub))
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask first")
	return cmd
}
