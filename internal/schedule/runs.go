package schedule

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// A run reports to its schedule when it ends, and when a rewind or a restart makes it live again. A report can be lost,
// as when its dead letter is dropped. So before a live run holds up another, the engine reads that run's own status.

const (
	// maxChecks bounds the runs whose status one turn reads.
	maxChecks = 10
	// lostAfter is how long a run must have been missing to count as lost. Until then its start may be on its way.
	lostAfter = 10 * time.Minute
)

// Report is the status of a run at one time.
type Report struct {
	ID, Incarnation string
	// At is the time that the run stands for.
	At time.Time
	// Status is empty if the start was refused, because the ID was taken.
	Status history.Status
	Time   time.Time
}

func (s *State) liveRuns() (live []Run) {
	for _, run := range s.Runs {
		if run.Status.Live() {
			live = append(live, run)
		}
	}
	return live
}

func (s *State) positionOf(runID string) int {
	return slices.IndexFunc(s.Runs, func(r Run) bool { return r.ID == runID })
}

func (t *Turn) start(run Run) {
	run.Incarnation = ids.New()
	run.Status = history.Pending
	t.Runs = append(t.Runs, run)
	t.Started++
	t.effects.Starts = append(t.effects.Starts, run)
}

// Take takes in a report. Reports may come twice, and in any order.
func (t *Turn) Take(report Report) {
	i := t.positionOf(report.ID)
	if i < 0 {
		if !report.Status.Live() {
			return
		}
		t.Runs = append(t.Runs, Run{ID: report.ID, At: report.At, Cause: CauseRevived})
		i = len(t.Runs) - 1
	}
	run := &t.Runs[i]
	switch {
	case report.Status == "" && report.Incarnation == run.Incarnation:
		t.takeBackStart(i)
	case report.Status != "" && !report.Time.Before(run.Reported):
		run.Incarnation = report.Incarnation
		run.Status = report.Status
		run.Reported = report.Time
		run.MissingSince = time.Time{}
	}
}

// takeBackStart counts the run at a position as skipped after all.
func (t *Turn) takeBackStart(i int) {
	at := t.Runs[i].At
	t.Runs = slices.Delete(t.Runs, i, i+1)
	t.LastRun = nil
	if t.Exists() {
		t.Started--
		t.noteSkip(Skip{First: at, Last: at, Count: 1, Reason: ReasonIDTaken})
	}
}

// RunsToCheck returns the IDs of the oldest live runs that may hold up another. The caller reads the status of each,
// and calls [Turn.Take] or [Turn.NoteMissing].
func (t *Turn) RunsToCheck() (runIDs []string) {
	live := t.liveRuns()
	if len(live) < t.mostLiveFor(CauseBackfill) {
		return nil
	}
	for _, run := range live[:min(len(live), maxChecks)] {
		runIDs = append(runIDs, run.ID)
	}
	return runIDs
}

// NoteMissing takes in that a live run has no instance.
func (t *Turn) NoteMissing(runID string) {
	run := &t.Runs[t.positionOf(runID)]
	if run.MissingSince.IsZero() {
		run.MissingSince = t.now
	} else if t.now.Sub(run.MissingSince) >= lostAfter {
		run.Status = ""
	}
}

// forgetOldRuns keeps the live runs, and the latest of the others.
func (t *Turn) forgetOldRuns() {
	excess := len(t.Runs) - len(t.liveRuns()) - limit.FinishedRuns
	t.Runs = slices.DeleteFunc(t.Runs, func(run Run) bool {
		isForgotten := excess > 0 && !run.Status.Live()
		if isForgotten {
			excess--
		}
		return isForgotten
	})
}
