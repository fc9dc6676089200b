package task

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
)

// Failure is an error that has passed through storage. Its Go type is lost on
// the way; its text, its codes, its cause and the stack of a panic are not.
// Reach it with [errors.AsType]; [history.Failure] lists its fields.
type Failure = history.Failure

// ErrorCode is an error that [errors.Is] still finds after it has passed through
// activities, children and storage:
//
//	const Declined = task.ErrorCode("Declined")
//	return fmt.Errorf("card %s: %w", last4, Declined)
type ErrorCode = history.ErrorCode

// The codes of failures that do not come from users' code.
const (
	// ErrCanceled is the outcome of whatever was canceled; see [Context.Err].
	ErrCanceled ErrorCode = executor.Canceled
	// ErrTimeout is the outcome of a wait or an attempt whose [Timeout] has passed.
	ErrTimeout ErrorCode = executor.Timeout
	// ErrPanic is the outcome of a function that panicked.
	ErrPanic ErrorCode = executor.Panic
	// ErrTerminated is the outcome of an instance that was terminated.
	ErrTerminated ErrorCode = executor.Terminated
	// ErrChildExists is the outcome of a child whose [ID] another instance has.
	ErrChildExists ErrorCode = executor.ChildExists
	// ErrHistoryLimit is the outcome of an execution whose history grew too long.
	ErrHistoryLimit ErrorCode = executor.HistoryLimit
	// ErrLockBroken is the outcome of an operation under a [Lock] whose entity has been terminated since.
	ErrLockBroken ErrorCode = executor.LockBroken
)

// NonRetriable marks err, and any error that wraps it, as one that a [Retry]
// must not repeat. It returns nil for nil.
func NonRetriable(err error) error {
	if err == nil {
		return nil
	}
	return nonRetriable{err}
}

type nonRetriable struct{ error }

func (e nonRetriable) Unwrap() error { return e.error }

// toFailure returns the stored form of err, or nil for nil.
func toFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Message: err.Error()}
	walk(err, func(err error) { collect(f, err) })
	if len(f.Codes) > 0 {
		f.Type = string(f.Codes[0])
	}
	return limit.Failure(f)
}

// walk visits the tree of err, outermost first. It does not enter a Failure, which sums up its causes.
func walk(err error, visit func(error)) {
	if err == nil {
		return
	}
	visit(err)
	switch e := err.(type) { //nolint:errorlint // this is the walk that errors.As would do
	case *Failure:
	case interface{ Unwrap() error }:
		walk(e.Unwrap(), visit)
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			walk(inner, visit)
		}
	}
}

// collect notes in f what must survive of one error in a tree.
func collect(f *Failure, err error) {
	switch e := err.(type) { //nolint:errorlint // walk does the unwrapping
	case *callError:
	case ErrorCode:
		f.Codes = append(f.Codes, e)
	case *Failure:
		f.Codes = append(f.Codes, e.Codes...)
		f.NonRetriable = f.NonRetriable || e.NonRetriable
		if f.Cause == nil {
			f.Cause, f.Type = e, e.Type
		}
	case nonRetriable:
		f.NonRetriable = true
	default:
		noteType(f, err)
	}
}

// noteType names a failure after its outermost error of a type that says something.
func noteType(f *Failure, err error) {
	const plain = "error"
	if f.Type != "" && f.Type != plain {
		return
	}
	f.Type = fmt.Sprintf("%T", err)
	if strings.HasPrefix(f.Type, "*fmt.") || strings.HasPrefix(f.Type, "*errors.") || f.Type == "limit.refusal" {
		f.Type = plain
	}
}

// panicFailure must be called while the panic's stack is still there.
func panicFailure(value any) *Failure {
	f := toFailure(fmt.Errorf("%w: %v", ErrPanic, value))
	f.Stack = string(debug.Stack())
	return limit.Failure(f)
}

func errOtherOrchestration(running, asked string) error {
	return fmt.Errorf("orchestration %s cannot continue as %s; call ContinueAsNew on its own name, or start a child", running, asked)
}
