package task

import (
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
)

// Err returns an error that matches [ErrCanceled] once the instance, or the
// branch that the context belongs to, has been canceled. That is for good: timers
// and waits then fail, and so does every call that is new or has not begun. An activity or
// child that has begun is told too if the whole instance is canceled, and is still waited for.
// If it then fails, it may have had its effect all the same.
//
// An orchestration that returns such an error after a cancel ends as Canceled.
func (c *Context) Err() error {
	c.x.enter()
	return c.scope.err
}

// WithoutCancel returns a context that no cancel reaches, for compensating steps
// and for those that must not be interrupted. Its calls also outlast the end of the execution.
func (c *Context) WithoutCancel() *Context { return &Context{c.x, &scope{shielded: true}} }

// scope is what one cancel reaches.
type scope struct {
	err      error
	shielded bool
	open     []*promise // in the order of their making; some may be done
	waiters  waiters
}

// promise returns a new promise within the context, which has failed if that is canceled.
func (c *Context) promise(what string) *promise {
	c.x.enter()
	c.x.checkRunaway()
	p := &promise{x: c.x, what: what}
	c.scope.add(p)
	return p
}

func (s *scope) add(p *promise) {
	if s.err != nil {
		p.cancel(s.err)
		return
	}
	s.open = appendOpen(s.open, p, func(p *promise) bool { return p.done })
}

// appendOpen appends to a list from which what is done may be dropped.
func appendOpen[T any](list []T, v T, done func(T) bool) []T {
	if len(list) == cap(list) {
		list = slices.DeleteFunc(list, done)
		list = slices.Grow(list, len(list)) // or each append could scan it again
	}
	return append(list, v)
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

func canceled(request history.Event) error {
	if reason := request.Payload.Text(); reason != "" {
		return fmt.Errorf("%w: %.1000s", ErrCanceled, reason)
	}
	return ErrCanceled
}
