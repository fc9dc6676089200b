package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

type raiseFlags struct {
	key string
	// orStart is the name of an orchestration, and input stands for its input as an argument would.
	orStart, input string
}

func (a *app) raiseCommand() *cobra.Command {
	var f raiseFlags
	cmd := &cobra.Command{
		Use:   "raise ID EVENT [JSON|@FILE|-]",
		Short: "Send an event to an instance",
		Long: `Send an event to a live instance, which keeps it until it waits for it.
Go code that needs a value does not take an event without one.

With --or-start, a new run begins with the event if none is live. It replaces a finished one.`,
		Example: a.examples(
			"raise order-17 Approved true",
			"raise order-17 Address @address.json --idempotency-key request-5521",
			`raise cart-7 Added '"tea"' --or-start Cart --input '{"currency":"EUR"}'`,
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.runRaise(ctx, hub, args, f)
		}),
	}
	keyFlag(cmd, &f.key)
	cmd.Flags().StringVar(&f.orStart, "or-start", "", "if no run is live, start the orchestration of this `NAME`")
	cmd.Flags().StringVar(&f.input, "input", "", "with --or-start, the input of a new run, as `JSON` or @FILE")
	return cmd
}

func (a *app) runRaise(ctx context.Context, hub *taskhub.Hub, args []string, f raiseFlags) error {
	if f.input != "" && f.orStart == "" {
		return limit.Refuse("--input goes with --or-start; give the event's value as the third argument")
	}
	id := args[0]
	event := task.Event[json.RawMessage](args[1])
	value, err := a.readValue(ctx, args[2:])
	if err != nil {
		return err
	}
	var input json.RawMessage
	if f.input != "" {
		input, err = a.readValue(ctx, []string{f.input})
		if err != nil {
			return fmt.Errorf("--input: %w", err)
		}
	}

	if f.orStart == "" {
		err = taskhub.Raise(ctx, hub, id, event, value, &taskhub.RaiseOptions{Key: f.key})
	} else {
		o := taskhub.StartOptions{ID: id, Key: f.key}
		_, err = taskhub.RaiseOrStart(ctx, hub, rawOrchestration(f.orStart), input, event, value, &o)
	}
	if err != nil {
		return err
	}
	return printResult(a, acceptedView{id, "raise"}, fmt.Sprintf("Raised %s on %s.", event, id))
}
