package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// Two hubs on one value stand for two processes: a client, and a worker that starts later.
func ExampleNew() {
	const Greet = task.Orchestration[string, string]("Greet")
	ctx := context.Background()
	store := memory.New()

	client, err := taskhub.Open(ctx, store, nil)
	check(err)
	defer client.Close()
	run, err := taskhub.Start(ctx, client, Greet, "world", nil)
	check(err)

	reg := task.NewRegistry()
	Greet.Register(reg, func(_ *task.Context, name string) (string, error) { return "hello, " + name, nil })
	server, err := taskhub.Open(ctx, store, nil)
	check(err)
	defer server.Close()
	_, err = server.StartWorker(ctx, reg, nil)
	check(err)

	fmt.Println(run.Result(ctx))
	// Output: hello, world <nil>
}
