package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) doctorCommand() *cobra.Command {
	var f filters
	var repair bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that nothing is stuck or wrongly listed",
		Long: `Check that every live instance has something to wake it, and that each status agrees
with its history. It prints the problems, and exits with 1 if any is left. It is safe
while workers run, and needs none. Filters narrow the check.

--repair sends again what is lost. An activity may then run again, as after a crash.`,
		Example: a.examples("doctor", "doctor --status pending,running,suspended", "doctor --prefix order-17 --repair"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			return a.runDoctor(ctx, hub, taskhub.DoctorOptions{Query: q, Repair: repair})
		}),
	}
	f.addTo(cmd)
	cmd.Flags().BoolVar(&repair, "repair", false, "repair what can be")
	return cmd
}

func (a *app) runDoctor(ctx context.Context, hub *taskhub.Hub, o taskhub.DoctorOptions) error {
	bar := a.progress("Checking", unknownTotal)
	repairable := 0
	var writeErr error
	o.OnChecked = bar.stepFor
	o.OnProblem = func(p taskhub.Problem) {
		bar.end() // The bar would draw over the problems.
		if p.Repairable && !p.Repaired {
			repairable++
		}
		err := printResult(a, view.Problem(p), problemText(p))
		writeErr = cmp.Or(writeErr, err)
	}
	o.OnWarning = func(text string) {
		bar.end()
		a.say("Warning: " + text + ".")
	}
	report, err := hub.Doctor(ctx, &o)
	bar.end()
	if err := cmp.Or(err, writeErr); err != nil {
		return err
	}

	a.sayf("Checked %s: %s, %d repaired.",
		words.Plural(report.Checked, "instance"), words.Plural(report.Problems, "problem"), report.Repaired)
	if report.Stalled > 0 {
		a.sayf("Stalled, and waiting for the right code or for you: %s. 'list --stalled' shows which.",
			words.Plural(report.Stalled, "instance"))
	}
	if report.Unverified > 0 {
		const format = "For %s the store does not show enough to tell: " +
			"Azure hides timers that are not due, and activities that are running."
		a.sayf(format, words.Plural(report.Unverified, "instance"))
	}

	left := report.Problems - report.Repaired
	switch {
	case repairable > 0:
		return fmt.Errorf("%s left; 'doctor --repair' can see to %d", words.Plural(left, "problem"), repairable)
	case left > 0:
		return fmt.Errorf("%s left, which no repair can see to", words.Plural(left, "problem"))
	}
	return nil
}

func problemText(p taskhub.Problem) string {
	text := p.Text
	if p.InstanceID != "" { // A dead letter may have no instance.
		text = p.InstanceID + ": " + text
	}
	if p.Repaired {
		text += " (repaired)"
	}
	return text
}
