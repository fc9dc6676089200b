package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
)

// A shielded call outlasts a failure, so it may still be in a queue when its instance is rewound. That copy names the
// failed execution. It would run beside the call that the rewound execution sends, and a cancel would not reach it. So
// the rewound execution calls off the failed one's calls once its catch-up is over. The rewind itself cannot do that,
// since an execution that fails again during its catch-up sends nothing.
//
// A child is not started again, but is asked to rejoin, so its old start must stay on. The children are therefore
// spared until the code cancels one. If that calls off the start of another child, the request to rejoin revives it.

// noteQueuedCalls comes before a rewind of the current execution, and notes whether its shielded calls may be queued.
func (c *Checkpoint) noteQueuedCalls() {
	isUnsent := map[int]bool{}
	for _, u := range c.state.WaitingSteps {
		isUnsent[u.Step.Step] = true
	}
	for n, s := range c.steps {
		if s.open && s.shielded && !isUnsent[n] {
			c.state.FailedWithQueuedCalls = appendLatest(c.state.FailedWithQueuedCalls, c.instance.ExecutionID)
			return
		}
	}
}

// callOffFailedExecutions calls off what the executions that [Checkpoint.noteQueuedCalls] has noted have left queued.
func (c *Checkpoint) callOffFailedExecutions() {
	if len(c.state.FailedWithQueuedCalls) == 0 {
		return
	}
	sparesChildren := !c.hasCanceledChild()
	for _, executionID := range c.state.FailedWithQueuedCalls {
		c.keepOff(earlierCalls{ExecutionID: executionID, Steps: allSteps(), SparesChildren: sparesChildren})
	}
	c.state.FailedWithQueuedCalls = nil
}

func (r *Record) hasCanceledChild() bool {
	for n := range r.offCalls {
		if r.steps[n].kind == history.ChildCreated {
			return true
		}
	}
	return false
}

// stopSparingChildren calls off the queued starts of the failed executions too.
func (c *Checkpoint) stopSparingChildren() {
	c.state.OffEarlier = slices.Clone(c.state.OffEarlier) // A Caller may share the list.
	for i := range c.state.OffEarlier {
		c.state.OffEarlier[i].SparesChildren = false
	}
}
