package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) limitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "limit",
		Short: "Show or change the limits that hold across the hub",
		Long: `Show or change the limits that hold across all workers. Each key of a limit has
its own count. A bound that is set here outranks the one in the code until it is cleared.`,
		Example: a.examples("limit list", "limit set PerTenant --concurrent 8", "limit clear PerTenant"),
	}
	addSubcommands(cmd, a.listLimitsCommand(), a.setLimitCommand(), a.clearLimitCommand())
	return cmd
}

func (a *app) listLimitsCommand() *cobra.Command {
	var o taskhub.LimitsOptions
	cmd := &cobra.Command{
		Use:     "list [NAME]",
		Short:   "Show each limit's bound, use and backlog, or the busiest keys of one",
		Example: a.examples("limit list", "limit list PerTenant --busiest 50"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if len(args) == 0 {
				return a.listLimits(ctx, hub, &o)
			}
			return a.listKeys(ctx, hub, task.Limit(args[0]), &o)
		}),
	}
	cmd.Flags().IntVar(&o.Busiest, "busiest", 10, "list at most `N` keys of a limit")
	return cmd
}

var limitLayout = layout[taskhub.LimitInfo, view.Limit]{
	view:   view.OfLimit,
	header: []string{"LIMIT", "EACH KEY ALLOWS", "FROM", "KEYS", "IN USE", "WAITING"},
	cells: func(l taskhub.LimitInfo) []string {
		bound, source := describeBound(view.OfLimit(l))
		return []string{string(l.Name), bound, source, fmt.Sprint(l.Keys), fmt.Sprint(l.InUse), fmt.Sprint(l.Waiting)}
	},
}

func describeBound(l view.Limit) (bound, source string) {
	switch {
	case l.Bound == nil:
		return "undefined, so calls wait", "-"
	case l.Overridden:
		return l.Bound.String(), "operator"
	default:
		return l.Bound.String(), "code"
	}
}

func (a *app) listLimits(ctx context.Context, hub *taskhub.Hub, o *taskhub.LimitsOptions) error {
	limits, err := hub.Limits(ctx, o)
	if err != nil {
		return err
	}
	if len(limits) == 0 {
		a.say("The hub has no limits.")
	}
	_, err = printList(a, streamOf(limits), limitLayout)
	return err
}

var keyLayout = layout[taskhub.KeyUse, view.KeyUse]{
	view:   func(use taskhub.KeyUse) view.KeyUse { return view.KeyUse(use) },
	header: []string{"KEY", "IN USE", "WAITING"},
	cells: func(use taskhub.KeyUse) []string {
		return []string{cmp.Or(use.Key, `""`), fmt.Sprint(use.InUse), fmt.Sprint(use.Waiting)}
	},
}

func (a *app) listKeys(ctx context.Context, hub *taskhub.Hub, name task.Limit, o *taskhub.LimitsOptions) error {
	l, found, err := readLimit(ctx, hub, name, o)
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("limit %.70q %w; leave the name out to list them", name, taskhub.ErrNotFound)
	}
	if _, err := printList(a, streamOf(l.Busiest), keyLayout); err != nil {
		return err
	}
	if l.Keys == 0 {
		a.say("No key of the limit has a place in use, or anything waiting.")
	} else if more := l.Keys - len(l.Busiest); more > 0 {
		a.sayf("Keys that are not shown: %d. Raise --busiest to see them.", more)
	}
	return nil
}

func readLimit(
	ctx context.Context, hub *taskhub.Hub, name task.Limit, o *taskhub.LimitsOptions,
) (_ taskhub.LimitInfo, found bool, _ error) {
	limits, err := hub.Limits(ctx, o)
	i := slices.IndexFunc(limits, func(l taskhub.LimitInfo) bool { return l.Name == name })
	if i < 0 {
		return taskhub.LimitInfo{Name: name}, false, err
	}
	return limits[i], true, nil
}

func (a *app) setLimitCommand() *cobra.Command {
	var bound task.Bound
	var unlimited bool
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Give a limit another bound, while it is in use",
		Long: `Give a limit another bound. That replaces the whole bound in the code, so a part
that is left out here no longer applies. Lowering a bound interrupts nothing.`,
		Example: a.examples(
			"limit set PerTenant --concurrent 8",
			"limit set Stripe --rate 100 --per 1s",
			"limit set PerTenant --unlimited",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			hasBound := bound != task.Bound{}
			if hasBound && unlimited {
				return limit.Refuse("--unlimited lifts the bound, so it cannot go with one; give one or the other")
			}
			if !hasBound && !unlimited {
				return limit.Refuse("give a bound of at least 1 with --concurrent, or with --rate and --per; " +
					"to lift the bound, give only --unlimited")
			}
			if err := hub.SetLimit(ctx, task.Limit(args[0]), bound, nil); err != nil {
				return err
			}
			return a.printLimit(ctx, hub, task.Limit(args[0]))
		}),
	}
	flags := cmd.Flags()
	flags.IntVar(&bound.Concurrent, "concurrent", 0, "allow `N` at once for each key")
	flags.IntVar(&bound.Rate, "rate", 0, "let `N` begin in each period, for each key")
	durationFlag(flags, &bound.Per, "per", 0, "the period of --rate")
	flags.BoolVar(&unlimited, "unlimited", false, "lift the bound; a key still runs at most 10,000 activities at once")
	return cmd
}

func (a *app) clearLimitCommand() *cobra.Command {
	var o taskhub.ClearLimitOptions
	cmd := &cobra.Command{
		Use:     "clear NAME",
		Short:   "Go back to the bound in the code",
		Example: a.examples("limit clear PerTenant", "limit clear Retired --declared"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.ClearLimit(ctx, task.Limit(args[0]), &o); err != nil {
				return err
			}
			return a.printLimit(ctx, hub, task.Limit(args[0]))
		}),
	}
	cmd.Flags().BoolVar(&o.Declared, "declared", false,
		"also forget the bound in the code, for a limit that has left it")
	return cmd
}

// printLimit says what a limit allows now.
func (a *app) printLimit(ctx context.Context, hub *taskhub.Hub, name task.Limit) error {
	l, _, err := readLimit(ctx, hub, name, nil)
	if err != nil {
		return err
	}
	v := view.OfLimit(l)
	var text string
	switch {
	case v.Bound == nil:
		text = fmt.Sprintf("Limit %s is now undefined. Whatever is under it waits until it has a bound.", name)
	case !v.Overridden:
		text = fmt.Sprintf("Limit %s is now %s, as in the code.", name, v.Bound)
	case v.Declared == nil:
		text = fmt.Sprintf("Limit %s is now %s. No worker has registered a limit of this name.", name, v.Bound)
	default:
		text = fmt.Sprintf("Limit %s is now %s, in place of the code's %s.", name, v.Bound, v.Declared)
	}
	return printResult(a, v, text)
}
