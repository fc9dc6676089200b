// Package poll paces the requests that a process repeats: reading a queue, waiting for a status, and retrying after a
// storage fault. A [Loop] says when to read a queue, and a [Budget] how much. Both keep their state in memory only.
package poll

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// maxAlarms bounds the remembered due times. Past it the latest are forgotten,
// and their messages are found by an ordinary poll.
const maxAlarms = 1024

// Loop polls one queue: at once while it yields messages, ever more slowly while
// it does not, and as soon as this process knows of a message.
type Loop struct {
	longest time.Duration
	// newFirstAlarm tells a waiting loop that alarms has a new first entry.
	newFirstAlarm Signal
	// nudged asks for a single poll.
	nudged Signal

	mu sync.Mutex
	// epoch sets the beat of an idle loop, which polls at epoch plus each multiple of longest.
	epoch time.Time
	// alarms lists, in order, the times at which this process knows of a message.
	alarms []time.Time
}

// NewLoop returns a loop that waits at most longest between polls. Idle loops
// with the same epoch poll together, so that their process seldom wakes.
func NewLoop(longest time.Duration, epoch time.Time) *Loop {
	return &Loop{longest: longest, epoch: epoch, newFirstAlarm: NewSignal(), nudged: NewSignal()}
}

// WakeIn asks for a poll after d.
func (l *Loop) WakeIn(d time.Duration) {
	at := time.Now().Add(d)
	l.mu.Lock()
	i, known := slices.BinarySearchFunc(l.alarms, at, time.Time.Compare)
	if i < maxAlarms && !known {
		kept := min(len(l.alarms), maxAlarms-1)
		l.alarms = slices.Insert(l.alarms[:kept], i, at)
	}
	l.mu.Unlock()
	if i == 0 {
		l.newFirstAlarm.Give()
	}
}

// WakeSoon asks for a poll after the loop's shortest pause.
func (l *Loop) WakeSoon() { l.WakeIn(l.shortest()) }

func (l *Loop) shortest() time.Duration { return l.longest / 100 }

// Nudge asks for one poll now. Unlike after [Loop.WakeIn], the polls that follow come no sooner for it.
func (l *Loop) Nudge() {
	l.nudged.Give()
}

// Shift moves the idle polls to a random beat, so that they are not always just ahead of another process's.
func (l *Loop) Shift() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epoch = l.epoch.Add(-rand.N(l.longest))
}

// Run calls poll until ctx ends. Poll reports whether it found anything.
func (l *Loop) Run(ctx context.Context, poll func() (found bool, err error)) {
	idle := Backoff(l.shortest(), l.longest)
	failing := Retries()
	for ctx.Err() == nil {
		wasDue := l.removeDueAlarms()
		if wasDue {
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
		l.wait(ctx, l.nextIdlePoll(idle.NextBackOff()))
	}
}

// nextIdlePoll returns the time after a pause. Once the pause is near the longest, it returns the next beat instead.
func (l *Loop) nextIdlePoll(pause time.Duration) time.Time {
	now := time.Now()
	if pause <= l.longest*3/4 {
		return now.Add(pause)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	sinceLastBeat := now.Sub(l.epoch) % l.longest
	return now.Add(l.longest - sinceLastBeat)
}

// removeDueAlarms removes the alarms that are due, and reports whether there were any.
func (l *Loop) removeDueAlarms() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	n := 0
	for n < len(l.alarms) && !l.alarms[n].After(now) {
		n++
	}
	l.alarms = slices.Delete(l.alarms, 0, n)
	return n > 0
}

// wait sleeps until the given time or the first alarm, whichever is earlier.
func (l *Loop) wait(ctx context.Context, until time.Time) {
	for {
		l.mu.Lock()
		if len(l.alarms) > 0 && l.alarms[0].Before(until) {
			until = l.alarms[0]
		}
		l.mu.Unlock()
		select {
		case <-l.newFirstAlarm:
		case <-l.nudged:
			return
		case <-time.After(time.Until(until)):
			return
		case <-ctx.Done():
			return
		}
	}
}
