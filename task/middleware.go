package task

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/internal/executor"
)

// ActivityFunc runs one attempt of an activity. [Info] of its context says which.
type ActivityFunc func(ctx context.Context) error

// Use wraps every activity of the registry, also those that are registered later. The middleware that is added first
// is the outermost.
//
//	reg.Use(func(next task.ActivityFunc) task.ActivityFunc {
//		return func(ctx context.Context) error {
//			return next(withTenant(ctx, task.Info(ctx).Tags["tenant"]))
//		}
//	})
//
// The error that the middleware returns is that of the attempt, and a panic passes through it. It cannot make up a
// result: if it returns nil although next has not succeeded, the attempt fails.
func (r *Registry) Use(middleware func(next ActivityFunc) ActivityFunc) {
	if middleware == nil {
		panic("task: Use is called with a nil function")
	}
	r.table().Use(func(next executor.Call) executor.Call { return middleware(next) })
}

var errNoResult = errors.New("a middleware has returned no error, but the activity has no result; " +
	"call next, and return its error")

// callWithin calls an activity's function inside the middleware of its registry.
func callWithin[In, Out any](ctx context.Context, fn func(context.Context, In) (Out, error), in In) (Out, error) {
	var out Out
	succeeded := false
	var ownErr error
	call := executor.Wrap(ctx, func(ctx context.Context) error {
		out, ownErr = fn(ctx, in)
		succeeded = ownErr == nil
		return ownErr
	})
	err := call(ctx)
	if err == nil && !succeeded {
		err = errors.Join(errNoResult, ownErr)
	}
	return out, err
}
