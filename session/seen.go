package session

import (
	"maps"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

const (
	window = limit.Window
	// seenSlack is the size up to which a set forgets nothing, however old.
	seenSlack = 256
)

// seenSet holds the IDs of messages that have taken effect. Replies need no
// entry: the history shows whether their step is still open.
type seenSet struct {
	stamps map[string]time.Time
	oldest time.Time
}

func (s *seenSet) has(id string) bool {
	_, ok := s.stamps[id]
	return ok
}

func (s *seenSet) add(entries ...tracking.Seen) {
	for _, e := range entries {
		if s.stamps == nil {
			s.stamps = map[string]time.Time{}
		}
		if s.stamps[e.MessageID] = e.Stamp; len(s.stamps) == 1 || e.Stamp.Before(s.oldest) {
			s.oldest = e.Stamp
		}
	}
}

// forget drops the entries older than the window, and returns the latest stamp
// among them. It waits until an hour's worth has aged, so that it seldom scans.
func (s *seenSet) forget(now time.Time) (floor time.Time) {
	cutoff := now.Add(-window)
	if len(s.stamps) <= seenSlack || s.oldest.After(cutoff.Add(-time.Hour)) {
		return time.Time{}
	}
	s.oldest = cutoff
	maps.DeleteFunc(s.stamps, func(_ string, stamp time.Time) bool {
		if stamp.Before(cutoff) {
			floor = ids.Later(floor, stamp)
		}
		return stamp.Before(cutoff)
	})
	return floor
}

// stamp is the sender's time on a message, or its due time if that is later.
func stamp(m history.Message) time.Time { return ids.Later(m.Event.Time, m.Due) }
