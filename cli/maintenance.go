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

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) maintenanceCommand() *cobra.Command {
	status := &cobra.Command{
		Use:     "status",
		Short:   "Show each job's progress and last outcome",
		Example: a.examples("maintenance status --json"),
		Args:    argsFromUse,
		RunE:    a.onHub(a.listJobs),
	}
	cmd := &cobra.Command{
		Use:   "maintenance",
		Short: "Show, run or set the hub's periodic jobs",
		Long: `Show, run or set the periodic jobs. The hub's workers run them, each on one at a time.

  retention  purges the instances that have been finished for too long; off until set
  repair     sends again what a live instance has lost, and corrects status rows
  orphans    deletes the blobs, marks of purges and keys of limits that have had no use for a day
  rebalance  sees the partitions evenly shared
  compact    gives a SQLite file's unused space back`,
		Example: a.examples("maintenance", "maintenance run compact --wait", "maintenance retention 30d"),
		Args:    cobra.NoArgs,
		RunE:    status.RunE,
	}
	cmd.AddCommand(status, a.runJobCommand(), a.retentionCommand())
	return cmd
}

var jobLayout = layout[taskhub.Job, view.Job]{
	view:   view.OfJob,
	header: []string{"JOB", "STATE", "NEXT", "LAST", "OUTCOME"},
	cells:  jobCells,
}

func (a *app) listJobs(ctx context.Context, hub *taskhub.Hub, _ []string) error {
	jobs, err := hub.Jobs(ctx, nil)
	if err != nil {
		return err
	}
	_, err = printList(a, streamOf(jobs), jobLayout)
	return err
}

func jobCells(j taskhub.Job) []string {
	name := string(j.Name)
	if j.Retention > 0 {
		name += " (" + words.Age(j.Retention) + ")"
	}
	next := cmp.Or(words.FormatTime(j.NextAt), "-")
	if j.Last == nil {
		return []string{name, jobState(j), next, "-", "-"}
	}
	return []string{name, jobState(j), next, words.FormatTime(j.Last.FinishedAt), jobOutcome(j.Last)}
}

func jobState(j taskhub.Job) string {
	var states []string
	switch run := j.Running; {
	case run != nil && run.Total > 0:
		states = append(states, fmt.Sprintf("running on %s: %d of %d", run.Worker, run.Done, run.Total))
	case run != nil:
		states = append(states, fmt.Sprintf("running on %s: %d", run.Worker, run.Done))
	case j.NextAt.IsZero():
		states = append(states, "off")
	}
	if j.Queued {
		states = append(states, "queued")
	}
	return cmp.Or(strings.Join(states, ", "), "idle")
}

func jobOutcome(run *taskhub.JobRun) string {
	if run.Error != "" {
		return "failed: " + run.Error
	}
	return run.Summary
}

// readJob returns one job. The hub must have a job of that name.
func readJob(ctx context.Context, hub *taskhub.Hub, name taskhub.JobName) (taskhub.Job, error) {
	jobs, err := hub.Jobs(ctx, nil)
	if err != nil {
		return taskhub.Job{}, err
	}
	i := slices.IndexFunc(jobs, func(j taskhub.Job) bool { return j.Name == name })
	return jobs[i], nil
}

func (a *app) runJobCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:       "run JOB",
		Short:     "Ask for a run of a job",
		Long:      "Ask for a run of a job, and return. A worker begins it after any run in progress.",
		Example:   a.examples("maintenance run repair", "maintenance run retention --wait"),
		Args:      argsFromUse,
		ValidArgs: []string{"retention", "repair", "orphans", "rebalance", "compact"},
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.runJob(ctx, hub, taskhub.JobName(args[0]), wait)
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the run, and print its outcome")
	return cmd
}

func (a *app) runJob(ctx context.Context, hub *taskhub.Hub, name taskhub.JobName, wait bool) error {
	if err := hub.RunJob(ctx, name, nil); err != nil {
		return err
	}
	if !wait {
		text := fmt.Sprintf("Queued %s for a worker; 'maintenance' shows how it gets on.", name)
		return printResult(a, map[string]taskhub.JobName{"queued": name}, text)
	}
	j, err := a.awaitJob(ctx, hub, name)
	if err != nil {
		return err
	}
	if err := printResult(a, view.OfJob(j), j.Last.Summary); err != nil {
		return err
	}
	if j.Last.Error != "" {
		return fmt.Errorf("job %s failed: %s", name, j.Last.Error)
	}
	return nil
}

// jobHintDelay is how long a job may stay queued before the person is told. A worker on SQLite looks each second.
const jobHintDelay = 5 * time.Second

// awaitJob returns a job once it has run, and is neither queued nor running.
func (a *app) awaitJob(ctx context.Context, hub *taskhub.Hub, name taskhub.JobName) (taskhub.Job, error) {
	bar := a.progress("Running "+string(name), unknownTotal)
	defer bar.end()
	hintOnce := sync.OnceFunc(func() {
		a.sayf("No worker has begun it yet. If none is running, start one with '%s worker'. "+
			"The request stands if you stop waiting.", a.name)
	})

	began := time.Now()
	pauses := poll.Backoff(50*time.Millisecond, time.Second)
	for {
		j, err := readJob(ctx, hub, name)
		switch {
		case err != nil:
			return taskhub.Job{}, err
		case j.Running != nil:
			bar.set(j.Running.Done)
		case !j.Queued && j.Last != nil:
			return j, nil
		case time.Since(began) > jobHintDelay:
			hintOnce()
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return taskhub.Job{}, err
		}
	}
}

func (a *app) retentionCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "retention [AGE|off]",
		Short: "Show or set how long finished instances are kept",
		Long: `Show or set how long finished instances are kept. The setting is stored in the hub,
whose workers then purge what is older, about once an hour. A shorter age is asked about first.`,
		Example: a.examples("maintenance retention", "maintenance retention 30d --yes", "maintenance retention off"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			job, err := readJob(ctx, hub, taskhub.RetentionJob)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return a.printRetention(job.Retention)
			}
			age, err := parseRetention(args[0])
			if err != nil {
				return err
			}
			purgesMore := age > 0 && (job.Retention == 0 || age < job.Retention)
			if purgesMore && !yes {
				const question = "From now on, purge every instance of hub %s that has been finished for %s?"
				if err := a.confirm(ctx, fmt.Sprintf(question, a.hub, words.Age(age))); err != nil {
					return err
				}
			}
			if err := hub.SetRetention(ctx, age, nil); err != nil {
				return err
			}
			return a.printRetention(age)
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}

// parseRetention returns zero for "off".
func parseRetention(text string) (time.Duration, error) {
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	age, ok := words.ParseAge(text)
	if !ok || age < time.Second {
		return 0, refusef("the age is %.40q; use a length of time such as 36h or 30d, or off", text)
	}
	return age, nil
}

func (a *app) printRetention(age time.Duration) error {
	text := "Retention is off: finished instances are kept until they are purged."
	if age > 0 {
		text = fmt.Sprintf("Finished instances are purged after %s.", words.Age(age))
	}
	return printResult(a, map[string]float64{"retentionSeconds": age.Seconds()}, text)
}
