package schedule

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// A run reports to its schedule when it ends, and when a rewind or a restart makes it live again. A report may be slow.
// So before a live run holds up another, the engine reads that run's own status. A run without an instance stays live,
// since its start may be on its way. Only the doctor, which scans the queues, can tell that a run is lost.

// maxChecks bounds the runs whose status one turn reads.
const maxChecks = 10

// Report is the status of a run at one time.
type Report struct {
	ID, Incarnation string
	// At is the time that the run stands for.
	At time.Time
	// Status is empty if the run is lost, or if its start was refused because the ID was taken.
	Status history.Status
	IsLost bool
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

// OldestLiveRuns returns the first few of the live runs.
func (s *State) OldestLiveRuns() []Run {
	live := s.liveRuns()
	return live[:min(len(live), maxChecks)]
}

func (s *State) positionOf(runID string) int {
	return slices.IndexFunc(s.Runs, func(r Run) bool { return r.ID == runID })
}

func (t *Turn) start(run Run) {
	run.Incarnation = ids.New()
	run.Status = history.Pending
	run.Sent = t.now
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
	isOfOwnStart := report.Incarnation == run.Incarnation && run.Status.Live()
	switch {
	case report.Status != "" && !report.Time.Before(run.Reported):
		run.Incarnation = report.Incarnation
		run.Status = report.Status
		run.Reported = report.Time
	case report.Status == "" && isOfOwnStart && report.IsLost:
		run.Status = ""
	case report.Status == "" && isOfOwnStart:
		t.takeBackStart(i)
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

// RunsToCheck returns the oldest live runs, if those may hold up another. The caller reads the status of each, and
// passes it to [Turn.Take].
func (t *Turn) RunsToCheck() []Run {
	hasRoom := t.Definition.Overlap == OverlapAllow && len(t.liveRuns()) < limit.BacklogRuns
	if hasRoom {
		return nil
	}
	return t.OldestLiveRuns()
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
