package executor

import (
	"context"

	"github.com/taskhub-go/durable/history"
)

// Reports takes what an [Activity] has to say before it returns. Its methods are safe for concurrent use.
type Reports interface {
	// Write adds an item to a stream of the activity's instance.
	Write(ctx context.Context, stream string, value history.Payload) error
	// SetProgress replaces the progress of the activity's call.
	SetProgress(value history.Payload) error
	// LastProgress returns the latest progress of the call, which is absent if there is none.
	LastProgress(ctx context.Context) history.Payload
}

type reportsKey struct{}

// WithReports returns the context of an [Activity], in which [ReportsOf] finds r.
func WithReports(ctx context.Context, r Reports) context.Context {
	return context.WithValue(ctx, reportsKey{}, r)
}

// ReportsOf returns nil unless ctx is that of an activity.
func ReportsOf(ctx context.Context) Reports {
	r, _ := ctx.Value(reportsKey{}).(Reports)
	return r
}
