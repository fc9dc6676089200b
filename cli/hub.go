package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) hubCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "hub",
		Short:   "Create, describe, swap, back up, move or delete the hub",
		Example: a.examples("hub create --partitions 8", "hub info", "hub swap green", "hub delete --hub staging"),
	}
	addSubcommands(cmd,
		a.hubCreateCommand(),
		a.hubInfoCommand(),
		a.hubWorkersCommand(),
		a.hubSwapCommand(),
		a.hubBackupCommand(),
		a.hubMoveCommand(),
		a.hubDeleteCommand(),
	)
	return cmd
}

func (a *app) hubCreateCommand() *cobra.Command {
	var o taskhub.Options
	var asSQL bool
	var role string
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create the hub, unless it exists",
		Long: `Create the hub, unless it exists.

With --sql it connects to nothing, and prints the SQL that creates the hub in a PostgreSQL
database. An administrator can run that for a role that may create nothing itself.`,
		Example: a.examples("hub create", "hub create --store shop.db --hub orders --partitions 8",
			"hub create --sql --grant shop"),
		Args: argsFromUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if asSQL {
				return a.printSetupSQL(ctx, o, role)
			}
			if role != "" {
				return refusef("--grant only adds to the SQL that is printed; give --sql too")
			}
			return a.withHub(ctx, o, func(hub *taskhub.Hub) error { return a.describeHub(ctx, hub, nil) })
		},
	}
	partitionsFlag(cmd, &o.Partitions)
	cmd.Flags().BoolVar(&asSQL, "sql", false, "print the SQL for PostgreSQL, and create nothing")
	cmd.Flags().StringVar(&role, "grant", "", "with --sql, also print the grants that `ROLE` needs to use the hub")
	return cmd
}

func (a *app) printSetupSQL(ctx context.Context, o taskhub.Options, role string) (err error) {
	o.Name = a.hub
	o.Tracking, err = a.openTracking(ctx)
	if err != nil {
		return err
	}
	script, err := postgres.SetupSQL(&o, role)
	if err != nil {
		return err
	}
	if a.json {
		return printResult(a, map[string]string{"sql": script}, "")
	}
	_, err = io.WriteString(a.stdout, script)
	return err
}

func (a *app) hubInfoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "info",
		Short:   "Describe the hub",
		Example: a.examples("hub info --json"),
		Args:    argsFromUse,
		RunE:    a.onHub(a.describeHub),
	}
}

//json:label cli/hub
type hubView struct {
	Name            string                   `json:"name"`
	Store           string                   `json:"store"`
	CreatedTime     time.Time                `json:"createdTime"`
	Format          int                      `json:"format"`
	Encrypted       bool                     `json:"encrypted"`
	Partitions      int                      `json:"partitions"`
	Manager         taskhub.PartitionManager `json:"partitionManager"`
	App             string                   `json:"app"`
	NextApp         string                   `json:"nextApp,omitzero"`
	Owners          []string                 `json:"owners"`
	ControlMessages int                      `json:"controlMessages"`
	WorkItems       int                      `json:"workItems"`
	DeadLetters     int                      `json:"deadLetters"`
}

func viewHub(info taskhub.Info) hubView {
	v := hubView{
		Name:        info.Name,
		Store:       info.Location,
		CreatedTime: info.CreatedAt,
		Format:      info.Format,
		Encrypted:   info.Encrypted,
		Partitions:  len(info.Partitions),
		Manager:     info.PartitionManager,
		App:         info.App,
		NextApp:     info.NextApp,
		Owners:      owners(info),
		WorkItems:   info.WorkItems,
		DeadLetters: info.DeadLetters,
	}
	for _, p := range info.Partitions {
		v.ControlMessages += p.Messages
	}
	return v
}

func (v hubView) String() string {
	leaseHolder := cmp.Or(v.App, "none")
	if v.NextApp != "" {
		leaseHolder += " (swapping to " + v.NextApp + ")"
	}
	encrypted := "no"
	if v.Encrypted {
		encrypted = "yes"
	}
	return formatFields([]field{
		{"Hub", v.Name},
		{"Store", v.Store},
		{"Created", words.FormatTime(v.CreatedTime)},
		{"Format", fmt.Sprint(v.Format)},
		{"Encrypted", encrypted},
		{"Partitions", fmt.Sprint(v.Partitions)},
		{"Partition manager", cmp.Or(string(v.Manager), "none")},
		{"App", leaseHolder},
		{"Partition owners", cmp.Or(strings.Join(v.Owners, ", "), "none")},
		{"Control messages", fmt.Sprint(v.ControlMessages)},
		{"Work items", fmt.Sprint(v.WorkItems)},
		{"Dead letters", fmt.Sprint(v.DeadLetters)},
	})
}

func (a *app) describeHub(ctx context.Context, hub *taskhub.Hub, _ []string) error {
	info, err := hub.Info(ctx, nil)
	if err != nil {
		return err
	}
	v := viewHub(info)
	return printResult(a, v, v.String())
}

// owners returns the workers that hold partitions. It is never nil, so that JSON shows an empty list.
func owners(info taskhub.Info) []string {
	workers := []string{}
	for _, p := range info.Partitions {
		if p.Owner != "" && !slices.Contains(workers, p.Owner) {
			workers = append(workers, p.Owner)
		}
	}
	return workers
}

func (a *app) hubSwapCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "swap APP",
		Short: "Move the orchestrations to another app's workers",
		Long: `Move the app lease to the workers that were started with --app APP, and wait
until they hold every partition. The other apps go on running activities.

If no worker of APP answers, the command fails and nothing changes.`,
		Example: a.examples("hub swap green", "hub swap default"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			name := args[0]
			if err := hub.Swap(ctx, name, nil); err != nil {
				return err
			}
			return printResult(a, map[string]string{"app": name}, fmt.Sprintf("App %s holds hub %s.", name, a.hub))
		}),
	}
}

func (a *app) hubBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite hub while it runs",
		Long: `Copy the SQLite file as it stands at one moment, while workers go on. The copy has
every hub of the file. To restore it, stop the workers and give it to them as --store.`,
		Example: a.examples("hub backup shop-monday.db --store shop.db"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			path := args[0]
			if path == "-" {
				return limit.Refuse("a backup cannot go to standard output; name a file")
			}
			if err := hub.Backup(ctx, path, nil); err != nil {
				return err
			}
			return printResult(a, map[string]string{"backup": path}, fmt.Sprintf("Copied hub %s to %s.", a.hub, path))
		}),
	}
}
