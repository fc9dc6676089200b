package schedule

import (
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
)

// State is all that a hub stores of a schedule, but for its input. That of a deleted schedule has no definition, and
// still knows what has been started.
//
//json:label stored/schedule-state
type State struct {
	Summary
	// Digest is that of the definition with its input.
	Digest string `json:"digest,omitzero"`
	// Revision is that of the last [Declaration] that the state has followed.
	Revision int64 `json:"revision,omitzero"`
	// RetiredAt is when the schedule was last retired.
	RetiredAt time.Time `json:"retiredAt,omitzero"`
	// Line holds the times that wait to start, in their order. Those of backfills come last.
	Line []Stretch `json:"line,omitzero"`
	// Runs holds the live runs and the latest finished ones, and Skips the latest skips. Both have the oldest first.
	Runs  []Run  `json:"runs,omitzero"`
	Skips []Skip `json:"skips,omitzero"`
	// StartedIn holds the periods in which every time has been started.
	StartedIn periods `json:"startedIn,omitzero"`
	// WakeAt is when the Wake is due that the schedule counts on, or zero. Any other Wake has no effect.
	WakeAt time.Time `json:"wakeAt,omitzero"`
	// HeldUntil is when the line moves again, after a client has asked for quiet. See [Turn.Hold].
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// Checked is a worker's answer to the latest client that has asked it about an input.
	Checked *InputCheck `json:"checked,omitzero"`
}

// Summary is the part of a state that a listing needs. Its JSON form is also the custom status of the record.
//
//json:label stored/schedule-summary
type Summary struct {
	Definition Definition `json:"definition,omitzero"`
	// Declared says that the definition is from code, and Retired that no live worker's code has it any more.
	Declared bool `json:"declared,omitzero"`
	Retired  bool `json:"retired,omitzero"`
	Paused   bool `json:"paused,omitzero"`
	// Handled is the time up to which every due time has been started, skipped or put in the line. It never falls.
	Handled time.Time `json:"handled,omitzero"`
	// These count times since the schedule was made.
	Started int `json:"started,omitzero"`
	Skipped int `json:"skipped,omitzero"`
	// Waiting counts the times in the line.
	Waiting int  `json:"waiting,omitzero"`
	LastRun *Run `json:"lastRun,omitzero"`
}

// Exists reports whether the schedule has been made, and not deleted.
func (s *Summary) Exists() bool { return s.Definition.Timing != Timing{} }

// IsStopped reports whether the schedule starts none of the times that come due.
func (s *Summary) IsStopped() bool { return s.Paused || s.Retired }

// Cause says why a run was started.
type Cause string

// The causes.
const (
	CauseDue      Cause = "due"
	CauseCatchUp  Cause = "catch-up"
	CauseBackfill Cause = "backfill"
	CauseTrigger  Cause = "trigger"
	// CauseRevived is that of a run which a rewind or a restart has made live, after the schedule had forgotten it.
	CauseRevived Cause = "revived"
)

// isBacklog reports whether runs of this cause make up for the past. A due time waits for such runs, and is never
// skipped because of them.
func (c Cause) isBacklog() bool { return c == CauseCatchUp || c == CauseBackfill }

// Stretch is all the times that a timing has in a period. The last of them is at the period's end.
//
//json:label stored/schedule-stretch
type Stretch struct {
	// Timing is the one that the schedule had when the times joined its line.
	Timing Timing `json:"timing"`
	Period
	Count int   `json:"count"`
	Cause Cause `json:"cause"`
}

// Run is an instance that a schedule has started.
//
//json:label stored/schedule-run
type Run struct {
	ID          string    `json:"id"`
	Incarnation string    `json:"incarnation"`
	At          time.Time `json:"at"`
	Cause       Cause     `json:"cause"`
	// Status is empty for a run that is lost. Reported is when the run's own status had that value.
	Status   history.Status `json:"status,omitzero"`
	Reported time.Time      `json:"reported,omitzero"`
	// Sent is when the schedule sent the run's start.
	Sent time.Time `json:"sent,omitzero"`
	// Key stands for the key that a client gave its trigger, if any.
	Key string `json:"key,omitzero"`
}

// Reason says why a time was skipped.
type Reason string

