package task

import (
	"fmt"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
)

// Registry holds the functions that a worker can run. It is safe for concurrent
// use, and functions may be added while workers run.
type Registry struct{ functions }

type functions = inside.Box[executor.Registry]

// NewRegistry returns an empty registry.
func NewRegistry() *Registry { return &Registry{} }

func (r *Registry) table() *executor.Registry { return inside.Of(&r.functions) }

// register panics on what can only be a slip in the program, as [net/http.Handle] does.
func register(kind, name string, isNil bool, add func() bool) {
	must(limit.CheckName(kind+" name", name))
	if isNil {
		panic(fmt.Sprintf("task: %s %q is registered with a nil function", kind, name))
	}
	if !add() {
		panic(fmt.Sprintf("task: %s %q is registered twice; give each function its own name or version", kind, name))
	}
}

func must(err error) {
	if err != nil {
		panic("task: " + err.Error())
	}
}
