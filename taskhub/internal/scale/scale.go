// Package scale decides how many workers a hub needs, from looks at its queues.
// The order of its advice is that of the Durable Task Framework.
package scale

import (
	"fmt"
	"slices"
	"time"
)

// Queue is one look at a queue.
type Queue struct {
	// Backlog counts the messages that are due and not taken, and InProgress those that are taken.
	Backlog, InProgress int
	Oldest              time.Duration
}

func (q Queue) idle() bool { return q.Backlog+q.InProgress == 0 }

// Plus returns the two queues taken as one.
func (q Queue) Plus(other Queue) Queue {
	return Queue{q.Backlog + other.Backlog, q.InProgress + other.InProgress, max(q.Oldest, other.Oldest)}
}

// Look is one look at a hub.
type Look struct {
	WorkItems Queue
	Control   []Queue
	// Jobs says that a maintenance job is running or asked for.
	Jobs bool
}

const (
	// Looks is the number of looks that advice rests on.
	Looks = 5
	// A message that has waited for lateAfter is late, and one that has waited for at most promptWithin is prompt.
	lateAfter    = time.Second
	promptWithin = 200 * time.Millisecond
	// fullBatch is the backlog from which a partition is worth a worker. Azure counts no further.
	fullBatch = 32
)

// Wanted returns the workers that it takes to run all the activities at once, to give
// each partition that is behind its own, and to have one if there is anything to do.
func (l Look) Wanted(activitiesPerWorker int) int {
	behind := 0
	hasWork := l.Jobs
	for _, q := range l.Control {
		hasWork = hasWork || !q.idle()
		if q.Backlog >= fullBatch && q.Oldest >= lateAfter {
			behind++
		}
	}
	activities := l.WorkItems.Backlog + l.WorkItems.InProgress
	wanted := max(behind, (activities+activitiesPerWorker-1)/activitiesPerWorker)
	if hasWork {
		return max(wanted, 1)
	}
	return wanted
}

// Share returns the part of the work items that is for some activities. A sample has seen some items, of
// which some were matches. A full sample stands for the rest. Otherwise the rest is hidden, and may all match.
func (q Queue) Share(matches, seen int, full bool) Queue {
	total := q.Backlog + q.InProgress
	part := matches + max(total-seen, 0)
	if full {
		part = max(total*matches/seen, 1)
	}
	if part == 0 || total == 0 {
		return Queue{}
	}
	q.InProgress = min(q.InProgress*part/total, part)
	q.Backlog = part - q.InProgress
	return q
}

// trend is the looks at one queue, the latest last.
type trend []Queue

func (t trend) idle() bool { return !slices.ContainsFunc(t, func(q Queue) bool { return !q.idle() }) }

// late allows for the poll with which an idle worker notices a first message.
func (t trend) late(poll time.Duration) bool {
	latest := t[len(t)-1]
	limit := min(lateAfter, poll)
	if t[len(t)-2].Backlog == 0 {
		limit = poll
	}
	return latest.Backlog > 0 && latest.Oldest >= limit
}

func (t trend) prompt() bool {
	return !slices.ContainsFunc(t, func(q Queue) bool { return q.Oldest > promptWithin })
}

// Advise returns +1, -1 or 0 for the number of workers, and why. It takes [Looks] looks, the latest last.
func Advise(looks []Look, workers, wanted int, poll time.Duration) (change int, reason string) {
	latest := looks[len(looks)-1]
	var items trend
	for _, l := range looks {
		items = append(items, l.WorkItems)
	}
	busy, late := 0, 0 // These count partitions.
	prompt := items.prompt()
	for p := range latest.Control {
		var t trend
		for _, l := range looks {
			t = append(t, l.Control[p])
		}
		if !t.idle() {
			busy++
		}
		if t.late(poll) {
			late++
		}
		prompt = prompt && t[len(t)-2:].prompt()
	}
	idle := items.idle() && busy == 0 && !latest.Jobs
	switch {
	case workers == 0 && idle:
		return 0, "there is nothing to do, and no worker"
	case workers == 0:
		return +1, "there is work to do, and no worker"
	case idle:
		return -1, "every queue is idle"
	case items.late(poll):
		return +1, fmt.Sprintf("an activity has waited for %v", latest.WorkItems.Oldest.Round(100*time.Millisecond))
	case items.idle() && workers > len(latest.Control):
		return -1, "there are no activities, and more workers than partitions"
	case workers < late:
		return +1, fmt.Sprintf("messages are late in %d partitions, which is more than there are workers", late)
	case items.idle() && workers > max(busy, 1):
		return -1, "there are no activities, and more workers than busy partitions"
	case prompt && workers > max(wanted, latest.WorkItems.InProgress, 1):
		return -1, "nothing is waiting, and there are more workers than running activities"
	case late > 0:
		return 0, "messages are late, but in no more partitions than there are workers"
	default:
		return 0, "the workers are keeping up"
	}
}
