package taskhub_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// openWithWorker opens a hub in memory, and starts a worker on it.
func openWithWorker(ctx context.Context, reg *task.Registry) *taskhub.Hub {
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	_, err = hub.StartWorker(ctx, reg, nil)
	check(err)
	return hub
}

// The second request repeats the first one's key, so it gets the same reply and adds nothing.
func ExampleAsk() {
	const (
		Cart = task.Orchestration[int, int]("Cart")
		Add  = task.Request[int, int]("Add")
	)
	ctx := context.Background()
	reg := task.NewRegistry()
	Cart.Register(reg, func(ctx *task.Context, total int) (int, error) {
		for ctx.HistoryLen() < 1000 {
			request, err := Add.Wait(ctx).Await()
			if err != nil {
				return total, err
			}
			total += request.Input
			err = request.Reply(total, nil)
			if err != nil {
				return total, err
			}
		}
		return Cart.ContinueAsNew(ctx, total)
	})
	hub := openWithWorker(ctx, reg)
	defer hub.Close()
	cart, err := taskhub.Start(ctx, hub, Cart, 0, nil)
	check(err)

	for _, key := range []string{"click-1", "click-1", "click-2"} {
		fmt.Println(taskhub.Ask(ctx, hub, cart.ID(), Add, 450, &taskhub.AskOptions{Key: key}))
	}
	// Output:
	// 450 <nil>
	// 450 <nil>
	// 900 <nil>
}

// No instance has the ID, so a new run begins with the event.
func ExampleRaiseOrStart() {
	ctx := context.Background()
	hub := openWithWorker(ctx, approvals())
	defer hub.Close()

	options := &taskhub.StartOptions{ID: "request-17"}
	run, err := taskhub.RaiseOrStart(ctx, hub, Approval, "a desk", Decision, "granted", options)
	check(err)
	fmt.Println(run.Result(ctx))
	// Output: a desk: granted <nil>
}

// The loop ends when the instance has finished.
func ExampleRead() {
	const (
		Chat     = task.Orchestration[string, string]("Chat")
		Generate = task.Activity[string, string]("Generate")
		Words    = task.Stream[string]("Words")
	)
	ctx := context.Background()
	reg := task.NewRegistry()
	Generate.Register(reg, func(ctx context.Context, text string) (string, error) {
		for word := range strings.FieldsSeq(text) {
			err := Words.Write(ctx, word)
			if err != nil {
				return "", err
			}
		}
		return text, nil
	})
	Chat.Register(reg, func(ctx *task.Context, text string) (string, error) { return Generate.Call(ctx, text).Await() })
	hub := openWithWorker(ctx, reg)
	defer hub.Close()
	chat, err := taskhub.Start(ctx, hub, Chat, "one by one", nil)
	check(err)

	for item, err := range taskhub.Read(ctx, hub, chat.ID(), Words, nil) {
		check(err)
		if item.Reset {
			fmt.Println("the activity has begun again")
			continue
		}
		fmt.Println(item.Offset, item.Value)
	}
	// Output:
	// 0 one
	// 1 by
	// 2 one
}
