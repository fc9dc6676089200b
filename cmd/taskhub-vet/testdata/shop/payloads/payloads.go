// Package payloads uses types that lose data, in each place that stores a value.
package payloads

import (
	"context"
	"net/url"
	"time"

	"github.com/taskhub-go/durable/task"

	"shop/helpers"
)

type (
	money struct{ cents int }
	price struct {
		Currency string
		cents    int
	}
	whole struct {
		At      time.Time
		Link    url.URL
		Next    *whole
		scratch int `json:"-"`
	}
)

const (
	_ = task.Activity[money, int]("A")        // want the Go type payloads.money cannot be stored: field cents of payloads.money is not exported
	_ = task.Activity[int, []price]("A")      // want field [].cents of payloads.price
	_ = task.Activity[money, money]("A")      // want payloads.money
	_ = task.Orchestration[error, int]("A")   // want interface type error
	_ = task.Orchestration[int, func()]("A")  // want is a func
	_ = task.Event[chan int]("A")             // want is a chan
	_ = task.Request[money, int]("A")         // want payloads.money
	_ = task.Request[int, money]("A")         // want payloads.money
	_ = task.Stream[map[float64]int]("A")     // want keys of type float64
	_ = task.Entity[money]("A")               // want payloads.money
	_ = task.Operation[int, money, int]("A")  // want payloads.money
	_ = task.Operation[int, int, *money]("A") // want payloads.money
	_ = task.Activity[whole, struct{}]("A")
)

func statuses(ctx *task.Context) {
	task.SetCustomStatus(ctx, money{}) // want payloads.money
	helpers.Show(ctx, money{})         // want payloads.money
	helpers.Show(ctx, whole{})
	task.Go(ctx, func(*task.Context) (money, error) { return money{}, nil }) // A branch's result is not stored.
}

func progress(ctx context.Context) {
	task.Progress(ctx, money{})   // want payloads.money
	task.LastProgress[money](ctx) // want payloads.money
}

type job[T any] struct{ run task.Activity[[]T, int] }

var _ job[money] // want payloads.money
