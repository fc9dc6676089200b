package workitem

import (
	"context"
	"time"
)

// limitWait is how long an activity waits at its limit before it is left for other workers.
const limitWait = 5 * time.Second

// activityLimit bounds the activities of one name on one worker. The zero activityLimit lets all through.
// Where the store sorts, the worker seldom receives more than the limit allows, and so few activities wait here.
type activityLimit struct {
	// running has an entry for each activity that runs, and present for each that runs or waits.
	running, present chan struct{}
}

// newActivityLimits lets the activities that wait take up at most half of the worker's other slots, so that a backlog
// of one name leaves room for the other names.
func newActivityLimits(byName map[string]int, slots int) map[string]activityLimit {
	limits := map[string]activityLimit{}
	for name, running := range byName {
		running = min(running, slots)
		waiting := (slots - running) / (2 * len(byName))
		limits[name] = activityLimit{
			running: make(chan struct{}, running),
			present: make(chan struct{}, running+waiting),
		}
	}
	return limits
}

func (l activityLimit) slots() int { return cap(l.running) }

// enter reports whether an activity may run, and whether it has had to wait. After it has run, the caller calls leave.
func (l activityLimit) enter(ctx context.Context) (entered, waited bool) {
	if l.running == nil {
		return true, false
	}
	if !tryAdd(l.present) {
		return false, false
	}
	if tryAdd(l.running) {
		return true, false
	}
	select {
	case l.running <- struct{}{}:
		return true, true
	case <-time.After(limitWait):
	case <-ctx.Done():
	}
	<-l.present
	return false, true
}

func (l activityLimit) leave() {
	if l.running != nil {
		<-l.running
		<-l.present
	}
}

func tryAdd(entries chan<- struct{}) bool {
	select {
	case entries <- struct{}{}:
		return true
	default:
		return false
	}
}
