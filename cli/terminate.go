package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) terminateCommand() *cobra.Command {
	c := newBulkChange(bulk.Terminate)
	var leftRunning []string
	c.OnLeftRunning = func(id string) { leftRunning = append(leftRunning, id) }

	cmd := a.requestCommand(request{
		change: c,
		short:  "End instances at once",
		long: `End a live instance, or all that match the filters, without running any more of its
code. Its activities are told to stop. Without --recursive its children go on, and are named.

An entity keeps its state: its waiting operations fail, and its lock is broken.`,
		examples: []string{
			`terminate order-17 --reason "ordered twice"`,
			"terminate import-3 --recursive",
			"terminate --name Import --until 7d --dry-run",
		},
		send: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			o := &taskhub.TerminateOptions{Recursive: c.Recursive, OnLeftRunning: c.OnLeftRunning}
			return hub.Terminate(ctx, id, reason, o)
		},
		// An orchestration finishes when it is terminated. An entity never does, and only loses its stall.
		hasTakenEffect: func(in tracking.Instance) bool { return ids.IsEntity(in.ID) && in.Stalled == "" },
	})
	cmd.Flags().BoolVar(&c.Recursive, "recursive", false, "also all live descendants")

	terminate := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := terminate(cmd, args)
		a.sayLeftRunning(leftRunning)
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
	a.sayf("To end them, run '%s terminate ID --recursive' on them or on the terminated instance.", a.name)
}
