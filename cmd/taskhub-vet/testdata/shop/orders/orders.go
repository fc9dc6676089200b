// Package orders calls the helpers of another package.
package orders

import (
	"time"

	"github.com/taskhub-go/durable/task"

	"shop/helpers"
)

type wall struct{}

func (wall) Now() time.Time { return time.Now() } // want -> orders.wall.Now)

func Checkout(ctx *task.Context, stock map[string]int) {
	helpers.Stamp()
	helpers.Stamp()
	helpers.Now() // want -> helpers.Now)
	helpers.Accepted()
	helpers.Pause(ctx)
	helpers.Read(wall{})
	new(helpers.Cache[int]).Load()
	for item := range stock { // want order of a map
		helpers.Send(ctx, item)
	}
	for _, item := range helpers.Keys(stock) { // want order of a map
		helpers.Send(ctx, item)
	}
	for _, item := range helpers.SortedKeys(stock) {
		helpers.Send(ctx, item)
	}
	for range helpers.Counts(stock) { // want order of a map
		helpers.Send(ctx, "kettle")
	}
	helpers.Each(stock, func(item string) { helpers.Send(ctx, item) }) // want helpers.Each takes steps in the order
	helpers.Each(stock, func(item string) { stock[item]++ })
}
