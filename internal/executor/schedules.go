package executor

import (
	"maps"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/schedule"
)

// AddSchedule adds a declared schedule, and reports whether its name was free. It also returns how many there are.
func (r *Registry) AddSchedule(name string, d schedule.Defined) (added bool, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	added = add(&r.schedules, name, d)
	return added, len(r.schedules)
}

// Schedules returns a copy of the declared schedules, by name.
func (r *Registry) Schedules() map[string]schedule.Defined {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.schedules)
}

// AddInputCheck adds the test of whether a version of an orchestration can read an input that no Go type has made.
func (r *Registry) AddInputCheck(name, version string, check func(history.Payload) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lazy.Put(&r.inputChecks, versioned{name, version}, check)
}

// CheckInput makes that test, on the default version if none is named. It returns nil for code that it does not have.
func (r *Registry) CheckInput(name, version string, input history.Payload) error {
	r.mu.RLock()
	if version == "" {
		version = r.defaults[name].version
	}
	check := r.inputChecks[versioned{name, version}]
	r.mu.RUnlock()
	if check == nil {
		return nil
	}
	return check(input)
}
