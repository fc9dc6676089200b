package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the commands that act on a schedule which exists.

func (a *app) scheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Start an orchestration at set times",
		Long: `Start an orchestration at set times. Each due time is started at most once, however
many workers run. These commands also show and pause the schedules that code declares.`,
		Example: a.examples(
			`schedule create nightly Report --cron '30 2 * * *' --zone Europe/Berlin`,
			"schedule list",
			"schedule show nightly",
		),
	}
	addSubcommands(cmd,
		a.createScheduleCommand(),
		a.listSchedulesCommand(),
		a.showScheduleCommand(),
		a.pauseScheduleCommand(),
		a.resumeScheduleCommand(),
		a.triggerScheduleCommand(),
		a.backfillCommand(),
		a.deleteScheduleCommand(),
	)
	return cmd
}

func (a *app) pauseScheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause NAME",
		Short: "Skip a schedule's times until it is resumed",
		Long: `Skip a schedule's times until it is resumed. The times that wait to start are
skipped too, so this also stops a backfill. Live runs go on. A deploy keeps the pause.`,
		Example: a.examples("schedule pause nightly"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			before, _ := hub.GetSchedule(ctx, args[0], nil) // The pause reports what is wrong.
			if err := hub.PauseSchedule(ctx, args[0], nil); err != nil {
				return err
			}
			if before.Waiting > 0 {
				a.sayf("Skipped about %s that waited to start.", words.Plural(before.Waiting, "due time"))
			}
			return a.printScheduleState(ctx, hub, args[0])
		}),
	}
}

func (a *app) resumeScheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME",
		Short:   "Have a paused schedule go on from its next time",
		Long:    "Have a paused schedule go on from its next time. To start the times in between, use backfill.",
		Example: a.examples("schedule resume nightly"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.ResumeSchedule(ctx, args[0], nil); err != nil {
				return err
			}
			return a.printScheduleState(ctx, hub, args[0])
		}),
	}
}

func (a *app) printScheduleState(ctx context.Context, hub *taskhub.Hub, name string) error {
	info, err := hub.GetSchedule(ctx, name, nil)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Schedule %s is paused.", name)
	if len(info.Next) > 0 {
		text = fmt.Sprintf("Schedule %s is next due on %s.", name, words.FormatLocalTime(info.Next[0]))
	}
	return printResult(a, view.OfSchedule(info), text)
}

func (a *app) triggerScheduleCommand() *cobra.Command {
	var o taskhub.TriggerScheduleOptions
	cmd := &cobra.Command{
		Use:   "trigger NAME",
		Short: "Start one more run of a schedule now, and print its ID",
		Long: `Start one more run of a schedule now, even if it is paused, and print the run's ID.
While an earlier run is live this is refused, unless the schedule allows an overlap.`,
		Example: a.examples("schedule trigger nightly"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			id, err := hub.TriggerSchedule(ctx, args[0], &o)
			if errors.Is(err, taskhub.ErrLive) {
				return fmt.Errorf("%w with --force", err)
			}
			if err != nil {
				return err
			}
			if _, err := hub.Status(ctx, id, nil); errors.Is(err, taskhub.ErrNotFound) {
				a.say("No worker has taken the run in yet. Its instance exists once one has.")
			}
			return printResult(a, view.Triggered{InstanceID: id}, id)
		}),
	}
	cmd.Flags().BoolVar(&o.Force, "force", false, "start the run even beside a live one")
	keyFlag(cmd, &o.Key)
	return cmd
}

type backfillFlags struct {
	from, to    string
	dryRun, yes bool
}

func (a *app) backfillCommand() *cobra.Command {
	var f backfillFlags
	cmd := &cobra.Command{
		Use:   "backfill NAME",
		Short: "Start a schedule's past times that have not run",
		Long: `Start the times in a range that a schedule has not started. It shows their number,
and asks. No time is started twice, even if its run has been purged. The runs go in order
and one at a time, unless the schedule allows an overlap. To stop them, pause the schedule.

A date or a time without a zone is in the schedule's zone. Both ends are included.`,
		Example: a.examples(
			"schedule backfill nightly --from 2026-03-01 --to 2026-03-07",
			"schedule backfill nightly --from 7d --dry-run",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.backfill(ctx, hub, args[0], f)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "start the range at this date or time, or this long ago (`WHEN`)")
	flags.StringVar(&f.to, "to", "", "end the range at this date or time, or this long ago (`WHEN`; default: now)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "count, and start nothing")
	yesFlag(cmd, &f.yes)
	return cmd
}

func (a *app) backfill(ctx context.Context, hub *taskhub.Hub, name string, f backfillFlags) error {
	if f.from == "" {
		return refusef("say where the range starts, as in --from 2026-03-01 or --from 7d")
	}
	info, err := hub.GetSchedule(ctx, name, nil)
	if err != nil {
		return err
	}
	from, to, err := view.ParseRange(info.Schedule, f.from, f.to)
	if err != nil {
		return err
	}
	counts, err := hub.BackfillSchedule(ctx, name, from, to, &taskhub.BackfillScheduleOptions{DryRun: true})
	if err != nil {
		return err
	}
	describe := func(counts taskhub.Backfill) string {
		text := fmt.Sprintf("%s of %s, for the times between %s and %s", words.Plural(counts.ToStart, "run"),
			info.Orchestration, words.FormatLocalTime(from), words.FormatLocalTime(to))
		if counts.LeftOut > 0 {
			text += fmt.Sprintf(" (%d left out, as within periods that it has started already)", counts.LeftOut)
		}
		return text
	}
	if f.dryRun {
		return printResult(a, view.OfBackfill(counts, true), "Would start "+describe(counts)+".")
	}
	if !f.yes && counts.ToStart > 0 {
		if err := a.confirm(ctx, "Start "+describe(counts)+"?"); err != nil {
			return err
		}
	}
	counts, err = hub.BackfillSchedule(ctx, name, from, to, nil)
	if err != nil {
		return err
	}
	return printResult(a, view.OfBackfill(counts, false), "Starting "+describe(counts)+".")
}

func (a *app) deleteScheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME",
		Short: "Remove a schedule, and leave its runs alone",
		Long: `Remove a schedule, and leave its runs alone. A schedule that code declares must
first leave the code. Until then, pause it.`,
		Example: a.examples("schedule delete nightly"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.DeleteSchedule(ctx, args[0], nil); err != nil {
				return err
			}
			return printResult(a, map[string]string{"deleted": args[0]}, "Deleted schedule "+args[0]+".")
		}),
	}
}
