package executor

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
)

// DeleteOperation removes an entity's state, unless the entity has its own operation of that name.
const DeleteOperation = "delete"

// Entity runs operations in order: at least the first, and as many more as it
// likes. After an error, none of them counts.
type Entity func(ctx context.Context, id string, state history.Payload, operations []history.Message) (Batch, error)

// Batch is what some operations have made of an entity.
type Batch struct {
	// State is absent if the entity has none.
	State history.Payload
	// Results line up with the operations that ran.
	Results []Result
}

// Result is the outcome of one operation. One that failed has changed nothing.
type Result struct {
	Value history.Payload
	// Typed says that Value was made from a Go type.
	Typed   bool
	Failure *history.Failure
	// Unfit says that the failure is no decision of the code: there is no such
	// operation, or the input is not of its type.
	Unfit bool
	// Steps are what it sends: signals, events and detached starts.
	Steps []history.Event
}

// State is the state of an entity between two operations of a batch. It never changes.
type State interface {
	// Encode returns the stored form, which is absent if the entity has no state.
	Encode() (history.Payload, error)
}

// StoredState is a state in its stored form.
type StoredState struct{ Payload history.Payload }

// Encode implements [State].
func (s StoredState) Encode() (history.Payload, error) { return s.Payload, nil }

// Operation runs one operation, and returns the state after it. An error says that this
// code cannot read the state or the input, and that the entity must wait for code that can.
type Operation func(ctx context.Context, id string, state State, m history.Message) (State, Result, error)

// batchTime is how long a batch goes on before it lets its results be committed.
const batchTime = time.Second

// batchBytes is how much a batch may have sent and returned before it lets its results be committed.
const batchBytes = 64 << 20

// batched makes an entity of a way to find its operations by their names in lower case.
func batched(find func(name string) Operation) Entity {
	return func(ctx context.Context, id string, state history.Payload, operations []history.Message) (Batch, error) {
		b := runningBatch{state: StoredState{state}}
		var err error
		returned := false
		// The batch has a goroutine of its own, since an operation may end that with runtime.Goexit.
		var running sync.WaitGroup
		running.Go(func() {
			err = b.run(ctx, id, operations, find)
			returned = true
		})
		running.Wait()
		if !returned {
			b.results = append(b.results, Result{Failure: Failure(Panic, "the operation called runtime.Goexit")})
		}
		if err != nil && len(b.results) == 0 {
			return Batch{}, err
		}
		// An operation that could not run is the first of the next batch.
		state, err = b.state.Encode()
		return Batch{State: state, Results: b.results}, err
	}
}

// runningBatch is what the operations so far have made of an entity.
type runningBatch struct {
	state   State
	results []Result
}

// run adds the results of operations to the batch, until one cannot run or the batch is large enough.
func (b *runningBatch) run(
	ctx context.Context, id string, operations []history.Message, find func(name string) Operation,
) error {
	began, bytes := time.Now(), 0
	for _, m := range operations {
		name := strings.ToLower(m.Event.Name)
		operation := find(name)
		if operation == nil {
			operation = builtIn
		}
		state, result, err := operation(ctx, id, b.state, m)
		if err != nil {
			return err
		}
		b.state = state
		b.results = append(b.results, result)
		bytes += result.size()
		if time.Since(began) >= batchTime || bytes >= batchBytes {
			break
		}
	}
	return nil
}

// builtIn stands in for an operation that the entity's code does not have.
func builtIn(_ context.Context, _ string, state State, m history.Message) (State, Result, error) {
	switch {
	case strings.EqualFold(m.Event.Name, DeleteOperation):
		return StoredState{}, Result{}, nil
	case m.Event.Typed: // Go code that has the operation has sent it, so a deploy may bring it here too.
		return state, Result{}, fmt.Errorf("the entity has no operation %q", m.Event.Name)
	}
	message := fmt.Sprintf("the entity has no operation %q; register it", m.Event.Name)
	failure := &history.Failure{Type: "error", Message: message, NonRetriable: true}
	return state, Result{Unfit: true, Failure: failure}, nil
}

// size estimates the bytes that a result takes until it is committed.
func (r Result) size() int {
	const perStep = 512
	bytes := len(r.Value.Text())
	for _, step := range r.Steps {
		bytes += perStep + len(step.Payload.Text())
	}
	return bytes
}

// SignalFailed is the reason of the dead letter of a signal whose operation has failed.
const SignalFailed = "the signaled operation failed"
