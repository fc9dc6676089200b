// Package maintenance runs a hub's periodic jobs. Every worker has a [Scheduler],
// and they agree on who runs what through the hub's board, which also holds the
// settings, the operators' requests, and each job's progress and last outcome.
//
// A worker claims a job by writing a [Run] to the board, renews the claim while the job runs,
// and at last replaces it with the outcome. If the worker crashes, the claim stays. Another
// worker takes it over once it has seen the claim unchanged for a whole term.
//
// A claim keeps two workers from running one job at once, unless a worker is frozen for
// longer than the term. So a job must still be safe beside another run of itself.
package maintenance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Board is the shared state. Its JSON form is stored.
//
//json:label stored/board
type Board struct {
	// Retention is the age at which a finished instance is purged, or zero for never.
	Retention time.Duration    `json:"retention,omitzero"`
	Jobs      map[string]State `json:"jobs,omitzero"`
	Ended     Throughput       `json:"ended,omitzero"`
	// Limits holds the bounds of the hub's limits, by name. Only a hub of the latest format has any.
	Limits map[string]flow.Setting `json:"limits,omitempty"`
	Busy   BusyActivities          `json:"busy,omitempty"`
	// Schedules is about those that are declared in code. Only a hub of the latest format has any.
	Schedules schedule.Declarations `json:"schedules,omitzero"`
	Stalls    Stalls                `json:"stalls,omitzero"`
}

// State is the state of one job.
//
//json:label stored/job
type State struct {
	// Asked counts the requests for a run.
	Asked int `json:"asked,omitzero"`
	// Running is the claim of the run in progress, and Last is the latest run that has finished.
	Running *Run `json:"running,omitzero"`
	Last    *Run `json:"last,omitzero"`
}

// Run is one run of a job. A run that is cut off leaves no trace, so its job is due again.
//
//json:label stored/job-run
type Run struct {
	Token  string `json:"token"`
	Worker string `json:"worker"`
	// Serves is the job's Asked when the run began. Requested says that a request was waiting then.
	Serves    int       `json:"serves,omitzero"`
	Requested bool      `json:"requested,omitzero"`
	Started   time.Time `json:"started"`
	// The claim lasts for Term from each change of Renewed.
	Renewed time.Time     `json:"renewed"`
	Term    time.Duration `json:"term"`

	Done     int       `json:"done,omitzero"`
	Total    int       `json:"total,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	Summary  string    `json:"summary,omitzero"`
	Error    string    `json:"error,omitzero"`
}

// At returns the state without a claim that has run out. It compares the clocks of two machines, so it is for display.
func (s State) At(now time.Time) State {
	if s.Running != nil && now.Sub(s.Running.Renewed) > s.Running.Term {
		s.Running = nil
	}
	return s
}

// Queued reports whether a request is waiting for a run to begin.
func (s State) Queued() bool {
	served := 0
	if latest := cmp.Or(s.Running, s.Last); latest != nil {
		served = latest.Serves
	}
	return s.Asked > served
}

// Job is a periodic job.
type Job struct {
	Name  string
	Every time.Duration
	// Retains marks the job that is off without a retention, and starts over when that changes.
	Retains bool
	// Do runs the job, and returns in words what it has done.
	Do func(ctx context.Context, b Board, p *Progress) (summary string, err error)
}

// Progress is how far a run has got. A total of zero is unknown.
type Progress struct{ Done, Total atomic.Int64 }

const (
	// idleFactor keeps a job that takes long from running more than a twentieth of the time.
	idleFactor = 19
	// retryAfter is how long a quick job waits after a failure.
	retryAfter = 10 * time.Minute
)

// Next returns when a job is next due by itself, or the zero time if it is off.
func (j Job) Next(b Board, hubCreated time.Time) time.Time {
	if j.Retains && b.Retention == 0 {
		return time.Time{}
	}
	last := b.Jobs[j.Name].Last
	if last == nil {
		return hubCreated.Add(j.Every)
	}
	pause := j.Every
	if last.Error != "" {
		pause = min(pause, retryAfter)
	}
	took := last.Finished.Sub(last.Started)
	return last.Finished.Add(max(pause, idleFactor*took))
}

// Read returns a hub's board.
func Read(ctx context.Context, hub *storage.Hub) (Board, error) {
	b, _, err := read(ctx, hub)
	return b, err
}

// read returns the board and its version. A board that cannot be decoded counts as empty, which is safe: retention is
// then off, each limit falls back to the bound in the code, and the rest is only a schedule.
func read(ctx context.Context, hub *storage.Hub) (Board, tracking.Revision, error) {
	data, version, readErr := hub.Board.Read(ctx)
	var b Board
	if err := json.Unmarshal(data, &b); err != nil {
		b = Board{}
	}
	if b.Jobs == nil {
		b.Jobs = map[string]State{}
	}
	return b, version, readErr
}

// Update reads the board, lets change edit it, and writes it back if change reports true. After a conflict it starts
// over, so it may call change more than once.
func Update(ctx context.Context, hub *storage.Hub, change func(*Board) bool) error {
	for {
		b, version, err := read(ctx, hub)
		if err != nil {
			return err
		}
		changed := change(&b)
		if !changed {
			return nil
		}
		data, err := json.Marshal(b)
		if err != nil {
			return err
		}
		err = hub.Board.Write(ctx, data, version)
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}
