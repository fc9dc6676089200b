package taskhub

import (
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
)

// maxUsualTimes bounds the orchestrations whose times are kept.
const maxUsualTimes = 1024

// usualTimes learns, for each orchestration, the time within which about five of six quick runs end. Where each read is
// billed, a caller that has just started a run first reads it after that time, and so most often reads it once.
type usualTimes struct {
	mu     sync.Mutex
	byName map[string]time.Duration
}

// of returns zero for an orchestration that is not known yet.
func (u *usualTimes) of(name string) time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byName[name]
}

// note takes in a run whose end was seen at one of its reads, so long after its start.
func (u *usualTimes) note(name string, reads int, took time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.byName) >= maxUsualTimes {
		clear(u.byName)
	}
	lazy.Put(&u.byName, name, nextUsualTime(u.byName[name], reads, took))
}

// nextUsualTime moves down a little after a run that took one read, and up five times as far after any other, but
// not past that run's time.
func nextUsualTime(usual time.Duration, reads int, took time.Duration) time.Duration {
	switch {
	case usual == 0:
		return took
	case reads == 1:
		return usual - usual/50
	default:
		return min(usual+usual/10, max(usual, took))
	}
}
