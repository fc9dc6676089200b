package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
)

// This file has the changes that clients and deploys make. After an error the state must be dropped.
// All but Set, Declare and Retire need a schedule that exists.

func (s *Summary) isInCode() bool { return s.Exists() && s.Declared && !s.Retired }

// Set makes a schedule at run time, or gives one a new definition.
func (t *Turn) Set(d Defined) error {
	if t.isInCode() {
		return limit.Refuse("it is declared in code; change it there, or use another name")
	}
	return t.define(d, false)
}

// Declare gives the schedule the definition of a declaration. It reports false if the state has followed that
// declaration, or a later one.
func (t *Turn) Declare(d Defined, revision int64) (changed bool, _ error) {
	if revision < t.Revision || (revision == t.Revision && t.Exists()) {
		return false, nil
	}
	t.Revision = revision
	// A Wake that has waited for this declaration may be hidden for a while, so the turn sends a new one.
	if !t.WakeAt.After(t.now) {
		t.WakeAt = time.Time{}
	}
	return true, t.define(d, true)
}

// longestReturn is how long a retirement counts as downtime, if the schedule comes back.
const longestReturn = 24 * time.Hour

func (t *Turn) define(d Defined, declared bool) error {
	if err := t.parse(d.Timing); err != nil {
		return err
	}
	if t.Retired && t.now.Sub(t.RetiredAt) > longestReturn {
		t.skipAll()
	}
	t.Retired = false
	if t.Exists() && d.Timing != t.Definition.Timing {
		// The times that have come so far are those of the old timing, even one that its jitter still holds back.
		t.handle(stretchOf(t.Definition.Timing, t.rule(), Period{After: t.Handled, Last: t.now}))
	}
	if d.Timing != t.Definition.Timing {
		t.Handled = ids.Later(t.Handled, t.now.Truncate(time.Second))
	}
	t.Definition = d.Definition
	t.Digest = d.Digest
	t.Declared = declared
	return nil
}

// Retire stops a declared schedule that has left the code. It reports false if the state has followed that decision, or
// a later one. The revision is kept in any case, since an earlier declaration may yet be on its way.
func (t *Turn) Retire(revision int64) (changed bool) {
	if revision <= t.Revision {
		return false
	}
	t.Revision = revision
	if t.isInCode() {
		t.Retired = true
		t.RetiredAt = t.now
	}
	return true
}

var errRetired = limit.Refuse("it is no longer in the code; deploy code that declares it, or create it at run time")

// Pause stops the schedule, and skips all that waits to start.
func (t *Turn) Pause() {
	t.Paused = true
	t.skipAll()
}

// skipAll is for a schedule that is stopped.
func (t *Turn) skipAll() {
	t.skipWaiting(t.reasonWhileStopped(), func(Stretch) bool { return true })
	t.handleDue()
}

// Resume undoes Pause. The times in between stay skipped.
func (t *Turn) Resume() error {
	if t.Retired {
		return errRetired
	}
	if t.Paused {
		t.handleDue()
	}
	t.Paused = false
	return nil
}

// Delete removes the schedule. Its live runs go on.
func (t *Turn) Delete() error {
	if t.isInCode() {
		return limit.Refuse("it is declared in code, so the next worker to start would make it again; " +
			"pause it, or take it out of the code first")
	}
	t.skipWaiting(ReasonDeleted, func(Stretch) bool { return true })
	t.Clear()
	return nil
}

// Clear forgets all but what keeps a new schedule of the same name from repeating or overlapping a run.
func (s *State) Clear() {
	*s = State{Summary: Summary{Handled: s.Handled}, Revision: s.Revision, Runs: s.liveRuns(), StartedIn: s.StartedIn}
}

// Trigger starts a run that stands for the present moment, and returns its ID. A key that is not empty makes a repeat
// return the same run. Force starts the run even beside a live one.
func (t *Turn) Trigger(key string, force bool) (runID string, _ error) {
	if key != "" {
		key = ids.Derive(key)
		if i := slices.IndexFunc(t.Runs, func(r Run) bool { return r.Key == key }); i >= 0 {
			return t.Runs[i].ID, nil
		}
	}
	if t.Retired {
		return "", errRetired
	}
	live := t.liveRuns()
	if len(live) >= limit.ScheduleRuns {
		return "", limit.Refuse(fmt.Sprintf("it has %d live runs, which is the most; let some of them end", len(live)))
	}
	if len(live) > 0 && t.Definition.Overlap != OverlapAllow && !force {
		return "", fmt.Errorf("%w: %q; wait for that run, terminate it, or force a run beside it",
			outcome.ErrLive, live[0].ID)
	}

	at := t.now.Truncate(time.Millisecond)
	for _, run := range t.Runs {
		if run.Cause == CauseTrigger {
			at = ids.Later(at, run.At.Add(time.Millisecond))
		}
	}
	runID = t.name + "-" + at.Format("2006-01-02T15:04:05.000Z") + "-manual"
	t.start(Run{ID: runID, At: at, Cause: CauseTrigger, Key: key})
	return runID, nil
}

// BackfillCounts counts the times in the range of a backfill.
type BackfillCounts struct {
	// ToStart counts those that the backfill starts. LeftOut counts those that have been started or wait already.
	ToStart, LeftOut int
}

// Backfill puts the times of a range in the line that have passed, have not been started, and do not wait there.
func (t *Turn) Backfill(first, last time.Time) (BackfillCounts, error) {
	if t.Retired {
		return BackfillCounts{}, errRetired
	}
	if err := checkRange(first, last, t.now); err != nil {
		return BackfillCounts{}, err
	}
	// A time that is due must not start both from the backfill and by itself. Nor must one that its jitter holds back.
	t.handleDue()
	taken := t.StartedIn.with(Period{After: t.Handled, Last: ids.Never})
	for _, waiting := range t.Line {
		taken = taken.with(waiting.Period)
	}

	var counts BackfillCounts
	whole := between(first, earlier(last, t.now))
	for _, gap := range taken.gapsIn(whole) {
		if times := stretchOf(t.Definition.Timing, t.rule(), gap); times.Count > 0 {
			times.Cause = CauseBackfill
			t.Line = append(t.Line, times)
			counts.ToStart += times.Count
		}
	}
	all, _ := t.rule().Count(whole)
	counts.LeftOut = all - counts.ToStart
	return counts, t.checkLine()
}

func checkRange(first, last, now time.Time) error {
	switch {
	case first.Before(time.Unix(0, 0)):
		return limit.Refuse("the range has no start, or starts before 1970; give the first time to make up for")
	case last.Before(first):
		return limit.Refuse("the range ends before it starts; give the earlier time first")
	case first.After(now):
		return limit.Refuse("the range is in the future; backfill only times that have passed")
	default:
		return nil
	}
}

// maxStretches leaves room for a backfill of every skip that a schedule remembers.
const maxStretches = 2 * limit.ScheduleSkips

func (t *Turn) checkLine() error {
	if waiting := t.countWaiting(); waiting > limit.BackfillTimes {
		return limit.Refuse(fmt.Sprintf("%d times would then wait to start, and the limit is %d; "+
			"backfill a shorter range at a time", waiting, limit.BackfillTimes))
	}
	if len(t.Line) > maxStretches {
		return limit.Refuse(fmt.Sprintf("more than %d ranges would then wait to start; let some of them start first",
			maxStretches))
	}
	return nil
}
