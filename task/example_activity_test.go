package task_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/task"
)

// Every attempt of one call has the same key. Pass it to a service that must not act twice.
func ExampleInfo() {
	const (
		Pay    = task.Orchestration[int, string]("Pay")
		Charge = task.Activity[int, string]("Charge")
	)
	charges := map[string]int{}
	reg := task.NewRegistry()
	Charge.Register(reg, func(ctx context.Context, cents int) (string, error) {
		info := task.Info(ctx)
		charges[info.Key] = cents
		if info.Attempt == 1 {
			return "", errors.New("the reply was lost")
		}
		return fmt.Sprintf("%d attempts, %d charge", info.Attempt, len(charges)), nil
	})
	Pay.Register(reg, func(ctx *task.Context, cents int) (string, error) {
		return Charge.Call(ctx, cents, task.Retry{FirstDelay: time.Millisecond}).Await()
	})
	fmt.Println(execute(reg, Pay, 1999))
	// Output: 2 attempts, 1 charge <nil>
}

// The timeout bounds each attempt, and ends the activity's context.
func ExampleActivity_Call() {
	const (
		Quote = task.Orchestration[string, string]("Quote")
		Fetch = task.Activity[string, string]("Fetch")
	)
	reg := task.NewRegistry()
	Fetch.Register(reg, func(ctx context.Context, _ string) (string, error) {
		<-ctx.Done() // The supplier never answers.
		return "", ctx.Err()
	})
	Quote.Register(reg, func(ctx *task.Context, item string) (string, error) {
		price, err := Fetch.Call(ctx, item, task.Timeout(10*time.Millisecond)).Await()
		if errors.Is(err, task.ErrTimeout) {
			return "the list price", nil
		}
		return price, err
	})
	fmt.Println(execute(reg, Quote, "kettle"))
	// Output: the list price <nil>
}

// The service's own delay takes the place of the policy's hour.
func ExampleRetryAfter() {
	const (
		Notify = task.Orchestration[string, int]("Notify")
		Send   = task.Activity[string, int]("Send")
	)
	reg := task.NewRegistry()
	Send.Register(reg, func(ctx context.Context, _ string) (int, error) {
		attempt := task.Info(ctx).Attempt
		if attempt == 1 {
			return 0, task.RetryAfter(errors.New("too many requests"), 10*time.Millisecond)
		}
		return attempt, nil
	})
	Notify.Register(reg, func(ctx *task.Context, text string) (int, error) {
		return Send.Call(ctx, text, task.Retry{FirstDelay: time.Hour}).Await()
	})
	fmt.Println(execute(reg, Notify, "your order has shipped"))
	// Output: 2 <nil>
}

// The second attempt goes on where the first has failed.
func ExampleProgress() {
	const (
		Import = task.Orchestration[int, int]("Import")
		Load   = task.Activity[int, int]("Load")
	)
	reg := task.NewRegistry()
	Load.Register(reg, func(ctx context.Context, rows int) (int, error) {
		first, _ := task.LastProgress[int](ctx)
		fmt.Println("starting at row", first)
		for row := first; row < rows; row++ {
			if row == 60 && task.Info(ctx).Attempt == 1 {
				return 0, errors.New("the connection was lost")
			}
			err := task.Progress(ctx, row+1)
			if err != nil {
				return 0, err
			}
		}
		return rows, nil
	})
	Import.Register(reg, func(ctx *task.Context, rows int) (int, error) {
		return Load.Call(ctx, rows, task.Heartbeat(time.Minute), task.Retry{FirstDelay: time.Millisecond}).Await()
	})
	fmt.Println(execute(reg, Import, 100))
	// Output:
	// starting at row 0
	// starting at row 60
	// 100 <nil>
}

func ExampleRegistry_Use() {
	const (
		Order = task.Orchestration[string, string]("Order")
		Ship  = task.Activity[string, string]("Ship")
	)
	reg := task.NewRegistry()
	reg.Use(func(next task.ActivityFunc) task.ActivityFunc {
		return func(ctx context.Context) error {
			err := next(ctx)
			fmt.Println(task.Info(ctx).Name, "has returned", err)
			return err
		}
	})
	Ship.Register(reg, func(_ context.Context, item string) (string, error) { return "shipped the " + item, nil })
	Order.Register(reg, func(ctx *task.Context, item string) (string, error) { return Ship.Call(ctx, item).Await() })
	fmt.Println(execute(reg, Order, "kettle"))
	// Output:
	// Ship has returned <nil>
	// shipped the kettle <nil>
}

// The calls under one key run one at a time and in order, however many workers there are.
func ExampleLimit() {
	const (
		Export    = task.Orchestration[string, int]("Export")
		Upload    = task.Activity[int, int]("Upload")
		PerTenant = task.Limit("PerTenant")
	)
	reg := task.NewRegistry()
	PerTenant.Register(reg, task.Bound{Concurrent: 1})
	Upload.Register(reg, func(_ context.Context, part int) (int, error) {
		fmt.Println("uploading part", part)
		return part, nil
	})
	Export.Register(reg, func(ctx *task.Context, tenant string) (int, error) {
		first := Upload.Call(ctx, 1, PerTenant.Key(tenant))
		second := Upload.Call(ctx, 2, PerTenant.Key(tenant))
		parts, err := task.All(first, second)
		return len(parts), err
	})
	fmt.Println(execute(reg, Export, "acme"))
	// Output:
	// uploading part 1
	// uploading part 2
	// 2 <nil>
}
