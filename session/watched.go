package session

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// watchedExecution is an execution whose calls the watchdog abandons if they do not return.
type watchedExecution struct {
	// code is nil once the execution has ended or is abandoned.
	code         executor.Execution
	watchdog     *watchdog
	name         codeName
	executionID  string
	inputBytes   int
	whileBlocked func()
	// replaysEachTurn says that the code is an [executor.Stateless].
	replaysEachTurn bool
}

func (m *Manager) watchExecution(s *session, code executor.Execution, in tracking.Instance) *watchedExecution {
	// Only Go code can break the rules, and so be blocked by its own fault. An SDK's may just wait for its worker.
	_, isGo := code.(executor.Breakable)
	_, replaysEachTurn := code.(executor.Stateless)
	name := in.Name
	whileBlocked := func() {
		if isGo {
			m.noteBlocked(s, name)
		}
		m.holdApart(s)
	}
	return &watchedExecution{
		code:            code,
		watchdog:        &m.watchdog,
		name:            orchestrationName(in.Name),
		executionID:     in.ExecutionID,
		whileBlocked:    whileBlocked,
		replaysEachTurn: replaysEachTurn,
	}
}

// call runs a function that uses the code. After an error that function may still be running, so the caller must not
// read what the function writes.
func (x *watchedExecution) call(run func()) error {
	call := watchedCall{name: x.name, id: x.executionID, run: run, whileBlocked: x.whileBlocked, cleanUp: x.code.Close}
	if breakable, ok := x.code.(executor.Breakable); ok {
		call.broken = breakable.Broken()
	}
	err := x.watchdog.watch(call)
	if err != nil {
		x.code = nil
	}
	return err
}

// Replay is as in [executor.Execution].
func (x *watchedExecution) Replay(episode []history.Event) error {
	x.noteInput(episode)
	code := x.code
	var codeErr error
	if err := x.call(func() { codeErr = code.Replay(episode) }); err != nil {
		return err
	}
	return codeErr
}

// Run is as in [executor.Execution].
func (x *watchedExecution) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	x.noteInput(events)
	code := x.code
	var out executor.Outcome
	var codeErr error
	if err := x.call(func() { out, codeErr = code.Run(ctx, events) }); err != nil {
		return executor.Outcome{}, err
	}
	if out.End != nil {
		code.Close() // No code is left to run, so this needs no watching.
		x.code = nil
	}
	return out, codeErr
}

// Close is watched too, since it runs the deferred functions of the code.
func (x *watchedExecution) Close() {
	if x.code != nil {
		_ = x.call(x.code.Close)
	}
}

// noteInput finds the input in an execution's first episode.
func (x *watchedExecution) noteInput(episode []history.Event) {
	if len(episode) > 1 && episode[1].Kind == history.ExecutionStarted {
		x.inputBytes = limit.EventSize(episode[1])
	}
}

// size estimates the memory of the code, beside the payloads that the size of the history counts.
func (x *watchedExecution) size() int {
	if sized, ok := x.code.(executor.Sized); ok {
		return x.inputBytes + sized.Size()
	}
	return x.inputBytes
}
