package queue_test

import (
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/storage/sqlite"
)

func TestWaitingMessageIsNotAnsweredOnceAReaderHasTakenIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		hub := storagetest.Open(t, sqlite.File(filepath.Join(t.TempDir(), "hub.db")), "taskhub")
		c := queue.NewClient(hub, largemessage.New(hub), zap.NewNop())
		to := history.Address{InstanceID: "a", Incarnation: "i", ExecutionID: "i"}
		activity := history.Message{ID: "m", To: to, Event: history.Event{Kind: history.TaskScheduled}}
		route := queue.Route{Queue: storage.WorkItems}
		if err := c.Send(ctx, queue.Routed{Message: activity, Route: route}); err != nil {
			t.Fatal(err)
		}

		// The answer is so slow that its lock runs out, and a worker receives the activity.
		slowAnswer := func(history.Message) []queue.Routed {
			time.Sleep(hub.Traits.LockDuration + time.Second)
			lock := storage.Lock{Reader: 1, For: time.Minute}
			items, err := hub.Queues.Receive(ctx, storage.WorkItems, lock, 1, storage.Filter{})
			if err != nil || len(items) != 1 {
				t.Fatalf("the worker has received %d items: %v", len(items), err)
			}
			refusal := history.Message{ID: "r", To: to, Event: history.Event{Kind: history.TaskFailed}}
			return []queue.Routed{{Message: refusal}}
		}
		all := queue.Search{Queue: storage.WorkItems, Instance: "a", Matches: func(queue.Waiting) bool { return true }}
		if err := c.AnswerWaiting(ctx, all, slowAnswer); err != nil {
			t.Fatal(err)
		}

		answers, answersErr := hub.Queues.Count(ctx, storage.Control(0))
		activities, activitiesErr := hub.Queues.Count(ctx, storage.WorkItems)
		if err := errors.Join(answersErr, activitiesErr); err != nil || answers != 0 || activities != 1 {
			t.Errorf("there are %d answers and %d activities, want 0 and 1: %v", answers, activities, err)
		}
	})
}
