package dashboard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

var runJobAction = action{
	Verb:     "run",
	Label:    "Run now",
	About:    "A worker begins the job after any run in progress.",
	notice:   "The job is queued for a worker.",
	back:     link("hub"),
	describe: describeJob,
	do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
		job, err := readJob(ctx, hub, f.id)
		if err != nil {
			return "", err
		}
		if job.Name == taskhub.RetentionJob && f.Get(retentionField) != words.Age(job.Retention) {
			return "", limit.Refuse("the retention has changed since this form was opened, so nothing was done; " +
				"open the form again")
		}
		return link("hub"), hub.RunJob(ctx, job.Name, nil)
	},
}

// retentionField is the hidden field with the retention that a form has shown.
const retentionField = "retention"

func readJob(ctx context.Context, hub *taskhub.Hub, name string) (taskhub.Job, error) {
	jobs, err := hub.Jobs(ctx, nil)
	if err != nil {
		return taskhub.Job{}, err
	}
	i := slices.IndexFunc(jobs, func(job taskhub.Job) bool { return string(job.Name) == name })
	switch {
	case i < 0:
		return taskhub.Job{}, limit.Refuse(fmt.Sprintf("this hub has no job %.40q; use a button on its page", name))
	case jobs[i].Name == taskhub.RetentionJob && jobs[i].Retention == 0:
		return taskhub.Job{}, limit.Refuse("retention is off; set an age first")
	default:
		return jobs[i], nil
	}
}

func describeJob(d *Dashboard, x *exchange, p *formPage) error {
	job, err := readJob(x.ctx, d.Hub, p.Subject)
	if err != nil {
		return err
	}
	if job.Name == taskhub.RetentionJob {
		p.Hidden[retentionField] = words.Age(job.Retention)
	}
	deleted := deletedBy(job, time.Now())
	if deleted == "" {
		p.Facts = []fact{{Label: "What it does", Text: aboutJobs[job.Name] + "."}}
		return nil
	}
	p.Facts = []fact{{Label: "What it deletes for good", Text: deleted}}
	p.Irreversible = true
	return nil
}

// deletedBy says what a job deletes if it runs now. It returns "" for a job that deletes no data.
func deletedBy(job taskhub.Job, now time.Time) string {
	switch job.Name {
	case taskhub.RetentionJob:
		return fmt.Sprintf("Every instance that finished over %s ago (before %s), with its history, payloads and "+
			"dead letters. That includes failed instances, which can no longer be rewound afterwards. "+
			"It also deletes the entities that have had no state for %s.",
			words.Age(job.Retention),
			words.FormatTime(now.Add(-job.Retention)),
			words.Age(max(job.Retention, limit.DuplicateWindow)))
	case taskhub.OrphansJob:
		return fmt.Sprintf("What has no use any more and is over %s old: blobs that nothing points at, "+
			"the hub's records of unused limit keys and of deleted schedules, and the marks that purges leave. "+
			"No instance and no entity is deleted.", words.Age(limit.DuplicateWindow))
	default:
		return ""
	}
}
