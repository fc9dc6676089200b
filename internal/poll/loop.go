// Package poll paces work that has to ask: reading a queue, waiting for a
// status, and retrying after a storage fault.
package poll

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// maxAlarms bounds the remembered due times. Past it the latest are forgotten,
// and their messages are found by an ordinary poll.
const maxAlarms = 1024

// Loop polls one queue: at once while it yields messages, ever more slowly while
// it does not, and as soon as this process knows of a message.
type Loop struct {
	longest time.Duration
	nudge   chan struct{} // says that alarms has a new first entry

	mu     sync.Mutex
	epoch  time.Time
	alarms []time.Time // ascending
}

// NewLoop returns a loop that waits at most longest between polls. Idle loops
// with the same epoch poll together, so that their process seldom wakes.
func NewLoop(longest time.Duration, epoch time.Time) *Loop {
	return &Loop{longest: longest, epoch: epoch, nudge: make(chan struct{}, 1)}
}

// WakeIn asks for a poll after d.
func (l *Loop) WakeIn(d time.Duration) {
	at := time.Now().Add(d)
	l.mu.Lock()
	i, known := slices.BinarySearchFunc(l.alarms, at, time.Time.Compare)
	if i < maxAlarms && !known {
		l.alarms = slices.Insert(l.alarms[:min(len(l.alarms), maxAlarms-1)], i, at)
	}
	l.mu.Unlock()
	if i == 0 {
		select {
		case l.nudge <- struct{}{}:
		default:
		}
	}
}

// Shift moves the idle polls to a random beat, so that they are not always just ahead of another process's.
func (l *Loop) Shift() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epoch = l.epoch.Add(-rand.N(l.longest))
}

// Run calls poll until ctx ends. Poll reports whether it found anything.
func (l *Loop) Run(ctx context.Context, poll func() (found bool, err error)) {
	idle, failing := Backoff(l.longest/100, l.longest), Retries()
	for ctx.Err() == nil {
		if l.ring() {
			idle.Reset()
		}
		found, err := poll()
		if err != nil {
			_ = Sleep(ctx, failing.NextBackOff())
			continue
		}
		failing.Reset()
		if found {
			idle.Reset()
			continue
		}
		now, pause := time.Now(), idle.NextBackOff()
		if pause > l.longest*3/4 {
			l.mu.Lock()
			pause = l.longest - now.Sub(l.epoch)%l.longest
			l.mu.Unlock()
		}
		l.wait(ctx, now.Add(pause))
	}
}

// ring removes the alarms that are due, and reports whether there were any.
func (l *Loop) ring() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, n := time.Now(), 0
	for n < len(l.alarms) && !l.alarms[n].After(now) {
		n++
	}
	l.alarms = slices.Delete(l.alarms, 0, n)
	return n > 0
}

func (l *Loop) wait(ctx context.Context, until time.Time) {
	for {
		l.mu.Lock()
		if len(l.alarms) > 0 && l.alarms[0].Before(until) {
			until = l.alarms[0]
		}
		l.mu.Unlock()
		select {
		case <-l.nudge:
		case <-time.After(time.Until(until)):
			return
		case <-ctx.Done():
			return
		}
	}
}

// Backoff returns delays that double from first to about longest.
func Backoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.1}
}

// Retries returns the delays between tries at a store that is failing.
func Retries() *backoff.ExponentialBackOff { return Backoff(20*time.Millisecond, 3*time.Second) }

// Retry calls try until it succeeds or ctx ends, with the delays of [Retries]. It passes each error to failed.
func Retry(ctx context.Context, try func() error, failed func(error)) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(Retries()),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { failed(err) }))
	return err
}

// Doubled returns first, doubled n times, but at most longest. It is the
// back-off of a message, whose count of tries is all the state that it has.
func Doubled(first time.Duration, n int, longest time.Duration) time.Duration {
	return min(first<<min(max(n, 0), 20), longest)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
