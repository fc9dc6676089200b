package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status ID", Short: "Show an instance, and what it is waiting for", Args: takes,
		Example: a.examples("status order-001", "status order-001 --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			in, err := hub.Status(ctx, args[0], nil)
			if err != nil {
				return err
			}
			v := view.Of(in)
			if in.Status.Live() {
				// The status still says what is wrong with a history that cannot be read.
				if v.WaitingFor, err = hub.Explain(ctx, in.ID, nil); err != nil && !errors.Is(err, tracking.ErrCorrupt) {
					return err
				}
			}
			return result(a, v, describeInstance(in, v.WaitingFor))
		}),
	}
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history ID", Short: "Show what an instance has done", Args: takes,
		Long: `Show the events of an instance's current execution. The table shortens payloads
and leaves out the events that open and close each episode; --json has everything,
in the form that replay reads.`,
		Example: a.examples("history order-001", "history order-001 --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			view := replay.Exporter()
			events := func(yield func(replay.Event, error) bool) {
				for e, err := range hub.History(ctx, args[0], nil) {
					marker := e.Kind == history.OrchestratorStarted || e.Kind == history.OrchestratorCompleted
					if v := view(e); (a.json || !marker) && !yield(v, err) {
						return
					}
				}
			}
			n, err := listing(a, events, func(v replay.Event) replay.Event { return v },
				[]string{"#", "TIME", "EVENT", "STEP", "NAME", "DETAIL"}, eventCells)
			if n == 0 && err == nil {
				a.say("The instance has no history yet.")
			}
			return err
		}),
	}
}

func (a *app) listCommand() *cobra.Command {
	var f filters
	var most uint
	var stalled, more bool
	cmd := &cobra.Command{
		Use: "list", Short: "List instances", Args: takes,
		Long:    "List the instances that match every filter given. On SQLite the newest come\nfirst; under --prefix, and on Azure, the order is by ID.",
		Example: a.examples("list", "list --status failed,terminated --since 24h", "list --name ProcessOrder --tag region=eu --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			q.Stalled = stalled
			matches := func(yield func(tracking.Instance, error) bool) {
				n := uint(0)
				for in, err := range hub.List(ctx, q, &taskhub.ListOptions{OmitPayloads: !a.json}) {
					n++
					if more = most > 0 && n > most; more || !yield(in, err) {
						return
					}
				}
			}
			n, err := listing(a, matches, view.Of, []string{"ID", "NAME", "STATUS", "CREATED", "UPDATED"}, func(in tracking.Instance) []string {
				status := statusText(in)
				if in.Stalled != "" {
					status += " (stalled)"
				}
				return []string{in.ID, in.Name, status, clock(in.CreatedAt), clock(in.UpdatedAt)}
			})
			switch {
			case err != nil || a.json:
			case more:
				a.say(plural(n, "instance") + " shown; there are more")
			default:
				a.say(plural(n, "instance"))
			}
			return err
		}),
	}
	f.addTo(cmd)
	cmd.Flags().BoolVar(&stalled, "stalled", false, "instances that cannot advance; status says why")
	cmd.Flags().UintVar(&most, "limit", 0, "stop after `N` instances (default: list all)")
	return cmd
}

// filters are the flags that select instances.
type filters struct {
	statuses, tags []string
	name, prefix   string
	since, until   moment
}

func (f *filters) addTo(cmd *cobra.Command) {
	f.until.endOfDay = true
	flags := cmd.Flags()
	flags.StringSliceVar(&f.statuses, "status", nil, "any of these `STATUSES`, such as pending, running, suspended, completed, failed, canceled or terminated")
	flags.StringVar(&f.name, "name", "", "the orchestration's `NAME`")
	flags.StringVar(&f.prefix, "prefix", "", "IDs that start with this `TEXT`")
	flags.StringArrayVar(&f.tags, "tag", nil, "a `KEY=VALUE` tag; can be repeated")
	flags.Var(&f.since, "since", "created at or after this date or time (UTC), or this long ago (90m, 7d)")
	flags.Var(&f.until, "until", "created at or before this date or time (UTC), or this long ago")
}

func (f *filters) given() bool {
	return len(f.statuses)+len(f.tags)+len(f.name)+len(f.prefix) > 0 || !f.since.IsZero() || !f.until.IsZero()
}

func (f *filters) query() (q tracking.Query, err error) {
	q = tracking.Query{Name: f.name, IDPrefix: f.prefix, Since: f.since.Time, Until: f.until.Time}
	for _, text := range f.statuses {
		status, err := limit.ParseStatus(strings.TrimSpace(text))
		if err != nil {
			return q, fmt.Errorf("--status %w", err)
		}
		q.Statuses = append(q.Statuses, status)
	}
	q.Tags, err = parseTags(f.tags)
	return q, err
}
