package schedule

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// Turn is one change to the state of a schedule. Its caller makes the changes, and then calls [Turn.End].
type Turn struct {
	*State
	name string
	now  time.Time
	// rules holds the rules of the definition and of the line.
	rules   map[Timing]Rule
	effects Effects
}

// Effects is what the engine must do in the commit of a turn.
type Effects struct {
	Starts, Cancels []Run
	// NeedsWake says that no Wake is on its way for the state's WakeAt.
	NeedsWake bool
	// Skips are only to be logged and counted.
	Skips []Skip
}

// NewTurn fails if this process cannot parse a timing of the state, as when it lacks a zone that another has.
func NewTurn(name string, s *State, now time.Time) (*Turn, error) {
	t := &Turn{State: s, name: name, now: now, rules: map[Timing]Rule{}}
	if !s.Exists() {
		return t, nil
	}
	for _, waiting := range s.Line {
		if err := t.parse(waiting.Timing); err != nil {
			return nil, err
		}
	}
	return t, t.parse(s.Definition.Timing)
}

func (t *Turn) parse(timing Timing) (err error) {
	if t.rules[timing] == nil {
		t.rules[timing], err = timing.Parse()
	}
	return err
}

func (t *Turn) rule() Rule { return t.rules[t.Definition.Timing] }

// Wake takes in the Wake that the schedule counts on. A retired schedule leaves its times as they are, in case it
// comes back.
func (t *Turn) Wake() {
	t.WakeAt = time.Time{}
	if !t.Retired {
		t.handleDue()
	}
}

// holdTime is how long a client has for its commit.
const holdTime = 3 * time.Second

// Hold starts nothing for a moment. It is for a client whose commits keep losing against the turns of a schedule that
// is working through its line.
func (t *Turn) Hold() { t.HeldUntil = ids.Deadline(t.now.Add(holdTime)) }

// handleDue skips each time that has come due, or puts it in the line.
func (t *Turn) handleDue() { t.handle(t.due(t.name, t.rule(), t.now)) }

func (t *Turn) handle(due Stretch) {
	if due.Count == 0 {
		return
	}
	t.Handled = due.Last
	lateness := t.now.Sub(t.startOf(t.name, t.rule(), due.Last))
	switch {
	case t.IsStopped():
		t.skip(due, t.reasonWhileStopped())
	case t.Definition.CatchUp == NoCatchUp && lateness > lateAfter:
		t.skip(due, ReasonMissed)
	default:
		t.admit(due)
	}
}

// admit applies the window for catching up, and then the choice for an overlap.
func (t *Turn) admit(due Stretch) {
	windowStart := t.now.Add(-max(t.Definition.CatchUp, 0))
	t.missWaitingBefore(windowStart)
	due = t.missBefore(due, earlier(windowStart, due.Last))
	isCatchingUp := func(r Run) bool { return r.Cause == CauseCatchUp && !r.At.Before(windowStart) }
	if t.Definition.Overlap == OverlapReplace {
		isSpared := func(r Run) bool { return r.Cause == CauseBackfill || isCatchingUp(r) }
		t.effects.Cancels = slices.DeleteFunc(t.liveRuns(), isSpared)
	}
	// A catch-up takes in the times that come while it goes on, so that it leaves no holes.
	if due.Count > 1 || t.isInLine(CauseCatchUp) || slices.ContainsFunc(t.liveRuns(), isCatchingUp) {
		due.Cause = CauseCatchUp
		t.join(due)
		return
	}
	due.Cause = CauseDue
	t.applyOverlap(due)
}

// missWaitingBefore skips the times that have waited in a catch-up until they are too old.
func (t *Turn) missWaitingBefore(cutoff time.Time) {
	for i, waiting := range t.Line {
		if waiting.Cause == CauseCatchUp {
			t.Line[i] = t.missBefore(waiting, cutoff)
		}
	}
	t.Line = slices.DeleteFunc(t.Line, func(s Stretch) bool { return s.Count == 0 })
}

// missBefore skips those of some times that are before a cutoff, and returns the others.
func (t *Turn) missBefore(times Stretch, cutoff time.Time) Stretch {
	before := Period{After: times.After, Last: earlier(times.Last, cutoff.Add(-time.Nanosecond))}
	missed := stretchOf(times.Timing, t.rules[times.Timing], before)
	if missed.Count > 0 {
		t.skip(missed, ReasonMissed)
		times.After = missed.Last
		times.Count -= missed.Count
	}
	return times
}

