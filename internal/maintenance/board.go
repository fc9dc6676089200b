// Package maintenance runs a hub's periodic jobs. Every worker has a [Scheduler],
// and they agree on who runs what through the hub's board, which also holds the
// settings, the operators' requests, and each job's progress and last outcome.
//
// A claim keeps two workers from running one job at once, short of a worker that
// is frozen past it. So a job must still be safe beside another run of itself.
package maintenance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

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
}

// State is that of one job.
//
//json:label stored/job
type State struct {
	// Asked counts the requests for a run.
	Asked   int  `json:"asked,omitzero"`
	Running *Run `json:"running,omitzero"`
	Last    *Run `json:"last,omitzero"`
}

// Run is one run of a job. One that is cut off leaves no trace, and so is due again.
//
//json:label stored/job-run
type Run struct {
	Token  string `json:"token"`
	Worker string `json:"worker"`
	// Serves is the count of requests when it began, and Requested says that one was waiting.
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

// At returns the state without a run whose worker has gone, going by the clocks.
func (s State) At(now time.Time) State {
	if s.Running != nil && now.Sub(s.Running.Renewed) > s.Running.Term {
		s.Running = nil
	}
	return s
}

// Queued reports whether a request is waiting for a run to begin.
func (s State) Queued() bool { return s.Asked > cmp.Or(s.Running, s.Last, new(Run)).Serves }

// Job is a periodic job.
type Job struct {
	Name  string
	Every time.Duration
	// Retains marks the job that is off without a retention, and starts over when that changes.
	Retains bool
	// Do returns what it has done, in words.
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
	last := b.Jobs[j.Name].Last
	switch {
	case j.Retains && b.Retention == 0:
		return time.Time{}
	case last == nil:
		return hubCreated.Add(j.Every)
	case last.Error != "":
		j.Every = min(j.Every, retryAfter)
	}
	return last.Finished.Add(max(j.Every, idleFactor*last.Finished.Sub(last.Started)))
}

// Read returns a hub's board.
func Read(ctx context.Context, hub *storage.Hub) (Board, error) {
	b, _, err := read(ctx, hub)
	return b, err
}

// read takes a board that cannot be decoded for an empty one: retention is then off, and the rest is only a schedule.
func read(ctx context.Context, hub *storage.Hub) (b Board, _ tracking.Revision, _ error) {
	data, version, err := hub.Board.Read(ctx)
	if json.Unmarshal(data, &b) != nil {
		b = Board{}
	}
	if b.Jobs == nil {
		b.Jobs = map[string]State{}
	}
	return b, version, err
}

// Update writes the board as change leaves it, unless that reports false. It may call change more than once.
func Update(ctx context.Context, hub *storage.Hub, change func(*Board) bool) error {
	for {
		b, version, err := read(ctx, hub)
		if err != nil || !change(&b) {
			return err
		}
		data, err := json.Marshal(b)
		if err == nil {
			err = hub.Board.Write(ctx, data, version)
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}
