package session

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
)

// Many schedules are due at the same moment, such as midnight. Their runs would take all of a worker until the last had
// begun. So a worker takes the first at once, and puts the Wakes of the others back in their queue to come one by one.

const (
	// spreadInterval is the time between two Wakes that are spread.
	spreadInterval = time.Second / 400
	// leastSpread is the shortest delay that is worth a write. It lets the first hundred through.
	leastSpread = 100 * spreadInterval
)

// spreader gives out the moments at which schedules are woken.
type spreader struct {
	mu sync.Mutex
	// nextFree is the earliest moment that has not been given out.
	nextFree time.Time
}

// delay returns how long to put off a Wake, which is less than its leeway.
func (s *spreader) delay(now time.Time, leeway time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextFree = ids.Later(s.nextFree, now)
	delay := s.nextFree.Sub(now)
	if delay >= leeway {
		return rand.N(leeway) // There are too many for the interval, and an even spread is the best that is left.
	}
	s.nextFree = s.nextFree.Add(spreadInterval)
	return delay
}

// putOffForSpread puts a batch back if it is only the Wake of a schedule that should wait, and reports whether it did.
func (m *Manager) putOffForSpread(ctx context.Context, batch []*queue.Delivery) bool {
	wake := batch[0]
	mayWait := wake.Event.Kind == history.Wake && wake.Event.Grace > 0 && wake.Tries == 0
	if len(batch) > 1 || !mayWait || wake.Due.After(m.store.Hub.Now()) {
		return false
	}
	delay := m.spreader.delay(time.Now(), wake.Event.Grace)
	if delay < leastSpread {
		return false
	}
	m.store.Queues.RetryLater(ctx, func(*queue.Delivery) time.Duration { return delay }, wake)
	return true
}
