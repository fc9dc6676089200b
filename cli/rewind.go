package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) rewindCommand() *cobra.Command {
	c := newBulkChange(bulk.Rewind)
	c.previewOne = a.onHub(a.previewRewind)
	cmd := a.requestCommand(request{
		change: c,
		short:  "Have failed instances try their failed steps again",
		long: `Make a failed instance live again, and have it repeat the calls that it failed for.
Failed children are rewound too. No step that succeeded runs again without --force, so
what compensating steps have undone stays undone: restart such an instance instead.

With filters it rewinds all the failed instances that match, and reaches children only
through their parents. With --stalled --force it takes those whose rewind has stopped.`,
		examples: []string{
			"rewind order-17 --dry-run",
			`rewind order-17 --reason "the bank is back"`,
			"rewind --name Checkout --since 2h",
		},
		send: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Rewind(ctx, id, reason, &taskhub.RewindOptions{Force: c.Force})
		},
		// An instance that is live again has been rewound.
		hasTakenEffect: func(tracking.Instance) bool { return true },
	})
	cmd.Flags().BoolVar(&c.Force, "force", false,
		"go on, also after a stall, where that may repeat a step or act on an old read")
	cmd.Flags().Lookup("dry-run").Usage = "change nothing; for an ID, list the steps that would run again and " +
		"those that are kept, and for filters, count"
	return cmd
}

// rewindStepView is a step in the plan of a rewind.
//
//json:label cli/rewind-step
type rewindStepView struct {
	InstanceID string           `json:"instanceId"`
	Step       int              `json:"step"`
	Kind       history.Kind     `json:"eventType"`
	Name       string           `json:"name"`
	Target     string           `json:"target,omitzero"`
	Key        string           `json:"key,omitzero"`
	Repeats    bool             `json:"repeats"`
	Failure    *history.Failure `json:"failure,omitzero"`
}

var rewindLayout = layout[taskhub.RewindStep, rewindStepView]{
	view:   func(s taskhub.RewindStep) rewindStepView { return rewindStepView(s) },
	header: []string{"INSTANCE", "STEP", "NAME", "REWIND", "KEY OR TARGET", "ERROR"},
	cells:  rewindCells,
}

func (a *app) previewRewind(ctx context.Context, hub *taskhub.Hub, args []string) error {
	plan, err := hub.PlanRewind(ctx, args[0], nil)
	if err != nil {
		return err
	}
	n, err := printList(a, streamOf(plan.Steps), rewindLayout)
	if err != nil {
		return err
	}
	if n == 0 {
		a.say("The instance has taken no step, so a rewind only runs its code again.")
	}
	for _, risk := range plan.Risks {
		fmt.Fprintln(a.stderr, "Risk: "+words.Printable(risk))
	}
	a.say("Nothing was changed. A worker may still stop the rewind when it runs the code; status would say why.")
	return nil
}

func rewindCells(s taskhub.RewindStep) []string {
	action := "kept"
	if s.Repeats && s.Kind == history.ChildCreated {
		action = "goes on"
	} else if s.Repeats {
		action = "runs again"
	}
	problem := ""
	if s.Failure != nil {
		problem = words.Shorten(s.Failure.Message, 100)
	}
	return []string{s.InstanceID, fmt.Sprint(s.Step), s.Name, action, s.Key + s.Target, problem}
}
