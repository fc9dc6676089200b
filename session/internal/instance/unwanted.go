package instance

import (
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
)

// searchRatio is how many wanted messages a search of a queue may look at for each unwanted one. It keeps the cost
// linear for an instance that cancels many steps one by one.
const searchRatio = 100

// unwantedMessages counts the messages that an instance has left in the queues and no longer wants, since the last
// search for them.
type unwantedMessages struct {
	timers, activities int
	// queues holds the names of the queues of those activities.
	queues map[string]bool
}

func (u *unwantedMessages) add(s step) {
	switch s.kind {
	case history.TimerCreated:
		u.timers++
	case history.TaskScheduled:
		u.activities++
		lazy.Put(&u.queues, s.queue, true)
	}
}

func (c *Checkpoint) isWorthSearching(unwanted int) bool {
	wanted := c.openSteps - len(c.offTimers)
	return unwanted > 0 && (c.endedExecution != "" || unwanted*searchRatio >= wanted)
}

// TakeUnwantedTimers is called after the commit. It returns a test for the timers to take out of their queue, or nil if
// they are too few to search for yet.
func (c *Checkpoint) TakeUnwantedTimers() (isUnwanted func(history.Message) bool) {
	if !c.isWorthSearching(c.unwanted.timers) {
		return nil
	}
	c.unwanted.timers = 0
	return func(m history.Message) bool {
		if m.Event.Kind == history.TimeLimitReached {
			// The instance may have been rewound or replaced since the commit, and have a new time limit.
			isOurs := m.To.Incarnation == c.instance.Incarnation && m.Due.Equal(c.TimeLimitDueAt())
			return isOurs && !c.IsLive()
		}
		if c.endedExecution != "" {
			return m.To.ExecutionID == c.endedExecution
		}
		return m.To.ExecutionID == c.instance.ExecutionID && c.offTimers[m.Event.Step]
	}
}

// TakeUnwantedActivities is like [Checkpoint.TakeUnwantedTimers], for the activities that are called off. It returns
// the names of the queues to search, and so none if the activities are too few.
func (c *Checkpoint) TakeUnwantedActivities() (queues []string, isUnwanted func(history.Message) bool) {
	if !c.isWorthSearching(c.unwanted.activities) {
		return nil, nil
	}
	queues = slices.Sorted(maps.Keys(c.unwanted.queues))
	c.unwanted.activities = 0
	c.unwanted.queues = nil
	caller := c.Caller()
	return queues, func(m history.Message) bool {
		// The instance may have been rewound or replaced since the commit, and have new activities.
		isOurs := m.To.ExecutionID == c.instance.ExecutionID || m.To.ExecutionID == c.endedExecution
		return isOurs && caller.CallsOff(CallOf(m.To, m.Event))
	}
}
