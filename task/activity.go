package task

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
)

// Activity names a function that does real work. Histories store the name, so
// the Go function can be renamed freely.
//
// An activity runs at least once: if its worker dies before the result is
// recorded, it runs again. Pass [ActivityInfo.Key] to whatever must not happen twice.
type Activity[In, Out any] string

// Register makes fn the code of the activity. It panics if the name is invalid or taken.
//
// The context of fn ends if its instance is canceled or terminated, or its
// [Timeout] passes; [context.Cause] tells which. It also ends if the worker stops.
// An error returned after a stop is not recorded, and the activity runs again elsewhere.
func (a Activity[In, Out]) Register(reg *Registry, fn func(context.Context, In) (Out, error)) {
	run := func(ctx context.Context, m history.Message) (result history.Payload, failure *Failure) {
		defer func() {
			if r := recover(); r != nil {
				failure = panicFailure(r)
			}
		}()
		info := ActivityInfo{InstanceID: m.To.InstanceID, Key: executor.ActivityKey(m.To.ExecutionID, m.Event), Attempt: max(m.Event.Attempt, 1)}
		result, err := invoke(context.WithValue(ctx, infoKey{}, info), m.Event.Payload, fn)
		return result, toFailure(err)
	}
	register("activity", string(a), fn == nil, func() bool { return reg.table().AddActivity(string(a), run) })
}

// Call schedules the activity. It runs whether or not the future is awaited,
// unless the instance is canceled, terminated, purged or replaced first.
func (a Activity[In, Out]) Call(ctx *Context, in In, opts ...ActivityOption) *Future[Out] {
	c := call{step: history.Event{Kind: history.TaskScheduled, Name: string(a)}}
	for _, opt := range opts {
		opt.applyToActivity(&c)
	}
	return start[In, Out](ctx, &c, in)
}

// invoke runs a user's function from stored form to stored form. A value that
// does not convert would not do so on a retry either.
func invoke[Ctx, In, Out any](ctx Ctx, input history.Payload, fn func(Ctx, In) (Out, error)) (history.Payload, error) {
	in, err := payload.Decode[In]("the input", input)
	if err != nil {
		return history.Payload{}, NonRetriable(err)
	}
	out, err := fn(ctx, in)
	if err != nil {
		return history.Payload{}, err
	}
	result, err := payload.Encode("the result", out)
	return result, NonRetriable(err)
}

// ActivityInfo describes the call that an activity is running for.
type ActivityInfo struct {
	// InstanceID is the orchestration that made the call.
	InstanceID string
	// Key is unique to the call, and the same on every redelivery, retry and
	// rewind of it. Use it as an idempotency key.
	Key string
	// Attempt counts from 1, and rises with each retry under a [Retry] policy.
	Attempt int
}

type infoKey struct{}

// Info returns the call behind an activity's context, or the zero value for any other context.
func Info(ctx context.Context) ActivityInfo {
	info, _ := ctx.Value(infoKey{}).(ActivityInfo)
	return info
}
