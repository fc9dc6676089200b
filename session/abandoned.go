package session

import (
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/executor"
)

// maxAbandoned bounds the calls of one orchestration or entity that a worker has abandoned and that still run.
// At the bound, further instances of that name stall on this worker, and all other names go on.
const maxAbandoned = 128

// codeName is an orchestration or a kind of entity, as a person would name it.
type codeName string

func orchestrationName(name string) codeName { return codeName("orchestration " + name) }
func entityName(name string) codeName        { return codeName("entity " + name) }

// abandonedCall is a call of users' code that the watchdog has given up on.
type abandonedCall struct {
	name codeName
	err  error
}

// admit returns an error if the code must not be called for an execution or entity: because its last call
// still runs, or because too many calls of the same code do.
func (w *watchdog) admit(name codeName, id string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if call, stillRuns := w.abandoned[id]; stillRuns {
		return call.err
	}
	if w.byName[name] >= maxAbandoned {
		return executor.UnavailableError(fmt.Sprintf(
			"%s hangs in %d other instances, so their worker runs no more of it; "+
				"see where in the status of those, fix the code and restart the worker", name, maxAbandoned))
	}
	return nil
}

// abandon notes a call that has not returned in time, and returns what to call when it does.
func (w *watchdog) abandon(name codeName, id string, err error) (returned func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	put(&w.abandoned, id, abandonedCall{name, err})
	put(&w.byName, name, w.byName[name]+1)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.abandoned, id)
		w.byName[name]--
		if w.byName[name] == 0 {
			delete(w.byName, name)
		}
	}
}

// Trouble says why the manager refuses code that it has, or returns nil. The text names no instance and no code.
func (m *Manager) Trouble() error {
	m.watchdog.mu.Lock()
	defer m.watchdog.mu.Unlock()
	for _, count := range m.watchdog.byName {
		if count >= maxAbandoned {
			return errors.New("an orchestration or entity hangs in too many instances; " +
				"list the stalled instances, fix the code and restart the worker")
		}
	}
	return nil
}
