package task

import (
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// wait is the part of a promise that waits for an event or a request.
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
//
// A new request that the wait cannot read is always passed over, and is refused to its sender.
type wait struct {
	awaitedName
	queue   *eventQueue
	timeout *time.Duration
	// expiredAt is the position in the history at which the time ran out, or 0.
	expiredAt int
	// check returns why the wait cannot read a value, or nil.
	check func(storedValue) error
	// checkedAt is the position of the last event that has passed the check, so that no event is checked twice.
	checkedAt int
	// takenID is the ID of the request that the wait has taken.
	takenID string
}

// newWait returns the promise of a wait.
func (c *Context) newWait(name awaitedName, check func(storedValue) error, opts []WaitOption) *promise {
	x := c.x
	p := c.newPromise(name.noun() + " " + name.name)
	p.refuse(limit.CheckName(name.noun()+" name", name.name))
	if p.done {
		return p
	}
	p.wait = &wait{awaitedName: name, queue: x.unread.queue(name), check: check}
	for _, opt := range opts {
		opt.applyToWait(p.wait)
	}
	if timeout := p.wait.timeout; timeout != nil {
		// The timer does not fail the wait, which may still take an event that came in time.
		p.startTimer(x.now.Add(*timeout), func(history.Event) {
			p.wait.expiredAt = x.played
			p.waiters.wake()
		})
	}
	return p
}

// poll awaits a new wait if that can be done within the current episode, and otherwise gives it up.
//
// The code runs after each event, so an event that has arrived with this episode may not have been played yet. The
// branch then blocks until it is. The history keeps the episodes as they were, so a replay does the same.
func poll[T any](f *Future[T]) (v T, ok bool, _ error) {
	p, x := f.p, f.p.x
	for !p.ready() && x.isStillToPlay(p.wait.awaitedName) {
		b := x.current
		p.waiters.add(b)
		p.wait.queue.waiters.add(b) // The branch is not idle, since the last event ends its wait whoever takes that.
		b.park()
	}
	if !p.ready() {
		p.cancel(ErrCanceled)
		return v, false, nil
	}
	p.settleWait()
	v, err := f.outcome()
	return v, err == nil, err
}

// isStillToPlay reports whether the rest of the current episode brings an event or a request of a name.
func (x *execution) isStillToPlay(name awaitedName) bool {
	if x.lastArrivals == nil {
		// A poll most often asks for the very next event, and then need not look through a long episode.
		if next := x.toPlay; len(next) > 0 && kinds.Of(next[0].Kind).StaysUnread && nameOf(&next[0]) == name {
			return true
		}
		x.lastArrivals = lastArrivalsIn(x.toPlay)
	}
	fromEnd, arrives := x.lastArrivals[name.key()]
	return arrives && fromEnd <= len(x.toPlay)
}

// lastArrivalsIn returns, by the key of each name, how far its last event or request is from the end of the events.
func lastArrivalsIn(events []history.Event) map[awaitedName]int {
	fromEnd := map[awaitedName]int{}
	for i := range events {
		e := &events[i]
		if e.Kind == history.ExecutionCompleted {
			break // The events after the end were stored without being played.
		}
		if kinds.Of(e.Kind).StaysUnread {
			fromEnd[nameOf(e).key()] = len(events) - i
		}
	}
	return fromEnd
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
		if p.wait.isRequest {
			p.wait.takenID = e.RequestID
			p.x.taken = append(p.x.taken, e.RequestID)
		}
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

// passOverForAll passes over events until each of the waits can take the first event of its queue.
// Waits of different types may share a queue. Without this, one could pass over the event that has made another win.
func (x *execution) passOverForAll(waits []*promise) {
	for {
		before := x.unread.passes
		for _, p := range waits {
			if !p.done {
				p.passOverUnreadable()
			}
		}
		if x.unread.passes == before {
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
	if x.recorded.replaying || (e.Typed && !p.wait.isRequest) {
		x.stallOnValue(cannotReadEvent(p.what, err))
	}
	x.passedOver = append(x.passedOver, e.position)
	switch {
	case p.wait.isRequest:
		lazy.Put(&x.refused, e.RequestID, cannotReadEvent(p.what, err))
	case !errors.Is(err, errNoValue):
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
	if len(x.unfit) == 0 {
		return nil
	}
	isAwaited := map[*promise]bool{}
	for p := range x.awaitedPromises {
		isAwaited[p] = true
	}
	for _, unfit := range x.unfit {
		if isAwaited[unfit.wait] {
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
