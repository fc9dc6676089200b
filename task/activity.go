package task

import (
	"context"
	"maps"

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

// Register makes fn the code of the activity. It panics if the name is invalid or
// taken, or if In or Out would lose data in storage.
//
// The context of fn ends if its instance is canceled or terminated, or its
// [Timeout] or [Heartbeat] passes; [context.Cause] tells which. It also ends if the worker stops.
// An error returned after a stop is not recorded, and the activity runs again elsewhere.
func (a Activity[In, Out]) Register(reg *Registry, fn func(context.Context, In) (Out, error)) {
	checkTypes[In, Out]("activity", string(a))
	run := func(ctx context.Context, m history.Message) executor.ActivityResult { return runActivity(ctx, fn, m) }
	checkFunction("activity", string(a), fn == nil)
	added := reg.table().AddActivity(string(a), run)
	checkAdded("activity", string(a), added)
}

// runActivity decodes the input of a TaskScheduled message, calls fn, and encodes the outcome.
func runActivity[In, Out any](
	ctx context.Context, fn func(context.Context, In) (Out, error), m history.Message,
) (result executor.ActivityResult) {
	defer func() {
		if r := recover(); r != nil {
			result = executor.FailedWith(panicFailure(r))
		}
	}()
	in, err := decodeInput[In]("the input", valueOf(m.Event))
	if err != nil {
		return executor.ActivityResult{Kind: executor.InputUnreadable, Problem: cannotRead("its input", err)}
	}
	info := ActivityInfo{
		InstanceID: m.To.InstanceID,
		Key:        executor.ActivityKey(m.To.ExecutionID, m.Event),
		Name:       m.Event.Name,
		Attempt:    max(m.Event.Attempt, 1),
		Tags:       maps.Clone(m.Event.Tags),
	}
	out, err := callWithin(context.WithValue(ctx, infoKey{}, info), fn, in)
	if err != nil {
		return executor.FailedWith(toFailure(err))
	}
	if size := payload.EstimateSize(&out); size >= payload.LargeBytes {
		executor.AwaitResultRoom(ctx, size)
	}
	value, err := payload.Encode("the result", out)
	if err != nil {
		return executor.FailedWith(toFailure(NonRetriable(err))) // A retry would return the same kind of value.
	}
	return executor.ActivityResult{Kind: executor.Completed, Value: value, Typed: m.Event.Typed}
}

// Call schedules the activity. The activity never runs if it has not begun by the time that
// its future or its instance is canceled, or that its execution ends.
//
// Two kinds of call outlast the execution: one under [Context.WithoutCancel], and one
// that the orchestration makes just before it returns without an error, with no wait in between.
// Only a terminate or a purge stops those.
func (a Activity[In, Out]) Call(ctx *Context, in In, opts ...ActivityOption) *Future[Out] {
	c := call{step: history.Event{Kind: history.TaskScheduled, Name: string(a)}}
	for _, opt := range opts {
		opt.applyToActivity(&c)
	}
	return startCall[In, Out](ctx, &c, in)
}

// ActivityInfo describes the call that an activity is running for.
type ActivityInfo struct {
	// InstanceID is the orchestration that made the call.
	InstanceID string
	// Name is that of the activity.
	Name string
	// Key is unique to the call, and the same on every redelivery, retry and
	// rewind of it. Use it as an idempotency key. A call that a reset runs again is a new call, with a new key.
	Key string
	// Attempt counts from 1, and rises with each retry under a [Retry] policy.
	Attempt int
	// Tags are those of the orchestration.
	Tags map[string]string
}

type infoKey struct{}

// Info returns the call behind an activity's context, or the zero value for any other context.
func Info(ctx context.Context) ActivityInfo {
	info, _ := ctx.Value(infoKey{}).(ActivityInfo)
	return info
}
