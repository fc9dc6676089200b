package task_test

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/task"
)

// The pause is stored, so it could as well last for a month.
func ExampleContext_Sleep() {
	const Pause = task.Orchestration[time.Duration, bool]("Pause")
	reg := task.NewRegistry()
	Pause.Register(reg, func(ctx *task.Context, d time.Duration) (bool, error) {
		began := ctx.Now()
		err := ctx.Sleep(d)
		if err != nil {
			return false, err
		}
		return ctx.Now().Sub(began) >= d, nil
	})
	fmt.Println(execute(reg, Pause, 10*time.Millisecond))
	// Output: true <nil>
}

// Each branch takes its own steps in order, beside the other branch.
func ExampleGo() {
	const (
		Prepare = task.Orchestration[[2]string, []string]("Prepare")
		Pick    = task.Activity[string, string]("Pick")
		Wrap    = task.Activity[string, string]("Wrap")
	)
	reg := task.NewRegistry()
	Pick.Register(reg, func(_ context.Context, item string) (string, error) { return "picked " + item, nil })
	Wrap.Register(reg, func(_ context.Context, item string) (string, error) { return "wrapped and " + item, nil })
	Prepare.Register(reg, func(ctx *task.Context, items [2]string) ([]string, error) {
		var branches []*task.Future[string]
		for _, item := range items {
			branch := task.Go(ctx, func(ctx *task.Context) (string, error) {
				picked, err := Pick.Call(ctx, item).Await()
				if err != nil {
					return "", err
				}
				return Wrap.Call(ctx, picked).Await()
			})
			branches = append(branches, branch)
		}
		return task.All(branches...)
	})
	items, err := execute(reg, Prepare, [2]string{"tea", "cups"})
	fmt.Printf("%q %v\n", items, err)
	// Output: ["wrapped and picked tea" "wrapped and picked cups"] <nil>
}

// A branch that is canceled can still clean up.
func ExampleContext_WithoutCancel() {
	const (
		Hold    = task.Orchestration[string, string]("Hold")
		Release = task.Activity[string, string]("Release")
	)
	reg := task.NewRegistry()
	Release.Register(reg, func(_ context.Context, seat string) (string, error) { return "released " + seat, nil })
	Hold.Register(reg, func(ctx *task.Context, seat string) (string, error) {
		holding := task.Go(ctx, func(ctx *task.Context) (string, error) {
			err := ctx.Sleep(time.Hour)
			if err != nil {
				return Release.Call(ctx.WithoutCancel(), seat).Await()
			}
			return "kept " + seat, nil
		})
		holding.Cancel()
		return holding.Await()
	})
	fmt.Println(execute(reg, Hold, "seat 12A"))
	// Output: released seat 12A <nil>
}

// A new instance takes the patch. An instance that had passed this point before the deploy would not.
func ExampleContext_Patched() {
	const (
		Order      = task.Orchestration[int, string]("Order")
		CheckFraud = task.Activity[int, string]("CheckFraud")
	)
	reg := task.NewRegistry()
	CheckFraud.Register(reg, func(context.Context, int) (string, error) { return "checked", nil })
	Order.Register(reg, func(ctx *task.Context, cents int) (string, error) {
		if ctx.Patched("check-fraud") {
			return CheckFraud.Call(ctx, cents).Await()
		}
		return "not checked", nil
	})
	fmt.Println(execute(reg, Order, 1999))
	// Output: checked <nil>
}

// New instances take the version that was registered last, until SetDefault names another.
func ExampleVersion() {
	const Greet = task.Orchestration[string, string]("Greet")
	formal := func(_ *task.Context, name string) (string, error) { return "Dear " + name, nil }
	casual := func(_ *task.Context, name string) (string, error) { return "Hi " + name, nil }

	reg := task.NewRegistry()
	Greet.Register(reg, formal, task.Version("1"))
	Greet.Register(reg, casual, task.Version("2"))
	fmt.Println(execute(reg, Greet, "customer"))
	Greet.SetDefault(reg, "1")
	fmt.Println(execute(reg, Greet, "customer"))
	// Output:
	// Hi customer <nil>
	// Dear customer <nil>
}
