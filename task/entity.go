package task

import (
	"context"
	"errors"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// Entity names a kind of durable object whose state is an S. There is one for
// every key, and each runs its operations one at a time:
//
//	const (
//		Account = task.Entity[int]("Account")
//		Deposit = task.Operation[int, int, int]("Deposit")
//	)
//
// The names of entities and operations match without regard to case. Keys do not.
type Entity[S any] string

// Key returns the ID of the entity that has this key.
func (e Entity[S]) Key(key string) EntityID[S] { return EntityID[S](ids.Entity(string(e), key)) }

// EntityID is the instance ID of one entity, in the form @name@key.
type EntityID[S any] string

// Key returns the entity's key.
func (id EntityID[S]) Key() string {
	_, key := ids.SplitEntity(string(id))
	return key
}

func (id EntityID[S]) entityID() string { return string(id) }

// Operation names a function on the state of an entity. Every entity also has
// the operation "delete", which removes its state.
type Operation[S, In, Out any] string

// Register makes fn the code of the operation on one kind of entity. It panics
// if a name is invalid or taken, or if S, In or Out would lose data in storage.
//
// An entity without state starts from the zero S. If fn fails or panics, its
// changes to the state and all that it sent are undone, and it is not retried:
// a caller gets the error, and a signal becomes a dead letter.
// The function need not be deterministic, but it runs again if its worker dies
// before the commit, and it holds up the entity: keep it short.
func (o Operation[S, In, Out]) Register(
	reg *Registry, entity Entity[S], fn func(ctx *EntityContext, state *S, in In) (Out, error),
) {
	must(limit.CheckEntityName(string(entity)))
	checkTypes[S, S]("entity", string(entity))
	checkTypes[In, Out]("operation", string(o))
	checkFunction("operation", string(o), fn == nil)
	run := operationFunc[S, In, Out](fn).run
	added := reg.table().AddOperation(strings.ToLower(string(entity)), strings.ToLower(string(o)), run)
	checkAdded("operation", string(o), added)
}

// operationFunc is the user's code for an operation.
type operationFunc[S, In, Out any] func(ctx *EntityContext, state *S, in In) (Out, error)

// run runs the operation that a message asks for. The operation has a value of its own, so one that fails is undone by
// returning the state from before. An error stalls the entity, while a failure goes to the operation's caller.
func (fn operationFunc[S, In, Out]) run(
	ctx context.Context, id string, before executor.State, m history.Message,
) (after executor.State, result executor.Result, _ error) {
	defer func() {
		if r := recover(); r != nil {
			after = before
			result = executor.Result{Failure: panicFailure(r)}
		}
	}()
	state, err := openState[S](before)
	if err != nil {
		return before, executor.Result{}, errors.New(cannotRead("the state", err))
	}
	request := m.Event
	in, err := decodeValue[In]("the input", valueOf(request))
	if err != nil && request.Typed { // Go code has sent the input, so a deploy may bring code that can read it.
		return before, executor.Result{}, errors.New(cannotRead("the input of operation "+request.Name, err))
	}
	if err != nil {
		return before, executor.Result{Unfit: true, Failure: toFailure(NonRetriable(err))}, nil
	}

	entityCtx := &EntityContext{Context: ctx, id: id}
	value, err := fn.callAndEncode(entityCtx, &state, in)
	steps, deleted := entityCtx.close()
	if err != nil {
		return before, executor.Result{Failure: toFailure(err)}, nil
	}
	result = executor.Result{Value: value, Typed: !payload.IsRaw[Out](), Steps: steps}
	if deleted {
		return executor.StoredState{}, result, nil
	}
	after, err = closeState(state)
	if err != nil {
		return before, executor.Result{Failure: toFailure(err)}, nil
	}
	return after, result, nil
}

// callAndEncode calls fn, and returns the stored form of its result.
func (fn operationFunc[S, In, Out]) callAndEncode(ctx *EntityContext, state *S, in In) (history.Payload, error) {
	out, err := fn(ctx, state, in)
	if err != nil {
		return history.Payload{}, err
	}
	value, err := payload.Encode("the result", out)
	return value, NonRetriable(err)
}

// Call has the entity run the operation, and returns a future for its result.
// An orchestration's calls and signals reach each entity in the order of their making.
func (o Operation[S, In, Out]) Call(ctx *Context, entity EntityID[S], in In) *Future[Out] {
	return startCall[In, Out](ctx, operationCall(history.EntityCalled, string(o), string(entity)), in)
}

// Signal has the entity run the operation, and waits for nothing. The error is
// for bad input or a canceled context.
func (o Operation[S, In, Out]) Signal(from Sender, entity EntityID[S], in In, opts ...SignalOption) error {
	c := operationCall(history.EntitySignaled, string(o), string(entity))
	for _, opt := range opts {
		opt.applyToSignal(c)
	}
	return send(from, c, in)
}

func operationCall(kind history.Kind, name, entity string) *call {
	return &call{
		step:    history.Event{Kind: kind, Name: name, Target: history.Address{InstanceID: entity}},
		invalid: limit.CheckEntity(entity),
	}
}
