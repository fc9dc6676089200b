package task

import (
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// Err returns an error that matches [ErrCanceled] once the instance, or the
// branch that the context belongs to, has been canceled. That is for good: timers
// and waits then fail, and so does every call that is new or has not begun. An activity or
// child that has begun is told too if the whole instance is canceled, and is still waited for.
// If it then fails, it may have had its effect all the same.
//
// An orchestration that returns such an error after a cancel ends as Canceled.
//
// If the instance's time limit is the cause, the error also matches [ErrTimeout]. The errors of futures then do not, so
// that code cannot take them for the [Timeout] of one wait or one attempt.
func (c *Context) Err() error {
	c.x.enter()
	if c.x.timedOut && errors.Is(c.scope.err, c.x.root.err) {
		return fmt.Errorf("%w: %w", ErrTimeout, c.scope.err)
	}
	return c.scope.err
}

// WithoutCancel returns a context that no cancel reaches, for compensating steps
// and for those that must not be interrupted. Its calls also outlast the end of the execution.
func (c *Context) WithoutCancel() *Context { return &Context{x: c.x, scope: &scope{shielded: true}} }

// scope is what one cancel reaches. The orchestration's function has one, and so has each branch that [Go] starts.
type scope struct {
	// err is the cause of the cancel, or nil.
	err error
	// shielded says that the scope is under WithoutCancel.
	shielded bool
	// open lists the scope's promises in the order of their making. Some may be done.
	open    []*promise
	waiters waiters
}

// add puts a promise into the scope, or cancels the promise if the scope is canceled.
func (s *scope) add(p *promise) {
	if s.err != nil {
		p.cancel(s.err)
		return
	}
	s.open = appendOpen(s.open, p, (*promise).isDone)
}

func (s *scope) cancel(cause error) {
	if s.err != nil {
		return
	}
	s.err = cause
	for _, p := range s.open {
		p.cancel(cause)
	}
	s.open = nil
	s.waiters.wake()
}

// joinScope moves the context of a branch that has returned to its parent's scope. A cancel then still reaches the
// promises that the branch has left open.
func (c *Context) joinScope(parent *scope) {
	for _, p := range c.scope.open {
		parent.add(p)
	}
	c.scope = parent
}

// appendOpen appends v to a list. When the list is full, it first drops the elements that are done.
func appendOpen[T any](list []T, v T, isDone func(T) bool) []T {
	if len(list) == cap(list) {
		list = slices.DeleteFunc(list, isDone)
		list = slices.Grow(list, len(list)) // Without spare room, each append could scan the list again.
	}
	return append(list, v)
}

// cancel takes in a request to cancel the instance, unless there has been one.
func (x *execution) cancel(request history.Event) {
	if x.root.err == nil {
		x.timedOut = executor.IsFromTimeLimit(request)
		x.root.cancel(cancelCause(request))
	}
}

// cancelCause returns the error that the code gets for a CancelRequested event.
func cancelCause(request history.Event) error {
	if reason := request.Payload.Text(); reason != "" {
		return fmt.Errorf("%w: %.1000s", ErrCanceled, reason)
	}
	return ErrCanceled
}
