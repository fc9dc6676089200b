package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The command line knows no entity's types.
type (
	rawEntity     = task.Entity[json.RawMessage]
	rawEntityID   = task.EntityID[json.RawMessage]
	rawEntityInfo = taskhub.EntityInfo[json.RawMessage]
	rawOperation  = task.Operation[json.RawMessage, json.RawMessage, json.RawMessage]
)

//json:label cli/entity
type entityView struct {
	InstanceID      string          `json:"instanceId"`
	Name            string          `json:"name"`
	Key             string          `json:"key"`
	State           json.RawMessage `json:"state"`
	LastUpdatedTime time.Time       `json:"lastUpdatedTime"`
}

func viewEntity(e rawEntityInfo) entityView {
	name, key := ids.SplitEntity(string(e.ID))
	return entityView{InstanceID: string(e.ID), Name: name, Key: key, State: e.State, LastUpdatedTime: e.UpdatedAt}
}

var entityLayout = layout[rawEntityInfo, entityView]{
	view:   viewEntity,
	header: []string{"NAME", "KEY", "UPDATED", "STATE"},
	cells: func(e rawEntityInfo) []string {
		name, key := ids.SplitEntity(string(e.ID))
		return []string{name, key, words.FormatTime(e.UpdatedAt), words.Shorten(string(e.State), 60)}
	},
}

func (a *app) entityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "entity",
		Short: "Signal, read, list or delete entities",
		Long: `Signal, read, list or delete entities. To status, terminate and purge, an entity
is the instance @name@key, with its name in lower case.`,
		Example: a.examples(
			"entity signal account alice deposit 100",
			"entity get account alice",
			"status @account@alice",
		),
	}
	addSubcommands(cmd, a.entitySignalCommand(), a.entityGetCommand(), a.entityListCommand(), a.entityDeleteCommand())
	return cmd
}

// onEntity is onHub for a command whose first two arguments are a name and a key. It passes on the other arguments.
func (a *app) onEntity(fn func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, args []string) error) runFunc {
	return a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
		name, key := args[0], args[1]
		// An empty key is refused, since it most likely comes from a variable that was never set.
		if err := cmp.Or(limit.CheckEntityName(name), limit.CheckName("entity key", key)); err != nil {
			return err
		}
		return fn(ctx, hub, rawEntity(name).Key(key), args[2:])
	})
}

func (a *app) entitySignalCommand() *cobra.Command {
	var o taskhub.SignalOptions
	at := timeValue{TimeParser: words.TimeParser{Ahead: true}}
	cmd := &cobra.Command{
		Use:     "signal NAME KEY OPERATION [JSON|@FILE|-]",
		Short:   "Have an entity run an operation",
		Example: a.examples("entity signal account alice deposit 100", "entity signal account alice interest --at 30d"),
		Args:    argsFromUse,
		RunE: a.onEntity(func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, args []string) error {
			operation := args[0]
			if err := limit.CheckName("operation name", operation); err != nil {
				return err
			}
			input, err := a.readValue(ctx, args[1:])
			if err != nil {
				return err
			}
			o.At = at.Time
			if err := taskhub.Signal(ctx, hub, rawOperation(operation), id, input, &o); err != nil {
				return err
			}
			return printResult(a, acceptedView{string(id), "signal"}, fmt.Sprintf("Signaled %s to %s.", operation, id))
		}),
	}
	cmd.Flags().Var(&at, "at", "run it at this date or time (UTC), or after this long")
	keyFlag(cmd, &o.Key)
	return cmd
}

func (a *app) entityGetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "get NAME KEY",
		Short:   "Print an entity's state",
		Example: a.examples("entity get account alice"),
		Args:    argsFromUse,
		RunE: a.onEntity(func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, _ []string) error {
			e, err := taskhub.GetEntity(ctx, hub, id, nil)
			if err != nil {
				return err
			}
			return printResult(a, viewEntity(e), string(e.State))
		}),
	}
}

func (a *app) entityListCommand() *cobra.Command {
	var o taskhub.ListEntitiesOptions
	cmd := &cobra.Command{
		Use:     "list [NAME]",
		Short:   "List the entities that have state",
		Example: a.examples("entity list", "entity list account --prefix eu- --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			var name rawEntity
			if len(args) > 0 {
				name = rawEntity(args[0])
			}
			n, err := printList(a, taskhub.ListEntities(ctx, hub, name, &o), entityLayout)
			if err == nil && !a.json {
				a.sayf("%d with state", n)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&o.KeyPrefix, "prefix", "", "keys that start with this `TEXT`")
	return cmd
}

func (a *app) entityDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME KEY",
		Short:   "Have an entity remove its state",
		Example: a.examples("entity delete account alice"),
		Args:    argsFromUse,
		RunE: a.onEntity(func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, _ []string) error {
			if err := taskhub.DeleteEntity(ctx, hub, id, nil); err != nil {
				return err
			}
			return printResult(a, acceptedView{string(id), "delete"}, fmt.Sprintf("Signaled delete to %s.", id))
		}),
	}
}
