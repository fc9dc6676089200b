package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// acceptedView says, under --json, that a request is durable.
type acceptedView struct {
	InstanceID string `json:"instanceId"`
	Accepted   string `json:"accepted"`
}

func (a *app) raiseCommand() *cobra.Command {
	var o taskhub.RaiseOptions
	cmd := &cobra.Command{
		Use: "raise ID EVENT [JSON|@FILE|-]", Short: "Send an event to an instance", Args: takes,
		Long:    "Send an event to a live instance, which keeps it until it waits for it.",
		Example: a.examples("raise order-17 Approved true", `raise order-17 Address @address.json --key request-5521`),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			value, err := a.readValue(ctx, args[2:])
			if err != nil {
				return err
			}
			if err := taskhub.Raise(ctx, hub, args[0], task.Event[json.RawMessage](args[1]), value, &o); err != nil {
				return err
			}
			return result(a, acceptedView{args[0], "raise"}, fmt.Sprintf("Raised %s on %s.", args[1], args[0]))
		}),
	}
	cmd.Flags().StringVar(&o.Key, "key", "", "a `KEY` that makes a repeat of this command count once")
	return cmd
}

func (a *app) terminateCommand() *cobra.Command {
	var o taskhub.TerminateOptions
	var reason string
	cmd := &cobra.Command{
		Use: "terminate ID", Short: "End an instance at once", Args: takes,
		Long:    "End a live instance without running any more of its code. Activities that it has scheduled still run.",
		Example: a.examples(`terminate order-17 --reason "ordered twice"`, "terminate import-3 --recursive"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.Terminate(ctx, args[0], reason, &o); err != nil {
				return err
			}
			// A worker takes a moment, and the next command is often a purge.
			brief, cancel := context.WithTimeout(ctx, firstHint)
			defer cancel()
			text := fmt.Sprintf("Asked for %s to be terminated. The worker that holds its partition will see to it.\nIf that has died, start another, or repeat this once 'partitions' shows no owner.", args[0])
			if in, err := hub.Wait(brief, args[0], nil); err == nil {
				text = fmt.Sprintf("%s is %s.", args[0], in.Status)
			}
			return result(a, acceptedView{args[0], "terminate"}, text)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` to keep in the instance's status")
	cmd.Flags().BoolVar(&o.Recursive, "recursive", false, "also the children that it waits for, and theirs")
	return cmd
}
