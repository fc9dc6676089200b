package task

import (
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/internal/payload"
)

// Future is the outcome of an activity, a child, a timer, a wait for an event, a
// call to an entity or a branch. It belongs to the orchestration that made it.
type Future[T any] struct {
	p       *promise
	decoded bool
	value   T
}

// Await blocks until the future is done and returns its outcome, the same every
// time. The error of a failed activity, child or operation wraps its [*Failure].
//
// If the result does not fit T, the instance stalls until code that can read it is deployed.
func (f *Future[T]) Await() (T, error) {
	p := f.p
	p.x.enter()
	p.x.await(p.ready, nil, p)
	p.claim()
	if !f.decoded && p.err == nil {
		f.decode()
	}
	return f.value, p.err
}

func (f *Future[T]) decode() {
	p := f.p
	var err error
	if !p.x.strict && p.x.fillsResults && p.value.payload.IsZero() {
		f.value = payload.Sample[T]()
	} else if !p.x.strict {
		f.value, err = payload.DecodeLoosely[T]("its value", p.value.payload)
	} else if f.value, err = decodeValue[T]("its value", p.value); err != nil {
		p.x.stallOnValue("the result of "+p.what, err)
	}
	if err != nil {
		p.err = NonRetriable(fmt.Errorf("%s: %w", p.what, err))
	}
	f.decoded, p.value = true, storedValue{}
}

// Cancel gives up on the future, unless it is done. A timer or a wait then fails
// with [ErrCanceled], and the wait takes no event. A branch has its context canceled.
//
// An activity, child or operation that has not begun never runs, and fails with [ErrCanceled].
// One that has begun is not interrupted: it makes no further attempt, and reports its real outcome.
func (f *Future[T]) Cancel() {
	f.p.x.enter()
	f.p.cancel(ErrCanceled)
}

func (f *Future[T]) promise() *promise { return f.p }

// Awaitable is a [Future] of any type.
type Awaitable interface{ promise() *promise }

// First blocks until one of the futures is done, and returns the one that was
// done earliest. Compare it with the futures to learn which, and await it for
// its outcome. The others stay usable; a wait that lost has taken no event.
// First fails if ctx is canceled.
func First(ctx *Context, futures ...Awaitable) (Awaitable, error) {
	ctx.x.enter()
	if len(futures) == 0 {
		return nil, NonRetriable(errors.New("task.First needs at least one future"))
	}
	promises := make([]*promise, len(futures))
	for i, f := range futures {
		promises[i] = f.promise()
	}
	ctx.x.await(func() bool { return ctx.Err() != nil || slices.ContainsFunc(promises, (*promise).ready) }, ctx.scope, promises...)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	first := -1
	for i, p := range promises {
		if p.ready() && (first < 0 || p.position() < promises[first].position()) {
			first = i
		}
	}
	promises[first].claim()
	return futures[first], nil
}

// All waits for every future, even after one has failed. It returns the results
// by position, zero for those that failed, and their errors joined.
func All[T any](futures ...*Future[T]) ([]T, error) {
	results := make([]T, len(futures))
	var errs []error
	for i, f := range futures {
		var err error
		results[i], err = f.Await()
		if err != nil {
			errs = append(errs, err)
		}
	}
	return results, errors.Join(errs...)
}

// await blocks until ready reports true, which only a change of the promises or
// of the scope, if there is one, can bring about.
func (x *execution) await(ready func() bool, s *scope, promises ...*promise) {
	x.stepsAtLastWait = x.steps
	if ready() {
		return
	}
	on := make([]*waiters, 0, len(promises)+1)
	if s != nil {
		on = append(on, &s.waiters)
	}
	for _, p := range promises {
		on = append(on, &p.waiters)
		if p.event != nil {
			on = append(on, &p.event.queue.waiters)
		}
		if p.event != nil || p.timed {
			x.awaited[p]++
		}
	}
	x.block(ready, on...)
	for _, p := range promises {
		if n := x.awaited[p]; n > 1 {
			x.awaited[p]--
		} else if n == 1 {
			delete(x.awaited, p)
		}
	}
}

// promise is the untyped state of a future.
type promise struct {
	x     *execution
	what  string // names it in errors
	event *wait  // set if it is a wait for an event
	// timer is the step of its timer, if it is timed.
	timer    int
	timed    bool
	onCancel func(cause error)
	onDone   func()
	waiters  waiters

	done  bool
	at    int // the position in history at which it was done
	value storedValue
	err   error
}

func (p *promise) settle(value storedValue, err error) {
	if p.done {
		return
	}
	p.done, p.at, p.value, p.err = true, p.x.played, value, err
	if p.timed {
		p.x.dropTimer(p.timer)
	}
	p.waiters.wake()
	if p.onDone != nil {
		p.onDone()
	}
}

// refuse fails a promise for bad input, unless err is nil.
func (p *promise) refuse(err error) {
	if err != nil {
		p.settle(storedValue{}, NonRetriable(fmt.Errorf("%s: %w", p.what, err)))
	}
}

func (p *promise) cancel(cause error) {
	switch {
	case p.done:
	case p.onCancel != nil:
		p.onCancel(cause)
	default:
		p.settle(storedValue{}, fmt.Errorf("%s: %w", p.what, cause))
	}
}

func (p *promise) whenDone(fn func()) {
	p.onDone = fn
	if p.done {
		fn()
	}
}

// ready reports whether Await would return at once.
func (p *promise) ready() bool {
	return p.done || (p.event != nil && (p.hasEvent() || p.event.expired > 0))
}

// position places a ready promise in history.
func (p *promise) position() int {
	switch {
	case p.done:
		return p.at
	case p.hasEvent():
		return p.event.queue.events[0].at
	default:
		return p.event.expired
	}
}

// claim makes a ready wait take its event, or time out.
func (p *promise) claim() {
	if p.done {
		return
	}
	at := p.position()
	if p.hasEvent() {
		p.settle(valueOf(p.x.unread.take(p.event.queue)), nil)
	} else {
		p.settle(storedValue{}, fmt.Errorf("%s: %w", p.what, ErrTimeout))
	}
	p.at = at
}
