package taskhub_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// With MustExist, a slip in the hub's name is an error, and makes no empty hub.
func ExampleOpen() {
	ctx := context.Background()
	store := memory.New() // or sqlite.File("shop.db")
	hub, err := taskhub.Open(ctx, store, &taskhub.Options{Name: "orders"})
	check(err)
	defer hub.Close()

	_, err = taskhub.Open(ctx, store, &taskhub.Options{Name: "order", MustExist: true})
	fmt.Println(errors.Is(err, taskhub.ErrNoHub))
	// Output: true
}

func ExampleSetSchedule() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()

	mondays := task.Schedule{Cron: "0 9 * * mon", Zone: "Europe/Berlin"}
	check(taskhub.SetSchedule(ctx, hub, "coffee", Checkout, mondays, "beans", nil))
	schedule, err := hub.GetSchedule(ctx, "coffee", nil)
	check(err)
	fmt.Println(schedule.Orchestration, "is next due on", schedule.Next[0].Format("Monday at 15:04"))
	// Output: Checkout is next due on Monday at 09:00
}

func ExampleHub_SetLimit() {
	const PerTenant = task.Limit("PerTenant")
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()

	check(hub.SetLimit(ctx, PerTenant, task.Bound{Concurrent: 8}, nil))
	limits, err := hub.Limits(ctx, nil)
	check(err)
	fmt.Println(limits[0].Name, limits[0].Bound.Concurrent)
	// Output: PerTenant 8
}

// Only a process that has the key can read the input.
func ExampleEncrypt() {
	key := make([]byte, 32) // A real program loads its key from a store of secrets.
	_, err := rand.Read(key)
	check(err)
	codec, err := taskhub.Encrypt(key)
	check(err)

	ctx := context.Background()
	store := memory.New()
	withKey, err := taskhub.Open(ctx, store, &taskhub.Options{Codec: codec})
	check(err)
	defer withKey.Close()
	run, err := taskhub.Start(ctx, withKey, Approval, "a raise", nil)
	check(err)

	withoutKey, err := taskhub.Open(ctx, store, nil)
	check(err)
	defer withoutKey.Close()
	for _, hub := range []*taskhub.Hub{withKey, withoutKey} {
		instance, err := hub.Status(ctx, run.ID(), nil)
		check(err)
		fmt.Println("readable:", instance.Input.Text() == `"a raise"`)
	}
	// Output:
	// readable: true
	// readable: false
}

// A live instance goes with its hub, and the old place refuses to open.
func ExampleMove() {
	ctx := context.Background()
	from, to := memory.New(), memory.New() // or sqlite.File("shop.db") and postgres.URL(url)
	hub, err := taskhub.Open(ctx, from, nil)
	check(err)
	_, err = taskhub.Start(ctx, hub, Approval, "a desk", nil)
	check(err)
	check(hub.Close())

	report, err := taskhub.Move(ctx, from, to, nil)
	check(err)
	fmt.Println("live instances:", report.Live)
	_, err = taskhub.Open(ctx, from, nil)
	fmt.Println("moved:", errors.Is(err, taskhub.ErrMoved))
	// Output:
	// live instances: 1
	// moved: true
}
