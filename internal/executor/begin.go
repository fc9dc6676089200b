package executor

import (
	"context"

	"github.com/taskhub-go/durable/history"
)

type beginKey struct{}

// WithBeginCheck returns a context for an [Activity], in which [MayBegin] calls check.
func WithBeginCheck(ctx context.Context, check func() *history.Failure) context.Context {
	return context.WithValue(ctx, beginKey{}, check)
}

// MayBegin is for an [Activity] that has had to wait before it could begin. It returns nil
// if the call is still wanted, and otherwise the failure that the activity must return.
func MayBegin(ctx context.Context) *history.Failure {
	check, ok := ctx.Value(beginKey{}).(func() *history.Failure)
	if !ok {
		return nil
	}
	return check()
}
