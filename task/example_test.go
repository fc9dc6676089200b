package task_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// execute runs one orchestration to its end on a hub in memory.
func execute[In, Out any](reg *task.Registry, o task.Orchestration[In, Out], in In) (out Out, err error) {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, reg, nil); err != nil {
		return out, err
	}
	run, err := taskhub.Start(ctx, hub, o, in, nil)
	if err != nil {
		return out, err
	}
	return run.Result(ctx)
}

// Each step starts when the one before it has been recorded.
func Example() {
	const (
		Greet = task.Orchestration[string, string]("Greet")
		Shout = task.Activity[string, string]("Shout")
	)
	reg := task.NewRegistry()
	Shout.Register(reg, func(_ context.Context, s string) (string, error) { return strings.ToUpper(s), nil })
	Greet.Register(reg, func(ctx *task.Context, name string) (string, error) {
		hello, err := Shout.Call(ctx, "hello").Await()
		if err != nil {
			return "", err
		}
		return Shout.Call(ctx, hello+", "+name).Await()
	})
	fmt.Println(execute(reg, Greet, "world"))
	// Output: HELLO, WORLD <nil>
}

func ExampleAll() {
	const (
		Squares = task.Orchestration[[]int, []int]("Squares")
		Square  = task.Activity[int, int]("Square")
	)
	reg := task.NewRegistry()
	Square.Register(reg, func(_ context.Context, n int) (int, error) { return n * n, nil })
	Squares.Register(reg, func(ctx *task.Context, numbers []int) ([]int, error) {
		var calls []*task.Future[int]
		for _, n := range numbers {
			calls = append(calls, Square.Call(ctx, n))
		}
		return task.All(calls...)
	})
	fmt.Println(execute(reg, Squares, []int{1, 2, 3}))
	// Output: [1 4 9] <nil>
}

func ExampleFirst() {
	const (
		Review   = task.Orchestration[time.Duration, string]("Review")
		Comments = task.Event[string]("Comments")
	)
	reg := task.NewRegistry()
	Review.Register(reg, func(ctx *task.Context, patience time.Duration) (string, error) {
		comments := Comments.Wait(ctx)
		deadline := ctx.Timer(patience)
		first, err := task.First(ctx, comments, deadline)
		if err != nil || first == deadline {
			return "no comments in time", err
		}
		return comments.Await()
	})
	fmt.Println(execute(reg, Review, 10*time.Millisecond))
	// Output: no comments in time <nil>
}

// Every attempt has the same task.Info(ctx).Key. A real charge gives that key to the bank, which then charges once.
func ExampleRetry() {
	const (
		Pay      = task.Orchestration[int, bool]("Pay")
		Charge   = task.Activity[int, bool]("Charge")
		Declined = task.ErrorCode("Declined")
	)
	reg := task.NewRegistry()
	Charge.Register(reg, func(ctx context.Context, _ int) (bool, error) {
		if attempt := task.Info(ctx).Attempt; attempt >= 3 {
			return false, task.NonRetriable(fmt.Errorf("attempt %d: %w", attempt, Declined))
		}
		return false, errors.New("the bank is not answering")
	})
	Pay.Register(reg, func(ctx *task.Context, cents int) (bool, error) {
		return Charge.Call(ctx, cents, task.Retry{MaxAttempts: 10, FirstDelay: time.Millisecond}).Await()
	})
	_, err := execute(reg, Pay, 1999)
	fmt.Println(err, errors.Is(err, Declined))
	// Output: activity Charge: attempt 3: Declined true
}

// An ID is unique in the whole hub, so a child's ID should hold its parent's.
func ExampleOrchestration_Call() {
	const (
		Order   = task.Orchestration[string, string]("Order")
		Deliver = task.Orchestration[string, string]("Deliver")
	)
	reg := task.NewRegistry()
	Deliver.Register(reg, func(_ *task.Context, item string) (string, error) {
		return "delivered the " + item, nil
	})
	Order.Register(reg, func(ctx *task.Context, item string) (string, error) {
		return Deliver.Call(ctx, item, task.ID(ctx.InstanceID()+"-delivery")).Await()
	})
	fmt.Println(execute(reg, Order, "kettle"))
	// Output: delivered the kettle <nil>
}

func ExampleOrchestration_ContinueAsNew() {
	const Countdown = task.Orchestration[int, string]("Countdown")
	reg := task.NewRegistry()
	Countdown.Register(reg, func(ctx *task.Context, n int) (string, error) {
		if n == 0 {
			return fmt.Sprint("lift-off, with a history of ", ctx.HistoryLen()), nil
		}
		if err := ctx.Sleep(time.Millisecond); err != nil {
			return "", err
		}
		return Countdown.ContinueAsNew(ctx, n-1)
	})
	fmt.Println(execute(reg, Countdown, 10))
	// Output: lift-off, with a history of 2 <nil>
}

// At most two branches run at a time.
func ExampleMap() {
	const (
		Count  = task.Orchestration[[]string, int]("Count")
		Length = task.Activity[string, int]("Length")
	)
	reg := task.NewRegistry()
	Length.Register(reg, func(_ context.Context, s string) (int, error) { return len(s), nil })
	Count.Register(reg, func(ctx *task.Context, words []string) (letters int, _ error) {
		measure := func(ctx *task.Context, word string) (int, error) { return Length.Call(ctx, word).Await() }
		for _, f := range task.Map(ctx, words, 2, measure) {
			n, err := f.Await()
			if err != nil {
				return 0, err
			}
			letters += n
		}
		return letters, nil
	})
	fmt.Println(execute(reg, Count, []string{"one", "two", "three"}))
	// Output: 11 <nil>
}

func ExampleEvent_Wait() {
	const (
		Ask      = task.Orchestration[time.Duration, string]("Ask")
		Answered = task.Event[string]("Answered")
	)
	reg := task.NewRegistry()
	Ask.Register(reg, func(ctx *task.Context, patience time.Duration) (string, error) {
		answer, err := Answered.Wait(ctx, task.Timeout(patience)).Await()
		if errors.Is(err, task.ErrTimeout) {
			return "no answer", nil
		}
		return answer, err
	})
	fmt.Println(execute(reg, Ask, 10*time.Millisecond))
	// Output: no answer <nil>
}

// Nobody else changes either account between the two operations. A lock undoes nothing, so if the second operation
// can fail, the code must take the first one back.
func ExampleLock() {
	const (
		Transfer = task.Orchestration[int, int]("Transfer")
		Account  = task.Entity[int]("Account")
		Deposit  = task.Operation[int, int, int]("Deposit")
	)
	reg := task.NewRegistry()
	Deposit.Register(reg, Account, func(_ *task.EntityContext, balance *int, cents int) (int, error) {
		*balance += cents
		return *balance, nil
	})
	Transfer.Register(reg, func(ctx *task.Context, cents int) (int, error) {
		from, to := Account.Key("savings"), Account.Key("rent")
		unlock, err := task.Lock(ctx, from, to)
		if err != nil {
			return 0, err
		}
		defer unlock()
		ctx = ctx.WithoutCancel() // A cancel must not come between the two operations.
		if _, err := Deposit.Call(ctx, from, -cents).Await(); err != nil {
			return 0, err
		}
		return Deposit.Call(ctx, to, cents).Await()
	})
	fmt.Println(execute(reg, Transfer, 500))
	// Output: 500 <nil>
}
