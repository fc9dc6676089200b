package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

type raiseFlags struct {
	runFlags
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

With --or-start, a new run begins with the event if none is live. It replaces a finished one.
The hub is then created if it does not exist, and the other flags describe that run.`,
		Example: a.examples(
			"raise order-17 Approved true",
			"raise order-17 Address @address.json --idempotency-key request-5521",
			`raise cart-7 Added '"tea"' --or-start Cart --input '{"currency":"EUR"}'`,
		),
		Args: argsFromUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.orStart != "" {
				return a.runRaiseOrStart(cmd.Context(), args, &f)
			}
			if err := refuseFlagsOfRun(cmd); err != nil {
				return err
			}
			return a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
				return a.runRaise(ctx, hub, args, f.key)
			})(cmd, args)
		},
	}
	keyFlag(cmd, &f.key)
	cmd.Flags().StringVar(&f.orStart, "or-start", "", "if no run is live, start the orchestration of this `NAME`")
	cmd.Flags().StringVar(&f.input, "input", "", "the input of a new run, as `JSON` or @FILE")
	f.addTo(cmd)
	return cmd
}

// refuseFlagsOfRun leaves alone the flags that variables have set, since those may be meant for start.
func refuseFlagsOfRun(cmd *cobra.Command) (err error) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Changed && f.Name != "idempotency-key" && !isFromEnvironment(f) {
			err = refusef("--%s goes with --or-start, and describes the new run", f.Name)
		}
	})
	return err
}

type rawEvent = task.Event[json.RawMessage]

func (a *app) runRaise(ctx context.Context, hub *taskhub.Hub, args []string, key string) error {
	id, event := args[0], rawEvent(args[1])
	value, err := a.readValue(ctx, args[2:])
	if err != nil {
		return err
	}
	if err := taskhub.Raise(ctx, hub, id, event, value, &taskhub.RaiseOptions{Key: key}); err != nil {
		return err
	}
	return a.printRaised(id, event)
}

// runRaiseOrStart checks the flags and reads the values before it opens the hub, so that a refusal creates nothing.
func (a *app) runRaiseOrStart(ctx context.Context, args []string, f *raiseFlags) error {
	id, event, name := args[0], rawEvent(args[1]), rawOrchestration(f.orStart)
	f.options.ID = id
	f.options.Key = f.key
	if err := f.parseTags(); err != nil {
		return err
	}
	if err := errors.Join(f.checkRun(name, id), limit.CheckName("event name", string(event))); err != nil {
		return err
	}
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

	if a.onSQLite() && !fileExists(a.store) {
		defer a.sayIfCreated()
	}
	return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error {
		if _, err := taskhub.RaiseOrStart(ctx, hub, name, input, event, value, &f.options); err != nil {
			return err
		}
		return a.printRaised(id, event)
	})
}

func (a *app) printRaised(id string, event rawEvent) error {
	return printResult(a, acceptedView{id, "raise"}, fmt.Sprintf("Raised %s on %s.", event, id))
}
