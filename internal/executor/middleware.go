package executor

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
)

// Call runs an activity's function, on an input that it knows already.
type Call = func(ctx context.Context) error

// Middleware wraps the call of every activity of a [Registry].
type Middleware = func(next Call) Call

// Use adds middleware, inside that which was added before.
func (r *Registry) Use(m Middleware) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.middleware = append(slices.Clip(r.middleware), m)
}

type middlewareKey struct{}

// withMiddleware returns an activity in whose context [Wrap] finds the middleware. The context carries it because an
// activity can be in several registries, as a fake is.
func withMiddleware(a Activity, middleware []Middleware) Activity {
	return func(ctx context.Context, m history.Message) ActivityResult {
		return a(context.WithValue(ctx, middlewareKey{}, middleware), m)
	}
}

// Wrap returns a call inside the middleware of the registry that is running the activity of ctx.
func Wrap(ctx context.Context, call Call) Call {
	middleware, _ := ctx.Value(middlewareKey{}).([]Middleware)
	for _, m := range slices.Backward(middleware) {
		call = m(call)
	}
	return call
}
