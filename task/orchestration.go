package task

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// Orchestration names a durable function. Histories store the name, so the Go
// function can be renamed freely, and a caller needs only this constant.
type Orchestration[In, Out any] string

// Register makes fn the code of the orchestration, or of one [Version] of it. The
// function must follow the rules of replay. Register panics if the name is
// invalid or taken in that version, or if In or Out would lose data in storage.
//
// An execution stays with the version that it began on. New ones take the version
// that was registered last, unless [Orchestration.SetDefault] names another.
func (o Orchestration[In, Out]) Register(reg *Registry, fn func(*Context, In) (Out, error), opts ...RegisterOption) {
	var r registration
	for _, opt := range opts {
		opt.applyToRegister(&r)
	}
	must(limit.CheckVersion(r.version))
	checkTypes[In, Out]("orchestration", string(o))
	body := bodyOf(fn)
	open := func(log *zap.Logger) executor.Execution { return newExecution(body, log) }
	checkFunction("orchestration", string(o), fn == nil)
	added := reg.table().AddOrchestration(string(o), r.version, open)
	checkAdded("orchestration", string(o), added)
	reg.table().AddInputCheck(string(o), r.version, checkInput[In])
}

// bodyOf wraps fn in the decoding of its input and the encoding of its result.
func bodyOf[In, Out any](fn func(*Context, In) (Out, error)) body {
	return func(ctx *Context, input storedValue) (storedValue, error) {
		in, err := readInput[In](ctx.x, input)
		if err != nil {
			return storedValue{}, NonRetriable(err)
		}
		out, err := fn(ctx, in)
		if err != nil {
			return storedValue{}, err
		}
		result, err := encode(ctx.x.strict, "the result", out)
		return result, NonRetriable(err)
	}
}

// readInput stalls the execution on an input that it cannot read, unless the episode is not strict.
func readInput[In any](x *execution, input storedValue) (In, error) {
	if !x.strict {
		return payload.DecodeLoosely[In]("the input", input.payload)
	}
	in, err := decodeInput[In]("the input", input)
	if err != nil {
		x.stallOnValue(cannotRead("the input", err))
	}
	return in, nil
}

// SetDefault chooses the version that new executions take on workers with this
// registry. It panics unless that version is registered.
func (o Orchestration[In, Out]) SetDefault(reg *Registry, v Version) {
	isRegistered := reg.table().SetDefault(string(o), string(v))
	if !isRegistered {
		panic(fmt.Sprintf(
			"task: version %q of orchestration %q is not registered; register it before making it the default", v, o))
	}
}

// Call starts the orchestration as a child, with a history of its own and the
// caller's tags. A child that has begun goes on if its parent finishes first. One
// that has not is canceled as an activity is; see [Activity.Call].
func (o Orchestration[In, Out]) Call(ctx *Context, in In, opts ...ChildOption) *Future[Out] {
	c := call{step: history.Event{Kind: history.ChildCreated, Name: string(o)}}
	for _, opt := range opts {
		opt.applyToChild(&c)
	}
	return startCall[In, Out](ctx, &c, in)
}

// Start starts an instance that is no child, and returns its ID. Nothing waits
// for it, and canceling, terminating or purging its starter does not reach it.
// The error is for bad input or a canceled context.
func (o Orchestration[In, Out]) Start(from Sender, in In, opts ...StartOption) (id string, err error) {
	c := call{step: history.Event{Kind: history.ChildCreated, Name: string(o), Detached: true}}
	for _, opt := range opts {
		opt.applyToStart(&c)
	}
	if c.step.Target.InstanceID == "" {
		c.step.Target.InstanceID = from.newID()
	}
	if err := send(from, &c, in); err != nil {
		return "", err
	}
	return c.step.Target.InstanceID, nil
}

// ContinueAsNew asks for the instance to start over with a new input and an
// empty history once its function returns without an error. Write
//
//	return Monitor.ContinueAsNew(ctx, next)
//
// The custom status and the events that have not been read carry over. The outcomes of
// steps that are still open are dropped, and locks are released. The next execution takes the
// default version. The error is nil unless ctx is canceled, in cannot be stored,
// or o is not the running orchestration.
func (o Orchestration[In, Out]) ContinueAsNew(ctx *Context, in In) (Out, error) {
	var zero Out
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	if running := ctx.x.start.Name; running != string(o) {
		return zero, NonRetriable(fmt.Errorf(
			"orchestration %s cannot continue as %s; call ContinueAsNew on its own name, or start a child", running, o))
	}
	input, err := encode(ctx.x.strict, "the input of the next execution", in)
	if err != nil {
		return zero, NonRetriable(err)
	}
	// An episode that is not strict completes, as it did when it first ran, if the input is an absent payload.
	if ctx.x.strict || !input.payload.IsZero() {
		ctx.x.nextInput = &input
	}
	return zero, nil
}
