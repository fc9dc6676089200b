package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
)

// maxAbandoned bounds the calls of one orchestration or entity that a worker has abandoned and that still run.
// At the bound, further instances of that name stall on this worker, and all other names go on.
const maxAbandoned = 128

// errNotYielding is wrapped together with the stack of the code, which completes its sentence.
var errNotYielding = errors.New("it is at")

// wasAbandoned reports whether an error says that the code has broken the rules in a way that may leave it running.
func wasAbandoned(err error) bool {
	return errors.Is(err, errNotYielding) || errors.Is(err, executor.ErrOwnGoroutine)
}

// codeName is an orchestration or a kind of entity, as a person would name it.
type codeName string

func orchestrationName(name string) codeName { return codeName("orchestration " + name) }
func entityName(name string) codeName        { return codeName("entity " + name) }

// watchdog abandons users' code that does not yield. Go cannot end a goroutine, so the watchdog also remembers the
// calls that still run. Otherwise each new try would leave another goroutine behind.
type watchdog struct {
	mu sync.Mutex
	// abandoned holds the error of each call that still runs, by the ID of its execution or entity.
	abandoned map[string]error
	// byName counts those calls for each code.
	byName map[codeName]int
}

// watchedCall is one call of users' code.
type watchedCall struct {
	name codeName
	// id is that of the execution or the entity.
	id  string
	run func()
	// broken, unless nil, is closed if the code breaks the rules so that run may never return.
	broken <-chan struct{}
	// whileBlocked is called again and again once run has taken blockedAfter.
	whileBlocked func()
	// cleanUp, unless nil, is called if run returns after it has been abandoned.
	cleanUp func()
}

// admit returns an error if the code must not be called for an execution or entity: because its last call still runs,
// or because too many calls of the same code do.
func (w *watchdog) admit(name codeName, id string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err, stillRuns := w.abandoned[id]; stillRuns {
		return err
	}
	if w.byName[name] >= maxAbandoned {
		return executor.UnavailableError(fmt.Sprintf(
			"%s hangs in %d other instances, so their worker runs no more of it; "+
				"see where in the status of those, fix the code and restart the worker", name, maxAbandoned))
	}
	return nil
}

func (w *watchdog) trouble() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, count := range w.byName {
		if count >= maxAbandoned {
			return errors.New("an orchestration or entity hangs in too many instances; " +
				"list the stalled instances, fix the code and restart the worker")
		}
	}
	return nil
}

// watch makes a call on a goroutine of its own. It returns an error if it has abandoned the call.
func (w *watchdog) watch(call watchedCall) error {
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		labelGoroutine(call.id)
		call.run()
	}()

	err := call.await(returned)
	if err == nil {
		return nil
	}
	w.remember(call, err)
	go func() {
		<-returned
		if call.cleanUp != nil {
			call.cleanUp()
		}
		w.forget(call)
	}()
	return err
}

// await returns nil once the call has returned, or else the reason to abandon it.
func (call watchedCall) await(returned <-chan struct{}) error {
	timer := time.NewTimer(blockedAfter)
	defer timer.Stop()
	for waited := blockedAfter; ; waited += blockedCheck {
		select {
		case <-returned:
			return nil
		case <-call.broken:
			return executor.ErrOwnGoroutine
		case <-timer.C:
		}
		if waited >= executor.YieldLimit {
			return fmt.Errorf("%w:%s", errNotYielding, stackOf(call.id))
		}
		timer.Reset(blockedCheck)
		call.whileBlocked()
	}
}

func (w *watchdog) remember(call watchedCall, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lazy.Put(&w.abandoned, call.id, err)
	lazy.Put(&w.byName, call.name, w.byName[call.name]+1)
}

func (w *watchdog) forget(call watchedCall) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.abandoned, call.id)
	w.byName[call.name]--
	if w.byName[call.name] == 0 {
		delete(w.byName, call.name)
	}
}

// runEntity runs an entity's code, with a context that ends if the code is abandoned.
func (w *watchdog) runEntity(
	ctx context.Context, code executor.Entity, id string, state history.Payload, operations []history.Message,
	whileBlocked func(),
) (executor.Batch, error) {
	kind, _ := ids.SplitEntity(id)
	name := entityName(kind)
	if err := w.admit(name, id); err != nil {
		return executor.Batch{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var batch executor.Batch
	var codeErr error
	run := func() { batch, codeErr = code(ctx, id, state, operations) }
	if err := w.watch(watchedCall{name: name, id: id, run: run, whileBlocked: whileBlocked}); err != nil {
		return executor.Batch{}, err
	}
	return batch, codeErr
}
