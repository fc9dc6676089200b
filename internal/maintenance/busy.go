package maintenance

import (
	"maps"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// BusyActivities tells an activity that waits for a busy worker from one that no worker serves. A worker with room
// takes what it can run, and so need say nothing. A worker without room notes here what it would take.
//
// The keys are a queue's name, a slash, and an activity's name. The name is empty for a worker that takes any activity.
// Each value is when the note runs out.
type BusyActivities map[string]time.Time

func busyKey(q storage.Queue, activity string) string { return q.Name + "/" + activity }

// Note says that a busy worker serves an activity in a queue until a time.
func (b *BusyActivities) Note(q storage.Queue, activity string, until time.Time) {
	key := busyKey(q, activity)
	if *b == nil {
		*b = BusyActivities{}
	}
	(*b)[key] = ids.Later((*b)[key], until)
}

// Forget removes the notes that have run out.
func (b *BusyActivities) Forget(now time.Time) {
	maps.DeleteFunc(*b, func(_ string, until time.Time) bool { return !until.After(now) })
}

// Has reports whether a busy worker serves an activity in a queue.
func (b *BusyActivities) Has(q storage.Queue, activity string, now time.Time) bool {
	return (*b)[busyKey(q, activity)].After(now) || (*b)[busyKey(q, "")].After(now)
}

// In returns the names of the activities that busy workers serve in a queue.
func (b *BusyActivities) In(q storage.Queue, now time.Time) (activities []string) {
	for key, until := range *b {
		if activity, inQueue := strings.CutPrefix(key, busyKey(q, "")); inQueue && until.After(now) {
			activities = append(activities, activity)
		}
	}
	return activities
}
