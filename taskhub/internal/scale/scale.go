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

// Look is one look at a hub.
type Look struct {
	WorkItems Queue
	Control   []Queue
	// Jobs says that a maintenance job is running or asked for.
	Jobs bool
}

const (
	// Looks is the number that advice rests on.
	Looks = 5
	// A message is late after high, and early up to low.
	high, low = time.Second, 200 * time.Millisecond
	// fullBatch is the backlog from which a partition is worth a worker. Azure counts no further.
	fullBatch = 32
)

// Wanted returns the workers that it takes to run all the activities at once, to give
// each partition that is behind its own, and to have one if there is anything to do.
func (l Look) Wanted(activitiesPerWorker int) int {
	behind, some := 0, l.Jobs
	for _, q := range l.Control {
		some = some || !q.idle()
		if q.Backlog >= fullBatch && q.Oldest >= high {
			behind++
		}
	}
	wanted := max(behind, (l.WorkItems.Backlog+l.WorkItems.InProgress+activitiesPerWorker-1)/activitiesPerWorker)
	if some {
		return max(wanted, 1)
	}
	return wanted
}

// Share returns the part of the work items that is for some activities. Of the items
// that were seen, so many are. A full sample stands for the rest; otherwise the
// rest is hidden, and may all be theirs.
func (q Queue) Share(theirs, seen int, full bool) Queue {
	total := q.Backlog + q.InProgress
	part := theirs + max(total-seen, 0)
	if full {
		part = max(total*theirs/seen, 1)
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
	latest, limit := t[len(t)-1], min(high, poll)
	if t[len(t)-2].Backlog == 0 {
		limit = poll
	}
	return latest.Backlog > 0 && latest.Oldest >= limit
}

func (t trend) early() bool {
	return !slices.ContainsFunc(t, func(q Queue) bool { return q.Oldest > low })
}

// Advise returns +1, -1 or 0 for the number of workers, and why. It takes [Looks] looks, the latest last.
func Advise(looks []Look, workers, wanted int, poll time.Duration) (change int, reason string) {
	latest := looks[len(looks)-1]
	var items trend
	for _, l := range looks {
		items = append(items, l.WorkItems)
	}
	busy, late, early := 0, 0, items.early()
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
		early = early && t[len(t)-2:].early()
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
	case early && workers > max(wanted, latest.WorkItems.InProgress, 1):
		return -1, "nothing is waiting, and there are more workers than running activities"
	case late > 0:
		return 0, "messages are late, but in no more partitions than there are workers"
	default:
		return 0, "the workers are keeping up"
	}
}
