package task

import (
	"context"
	"fmt"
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
// if a name is invalid or taken.
//
// An entity without state starts from the zero S. If fn fails or panics, its
// changes to the state and all that it sent are undone, and it is not retried:
// a caller gets the error, and a signal becomes a dead letter.
// The function need not be deterministic, but it runs again if its worker dies
// before the commit, and it holds up the entity: keep it short.
func (o Operation[S, In, Out]) Register(reg *Registry, entity Entity[S], fn func(ctx *EntityContext, state *S, in In) (Out, error)) {
	must(limit.CheckEntityName(string(entity)))
	run := func(ctx context.Context, id string, stored history.Payload, m history.Message) (history.Payload, executor.Result, error) {
		return operate(&EntityContext{Context: ctx, id: id}, stored, m.Event.Payload, fn)
	}
	register("operation", string(o), fn == nil, func() bool {
		return reg.table().AddOperation(strings.ToLower(string(entity)), strings.ToLower(string(o)), run)
	})
}

// operate decodes the state afresh for each operation, which is what undoes one that fails.
func operate[S, In, Out any](ctx *EntityContext, before, input history.Payload, fn func(*EntityContext, *S, In) (Out, error)) (after history.Payload, result executor.Result, _ error) {
	defer func() {
		if r := recover(); r != nil {
			after, result = before, executor.Result{Failure: panicFailure(r)}
		}
	}()
	state, err := payload.Decode[S]("", before)
	if err != nil {
		// Not the decoder's text, which may quote the state: this reason is logged.
		return before, result, fmt.Errorf("the state does not fit the Go type %T", state)
	}
	result.Unfit = true
	value, err := invoke(ctx, input, func(ctx *EntityContext, in In) (Out, error) {
		result.Unfit = false
		return fn(ctx, &state, in)
	})
	if err == nil && !ctx.deleted {
		after, err = payload.Encode("the state", state)
	}
	if err != nil {
		result.Failure = toFailure(err)
		return before, result, nil
	}
	return after, executor.Result{Value: value, Steps: ctx.steps}, nil
}

// Call has the entity run the operation, and returns a future for its result.
// An orchestration's calls and signals reach each entity in the order of their making.
func (o Operation[S, In, Out]) Call(ctx *Context, entity EntityID[S], in In) *Future[Out] {
	return start[In, Out](ctx, operation(history.EntityCalled, string(o), string(entity)), in)
}

// Signal has the entity run the operation, and waits for nothing. The error is
// for bad input or a canceled context.
func (o Operation[S, In, Out]) Signal(from Sender, entity EntityID[S], in In, opts ...SignalOption) error {
	c := operation(history.EntitySignaled, string(o), string(entity))
	for _, opt := range opts {
		opt.applyToSignal(c)
	}
	return send(from, c, in)
}

func operation(kind history.Kind, name, entity string) *call {
	return &call{step: history.Event{Kind: kind, Name: name, Target: history.Address{InstanceID: entity}}, invalid: limit.CheckEntity(entity)}
}

// EntityContext is an operation's access to the hub, until the operation returns.
// As a [Sender] it can signal entities, send events and start orchestrations.
type EntityContext struct {
	context.Context
	id      string
	deleted bool
	steps   []history.Event
}

// Key returns the key of the entity.
func (c *EntityContext) Key() string { return EntityID[struct{}](c.id).Key() }

// Delete has the entity's state removed, if the operation succeeds.
func (c *EntityContext) Delete() { c.deleted = true }

func (c *EntityContext) send(step history.Event) error {
	if len(c.steps) >= limit.Sends {
		return NonRetriable(fmt.Errorf("one operation can send at most %d messages; start an orchestration to send more", limit.Sends))
	}
	c.steps = append(c.steps, step)
	return nil
}

func (c *EntityContext) newID() string { return ids.NewOrdered() }