// applyOverlap decides on one time that has just come due. Of such times, at most one waits for a run to end.
func (t *Turn) applyOverlap(due Stretch) {
	overlaps := slices.ContainsFunc(t.liveRuns(), func(r Run) bool { return !r.Cause.isBacklog() })
	switch overlap := t.Definition.Overlap; {
	case overlap == OverlapReplace:
		t.skipWaiting(ReasonReplaced, func(s Stretch) bool { return s.Cause == CauseDue })
		t.join(due)
	case overlap == OverlapAllow && len(t.liveRuns()) < limit.ScheduleRuns:
		t.join(due)
	case t.isInLine(CauseDue), overlap == OverlapSkip && overlaps:
		t.skip(due, ReasonOverlap)
	default:
		t.join(due)
	}
}

func (t *Turn) countWaiting() (count int) {
	for _, waiting := range t.Line {
		count += waiting.Count
	}
	return count
}

func (t *Turn) isInLine(cause Cause) bool {
	return slices.ContainsFunc(t.Line, func(s Stretch) bool { return s.Cause == cause })
}

// join puts times that have come due in the line, ahead of those of backfills.
func (t *Turn) join(times Stretch) {
	place := slices.IndexFunc(t.Line, func(s Stretch) bool { return s.Cause == CauseBackfill })
	if place < 0 {
		place = len(t.Line)
	}
	if place > 0 {
		ahead := &t.Line[place-1]
		if ahead.Cause == times.Cause && ahead.Timing == times.Timing && ahead.Last.Equal(times.After) {
			ahead.Last = times.Last
			ahead.Count += times.Count
			return
		}
	}
	t.Line = slices.Insert(t.Line, place, times)
}

func (t *Turn) skip(times Stretch, reason Reason) {
	t.noteSkip(skipOf(times, t.rules[times.Timing], reason))
}

func (t *Turn) noteSkip(skip Skip) {
	t.Skipped += skip.Count
	t.effects.Skips = append(t.effects.Skips, skip)
	t.Skips = WithSkip(t.Skips, skip, t.rule())
	t.Skips = t.Skips[max(len(t.Skips)-limit.ScheduleSkips, 0):]
}

// skipWaiting takes the times that match out of the line.
func (t *Turn) skipWaiting(reason Reason, matches func(Stretch) bool) {
	for _, waiting := range t.Line {
		if matches(waiting) {
			t.skip(waiting, reason)
		}
	}
	t.Line = slices.DeleteFunc(t.Line, matches)
}

// End starts the times that can start, and returns what the commit must do.
func (t *Turn) End() Effects {
	if !t.HeldUntil.After(t.now) {
		t.HeldUntil = time.Time{}
	}
	if t.HeldUntil.IsZero() && !t.Retired {
		t.startWaiting()
	}
	t.forgetOldRuns()
	t.planWake()
	t.Waiting = t.countWaiting()
	if n := len(t.Runs); n > 0 {
		t.LastRun = new(t.Runs[n-1])
	}
	return t.effects
}

func (t *Turn) startWaiting() {
	live := len(t.liveRuns())
	for len(t.Line) > 0 && live < t.mostLiveFor(t.Line[0].Cause) {
		first := &t.Line[0]
		at := t.rules[first.Timing].Next(first.After)
		t.start(Run{ID: t.name + "-" + at.Format(time.RFC3339), At: at, Cause: first.Cause})
		live++
		// Each skip that the schedule lists may be a gap between two of these periods.
		t.StartedIn = t.StartedIn.with(Period{After: first.After, Last: at}).atMost(limit.ScheduleSkips + 1)
		first.After = at
		first.Count--
		if first.Count == 0 || !at.Before(first.Last) {
			t.Line = t.Line[1:]
		}
	}
}

// mostLiveFor returns how many runs may be live once one of this cause has started.
func (t *Turn) mostLiveFor(cause Cause) int {
	switch {
	case t.Definition.Overlap != OverlapAllow:
		return 1
	case cause.isBacklog():
		return limit.BacklogRuns
	default:
		return limit.ScheduleRuns
	}
}

// planWake asks for a Wake for the next thing to do, unless one is on its way that comes early enough.
func (t *Turn) planWake() {
	if !t.Exists() {
		return
	}
	if !t.IsStopped() {
		t.wakeBy(t.startOf(t.name, t.rule(), t.rule().Next(t.Handled)))
	}
	if !t.HeldUntil.IsZero() {
		t.wakeBy(t.HeldUntil)
	}
}

// longestSpread is well below lateAfter, so that no schedule takes a time for missed because of the spread.
const longestSpread = lateAfter / 2

// Leeway returns how long a worker that has many schedules due may put off the Wake, without any time being missed.
func (t *Turn) Leeway() time.Duration {
	if t.IsStopped() || !t.HeldUntil.IsZero() {
		return 0
	}
	following := t.rule().Next(t.WakeAt)
	return min(following.Sub(t.WakeAt)/2, longestSpread)
}

func (t *Turn) wakeBy(due time.Time) {
	if t.WakeAt.IsZero() || due.Before(t.WakeAt) {
		t.WakeAt = due
		t.effects.NeedsWake = true
	}
}
