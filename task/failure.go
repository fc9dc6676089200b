package task

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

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
	// ErrTimeout is the outcome of a wait, an attempt or an instance whose [Timeout] has passed, and of an attempt
	// that has missed its [Heartbeat].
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

// RetryAfter has a [Retry] wait for exactly d before the next attempt, in place of its own delay and whatever its
// MaxDelay. It suits a service that says when to come back. It returns nil for nil, and err itself unless d is
// positive.
//
// The policy still decides whether there is a next attempt. A call without one is not retried.
func RetryAfter(err error, d time.Duration) error {
	if err == nil || d <= 0 {
		return err
	}
	return retryAfter{err, d}
}

type retryAfter struct {
	error
	delay time.Duration
}

func (e retryAfter) Unwrap() error { return e.error }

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

// walk visits the tree of err, outermost first. It visits a Failure, but not the causes of one.
func walk(err error, visit func(error)) {
	if err == nil {
		return
	}
	visit(err)
	switch e := err.(type) { //nolint:errorlint // this is the walk that errors.As would do
	case *Failure: // A Failure has the codes of its causes already.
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
	case *callError: // It only wraps a Failure, which comes next.
	case ErrorCode:
		f.Codes = append(f.Codes, e)
	case *Failure:
		f.Codes = append(f.Codes, e.Codes...)
		f.NonRetriable = f.NonRetriable || e.NonRetriable
		if f.Cause == nil {
			f.Cause = e
			f.Type = e.Type
		}
	case nonRetriable:
		f.NonRetriable = true
	case retryAfter:
		f.RetryAfter = cmp.Or(f.RetryAfter, e.delay)
	default:
		noteType(f, err)
	}
}

// plainType is the Type of a failure whose errors are all of types that say nothing, such as those of fmt.Errorf.
const plainType = "error"

// noteType names a failure after the outermost of its errors whose type says something.
func noteType(f *Failure, err error) {
	if f.Type == "" || f.Type == plainType {
		f.Type = typeName(err)
	}
}

func typeName(err error) string {
	name := fmt.Sprintf("%T", err)
	if strings.HasPrefix(name, "*fmt.") || strings.HasPrefix(name, "*errors.") || name == "limit.refusal" {
		return plainType
	}
	return name
}

// panicFailure returns the failure for a panic. Call it in a deferred function, where the stack is still the panic's.
func panicFailure(value any) *Failure {
	f := toFailure(fmt.Errorf("%w: %v", ErrPanic, value))
	f.Stack = string(debug.Stack())
	return limit.Failure(f)
}
