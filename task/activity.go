package task

import (
	"context"
	"strconv"

	"github.com/taskhub-go/durable/history"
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
// The context of fn ends if the worker stops before fn returns. An error
// returned after that is not recorded, and the activity runs again elsewhere.
func (a Activity[In, Out]) Register(reg *Registry, fn func(context.Context, In) (Out, error)) {
	run := func(ctx context.Context, m history.Message) (result history.Payload, failure *Failure) {
		defer func() {
			if r := recover(); r != nil {
				failure = panicFailure(r)
			}
		}()
		return invoke(context.WithValue(ctx, infoKey{}, &m), m.Event.Payload, fn)
	}
	register("activity", string(a), fn == nil, func() bool { return reg.table().AddActivity(string(a), run) })
}

// Call schedules the activity. It runs whether or not the future is awaited,
// unless the instance is purged or replaced before it begins.
func (a Activity[In, Out]) Call(ctx *Context, in In, opts ...ActivityOption) *Future[Out] {
	c := call{step: history.Event{Kind: history.TaskScheduled, Name: string(a)}}
	for _, opt := range opts {
		opt.applyToActivity(&c)
	}
	return start[In, Out](ctx, &c, in)
}

// invoke runs a user's function from stored form to stored form. A value that
// does not convert would not do so on a retry either.
func invoke[Ctx, In, Out any](ctx Ctx, input history.Payload, fn func(Ctx, In) (Out, error)) (history.Payload, *Failure) {
	in, err := payload.Decode[In]("the input", input)
	if err != nil {
		return history.Payload{}, toFailure(NonRetriable(err))
	}
	out, err := fn(ctx, in)
	if err != nil {
		return history.Payload{}, toFailure(err)
	}
	result, err := payload.Encode("the result", out)
	if err != nil {
		return history.Payload{}, toFailure(NonRetriable(err))
	}
	return result, nil
}

// ActivityInfo describes the call that an activity is running for.
type ActivityInfo struct {
	// InstanceID is the orchestration that made the call.
	InstanceID string
	// Key is unique to the call, and the same on every redelivery and retry of
	// it. Use it as an idempotency key.
	Key string
	// Attempt counts from 1, and rises with each retry under a [Retry] policy.
	Attempt int
}

type infoKey struct{}

// Info returns the call behind an activity's context, or the zero value for any other context.
func Info(ctx context.Context) ActivityInfo {
	m, ok := ctx.Value(infoKey{}).(*history.Message)
	if !ok {
		return ActivityInfo{}
	}
	step := m.Event.Step
	if m.Event.Attempt > 1 {
		step = m.Event.FirstStep
	}
	return ActivityInfo{
		InstanceID: m.To.InstanceID,
		Key:        m.To.ExecutionID + ":" + strconv.Itoa(step),
		Attempt:    max(m.Event.Attempt, 1),
	}
}
