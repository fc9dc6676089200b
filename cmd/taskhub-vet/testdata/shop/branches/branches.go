// Package branches has branches that use their parent's context, and some that only seem to.
package branches

import (
	"time"

	"github.com/taskhub-go/durable/task"
)

const Ship = task.Activity[string, int]("Ship")

func both(ctx *task.Context, fn func(*task.Context) (int, error)) { task.Go(ctx, fn) }

func wrong(ctx *task.Context) {
	task.Go(ctx, func(*task.Context) (int, error) {
		return Ship.Call(ctx, "a").Await() // want the branch branches.wrong.func1 uses its parent's context ctx
	})
	for range task.Map(ctx, []string{"a"}, 1, func(_ *task.Context, item string) (int, error) {
		return 0, ctx.Sleep(time.Hour) // want parent's context
	}) {
	}
	ship := func() (int, error) { return Ship.Call(ctx, "a").Await() } // want parent's context
	named := func(*task.Context) (int, error) { return ship() }
	both(ctx, named)
	task.Go(ctx, func(middle *task.Context) (int, error) {
		return task.Go(middle, func(*task.Context) (int, error) {
			return 0, middle.Err() // want parent's context middle
		}).Await()
	})
}

type flow struct{ ctx *task.Context }

func (f *flow) ship(*task.Context) (int, error) {
	return Ship.Call(f.ctx, "a").Await() // want parent's context f.ctx
}

func (f *flow) run() { task.Go(f.ctx, f.ship) }

func right(ctx *task.Context) {
	shielded := ctx.WithoutCancel()
	ship := func(ctx *task.Context) (int, error) { return Ship.Call(ctx, "a").Await() }
	task.Go(ctx, func(own *task.Context) (int, error) {
		ctx.Slog().Info(ctx.InstanceID())
		Ship.Call(shielded, "a")
		Ship.Call(ctx.WithoutCancel(), "a")
		f := flow{own}
		Ship.Call(f.ctx, "a")
		func() { Ship.Call(own, "a") }()
		return ship(own)
	})
	Ship.Call(ctx, "a")
}
