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
	rawEntity   = taskhub.EntityInfo[json.RawMessage]
	rawEntityID = task.EntityID[json.RawMessage]
)

//json:label cli/entity
type entityView struct {
	InstanceID      string          `json:"instanceId"`
	Name            string          `json:"name"`
	Key             string          `json:"key"`
	State           json.RawMessage `json:"state"`
	LastUpdatedTime time.Time       `json:"lastUpdatedTime"`
}

func viewEntity(e rawEntity) entityView {
	name, key := ids.SplitEntity(string(e.ID))
	return entityView{string(e.ID), name, key, e.State, e.UpdatedAt}
}

func (a *app) entityCommand() *cobra.Command {
	// onEntity is onHub for a command whose first arguments are a name and a key.
	onEntity := func(do func(context.Context, *taskhub.Hub, rawEntityID, []string) error) func(*cobra.Command, []string) error {
		return a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			// An empty argument is more likely a variable that was never set than a key.
			if err := cmp.Or(limit.CheckEntityName(args[0]), limit.CheckName("entity key", args[1])); err != nil {
				return err
			}
			return do(ctx, hub, task.Entity[json.RawMessage](args[0]).Key(args[1]), args[2:])
		})
	}

	var o taskhub.SignalOptions
	at := moment{When: words.When{Ahead: true}}
	signal := &cobra.Command{
		Use: "signal NAME KEY OPERATION [JSON|@FILE|-]", Short: "Have an entity run an operation", Args: takes,
		Example: a.examples("entity signal account alice deposit 100", "entity signal account alice interest --at 30d"),
		RunE: onEntity(func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, args []string) error {
			input, err := a.readValue(ctx, args[1:])
			o.At, err = at.Time, cmp.Or(limit.CheckName("operation name", args[0]), err)
			if err == nil {
				err = taskhub.Signal(ctx, hub, task.Operation[json.RawMessage, json.RawMessage, json.RawMessage](args[0]), id, input, &o)
			}
			if err != nil {
				return err
			}
			return result(a, acceptedView{string(id), "signal"}, fmt.Sprintf("Signaled %s to %s.", args[0], id))
		}),
	}
	signal.Flags().Var(&at, "at", "run it at this date or time (UTC), or after this long")
	keyFlag(signal, &o.Key)

	get := &cobra.Command{
		Use: "get NAME KEY", Short: "Print an entity's state", Args: takes, Example: a.examples("entity get account alice"),
		RunE: onEntity(func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, _ []string) error {
			e, err := taskhub.GetEntity(ctx, hub, id, nil)
			if err != nil {
				return err
			}
			return result(a, viewEntity(e), string(e.State))
		}),
	}

	var filter taskhub.ListEntitiesOptions
	list := &cobra.Command{
		Use: "list [NAME]", Short: "List the entities that have state", Args: takes,
		Example: a.examples("entity list", "entity list account --prefix eu- --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			entities := taskhub.ListEntities(ctx, hub, task.Entity[json.RawMessage](append(args, "")[0]), &filter)
			n, err := listing(a, entities, viewEntity, []string{"NAME", "KEY", "UPDATED", "STATE"}, func(e rawEntity) []string {
				v := viewEntity(e)
				return []string{v.Name, v.Key, words.Clock(e.UpdatedAt), words.Brief(string(e.State), 60)}
			})
			if err == nil && !a.json {
				a.say(fmt.Sprintf("%d with state", n))
			}
			return err
		}),
	}
	list.Flags().StringVar(&filter.KeyPrefix, "prefix", "", "keys that start with this `TEXT`")

	remove := &cobra.Command{
		Use: "delete NAME KEY", Short: "Have an entity remove its state", Args: takes, Example: a.examples("entity delete account alice"),
		RunE: onEntity(func(ctx context.Context, hub *taskhub.Hub, id rawEntityID, _ []string) error {
			if err := taskhub.DeleteEntity(ctx, hub, id, nil); err != nil {
				return err
			}
			return result(a, acceptedView{string(id), "delete"}, fmt.Sprintf("Signaled delete to %s.", id))
		}),
	}

	return family(&cobra.Command{
		Use: "entity", Short: "Signal, read, list or delete entities",
		Long:    "Signal, read, list or delete entities. To status, terminate and purge, an entity\nis the instance @name@key, with its name in lower case.",
		Example: a.examples("entity signal account alice deposit 100", "entity get account alice", "status @account@alice"),
	}, signal, get, list, remove)
}
