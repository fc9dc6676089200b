package executor

import (
	"maps"
	"slices"
	"sync"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/schedule"
)

// Registry is an Executor of Go functions. Names may be added while it is in use.
type Registry struct {
	mu             sync.RWMutex
	orchestrations map[versioned]Orchestration
	defaults       map[string]choice
	activities     map[string]Activity
	operations     map[member]Operation
	entities       map[string]bool
	limits         map[string]flow.Bound
	schedules      map[string]schedule.Defined
	inputChecks    map[versioned]func(history.Payload) error
	middleware     []Middleware
}

type (
	versioned struct{ name, version string }
	member    struct{ entity, operation string }
	choice    struct {
		version string
		fixed   bool // it was chosen, and is not just the latest to be added
	}
)

// AddOrchestration adds code under a name and version, and reports whether they were free.
func (r *Registry) AddOrchestration(name, version string, o Orchestration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	added := add(&r.orchestrations, versioned{name, version}, o)
	if added && !r.defaults[name].fixed {
		lazy.Put(&r.defaults, name, choice{version: version})
	}
	return added
}

// SetDefault chooses the default version, and reports whether the registry has it.
func (r *Registry) SetDefault(name, version string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.orchestrations[versioned{name, version}]
	if known {
		lazy.Put(&r.defaults, name, choice{version, true})
	}
	return known
}

// AddActivity adds code under a name, and reports whether the name was free.
func (r *Registry) AddActivity(name string, a Activity) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return add(&r.activities, name, a)
}

// AddOperation adds code under two names in lower case, and reports whether they were free.
func (r *Registry) AddOperation(entity, operation string, o Operation) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	lazy.Put(&r.entities, entity, true)
	return add(&r.operations, member{entity, operation}, o)
}

// AddLimit adds the bound of a limit, and reports whether the name was free.
func (r *Registry) AddLimit(name string, bound flow.Bound) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return add(&r.limits, name, bound)
}

// Limits returns a copy of the bounds, by the names of their limits.
func (r *Registry) Limits() map[string]flow.Bound {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.limits)
}

func add[K comparable, V any](table *map[K]V, key K, v V) bool {
	_, taken := (*table)[key]
	if !taken {
		lazy.Put(table, key, v)
	}
	return !taken
}

// Overlay adds all that from has, with each orchestration passed through wrap.
// It takes the place of what r has under the same names, in any version. It leaves out the schedules.
func (r *Registry) Overlay(from *Registry, wrap func(Orchestration) Orchestration) {
	from.mu.RLock()
	defer from.mu.RUnlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range maps.Clone(r.orchestrations) {
		if d, replaced := from.defaults[key.name]; replaced {
			r.orchestrations[key] = wrap(from.orchestrations[versioned{key.name, d.version}])
		}
	}
	for key, o := range from.orchestrations {
		lazy.Put(&r.orchestrations, key, wrap(o))
		lazy.Put(&r.defaults, key.name, from.defaults[key.name])
	}
	for name, a := range from.activities {
		lazy.Put(&r.activities, name, a)
	}
	r.middleware = slices.Concat(r.middleware, from.middleware)
	for name, bound := range from.limits {
		lazy.Put(&r.limits, name, bound)
	}
	for key, o := range from.operations {
		lazy.Put(&r.operations, key, o)
		lazy.Put(&r.entities, key.entity, true)
	}
}

// Orchestration implements [Executor].
func (r *Registry) Orchestration(name, version string) (Orchestration, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	o, ok := r.orchestrations[versioned{name, version}]
	return o, ok
}

// Orchestrations returns their names, in order.
func (r *Registry) Orchestrations() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.defaults))
}

// DefaultVersion implements [Executor].
func (r *Registry) DefaultVersion(name string) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.defaults[name].version
}

// Activity finds the code of an activity. A Go activity serves every version.
func (r *Registry) Activity(name string) (Activity, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	a, ok := r.activities[name]
	if ok && len(r.middleware) > 0 {
		a = withMiddleware(a, r.middleware)
	}
	return a, ok
}

// Activities returns their names, in no order.
func (r *Registry) Activities() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Keys(r.activities))
}

// Entity implements [Executor].
func (r *Registry) Entity(name string) (Entity, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return batched(func(operation string) Operation {
		r.mu.RLock()
		defer r.mu.RUnlock()
		return r.operations[member{name, operation}]
	}), r.entities[name]
}

// Orchestrates implements [Executor].
func (r *Registry) Orchestrates() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.orchestrations)+len(r.entities) > 0
}
