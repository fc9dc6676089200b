package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) maintenanceCommand() *cobra.Command {
	status := a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
		jobs, err := hub.Jobs(ctx, nil)
		if err == nil {
			_, err = listing(a, each(jobs), view.OfJob, []string{"JOB", "STATE", "NEXT", "LAST", "OUTCOME"}, jobCells)
		}
		return err
	})
	cmd := family(&cobra.Command{
		Use: "maintenance", Short: "Show, run or set the hub's periodic jobs",
		Long: `Show, run or set the periodic jobs. The hub's workers run them, each on one at a time.

  retention  purges the instances that have been finished for too long; off until set
  repair     sends again what a live instance has lost, and corrects status rows
  orphans    deletes the blobs and tombstones that have had no use for a day
  rebalance  sees the partitions evenly shared
  compact    gives a SQLite file's unused space back`,
		Example: a.examples("maintenance", "maintenance run compact --wait", "maintenance retention 30d"),
	}, &cobra.Command{
		Use: "status", Short: "Show each job's progress and last outcome", Args: takes, Example: a.examples("maintenance status --json"), RunE: status,
	}, a.runJobCommand(), a.retentionCommand())
	cmd.RunE = status
	return cmd
}

func jobCells(j taskhub.Job) []string {
	state, last, outcome := "idle", "-", "-"
	switch r := j.Running; {
	case r != nil && r.Total > 0:
		state = fmt.Sprintf("running on %s: %d of %d", r.Worker, r.Done, r.Total)
	case r != nil:
		state = fmt.Sprintf("running on %s: %d", r.Worker, r.Done)
	case j.NextAt.IsZero():
		state = "off"
	}
	if j.Queued {
		state = strings.TrimPrefix(state+", queued", "idle, ")
	}
	if j.Last != nil {
		last, outcome = words.Clock(j.Last.FinishedAt), outcomeText(j.Last)
	}
	name := string(j.Name)
	if j.Retention > 0 {
		name += " (" + words.Age(j.Retention) + ")"
	}
	return []string{name, state, cmp.Or(words.Clock(j.NextAt), "-"), last, outcome}
}

func outcomeText(r *taskhub.JobRun) string {
	if r.Error != "" {
		return "failed: " + r.Error
	}
	return r.Summary
}

func (a *app) runJobCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use: "run JOB", Short: "Ask for a run of a job", Args: takes,
		Long:      "Ask for a run of a job, and return. A worker begins it after any run in progress.",
		ValidArgs: []string{"retention", "repair", "orphans", "rebalance", "compact"},
		Example:   a.examples("maintenance run repair", "maintenance run retention --wait"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			name := taskhub.JobName(args[0])
			if err := hub.RunJob(ctx, name, nil); err != nil {
				return err
			} else if !wait {
				return result(a, map[string]taskhub.JobName{"queued": name}, fmt.Sprintf("Queued %s for a worker; 'maintenance' shows how it gets on.", name))
			}
			j, err := a.awaitJob(ctx, hub, name)
			if err != nil {
				return err
			} else if err := result(a, view.OfJob(j), j.Last.Summary); err != nil || j.Last.Error == "" {
				return err
			}
			return fmt.Errorf("job %s failed: %s", name, j.Last.Error)
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the run, and print its outcome")
	return cmd
}

// untaken is how long a request waits before that is worth saying. A worker on SQLite looks each second.
const untaken = 5 * time.Second

func (a *app) awaitJob(ctx context.Context, hub *taskhub.Hub, name taskhub.JobName) (taskhub.Job, error) {
	bar := a.progress("Running "+string(name), -1)
	defer bar.end()
	hint := sync.OnceFunc(func() {
		a.say(fmt.Sprintf("No worker has begun it yet. If none is running, start one with '%s worker'. The request stands if you stop waiting.", a.name))
	})
	for pauses, began := poll.Backoff(50*time.Millisecond, time.Second), time.Now(); ; {
		jobs, err := hub.Jobs(ctx, nil)
		if err != nil {
			return taskhub.Job{}, err
		}
		switch j := jobs[slices.IndexFunc(jobs, func(j taskhub.Job) bool { return j.Name == name })]; {
		case j.Running != nil:
			bar.skip(j.Running.Done)
		case !j.Queued && j.Last != nil:
			return j, nil
		case time.Since(began) > untaken:
			hint()
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return taskhub.Job{}, err
		}
	}
}

func (a *app) retentionCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "retention [AGE|off]", Short: "Show or set how long finished instances are kept", Args: takes,
		Long: `Show or set how long finished instances are kept. The setting is stored in the hub,
whose workers then purge what is older, about once an hour. A shorter age is asked about first.`,
		Example: a.examples("maintenance retention", "maintenance retention 30d --yes", "maintenance retention off"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			jobs, err := hub.Jobs(ctx, nil)
			if err != nil {
				return err
			}
			age := jobs[slices.IndexFunc(jobs, func(j taskhub.Job) bool { return j.Name == taskhub.RetentionJob })].Retention
			if len(args) > 0 {
				age, err = a.setRetention(ctx, hub, args[0], age, yes)
				if err != nil {
					return err
				}
			}
			text := "Retention is off: finished instances are kept until they are purged."
			if age > 0 {
				text = fmt.Sprintf("Finished instances are purged after %s.", words.Age(age))
			}
			return result(a, map[string]float64{"retentionSeconds": age.Seconds()}, text)
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask first")
	return cmd
}

func (a *app) setRetention(ctx context.Context, hub *taskhub.Hub, text string, before time.Duration, yes bool) (time.Duration, error) {
	age, ok := words.ParseAge(text)
	switch {
	case strings.EqualFold(text, "off"):
		age = 0
	case !ok || age < time.Second:
		return 0, limit.Refuse(fmt.Sprintf("the age is %.40q; use a length of time such as 36h or 30d, or off", text))
	case !yes && (before == 0 || age < before):
		if err := a.confirm(ctx, fmt.Sprintf("From now on, purge every instance of hub %s that has been finished for %s?", a.hub, words.Age(age))); err != nil {
			return 0, err
		}
	}
	return age, hub.SetRetention(ctx, age, nil)
}
