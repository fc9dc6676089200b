package executor

import (
	"context"
	"fmt"
	"strings"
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
	Value   history.Payload
	Failure *history.Failure
	// Unfit says that the failure is no decision of the code: there is no such
	// operation, or the input is not of its type.
	Unfit bool
	// Steps are what it sends: signals, events and detached starts.
	Steps []history.Event
}

// Operation runs one operation, and returns the state after it. An error says
// that no operation can run on this state.
type Operation func(ctx context.Context, id string, state history.Payload, m history.Message) (history.Payload, Result, error)

// batchTime is how long a batch goes on before it lets its results be committed.
const batchTime = time.Second

// batched makes an entity of a way to find its operations by their names in lower case.
func batched(find func(name string) Operation) Entity {
	return func(ctx context.Context, id string, state history.Payload, operations []history.Message) (Batch, error) {
		b, began := Batch{State: state}, time.Now()
		for _, m := range operations {
			var result Result
			var err error
			name := strings.ToLower(m.Event.Name)
			if run := find(name); run != nil {
				b.State, result, err = run(ctx, id, b.State, m)
			} else if name == DeleteOperation {
				b.State = history.Payload{}
			} else {
				result = Result{Unfit: true, Failure: &history.Failure{
					Type: "error", Message: fmt.Sprintf("the entity has no operation %q; register it", m.Event.Name), NonRetriable: true,
				}}
			}
			if err != nil {
				return Batch{}, err
			}
			if b.Results = append(b.Results, result); time.Since(began) >= batchTime {
				break
			}
		}
		return b, nil
	}
}

// SignalFailed is the reason of the dead letter of a signal whose operation has failed.
const SignalFailed = "the signaled operation failed"
