package task

import (
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
)

// Err returns an error that matches [ErrCanceled] once the instance, or the
// branch that the context belongs to, has been canceled. That is for good: timers
// and waits then fail, and so does every new call. An activity or child that has
// started is told too if the whole instance is canceled, and reports its real outcome.
//
// An orchestration that returns such an error after a cancel ends as Canceled.
func (c *Context) Err() error { return c.scope.err }

// WithoutCancel returns a context that no cancel reaches, for compensating steps
// and for those that must not be interrupted.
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
	if len(s.open) == cap(s.open) {
		s.open = slices.DeleteFunc(s.open, func(p *promise) bool { return p.done })
		s.open = slices.Grow(s.open, len(s.open)) // or each append could scan it again
	}
	s.open = append(s.open, p)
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
