// Package refunds reaches the same helpers as package orders, and through it.
package refunds

import (
	"github.com/taskhub-go/durable/task"

	"shop/orders"
)

func Refund(ctx *task.Context) { orders.Checkout(ctx, nil) }
