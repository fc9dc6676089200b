package workitem

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// Route routes an activity to its queue. The activities of one family share their turns there.
func Route(m history.Message, family flow.Family) queue.Routed {
	return queue.Routed{Message: m, Route: queue.Route{
		Queue:       storage.Named(m.Event.Queue),
		Priority:    flow.PriorityOf(&m.Event),
		Family:      family,
		Overtakes:   true,
		TracksBegun: true,
	}}
}

// replyTo returns a message that tells an activity's orchestration of an event.
func replyTo(c *queue.Client, activity history.Message, e history.Event) queue.Routed {
	e.Step = activity.Event.Step
	e.Time = c.Hub.Now()
	reply := controlqueue.Route(c.Hub, history.Message{ID: ids.New(), To: activity.To, From: activity.To, Event: e})
	reply.Route.Priority = flow.PriorityOf(&activity.Event)
	return reply
}

// answerTo returns the messages that take the place of a work item: a reply, and then the release of its place if it
// has one. Began is when the activity last began, or zero.
func answerTo(c *queue.Client, activity history.Message, e history.Event, began time.Time) []queue.Routed {
	answer := []queue.Routed{replyTo(c, activity, e)}
	if activity.Event.Place != nil {
		answer = append(answer, releaseOf(c, activity, began))
	}
	return answer
}

// Withdraw fails the activities of an instance that are called off and have not begun, if the store can find them.
func Withdraw(
	ctx context.Context, c *queue.Client, q storage.Queue, instanceID string, calledOff func(history.Message) bool,
) error {
	search := queue.Search{
		Queue:    q,
		Instance: instanceID,
		Matches:  func(w queue.Waiting) bool { return !w.MayHaveBegun() && calledOff(w.Message()) },
	}
	return c.AnswerWaiting(ctx, search, func(activity history.Message) []queue.Routed {
		failed := history.Event{Kind: history.TaskFailed, Failure: executor.CalledOff()}
		return answerTo(c, activity, failed, time.Time{})
	})
}
