package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) hubDeleteCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "delete",
		Short: "Delete the hub and every instance in it",
		Long: `Delete the hub and every instance in it, live ones too. Other hubs in the store stay.
It also deletes what a hub has left in its old place when it was moved.`,
		Example: a.examples("hub delete --hub staging --yes"),
		Args:    argsFromUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.deleteHub(cmd.Context(), yes); err != nil {
				return err
			}
			return printResult(a, map[string]string{"deleted": a.hub}, fmt.Sprintf("Deleted hub %s.", a.hub))
		},
	}
	yesFlag(cmd, &yes)
	return cmd
}

func (a *app) deleteHub(ctx context.Context, yes bool) error {
	confirm := func(question string) error {
		if yes {
			return nil
		}
		return a.confirm(ctx, question)
	}
	err := a.withExistingHub(ctx, func(hub *taskhub.Hub) error {
		if err := confirm(fmt.Sprintf("Delete hub %s and every instance in it?", a.hub)); err != nil {
			return err
		}
		return hub.Delete(ctx, nil)
	})
	if !errors.Is(err, taskhub.ErrMoved) {
		return err
	}

	if err := confirm(fmt.Sprintf("A move has closed hub %s in this store. Delete it here?", a.hub)); err != nil {
		return err
	}
	store, err := a.storage()
	if err != nil {
		return err
	}
	return taskhub.DeleteMoved(ctx, store, &taskhub.Options{Name: a.hub, Logger: a.log})
}