// The reasons.
const (
	ReasonOverlap  Reason = "overlap"
	ReasonReplaced Reason = "replaced"
	ReasonMissed   Reason = "missed"
	ReasonPaused   Reason = "paused"
	ReasonRetired  Reason = "retired"
	ReasonIDTaken  Reason = "id-taken"
	ReasonDeleted  Reason = "deleted"
)

// Skip is a series of times that were skipped for one reason, with no other time between them.
//
//json:label stored/schedule-skip
type Skip struct {
	First  time.Time `json:"first"`
	Last   time.Time `json:"last"`
	Count  int       `json:"count"`
	Reason Reason    `json:"reason"`
}

// InputCheck is a worker's answer to whether its code can read an input.
//
//json:label stored/input-check
type InputCheck struct {
	// ID is that of the client's message.
	ID string `json:"id"`
	// Lacking says that the worker has no such orchestration. Otherwise Problem is empty if the input fits.
	Lacking bool   `json:"lacking,omitzero"`
	Problem string `json:"problem,omitzero"`
}

// HasStarted reports whether every time of a skip has been started since, by a backfill.
func (s *State) HasStarted(skip Skip) bool {
	return skip.Reason != ReasonIDTaken && len(s.StartedIn.gapsIn(between(skip.First, skip.Last))) == 0
}

// startOf returns when the run of a time is to start. The jitter keeps it before the next time.
func (s *Summary) startOf(name string, rule Rule, at time.Time) time.Time {
	if s.Definition.Jitter == 0 {
		return at
	}
	spread := min(s.Definition.Jitter, rule.Next(at).Sub(at))
	delay := time.Duration(ids.Fraction(name, at.Format(time.RFC3339)) * float64(spread))
	return at.Add(delay.Truncate(time.Millisecond))
}

// due returns the times that have not been handled, and whose runs are to start by now.
func (s *Summary) due(name string, rule Rule, now time.Time) Stretch {
	due := stretchOf(s.Definition.Timing, rule, Period{After: s.Handled, Last: now})
	if due.Count > 0 && s.startOf(name, rule, due.Last).After(now) {
		return stretchOf(due.Timing, rule, Period{After: s.Handled, Last: due.Last.Add(-time.Second)})
	}
	return due
}

func stretchOf(timing Timing, rule Rule, p Period) Stretch {
	count, last := rule.Count(p)
	return Stretch{Timing: timing, Period: Period{After: p.After, Last: last}, Count: count}
}

// Outlook is what a schedule has yet to do.
type Outlook struct {
	// Next holds the next times. It is empty while the schedule is stopped.
	Next []time.Time
	// Overdue is the earliest time that is due and that no worker has handled, or zero.
	Overdue time.Time
	// Passed holds the times that have come since the schedule was stopped, and that its state has yet to count.
	Passed Skip
}

// Outlook returns what the schedule has yet to do, with at most count of its next times.
func (s *Summary) Outlook(name string, rule Rule, now time.Time, count int) (o Outlook) {
	due := s.due(name, rule, now)
	last := s.Handled
	if due.Count > 0 {
		last = due.Last
	}
	if s.IsStopped() {
		return Outlook{Passed: skipOf(due, rule, s.reasonWhileStopped())}
	}
	if due.Count > 0 {
		o.Overdue = rule.Next(s.Handled)
	}
	for range count {
		last = rule.Next(last)
		o.Next = append(o.Next, last)
	}
	return o
}

func (s *Summary) reasonWhileStopped() Reason {
	if s.Paused {
		return ReasonPaused
	}
	return ReasonRetired
}

func skipOf(times Stretch, rule Rule, reason Reason) Skip {
	return Skip{First: rule.Next(times.After), Last: times.Last, Count: times.Count, Reason: reason}
}

// WithSkip returns the skips together with one more, which is joined to the last if it follows that.
func WithSkip(skips []Skip, added Skip, rule Rule) []Skip {
	if added.Count == 0 {
		return skips
	}
	if n := len(skips); n > 0 {
		last := &skips[n-1]
		if last.Reason == added.Reason && rule.Next(last.Last).Equal(added.First) {
			last.Last = added.Last
			last.Count += added.Count
			return skips
		}
	}
	return append(skips, added)
}
