package instance

import "github.com/taskhub-go/durable/history"

// searchRatio is how many wanted messages a search of a queue may look at for each unwanted one. It keeps the cost
// linear for an instance that cancels many steps one by one.
const searchRatio = 100

// unwantedMessages counts the messages that an instance has left in the queues and no longer wants, since the last
// search for them.
type unwantedMessages struct {
	timers, activities int
}

func (u *unwantedMessages) add(step history.Kind) {
	switch step {
	case history.TimerCreated:
		u.timers++
	case history.TaskScheduled:
		u.activities++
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
		if c.endedExecution != "" {
			return m.To.ExecutionID == c.endedExecution
		}
		return m.To.ExecutionID == c.instance.ExecutionID && c.offTimers[m.Event.Step]
	}
}

// TakeUnwantedActivities is like [Checkpoint.TakeUnwantedTimers], for the activities that are called off.
func (c *Checkpoint) TakeUnwantedActivities() (isUnwanted func(history.Message) bool) {
	if !c.isWorthSearching(c.unwanted.activities) {
		return nil
	}
	c.unwanted.activities = 0
	caller := c.Caller()
	return func(m history.Message) bool {
		// The instance may have been rewound or replaced since the commit, and have new activities.
		isOurs := m.To.ExecutionID == c.instance.ExecutionID || m.To.ExecutionID == c.endedExecution
		return isOurs && caller.CallsOff(CallOf(m.To, m.Event))
	}
}
