package task

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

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
func (o Operation[S, In, Out]) Register(reg *Registry, entity Entity[S], fn func(ctx *EntityContext, state *S, in In) (Out, error)) {
	must(limit.CheckEntityName(string(entity)))
	checkTypes[S, S]("entity", string(entity))
	checkTypes[In, Out]("operation", string(o))
	run := func(ctx context.Context, id string, stored history.Payload, m history.Message) (history.Payload, executor.Result, error) {
		return operate(&EntityContext{Context: ctx, id: id}, stored, m.Event, fn)
	}
	register("operation", string(o), fn == nil, func() bool {
		return reg.table().AddOperation(strings.ToLower(string(entity)), strings.ToLower(string(o)), run)
	})
}

// operate decodes the state afresh for each operation, which is what undoes one that fails.
func operate[S, In, Out any](
	ctx *EntityContext, before history.Payload, request history.Event, fn func(*EntityContext, *S, In) (Out, error),
) (after history.Payload, result executor.Result, _ error) {
	defer func() {
		if r := recover(); r != nil {
			after, result = before, executor.Result{Failure: panicFailure(r)}
		}
	}()
	// The state is written back, so a field that S lacks would be lost for good.
	state, err := payload.DecodeState[S]("the state", before)
	if err != nil {
		return before, result, errors.New(cannotRead("the state", err))
	}
	in, err := decodeValue[In]("the input", valueOf(request))
	if err != nil && request.Typed {
		return before, result, errors.New(cannotRead("the input of operation "+request.Name, err))
	} else if err != nil {
		return before, executor.Result{Unfit: true, Failure: toFailure(NonRetriable(err))}, nil
	}

	out, err := fn(ctx, &state, in)
	if err == nil {
		result.Value, err = payload.Encode("the result", out)
		err = NonRetriable(err)
	}
	steps, deleted := ctx.close()
	if err == nil && !deleted {
		after, err = payload.Encode("the state", state)
	}
	if err != nil {
		return before, executor.Result{Failure: toFailure(err)}, nil
	}
	result.Steps, result.Typed = steps, !payload.IsRaw[Out]()
	return after, result, nil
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
	id string

	// An operation may use its context on goroutines of its own.
	mu      sync.Mutex
	steps   []history.Event
	bytes   int // in the payloads of the steps
	deleted bool
	closed  bool
}

// Key returns the key of the entity.
func (c *EntityContext) Key() string { return EntityID[struct{}](c.id).Key() }

// Delete has the entity's state removed, if the operation succeeds.
func (c *EntityContext) Delete() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deleted = true
}

// close returns what the operation has asked for, and refuses any later message.
func (c *EntityContext) close() (steps []history.Event, deleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.steps, c.deleted
}

func (c *EntityContext) send(step history.Event) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes := c.bytes + len(step.Payload.Text())
	switch {
	case c.closed:
		return NonRetriable(errors.New("the operation has returned; send before it does"))
	case len(c.steps) >= limit.Sends || bytes > limit.SendBytes:
		return NonRetriable(fmt.Errorf("one operation can send at most %d messages, and %d MiB; start an orchestration to send more",
			limit.Sends, limit.SendBytes>>20))
	}
	c.steps, c.bytes = append(c.steps, step), bytes
	return nil
}

func (c *EntityContext) newID() string { return ids.NewOrdered() }

func (c *EntityContext) rules() sendRules { return sendRules{strict: true} }
