package task

import (
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
)

// promise is the untyped state of a future.
type promise struct {
	x *execution
	// what names the promise in errors.
	what string
	// wait is set if the promise waits for an event.
	wait *wait
	// timer is the step of the promise's timer, if hasTimer is set.
	timer    int
	hasTimer bool
	// onCancel, if set, handles a cancel. Without it, a cancel fails the promise.
	onCancel func(cause error)
	onDone   func()
	waiters  waiters

	done bool
	// doneAt is the position in the history of the event that has decided the outcome.
	doneAt int
	value  storedValue
	err    error
}

// newPromise returns a promise in the context's scope. If the context is canceled, the promise has failed already.
func (c *Context) newPromise(what string) *promise {
	c.x.enter()
	c.x.parkIfRunaway()
	p := &promise{x: c.x, what: what}
	c.scope.add(p)
	return p
}

func (p *promise) isDone() bool { return p.done }

// startTimer gives the promise a timer, which is called off if the promise is done before it fires.
func (p *promise) startTimer(at time.Time, onFired func(history.Event)) {
	p.timer = p.x.takeStep(p.x.timerStep(at), onFired)
	p.hasTimer = true
}

// settle gives the promise its outcome, unless it has one.
func (p *promise) settle(value storedValue, err error) {
	if p.done {
		return
	}
	p.done = true
	p.doneAt = p.x.played
	p.value = value
	p.err = err
	if p.hasTimer {
		p.x.dropTimer(p.timer)
	}
	p.waiters.wake()
	if p.onDone != nil {
		p.onDone()
	}
}

// succeed settles a promise whose reply has no value, as that of a timer or a lock.
func (p *promise) succeed(history.Event) { p.settle(storedValue{}, nil) }

// refuse fails a promise for bad input, unless err is nil.
func (p *promise) refuse(err error) {
	if err != nil {
		p.settle(storedValue{}, NonRetriable(p.named(err)))
	}
}

// named puts the promise's name before an error.
func (p *promise) named(err error) error { return fmt.Errorf("%s: %w", p.what, err) }

func (p *promise) cancel(cause error) {
	switch {
	case p.done:
	case p.onCancel != nil:
		p.onCancel(cause)
	default:
		p.settle(storedValue{}, p.named(cause))
	}
}

// whenDone has fn called when the promise is done, which may be now.
func (p *promise) whenDone(fn func()) {
	p.onDone = fn
	if p.done {
		fn()
	}
}

// ready reports whether Await would return at once. A wait for an event can be ready and not done; see wait.go.
func (p *promise) ready() bool {
	if p.done {
		return true
	}
	if p.wait == nil {
		return false
	}
	p.passOverUnreadable()
	return p.wait.hasEvent() || p.wait.hasExpired()
}

// readyAt returns the position in the history at which a ready promise became so.
func (p *promise) readyAt() int {
	if p.done {
		return p.doneAt
	}
	p.passOverUnreadable()
	if p.wait.hasEvent() {
		return p.wait.queue.first().position
	}
	return p.wait.expiredAt
}

// await blocks the current branch until the promise is ready.
func (p *promise) await() {
	p.x.stepsAtLastWait = p.x.stepCount
	if !p.ready() {
		p.x.parkOn([]*promise{p}, p.ready)
	}
}

// parkOn parks the current branch on promises of which none is ready, until canGoOn reports true. CanGoOn must do so
// once one of them is ready.
func (x *execution) parkOn(promises []*promise, canGoOn func() bool) {
	b := x.current
	var queues []*eventQueue
	hasTimer := false
	for _, p := range promises {
		p.waiters.add(b) // Once is enough, since a promise wakes its waiters only when it is ready for good.
		if p.wait != nil {
			queues = append(queues, p.wait.queue)
		}
		hasTimer = hasTimer || p.hasTimer
	}
	if hasTimer || len(queues) > 0 {
		x.awaited[b] = promises
	}
	for {
		for _, q := range queues {
			q.waiters.addIdle(b)
		}
		b.park()
		if canGoOn() {
			break
		}
	}
	delete(x.awaited, b)
}

// awaitedPromises yields each timer and each wait for an event that a branch is blocked on, once.
func (x *execution) awaitedPromises(yield func(*promise) bool) {
	seen := map[*promise]bool{}
	for _, promises := range x.awaited {
		for _, p := range promises {
			if seen[p] || (p.wait == nil && !p.hasTimer) {
				continue
			}
			seen[p] = true
			if !yield(p) {
				return
			}
		}
	}
}
