package task

import (
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/payload"
)

// Future is the outcome of an activity, a child, a timer or a wait for an event.
// It belongs to the orchestration that made it.
type Future[T any] struct {
	p       *promise
	decoded bool
	value   T
}

// Await blocks until the future is done and returns its outcome, the same every
// time. The error of a failed activity or child wraps its [*Failure].
func (f *Future[T]) Await() (T, error) {
	p := f.p
	p.x.block(p.ready)
	p.claim()
	if !f.decoded && p.err == nil {
		f.decoded = true
		if f.value, p.err = payload.Decode[T]("its value", p.value); p.err != nil {
			p.err = NonRetriable(fmt.Errorf("%s: %w", p.what, p.err))
		}
		p.value = history.Payload{}
	}
	return f.value, p.err
}

// Cancel gives up on the future, unless it is done. A timer or a wait then fails
// with [ErrCanceled], and the wait takes no event. An activity or child makes no
// further attempt, and reports the real outcome of the one that it has made.
func (f *Future[T]) Cancel() {
	switch p := f.p; {
	case p.done:
	case p.onCancel != nil:
		p.onCancel()
	default:
		p.settle(history.Payload{}, fmt.Errorf("%s: %w", p.what, ErrCanceled))
	}
}

func (f *Future[T]) promise() *promise { return f.p }

// Awaitable is a [Future] of any type.
type Awaitable interface{ promise() *promise }

// First blocks until one of the futures is done, and returns the one that was
// done earliest. Compare it with the futures to learn which, and await it for
// its outcome. The others stay usable; a wait that lost has taken no event.
func First(ctx *Context, futures ...Awaitable) (Awaitable, error) {
	if len(futures) == 0 {
		return nil, NonRetriable(errors.New("task.First needs at least one future"))
	}
	ready := func(f Awaitable) bool { return f.promise().ready() }
	ctx.x.block(func() bool { return slices.ContainsFunc(futures, ready) })
	var first Awaitable
	for _, f := range futures {
		if ready(f) && (first == nil || f.promise().position() < first.promise().position()) {
			first = f
		}
	}
	first.promise().claim()
	return first, nil
}

// All waits for every future, even after one has failed. It returns the results
// by position, zero for those that failed, and their errors joined.
func All[T any](futures ...*Future[T]) ([]T, error) {
	results := make([]T, len(futures))
	var errs []error
	for i, f := range futures {
		var err error
		if results[i], err = f.Await(); err != nil {
			errs = append(errs, err)
		}
	}
	return results, errors.Join(errs...)
}

// promise is the untyped state of a future.
type promise struct {
	x        *execution
	what     string // names it in errors
	event    string // for a wait, the key of its events
	onCancel func()

	done  bool
	at    int // the position in history at which it was done
	value history.Payload
	err   error
}

func (p *promise) settle(value history.Payload, err error) {
	if !p.done {
		p.done, p.at, p.value, p.err = true, p.x.played, value, err
	}
}

// ready reports whether Await would return at once.
func (p *promise) ready() bool {
	return p.done || (p.event != "" && len(p.x.unread[p.event]) > 0)
}

// position places a ready promise in history.
func (p *promise) position() int {
	if p.done {
		return p.at
	}
	return p.x.unread[p.event][0].at
}

// claim makes a ready wait take its event.
func (p *promise) claim() {
	if p.done {
		return
	}
	e := p.x.unread.take(p.event)
	p.done, p.at, p.value = true, e.at, e.Payload
}
