package taskhub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/worker"
)

// JobName names a maintenance job. Any worker of a hub runs them, each on one worker at a time.
type JobName string

// The jobs. Later releases may add some.
const (
	// RetentionJob purges the instances that have been finished for longer than [Hub.SetRetention] says.
	RetentionJob JobName = "retention"
	// RepairJob is [Hub.Doctor] for the live instances, with those repairs that are always safe.
	RepairJob JobName = "repair"
	// OrphansJob deletes the blobs, marks of purges and keys of limits that have had no use for a day.
	OrphansJob JobName = "orphans"
	// RebalanceJob sees the partitions evenly shared, and fails if they do not get so.
	RebalanceJob JobName = "rebalance"
	// CompactJob gives a SQLite file's unused space back. Other stores have no such job.
	CompactJob JobName = "compact"
)

// Job is the state of a maintenance job.
type Job struct {
	Name JobName
	// Retention is the setting of [RetentionJob].
	Retention time.Duration
	// NextAt is when it is due by itself, or zero if it is off.
	NextAt time.Time
	// Queued says that [Hub.RunJob] has asked for a run that has not begun.
	Queued bool
	// Running and Last are nil if there is no such run. One that was cut off is not kept, and is done again.
	Running *JobRun
	Last    *JobRun
}

// JobRun is one run of a job.
type JobRun struct {
	Worker string
	// Requested is false for a run that was only due.
	Requested  bool
	StartedAt  time.Time
	FinishedAt time.Time
	// Done counts what it has got through, of Total, which is zero if that is not known.
	Done  int
	Total int
	// Summary says for a person what it has done. Error is empty unless it failed.
	Summary string
	Error   string
}

// JobsOptions configures [Hub.Jobs]. It has no fields yet.
type JobsOptions struct{ _ growing }

// Jobs returns the state of every maintenance job.
func (h *Hub) Jobs(ctx context.Context, _ *JobsOptions) ([]Job, error) {
	board, err := maintenance.Read(ctx, h.store)
	if err != nil {
		return nil, fmt.Errorf("read the maintenance jobs: %w", err)
	}
	var jobs []Job
	for _, j := range h.jobs() {
		state := board.Jobs[j.Name].At(h.store.Now())
		job := Job{
			Name:    JobName(j.Name),
			NextAt:  j.Next(board, h.store.CreatedAt),
			Queued:  state.Queued(),
			Running: jobRun(state.Running),
			Last:    jobRun(state.Last),
		}
		if j.Retains {
			job.Retention = board.Retention
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func jobRun(r *maintenance.Run) *JobRun {
	if r == nil {
		return nil
	}
	return &JobRun{
		Worker:     r.Worker,
		Requested:  r.Requested,
		StartedAt:  r.Started,
		FinishedAt: r.Finished,
		Done:       r.Done,
		Total:      r.Total,
		Summary:    r.Summary,
		Error:      r.Error,
	}
}

func (h *Hub) hasJobs(ctx context.Context) (bool, error) {
	jobs, err := h.Jobs(ctx, nil)
	return slices.ContainsFunc(jobs, func(j Job) bool { return j.Queued || j.Running != nil }), err
}

// RunJobOptions configures [Hub.RunJob]. It has no fields yet.
type RunJobOptions struct{ _ growing }

// RunJob asks for a run of a job, and returns once the request is durable. A worker
// begins it after any run in progress, and requests that wait together share one.
// [Hub.Jobs] shows its progress and outcome.
func (h *Hub) RunJob(ctx context.Context, name JobName, _ *RunJobOptions) error {
	var names []string
	for _, j := range h.jobs() {
		names = append(names, j.Name)
	}
	if !slices.Contains(names, string(name)) {
		return limit.Refuse(fmt.Sprintf("this hub has no job %.40q; use one of %s", name, strings.Join(names, ", ")))
	}
	off := false
	err := h.updateBoard(ctx, func(b *maintenance.Board) bool {
		off = name == RetentionJob && b.Retention == 0
		state := b.Jobs[string(name)]
		state.Asked++
		b.Jobs[string(name)] = state
		return !off
	})
	if err != nil {
		return fmt.Errorf("ask for job %s: %w", name, err)
	}
	if off {
		return limit.Refuse("retention is off; set an age first")
	}
	return nil
}

// SetRetentionOptions configures [Hub.SetRetention]. It has no fields yet.
type SetRetentionOptions struct{ _ growing }

// SetRetention has the hub's workers purge each instance that has been finished for
// longer than age, within about an hour. Zero turns that off, as it is in a new hub.
// The setting is stored in the hub.
func (h *Hub) SetRetention(ctx context.Context, age time.Duration, _ *SetRetentionOptions) error {
	var p problems
	p.checkDuration("the retention", age, time.Second)
	err := errors.Join(p...)
	if err == nil {
		err = h.updateBoard(ctx, func(b *maintenance.Board) (changed bool) {
			changed = b.Retention != age
			b.Retention = age
			return changed
		})
	}
	if err != nil {
		return fmt.Errorf("set the retention: %w", err)
	}
	return nil
}

func (h *Hub) updateBoard(ctx context.Context, change func(*maintenance.Board) bool) error {
	if err := maintenance.Update(ctx, h.store, change); err != nil {
		return err
	}
	h.eachWorker((*worker.Worker).LookAtJobs)
	return nil
}
