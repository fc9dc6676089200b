package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

// shownSkips is how many series of skipped times a person is shown at first.
const shownSkips = 10

func (a *app) listSchedulesCommand() *cobra.Command {
	o := taskhub.ListSchedulesOptions{PageSize: limit.PageSize}
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the schedules, each with its next time and its last run",
		Example: a.examples("schedule list", "schedule list --prefix tenant- --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			n, err := printList(a, hub.ListSchedules(ctx, &o), scheduleLayout)
			if n == 0 && err == nil {
				a.say("There are no such schedules.")
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&o.NamePrefix, "prefix", "", "only those whose names start with this `TEXT`")
	return cmd
}

var scheduleLayout = layout[taskhub.ScheduleInfo, view.Schedule]{
	view:   view.OfSchedule,
	header: []string{"NAME", "ORCHESTRATION", "WHEN", "STATE", "NEXT", "LAST RUN", "SKIPPED"},
	cells: func(info taskhub.ScheduleInfo) []string {
		v := view.OfSchedule(info)
		next, lastRun := "-", "-"
		if len(v.Next) > 0 {
			next = words.FormatLocalTime(v.Next[0])
		}
		if len(v.Runs) > 0 {
			lastRun = v.Runs[0].Outcome()
		}
		return []string{v.Name, v.Orchestration, v.When(), v.State(), next, lastRun, fmt.Sprint(v.Skipped)}
	},
}

func (a *app) showScheduleCommand() *cobra.Command {
	var skips uint
	cmd := &cobra.Command{
		Use:     "show NAME",
		Short:   "Show a schedule's next five times, its latest runs, and what it has skipped",
		Example: a.examples("schedule show nightly", "schedule show nightly --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.showSchedule(ctx, hub, args[0], int(min(skips, limit.ScheduleSkips+1)))
		}),
	}
	cmd.Flags().UintVar(&skips, "skips", shownSkips, "list at most `N` series of skipped times; --json has them all")
	return cmd
}

func (a *app) showSchedule(ctx context.Context, hub *taskhub.Hub, name string, skips int) error {
	info, err := hub.GetSchedule(ctx, name, nil)
	if err != nil {
		return err
	}
	v := view.OfSchedule(info)
	state := v.State()
	if why := v.Why(); why != "" {
		state += ": " + why
	}
	source := "made at run time"
	if v.Declared {
		source = "declared in code"
	}
	runs := info.RunOptions
	return printResult(a, v, formatFields([]field{
		{"Name", v.Name + ", " + source},
		{"State", state},
		{"Orchestration", v.Orchestration},
		{"Version", string(v.Version)},
		{"Input", shortenPayload(info.Input.Text())},
		{"When", v.When()},
		{"Jitter", describeDuration(info.Schedule.Jitter)},
		{"On overlap", v.OnOverlap()},
		{"After downtime", v.AfterDowntime()},
		{"Queue", string(v.Queue)},
		{"Priority", describePriority(v.Priority)},
		{"Limit", describeScheduleLimit(v)},
		{"Time limit", describeDuration(runs.Timeout)},
		{"Tags", describeTags(v.Tags)},
		{"Next", linesOf(v.Next, words.FormatLocalTime)},
		{"If resumed", linesOf(timesIfResumed(info), words.FormatLocalTime)},
		{"So far", fmt.Sprintf("%d started, %d skipped, %d waiting", v.Started, v.Skipped, v.Waiting)},
		{"Latest runs", linesOf(v.Runs, describeRun)},
		{"Skipped", describeSkips(v.Skips, skips)},
	}))
}

// timesIfResumed returns the next times of a paused schedule, so that its expression can be checked before it runs.
func timesIfResumed(info taskhub.ScheduleInfo) (times []time.Time) {
	rule, err := view.RuleOf(info.Schedule)
	if err != nil || !info.Paused {
		return nil
	}
	for next := rule.Next(time.Now()); len(times) < limit.NextTimes; next = rule.Next(next) {
		times = append(times, next.In(rule.Location()))
	}
	return times
}

func linesOf[T any](items []T, describe func(T) string) string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = describe(item)
	}
	return strings.Join(lines, "\n")
}

func describeDuration(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return words.Age(d)
}

func describeScheduleLimit(v view.Schedule) string {
	if v.Limit.Name == "" {
		return ""
	}
	return describeLimitKey(&v.Limit)
}

func describeRun(run view.ScheduleRun) string {
	text := fmt.Sprintf("%s  %-10s  %s", words.FormatLocalTime(run.At), run.Outcome(), run.ID)
	if run.Stalled != "" || run.Cause != taskhub.RunDue {
		note := cmp.Or(run.Stalled, string(run.Cause))
		text += " (" + words.Shorten(note, 200) + ")"
	}
	return words.Printable(text)
}

func describeSkips(skips []view.ScheduleSkip, most int) string {
	shown := skips[:min(len(skips), most)]
	text := linesOf(shown, func(s view.ScheduleSkip) string { return s.When() + ": " + s.Why() })
	if more := len(skips) - len(shown); more > 0 {
		text += fmt.Sprintf("\nand %d more series; raise --skips to see them", more)
	}
	return strings.TrimSpace(text)
}
