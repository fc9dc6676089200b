package task

import (
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// Registry holds the functions that a worker can run. It is safe for concurrent
// use, and functions may be added while workers run.
type Registry struct{ functions }

type functions = inside.Box[executor.Registry]

// NewRegistry returns an empty registry.
func NewRegistry() *Registry { return &Registry{} }

func (r *Registry) table() *executor.Registry { return inside.Of(&r.functions) }

// checkFunction panics on an invalid name or a nil function. Either can only be a slip in the program, so registering
// panics as [net/http.Handle] does.
func checkFunction(kind, name string, isNil bool) {
	must(limit.CheckName(kind+" name", name))
	if isNil {
		panic(fmt.Sprintf("task: %s %q is registered with a nil function", kind, name))
	}
}

// checkAdded panics if the registry has refused a function because its name is taken.
func checkAdded(kind, name string, added bool) {
	if !added {
		panic(fmt.Sprintf("task: %s %q is registered twice; give each function its own name or version", kind, name))
	}
}

// checkTypes panics if a function's input or result would lose data in storage.
func checkTypes[In, Out any](kind, name string) {
	if err := errors.Join(payload.Check[In](), payload.Check[Out]()); err != nil {
		must(fmt.Errorf("%s %q: %w", kind, name, err))
	}
}

func must(err error) {
	if err != nil {
		panic("task: " + err.Error())
	}
}
