package task

import (
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
)

// Orchestration names a durable function. Histories store the name, so the Go
// function can be renamed freely, and a caller needs only this constant.
type Orchestration[In, Out any] string

// Register makes fn the code of the orchestration. It panics if the name is
// invalid or taken. The function must follow the rules of replay.
func (o Orchestration[In, Out]) Register(reg *Registry, fn func(*Context, In) (Out, error)) {
	body := func(ctx *Context, input history.Payload) (history.Payload, *Failure) {
		return invoke(ctx, input, fn)
	}
	open := func(log *zap.Logger) executor.Execution { return newExecution(body, log) }
	register("orchestration", string(o), fn == nil, func() bool { return reg.table().AddOrchestration(string(o), open) })
}

// Call starts the orchestration as a child, with a history of its own and the
// caller's tags. A child goes on if its parent finishes first.
func (o Orchestration[In, Out]) Call(ctx *Context, in In, opts ...ChildOption) *Future[Out] {
	c := call{step: history.Event{Kind: history.ChildCreated, Name: string(o)}}
	for _, opt := range opts {
		opt.applyToChild(&c)
	}
	return start[In, Out](ctx, &c, in)
}

// ContinueAsNew asks for the instance to start over with a new input and an
// empty history once its function returns without an error. Write
//
//	return Monitor.ContinueAsNew(ctx, next)
//
// Events that have not been read carry over. The outcomes of steps that are
// still open are dropped. The error is nil unless in cannot be stored, or o is
// not the running orchestration.
func (o Orchestration[In, Out]) ContinueAsNew(ctx *Context, in In) (Out, error) {
	var zero Out
	if name := ctx.x.start.Name; name != string(o) {
		return zero, NonRetriable(errOtherOrchestration(name, string(o)))
	}
	input, err := payload.Encode("the input of the next execution", in)
	if err != nil {
		return zero, NonRetriable(err)
	}
	ctx.x.nextInput = input
	return zero, nil
}
