package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

type scheduleFlags struct {
	runFlags
	schedule task.Schedule
	catchUp  string
	paused   bool
}

func (a *app) createScheduleCommand() *cobra.Command {
	var f scheduleFlags
	cmd := &cobra.Command{
		Use:   "create NAME ORCHESTRATION [JSON|@FILE|-]",
		Short: "Make a schedule, or define one anew",
		Long: `Make a schedule that starts an orchestration, and print its next five times. The
input is as for start. The hub is created if it does not exist.

A schedule that has the name already gets the whole new definition. It keeps its pause,
and its memory of what has run.`,
		Example: a.examples(
			`schedule create nightly Report --cron '30 2 * * *' --zone Europe/Berlin`,
			`schedule create tenant-7 Sync @tenant.json --every 1h --jitter 5m --overlap queue`,
		),
		Args: func(cmd *cobra.Command, args []string) error {
			err := argsFromUse(cmd, args)
			if err != nil && f.schedule.Cron != "" && !strings.Contains(f.schedule.Cron, " ") && len(args) > 3 {
				return fmt.Errorf("%w; put the cron expression in quotes, as in --cron '30 2 * * *'", err)
			}
			return err
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.createSchedule(cmd.Context(), args[0], rawOrchestration(args[1]), args[2:], &f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.schedule.Cron, "cron", "", "the times, as an `EXPRESSION` of five fields in quotes, or @daily")
	flags.StringVar(&f.schedule.Zone, "zone", "", "with --cron, the IANA `ZONE`, such as Europe/Berlin (default UTC)")
	durationFlag(flags, &f.schedule.Every, "every", 0, "the times, as an interval")
	flags.StringVar((*string)(&f.schedule.Overlap), "overlap", "",
		"the `CHOICE` while an earlier run is live: skip, queue, allow or replace (default skip)")
	flags.StringVar(&f.catchUp, "catch-up", "latest",
		"`WHICH` missed times to start after downtime: latest, none, or all within a duration such as 6h")
	durationFlag(flags, &f.schedule.Jitter, "jitter", 0, "delay each start by up to this long")
	flags.BoolVar(&f.paused, "paused", false, "start nothing until the schedule is resumed")
	f.addTo(cmd)
	return cmd
}

// createSchedule checks all that it can before it opens the hub, so that a refusal creates nothing.
func (a *app) createSchedule(
	ctx context.Context, name string, o rawOrchestration, inputArgs []string, f *scheduleFlags,
) error {
	if err := f.complete(name, o); err != nil {
		return err
	}
	input, err := a.readValue(ctx, inputArgs)
	if err != nil {
		return err
	}
	ownCode := inside.Of(a.registryOrEmpty())
	if err := ownCode.CheckInput(string(o), string(f.options.Version), history.TextPayload(string(input))); err != nil {
		return err
	}
	if a.onSQLite() && !fileExists(a.store) {
		defer a.sayIfCreated()
	}
	return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error {
		before, beforeErr := hub.GetSchedule(ctx, name, nil)
		options := f.setOptions()
		options.OnWarning = func(text string) { a.say("Note: " + text + ".") }
		if err := taskhub.SetSchedule(ctx, hub, name, o, f.schedule, input, &options); err != nil {
			return err
		}
		if beforeErr == nil {
			a.sayf("Replaced the schedule of this name, which was for %s, %s.",
				before.Orchestration, view.OfSchedule(before).When())
		}
		return a.showSchedule(ctx, hub, name, shownSkips)
	})
}

// complete parses and checks the flags.
func (f *scheduleFlags) complete(name string, o rawOrchestration) error {
	if f.schedule.Cron == "" && f.schedule.Every == 0 {
		return refusef(`say when it is due, as in --cron '30 2 * * *' or --every 1h`)
	}
	var catchUpErr error
	f.schedule.CatchUp, catchUpErr = parseCatchUp(f.catchUp)
	tagsErr := f.parseTags()
	_, timingErr := view.RuleOf(f.schedule)
	if timingErr != nil {
		timingErr = fmt.Errorf("schedule %.60q: %w", name, timingErr)
	}
	return errors.Join(
		schedule.CheckName(name),
		timingErr,
		schedule.CheckOverlap(string(f.schedule.Overlap)),
		catchUpErr,
		tagsErr,
		f.checkRun(o, "generated"),
	)
}

func parseCatchUp(text string) (time.Duration, error) {
	window, isWindow := words.ParseAge(text)
	switch {
	case text == "latest":
		return 0, nil
	case text == "none":
		return task.NoCatchUp, nil
	case isWindow && window > 0:
		return window, nil
	default:
		return 0, refusef("--catch-up is %.40q; use latest, none, or a duration such as 6h", text)
	}
}

func (f *scheduleFlags) setOptions() taskhub.SetScheduleOptions {
	o := f.options
	runs := taskhub.RunOptions{
		Version:  o.Version,
		Tags:     o.Tags,
		Queue:    o.Queue,
		Priority: o.Priority,
		Limit:    o.Limit,
		Timeout:  o.Timeout,
		Grace:    o.Grace,
	}
	return taskhub.SetScheduleOptions{RunOptions: runs, Paused: f.paused}
}
