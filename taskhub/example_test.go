package taskhub_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Approval = task.Orchestration[string, string]("Approval")
	Decision = task.Event[string]("Decision")
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	reg := task.NewRegistry()
	Approval.Register(reg, func(ctx *task.Context, request string) (string, error) {
		decision, err := Decision.Wait(ctx).Await()
		return request + ": " + decision, err
	})

	hub, err := taskhub.Open(ctx, memory.New(), nil) // or sqlite.File("hub.db")
	check(err)
	defer hub.Close()
	_, err = hub.StartWorker(ctx, reg, nil)
	check(err)

	_, err = taskhub.Start(ctx, hub, Approval, "a new laptop", &taskhub.StartOptions{ID: "request-17"})
	check(err)
	check(taskhub.Raise(ctx, hub, "request-17", Decision, "granted", nil))
	fmt.Println(taskhub.Find(hub, Approval, "request-17").Result(ctx))
	// Output: a new laptop: granted <nil>
}

// With an ID of your own, a start that is repeated does no harm.
func ExampleStart() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()

	for _, choice := range []taskhub.IfExists{taskhub.Refuse, taskhub.Refuse, taskhub.Join} {
		_, err := taskhub.Start(ctx, hub, Approval, "a desk", &taskhub.StartOptions{ID: "request-17", IfExists: choice})
		fmt.Println(choice, "refused:", errors.Is(err, taskhub.ErrExists))
	}
	// Output:
	// refuse refused: false
	// refuse refused: true
	// join refused: false
}

func ExampleHub_List() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	for id, team := range map[string]string{"request-1": "sales", "request-2": "support"} {
		_, err := taskhub.Start(ctx, hub, Approval, "a desk", &taskhub.StartOptions{ID: id, Tags: map[string]string{"team": team}})
		check(err)
	}

	q := tracking.Query{Statuses: []history.Status{history.Pending}, Tags: map[string]string{"team": "support"}}
	for in, err := range hub.List(ctx, q, nil) {
		check(err)
		fmt.Println(in.ID, in.Status, in.Input.Text())
	}
	// Output: request-2 Pending "a desk"
}
