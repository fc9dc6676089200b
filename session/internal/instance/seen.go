package instance

import (
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// alwaysRemembered is the size up to which a seen set forgets nothing, however old.
const alwaysRemembered = 256

// seenSet holds the IDs of the messages that have taken effect, each with its stamp. Replies need no entry, since the
// history shows whether their step is still open.
type seenSet struct {
	stamps map[string]time.Time
	oldest time.Time
}

func (s *seenSet) has(messageID string) bool {
	_, found := s.stamps[messageID]
	return found
}

func (s *seenSet) add(entries ...tracking.Seen) {
	for _, e := range entries {
		lazy.Put(&s.stamps, e.MessageID, e.Stamp)
		if len(s.stamps) == 1 || e.Stamp.Before(s.oldest) {
			s.oldest = e.Stamp
		}
	}
}

// forget drops the entries that are older than [limit.DuplicateWindow], and returns the latest stamp among them.
// It waits until an hour's worth has aged, so that it seldom scans the set.
func (s *seenSet) forget(now time.Time) (floor time.Time) {
	cutoff := now.Add(-limit.DuplicateWindow)
	if len(s.stamps) <= alwaysRemembered || s.oldest.After(cutoff.Add(-time.Hour)) {
		return time.Time{}
	}
	s.oldest = cutoff
	for id, stamp := range s.stamps {
		if stamp.Before(cutoff) {
			floor = ids.Later(floor, stamp)
			delete(s.stamps, id)
		}
	}
	return floor
}

// stampOf returns the sender's time on a message, or its due time if that is later.
func stampOf(m history.Message) time.Time { return ids.Later(m.Event.Time, m.Due) }

// remember notes that a message has taken effect, if a copy of it may come.
func (c *Checkpoint) remember(m history.Message) {
	if !c.mayRepeat(m) {
		return
	}
	c.newSeen = append(c.newSeen, tracking.Seen{MessageID: m.ID, Stamp: stampOf(m)})
	if m.To.Incarnation == "" || m.Event.Kind == history.ExecutionStarted {
		c.state.Unaddressed = ids.Later(c.Now, stampOf(m))
	}
}
