package session

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/workitem"
)

// searchRatio is how many wanted messages a search may look at for each unwanted
// one. It keeps the cost linear for an instance that cancels many steps one by one.
const searchRatio = 100

// unwanted counts the messages that an instance has left in the queues and no longer wants, since they were last searched for.
type unwanted struct{ timers, activities int }

func (r *record) noteUnwanted(kind history.Kind) {
	switch kind {
	case history.TimerCreated:
		r.unwanted.timers++
	case history.TaskScheduled:
		r.unwanted.activities++
	}
}

// withdraw follows a commit, and takes the timers and activities that it has
// called off out of the queues. Whatever it misses is dropped or refused by its receiver.
func (l *Ledger) withdraw(ctx context.Context, c *checkpoint) {
	ended := c.endedExecution != ""
	worthSearching := func(count int) bool {
		return count > 0 && (ended || count*searchRatio >= c.openSteps-len(c.offTimers))
	}
	var timersErr, activitiesErr error
	if worthSearching(c.unwanted.timers) {
		c.unwanted.timers = 0
		timersErr = l.office.DeleteTimers(ctx, controlqueue.For(l.hub, c.id), c.id, func(m history.Message) bool {
			if ended {
				return m.To.ExecutionID == c.endedExecution
			}
			return m.To.ExecutionID == c.inst.ExecutionID && c.offTimers[m.Event.Step]
		})
	}
	if worthSearching(c.unwanted.activities) {
		c.unwanted.activities = 0
		caller := c.caller()
		activitiesErr = workitem.Withdraw(ctx, l.office, c.id, func(m history.Message) bool {
			// The instance may have been rewound or replaced since the commit, and have new activities.
			ours := m.To.ExecutionID == c.inst.ExecutionID || m.To.ExecutionID == c.endedExecution
			return ours && caller.callsOff(callOf(m.To, m.Event))
		})
	}
	if err := errors.Join(timersErr, activitiesErr); err != nil {
		l.office.Log().Debug("cannot withdraw unwanted messages", zap.String("instance", c.id), zap.Error(err))
	}
}
