package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file words the parts of a schedule for a person.

// When says which times are due, as in "30 2 * * * in Europe/Berlin".
func (d ScheduleDefinition) When() string {
	switch {
	case d.Cron != "":
		return d.Cron + " in " + cmp.Or(d.Zone, "UTC")
	case d.Every != 0:
		return "every " + words.Age(durationOf(d.Every))
	default:
		return ""
	}
}

// OnOverlap says what becomes of a time that comes while a run is live.
func (d ScheduleDefinition) OnOverlap() string {
	return map[task.Overlap]string{
		task.OverlapSkip:    "skip the due time",
		task.OverlapQueue:   "start once the live run has ended, and skip further due times",
		task.OverlapAllow:   "start another run",
		task.OverlapReplace: "cancel the live run, and then start",
	}[d.Overlap]
}

// AfterDowntime says which of the missed times are started.
func (d ScheduleDefinition) AfterDowntime() string {
	switch d.CatchUp {
	case 0:
		return "start the latest missed time"
	case noCatchUp:
		return "start no missed time"
	default:
		return "start the missed times of the last " + words.Age(durationOf(d.CatchUp)) + ", and at least the latest"
	}
}

// overdueAfter leaves a worker time to poll.
const overdueAfter = time.Minute

// State is one word: Active, Blocked, Overdue, Paused, Retired or Stalled.
func (s Schedule) State() string {
	switch {
	case s.Stalled != "":
		return "Stalled"
	case s.Retired:
		return "Retired"
	case s.Paused:
		return "Paused"
	case s.blockingRun() != "":
		return "Blocked"
	case !s.Overdue.IsZero() && time.Since(s.Overdue) > overdueAfter+durationOf(s.Jitter):
		return "Overdue"
	default:
		return "Active"
	}
}

// blockingRun returns the ID of a stalled run that keeps the later ones from starting, or "".
func (s Schedule) blockingRun() string {
	for _, run := range s.Runs {
		if run.Stalled != "" && s.Overlap != task.OverlapAllow {
			return run.ID
		}
	}
	return ""
}

// Why explains the state, unless that needs no words.
func (s Schedule) Why() string {
	switch s.State() {
	case "Stalled":
		return s.Stalled
	case "Retired":
		return "no live worker declares it any more, so it starts nothing; delete it, or deploy code that has it"
	case "Blocked":
		return "its run " + s.blockingRun() + " is stalled, and holds up the others; put that right, or terminate it"
	case "Overdue":
		return "it has been due since " + words.FormatLocalTime(s.Overdue) + ", and no worker has got to it"
	default:
		return ""
	}
}

// Outcome is the run's status.
func (r ScheduleRun) Outcome() string {
	if r.Stalled != "" {
		return "Stalled"
	}
	return cmp.Or(string(r.Status), "Lost")
}

// When says which times were skipped.
func (s ScheduleSkip) When() string {
	if s.Count == 1 {
		return words.FormatLocalTime(s.First)
	}
	return fmt.Sprintf("%d times, %s to %s", s.Count, words.FormatLocalTime(s.First), words.FormatLocalTime(s.Last))
}

var skipReasons = map[taskhub.SkipReason]string{
	taskhub.SkippedForOverlap: "an earlier run had not ended",
	taskhub.SkippedAsReplaced: "a later time came before it could start",
	taskhub.SkippedAsMissed:   "no worker got to it in time",
	taskhub.SkippedAsPaused:   "the schedule was paused",
	taskhub.SkippedAsRetired:  "the schedule had left the code",
	taskhub.SkippedForTakenID: "an instance had its ID already",
}

// Why gives the reason of the skip.
func (s ScheduleSkip) Why() string {
	why := cmp.Or(skipReasons[s.Reason], string(s.Reason))
	if s.Backfilled {
		why += " (backfilled since)"
	}
	return why
}
