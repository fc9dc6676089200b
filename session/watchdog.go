package session

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// yieldLimit is how long an orchestration's code may take over one episode.
const yieldLimit = time.Minute

var errNotYielding = fmt.Errorf("the orchestration ran or blocked for %v without waiting on a future", yieldLimit)

// watchdog abandons code that does not yield. Go cannot end a goroutine, so it
// also remembers those that are still going, lest each new try leave another.
type watchdog struct {
	mu        sync.Mutex
	abandoned map[string]bool // by execution ID
}

func (w *watchdog) stillRuns(executionID string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.abandoned[executionID]
}

// abandon remembers code until its call has returned, and then closes it.
func (w *watchdog) abandon(executionID string, code executor.Execution, returned <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.abandoned == nil {
		w.abandoned = map[string]bool{}
	}
	w.abandoned[executionID] = true
	go func() {
		<-returned
		code.Close()
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.abandoned, executionID)
	}()
}

// watched is an execution whose methods give up with errNotYielding.
type watched struct {
	code        executor.Execution // nil once it has ended or is abandoned
	executionID string
	dog         *watchdog
}

func (x *watched) Replay(episode []history.Event) error {
	_, err := x.call(func(code executor.Execution) (executor.Outcome, error) {
		return executor.Outcome{}, code.Replay(episode)
	})
	return err
}

func (x *watched) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	out, err := x.call(func(code executor.Execution) (executor.Outcome, error) { return code.Run(ctx, events) })
	if out.End != nil {
		x.code.Close() // it has no code left to run
		x.code = nil
	}
	return out, err
}

// Close is watched too, since it runs the code's deferred functions.
func (x *watched) Close() {
	if x.code != nil {
		_, _ = x.call(func(code executor.Execution) (executor.Outcome, error) {
			code.Close()
			return executor.Outcome{}, nil
		})
	}
}

func (x *watched) call(fn func(executor.Execution) (executor.Outcome, error)) (executor.Outcome, error) {
	var out executor.Outcome
	var err error
	code, returned, limit := x.code, make(chan struct{}), time.NewTimer(yieldLimit)
	defer limit.Stop()
	go func() {
		defer close(returned)
		out, err = fn(code)
	}()
	select {
	case <-returned:
		return out, err
	case <-limit.C:
	}
	x.code = nil
	x.dog.abandon(x.executionID, code, returned)
	return executor.Outcome{}, errNotYielding
}
