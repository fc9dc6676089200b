package executor

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
)

// Refusal returns the outcome of a call that is not to begin now, or nil if it may begin.
// BeginBy is the latest time at which it may, or zero for any time.
func Refusal(calledOff bool, beginBy, now time.Time) *history.Failure {
	switch {
	case calledOff:
		return CalledOff()
	case !beginBy.IsZero() && now.After(beginBy):
		return &history.Failure{Type: string(NotBegun), Message: "not begun within the time of its retry policy"}
	default:
		return nil
	}
}

// CalledOff returns the outcome of an attempt that was called off before it began.
func CalledOff() *history.Failure {
	return &history.Failure{
		Type:         string(NotBegun),
		Codes:        []history.ErrorCode{Canceled},
		Message:      "canceled before it began",
		NonRetriable: true,
	}
}

// BeginCheck reports whether an activity may still begin. If it may not, the activity must return instead.
type BeginCheck func() (instead ActivityResult, ok bool)

type beginKey struct{}

// WithBeginCheck returns a context for an [Activity], in which [MayBegin] calls check.
func WithBeginCheck(ctx context.Context, check BeginCheck) context.Context {
	return context.WithValue(ctx, beginKey{}, check)
}

// MayBegin makes the [BeginCheck] of ctx. An [Activity] calls it if it has had to wait before it could begin.
func MayBegin(ctx context.Context) (instead ActivityResult, ok bool) {
	check, found := ctx.Value(beginKey{}).(BeginCheck)
	if !found {
		return ActivityResult{}, true
	}
	return check()
}
