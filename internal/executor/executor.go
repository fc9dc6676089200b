// Package executor is the seam between the engine and whatever runs users'
// code. History goes in and steps come out; an executor stores and sends nothing.
package executor

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
)

// The codes of failures that the engine itself records.
const (
	Panic        history.ErrorCode = "Panic"
	Terminated   history.ErrorCode = "Terminated"
	ChildExists  history.ErrorCode = "ChildExists"
	HistoryLimit history.ErrorCode = "HistoryLimit"
)

// Failure returns a failure that has this code and text.
func Failure(code history.ErrorCode, text string) *history.Failure {
	return &history.Failure{Type: string(code), Codes: []history.ErrorCode{code}, Message: text}
}

// Termination returns the failure of an instance that was terminated.
func Termination(reason string) *history.Failure {
	f := Failure(Terminated, "terminated")
	if reason != "" {
		f.Message += fmt.Sprintf(": %.1000s", reason)
	}
	f.NonRetriable = true // or a parent's retry policy would undo the operator's decision
	return f
}

// Executor finds the code for a name.
type Executor interface {
	Orchestration(name string) (Orchestration, bool)
	Activity(name string) (Activity, bool)
	// Orchestrates reports whether it has any code that needs a partition. That can change.
	Orchestrates() bool
}

// Orchestration makes an execution that has played no history yet.
type Orchestration func(log *zap.Logger) Execution

// Execution is one run of an orchestration's code. Its methods are called one
// at a time. After an error, or an outcome that ends it, only Close is called.
type Execution interface {
	// Replay plays one committed episode. The payloads of its steps may be left
	// out. An error says, for a person, how the code departs from the history.
	Replay(episode []history.Event) error
	// Run plays the new events of an episode. The first is OrchestratorStarted.
	Run(ctx context.Context, events []history.Event) (Outcome, error)
	// Close frees the execution without its code noticing.
	Close()
}

// Outcome is an execution's answer to the events of one episode.
type Outcome struct {
	// Steps are the new steps, numbered by the executor. The engine stamps them,
	// and completes the address of a child.
	Steps []history.Event
	// End, if set, is the ExecutionCompleted event.
	End *history.Event
	// Carry holds the unread events that go on to the next execution.
	Carry        []history.Event
	CustomStatus history.Payload
}

// Activity runs the TaskScheduled event of a message. It returns a result or a failure.
type Activity func(ctx context.Context, m history.Message) (history.Payload, *history.Failure)

// Registry is an Executor of Go functions. Names may be added while it is in use.
type Registry struct {
	mu             sync.RWMutex
	orchestrations map[string]Orchestration
	activities     map[string]Activity
}

// AddOrchestration adds code under a name, and reports whether the name was free.
func (r *Registry) AddOrchestration(name string, o Orchestration) bool {
	return add(&r.mu, &r.orchestrations, name, o)
}

// AddActivity adds code under a name, and reports whether the name was free.
func (r *Registry) AddActivity(name string, a Activity) bool {
	return add(&r.mu, &r.activities, name, a)
}

func add[F Orchestration | Activity](mu *sync.RWMutex, table *map[string]F, name string, f F) bool {
	mu.Lock()
	defer mu.Unlock()
	if _, taken := (*table)[name]; taken {
		return false
	}
	if *table == nil {
		*table = map[string]F{}
	}
	(*table)[name] = f
	return true
}

// Orchestration implements [Executor].
func (r *Registry) Orchestration(name string) (Orchestration, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	o, ok := r.orchestrations[name]
	return o, ok
}

// Activity implements [Executor].
func (r *Registry) Activity(name string) (Activity, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	a, ok := r.activities[name]
	return a, ok
}

// Orchestrates implements [Executor].
func (r *Registry) Orchestrates() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.orchestrations) > 0
}
