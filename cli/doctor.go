package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) doctorCommand() *cobra.Command {
	var f filters
	var o taskhub.DoctorOptions
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check that nothing is stuck or wrongly listed", Args: takes,
		Long: `Check that every live instance has something to wake it, and that each status agrees
with its history. It prints the problems, and exits with 1 if any is left. It is safe
while workers run, and needs none. Filters narrow the check.

--repair sends again what is lost. An activity may then run again, as after a crash.`,
		Example: a.examples("doctor", "doctor --status pending,running,suspended", "doctor --prefix order-17 --repair"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) (err error) {
			o.Query, err = f.query()
			if err != nil {
				return err
			}
			bar, repairable := a.progress("Checking", -1), 0
			var writeErr error
			o.OnChecked, o.OnProblem = func(string) { bar.step() }, func(p taskhub.Problem) {
				text := strings.TrimPrefix(p.InstanceID+": "+p.Text, ": ") // a dead letter has no instance
				bar.end()
				if p.Repaired {
					text += " (repaired)"
				} else if p.Repairable {
					repairable++
				}
				writeErr = cmp.Or(writeErr, result(a, view.Problem(p), text))
			}
			r, err := hub.Doctor(ctx, &o)
			bar.end()
			if cmp.Or(err, writeErr) != nil {
				return cmp.Or(err, writeErr)
			}
			a.say(fmt.Sprintf("Checked %s: %s, %d repaired.", words.Plural(r.Checked, "instance"), words.Plural(r.Problems, "problem"), r.Repaired))
			if r.Stalled > 0 {
				a.say(fmt.Sprintf("Stalled, and waiting for the right code or for you: %s. 'list --stalled' shows which.", words.Plural(r.Stalled, "instance")))
			}
			if r.Unverified > 0 {
				a.say(fmt.Sprintf("For %s the store does not show enough to tell: Azure hides timers that are not due, and activities that are running.", words.Plural(r.Unverified, "instance")))
			}
			switch left := r.Problems - r.Repaired; {
			case repairable > 0:
				return fmt.Errorf("%s left; 'doctor --repair' can see to %d", words.Plural(left, "problem"), repairable)
			case left > 0:
				return fmt.Errorf("%s left, which no repair can see to", words.Plural(left, "problem"))
			}
			return nil
		}),
	}
	f.addTo(cmd)
	cmd.Flags().BoolVar(&o.Repair, "repair", false, "repair what can be")
	return cmd
}
