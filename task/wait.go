package task

import (
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
)

// wait is the part of a promise that waits for an event.
//
// An event that arrives makes a wait ready, but not done. The event stays in its queue until the wait is awaited or
// wins a First, and only then does settleWait take it. So a wait that loses, or that the code forgets, takes no event.
//
// A wait looks only at the first event of the queue. If the wait cannot read that event, this is what happens:
//
//   - If Go code has sent the event, or a replay shows that the code once read it, the execution stalls.
//   - Otherwise the wait passes over the event, which stays unread. The episode records the event's position, so that
//     a replay passes over it too, whatever the code can read by then.
//   - If the event has a value, and the episode leaves the wait blocked without having taken a step, checkUnfit
//     refuses the episode. The instance then stalls with the event still in place, for a deploy that can read it.
type wait struct {
	name    string
	queue   *eventQueue
	timeout *time.Duration
	// expiredAt is the position in the history at which the time ran out, or 0.
	expiredAt int
	// check returns why the wait cannot read a value, or nil.
	check func(storedValue) error
	// checkedAt is the position of the last event that has passed the check, so that no event is checked twice.
	checkedAt int
}

func (w *wait) hasExpired() bool { return w.expiredAt != 0 }

// hasEvent reports whether the queue has an event that came in time.
func (w *wait) hasEvent() bool {
	if len(w.queue.events) == 0 {
		return false
	}
	return !w.hasExpired() || w.queue.first().position < w.expiredAt
}

// errNoKnownField says that an object and its Go type have no field in common.
var errNoKnownField = errors.New("it has none of the fields of its Go type")

// checkEvent returns why a value cannot be read as an event of type T, or nil.
func checkEvent[T any](v storedValue) error {
	if !v.typed && payload.MissesEveryField[T](v.payload) {
		return errNoKnownField // A mistyped name would otherwise pass for a zero in the field that was meant.
	}
	_, err := decodeValue[T]("its value", v)
	return err
}

// settleWait has a ready wait take its event, or time out. It does nothing to a promise that is done.
func (p *promise) settleWait() {
	if p.done {
		return
	}
	readyAt := p.readyAt()
	if p.wait.hasEvent() {
		e := p.x.unread.take(p.wait.queue)
		p.settle(valueOf(e), nil)
	} else {
		p.settle(storedValue{}, p.named(ErrTimeout))
	}
	p.doneAt = readyAt
}

// passOverUnreadable removes events from the front of a wait's queue, up to the first that the wait can take.
func (p *promise) passOverUnreadable() {
	for p.wait.hasEvent() {
		passesOver := p.decideToPassOver(p.wait.queue.first())
		if !passesOver {
			return
		}
		p.x.unread.passOver(p.wait.queue)
	}
}

// passOverForAll passes over events until each of the waits among the promises can take the first event of its queue.
// Waits of different types may share a queue. Without this, one could pass over the event that has made another win.
func (x *execution) passOverForAll(promises []*promise) {
	for {
		before := len(x.unread.passedOver)
		for _, p := range promises {
			if p.wait != nil && !p.done {
				p.passOverUnreadable()
			}
		}
		if len(x.unread.passedOver) == before {
			return
		}
	}
}

// decideToPassOver reports whether a wait goes on without an event, and notes a new decision for the history. It does
// not return if the event stalls the execution.
func (p *promise) decideToPassOver(e *raisedEvent) bool {
	x := p.x
	if x.recorded.passedOver[e.position] {
		return true
	}
	if !x.strict || p.wait.checkedAt == e.position {
		return false
	}
	err := p.wait.check(valueOf(e.Event))
	if err == nil {
		p.wait.checkedAt = e.position
		return false
	}
	if e.Typed || x.recorded.replaying {
		x.stallOnValue(cannotReadEvent(p.what, err))
	}
	x.passedOver = append(x.passedOver, e.position)
	if !errors.Is(err, errNoValue) {
		x.unfit = append(x.unfit, unfitEvent{wait: p, err: err})
	}
	return true
}

// unfitEvent is an event that a wait has passed over in the current episode, although newer code might read it.
type unfitEvent struct {
	wait *promise
	err  error
}

// checkUnfit refuses an episode that would leave a wait blocked after it has passed over an unfit event. An episode
// that has taken steps goes on without the event, since one of those steps may be what ends the wait.
func (x *execution) checkUnfit() error {
	if len(x.newSteps) > 0 || x.end != nil {
		return nil
	}
	for _, unfit := range x.unfit {
		if x.awaited[unfit.wait] > 0 {
			const remedy = "; raise it again with a value that fits, or deploy code that can read it"
			return executor.UnavailableError(cannotReadEvent(unfit.wait.what, unfit.err) + remedy)
		}
	}
	return nil
}

// cannotReadEvent words an error of checkEvent for a status or a log, and so quotes no payload.
func cannotReadEvent(what string, err error) string {
	if errors.Is(err, errNoValue) {
		return what + " came with null or with no value, but the code waits for a Go type that needs a value"
	}
	if errors.Is(err, errNoKnownField) {
		return what + " has none of the fields of its Go type"
	}
	if mismatch, ok := errors.AsType[*payload.DecodeError](err); ok {
		return fmt.Sprintf("%s cannot be read as the Go type %v: %s", what, mismatch.Type, mismatch.Problem())
	}
	return cannotRead(what, err)
}
