package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

// resetFlags holds the flags of the command reset.
type resetFlags struct {
	options     taskhub.ResetOptions
	to          string
	dryRun, yes bool
}

func (a *app) resetCommand() *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset ID",
		Short: "Take an instance back to before a step",
		Long: `Take a live or finished instance back to before a step, and have it go on from there.
Earlier steps keep their results, and later events are delivered again. The step and all
later ones run again under new idempotency keys; what they did before is not undone.

It first shows which steps will run again, and asks.`,
		Example: a.examples(
			"reset order-17 --to Ship",
			"reset order-17 --to 3 --code-version 2 --dry-run",
			"reset order-17 --to 3 --as order-17-again --yes",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.reset(ctx, hub, args[0], f)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "",
		"the first `STEP` to run again: its number in the STEP column of history, or its name if no other has that")
	flags.StringVar(&f.options.ID, "as", "", "reset a copy under this `ID`; the instance itself is left as it is")
	flags.StringVar((*string)(&f.options.Version), "code-version", "",
		"the `VERSION` of the orchestration to go on with (default: the instance's own)")
	flags.BoolVar(&f.options.Unversioned, "unversioned", false, "go on with the code that has no version")
	flags.StringVar(&f.options.Reason, "reason", "", "`TEXT` to keep with the instance")
	flags.BoolVar(&f.dryRun, "dry-run", false,
		"list the steps that would run again and those that are kept, and change nothing")
	yesFlag(cmd, &f.yes)
	return cmd
}

func (a *app) reset(ctx context.Context, hub *taskhub.Hub, id string, f resetFlags) error {
	if f.to == "" {
		return limit.Refuse("--to is missing; give it the number or the name of a step, as history shows them")
	}
	step, run, err := hub.FindStep(ctx, id, f.to, nil)
	if err != nil {
		return err
	}
	o := f.options
	o.Expect = run
	plan, err := hub.PlanReset(ctx, id, step, &o)
	if err != nil {
		return err
	}
	shown := view.OfResetPlan(id, plan)
	if f.dryRun {
		return a.previewReset(shown)
	}

	// The plan is part of the question, so standard output has only the result.
	if err := (&app{stdout: a.stderr, stderr: a.stderr}).printResetPlan(shown); err != nil {
		return err
	}
	if !f.yes {
		if err := a.confirm(ctx, resetQuestion(shown, step, o)); err != nil {
			return err
		}
		o.PlanToken = plan.Token // What the person has agreed to must be what is done.
	}
	if err := hub.Reset(ctx, id, step, &o); err != nil {
		return err
	}
	done := fmt.Sprintf("Reset %s to before step %d.", id, step)
	if o.ID != "" {
		done = fmt.Sprintf("Copied %s as %s, from before step %d.", id, o.ID, step)
	}
	return printResult(a, acceptedView{cmp.Or(o.ID, id), "reset"}, done)
}

func (a *app) previewReset(plan view.ResetPlan) error {
	if a.json {
		return writeJSON(a.stdout, plan)
	}
	if err := a.printResetPlan(plan); err != nil {
		return err
	}
	a.say("Nothing was changed.")
	return nil
}

func (a *app) printResetPlan(plan view.ResetPlan) error {
	header := []string{"STEP", "KIND", "NAME", "RESET", "KEY OR TARGET", "SO FAR"}
	if _, err := printTable(a, streamOf(plan.Steps), header, resetCells); err != nil {
		return err
	}
	for _, note := range plan.Notes {
		a.say(words.Printable(note))
	}
	return nil
}

func resetCells(s view.ResetStep) []string {
	outcome := words.Shorten(s.Outcome(), 100)
	return []string{fmt.Sprint(s.Step), s.Noun(), s.Name, string(s.Action), s.Key + s.Target, outcome}
}

func resetQuestion(plan view.ResetPlan, step int, o taskhub.ResetOptions) string {
	subject := plan.InstanceID
	if o.ID != "" {
		subject = fmt.Sprintf("a copy of %s, as %s,", plan.InstanceID, o.ID)
	}
	version := ""
	if plan.Version != "" {
		version = " on version " + plan.Version
	} else if o.Unversioned {
		version = " without a version"
	}
	return fmt.Sprintf("Reset %s to before step %d%s, and run %s again?",
		subject, step, version, words.Plural(plan.CountRunningAgain(), "step"))
}
