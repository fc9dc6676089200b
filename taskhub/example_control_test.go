package taskhub_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Checkout = task.Orchestration[string, string]("Checkout")
	Charge   = task.Activity[string, string]("Charge")
	Ship     = task.Activity[string, string]("Ship")
)

// approvals returns a registry in which Approval waits for one Decision.
func approvals() *task.Registry {
	reg := task.NewRegistry()
	Approval.Register(reg, func(ctx *task.Context, request string) (string, error) {
		decision, err := Decision.Wait(ctx).Await()
		return request + ": " + decision, err
	})
	return reg
}

// shop returns a registry in which Checkout charges and then ships. Ship fails so many times before it works.
func shop(failures int32) *task.Registry {
	var attempts atomic.Int32
	reg := task.NewRegistry()
	Checkout.Register(reg, func(ctx *task.Context, item string) (string, error) {
		_, err := Charge.Call(ctx, item).Await()
		if err != nil {
			return "", err
		}
		return Ship.Call(ctx, item).Await()
	})
	Charge.Register(reg, func(_ context.Context, item string) (string, error) {
		fmt.Println("charging for the", item)
		return "a receipt", nil
	})
	Ship.Register(reg, func(_ context.Context, item string) (string, error) {
		attempt := attempts.Add(1)
		if attempt <= failures {
			return "", errors.New("the carrier is down")
		}
		return fmt.Sprintf("shipped the %s in parcel %d", item, attempt-failures), nil
	})
	return reg
}

func ExampleHub_Status() {
	ctx := context.Background()
	hub := openWithWorker(ctx, approvals())
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Approval, "a desk", &taskhub.StartOptions{ID: "request-17"})
	check(err)
	_, err = hub.Wait(ctx, run.ID(), &taskhub.WaitOptions{Started: true})
	check(err)

	instance, err := hub.Status(ctx, "request-17", nil)
	check(err)
	fmt.Println(instance.Name, instance.Status, instance.Input.Text())
	// Output: Approval Running "a desk"
}

func ExampleHub_History() {
	ctx := context.Background()
	hub := openWithWorker(ctx, shop(0))
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Checkout, "kettle", nil)
	check(err)
	_, err = run.Result(ctx)
	check(err)

	for event, err := range hub.History(ctx, run.ID(), nil) {
		check(err)
		if event.Kind == history.TaskScheduled {
			fmt.Println("called", event.Name)
		}
	}
	// Output:
	// charging for the kettle
	// called Charge
	// called Ship
}

func ExampleHub_Cancel() {
	ctx := context.Background()
	hub := openWithWorker(ctx, approvals())
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Approval, "a desk", nil)
	check(err)

	check(hub.Cancel(ctx, run.ID(), "no longer needed", nil))
	_, err = run.Result(ctx)
	fmt.Println(errors.Is(err, task.ErrCanceled))
	// Output: true
}

// The hub keeps an event for a suspended instance, which takes it once it is resumed.
func ExampleHub_Suspend() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Approval, "a desk", nil)
	check(err)

	check(hub.Suspend(ctx, run.ID(), "the budget is frozen", nil))
	check(taskhub.Raise(ctx, hub, run.ID(), Decision, "granted", nil))
	_, err = hub.StartWorker(ctx, approvals(), nil)
	check(err)
	instance, err := hub.Wait(ctx, run.ID(), &taskhub.WaitOptions{Started: true})
	check(err)
	fmt.Println(instance.Status)

	check(hub.Resume(ctx, run.ID(), "there is a new budget", nil))
	fmt.Println(run.Result(ctx))
	// Output:
	// Suspended
	// a desk: granted <nil>
}

// A rewind repeats the step that failed, and not the charge before it.
func ExampleHub_Rewind() {
	ctx := context.Background()
	hub := openWithWorker(ctx, shop(1))
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Checkout, "kettle", nil)
	check(err)
	_, err = run.Result(ctx)
	fmt.Println(err)

	check(hub.Rewind(ctx, run.ID(), "the carrier is back", nil))
	fmt.Println(run.Result(ctx))
	// Output:
	// charging for the kettle
	// activity Ship: the carrier is down
	// shipped the kettle in parcel 1 <nil>
}

// A reset runs a step again although it has succeeded. The steps before it stand.
func ExampleHub_Reset() {
	ctx := context.Background()
	hub := openWithWorker(ctx, shop(0))
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Checkout, "kettle", nil)
	check(err)
	fmt.Println(run.Result(ctx))

	step, seen, err := hub.FindStep(ctx, run.ID(), "Ship", nil)
	check(err)
	check(hub.Reset(ctx, run.ID(), step, &taskhub.ResetOptions{Reason: "the parcel is lost", Expect: seen}))
	fmt.Println(run.Result(ctx))
	// Output:
	// charging for the kettle
	// shipped the kettle in parcel 1 <nil>
	// shipped the kettle in parcel 2 <nil>
}

// A restart runs every step again, the charge too.
func ExampleHub_Restart() {
	ctx := context.Background()
	hub := openWithWorker(ctx, shop(0))
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Checkout, "kettle", nil)
	check(err)
	fmt.Println(run.Result(ctx))

	check(hub.Restart(ctx, run.ID(), &taskhub.RestartOptions{ID: "order-18"}))
	fmt.Println(taskhub.Find(hub, Checkout, "order-18").Result(ctx))
	// Output:
	// charging for the kettle
	// shipped the kettle in parcel 1 <nil>
	// charging for the kettle
	// shipped the kettle in parcel 2 <nil>
}
