package workitem

import (
	"context"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// Route routes an activity to the work-item queue.
func Route(_ *storage.Hub, m history.Message) queue.Routed {
	return queue.Routed{Message: m, Route: queue.Route{Queue: storage.WorkItems, Overtakes: true, TracksBegun: true}}
}

// replyTo returns a message that tells an activity's orchestration of an event.
func replyTo(c *queue.Client, activity history.Message, e history.Event) queue.Routed {
	e.Step = activity.Event.Step
	e.Time = c.Hub.Now()
	return controlqueue.Route(c.Hub, history.Message{ID: ids.New(), To: activity.To, From: activity.To, Event: e})
}

// Withdraw fails the activities of an instance that are called off and have not begun, if the store can find them.
func Withdraw(ctx context.Context, c *queue.Client, instanceID string, calledOff func(history.Message) bool) error {
	search := queue.Search{
		Queue:    storage.WorkItems,
		Instance: instanceID,
		Matches:  func(w queue.Waiting) bool { return !w.MayHaveBegun() && calledOff(w.Message()) },
	}
	return c.AnswerWaiting(ctx, search, func(activity history.Message) queue.Routed {
		return replyTo(c, activity, history.Event{Kind: history.TaskFailed, Failure: executor.CalledOff()})
	})
}
