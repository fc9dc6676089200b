package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) terminateCommand() *cobra.Command {
	c := &change{
		verb: "terminate", doing: "Terminating", done: "Terminated", kind: "live instance", count: "instancesTerminated",
	}
	var left []string
	noteLeft := func(id string) { left = append(left, id) }
	cmd := a.requestCommand(request{
		verb: "terminate", short: "End instances at once",
		long: `End a live instance, or all that match the filters, without running any more of its
code. Its activities are told to stop. Without --recursive its children go on, and are named.

An entity keeps its state: its waiting operations fail, and its lock is broken.`,
		examples: []string{
			`terminate order-17 --reason "ordered twice"`,
			"terminate import-3 --recursive",
			"terminate --name Import --until 7d --dry-run",
		},
		do: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Terminate(ctx, id, reason, &taskhub.TerminateOptions{Recursive: c.recursive, OnLeftRunning: noteLeft})
		},
		done: func(in tracking.Instance) bool { return ids.IsEntity(in.ID) && in.Stalled == "" },
	})
	c.all = func(ctx context.Context, hub *taskhub.Hub, q tracking.Query, r round) (int, error) {
		return hub.TerminateAll(ctx, q, cmd.Flags().Lookup("reason").Value.String(), &taskhub.TerminateAllOptions{
			DryRun: r.dryRun, Recursive: c.recursive, Token: r.token, OnTerminated: r.step, OnLeftRunning: noteLeft,
		})
	}
	cmd.Flags().BoolVar(&c.recursive, "recursive", false, "also all live descendants")
	a.widen(cmd, c)
	cmd.Flags().Lookup("status").Usage = "any of these `STATUSES`: pending, running, suspended"

	terminate := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := terminate(cmd, args)
		a.sayLeftRunning(left)
		return err
	}
	return cmd
}

func (a *app) sayLeftRunning(children []string) {
	if len(children) == 0 {
		return
	}
	a.say("These children are still running:")
	for _, id := range children {
		a.say("  " + id)
	}
	a.say(fmt.Sprintf("To end them, run '%s terminate ID --recursive' on them or on the terminated instance.", a.name))
}
