package task

import (
	"errors"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// Event names a kind of message that is raised on an instance. Names match
// without regard to case, as in the other Durable Task SDKs.
type Event[T any] string

// Wait returns a future for the oldest event of this name that has not been read.
// An event that arrives early is kept until the orchestration takes it or ends.
// The future takes its event only when it is awaited or wins a [First].
//
// With a [Timeout] it takes only an event that came in time, and otherwise fails
// with [ErrTimeout]. A later event is kept for the next wait.
//
// An event whose value is missing or does not fit T is never taken. One without a value stays
// unread. One that does not fit stalls the instance until code that can read it is deployed. If it
// was not sent by Go code, the instance goes on without it as soon as it has anything else to do.
func (e Event[T]) Wait(ctx *Context, opts ...WaitOption) *Future[T] {
	p := ctx.promise("event " + string(e))
	p.refuse(limit.CheckName("event name", string(e)))
	if p.done {
		return &Future[T]{p: p}
	}
	p.event = &wait{name: string(e), queue: ctx.x.unread.queue(string(e)), check: checkEvent[T]}
	for _, opt := range opts {
		opt.applyToWait(p.event)
	}
	if d := p.event.timeout; d != nil {
		p.timed, p.timer = true, p.x.take(p.x.timer(p.x.now.Add(*d)), func(history.Event) {
			p.event.expired = p.x.played
			p.waiters.wake()
		})
	}
	return &Future[T]{p: p}
}

func checkEvent[T any](v storedValue) error {
	if !v.typed && payload.MissesEveryField[T](v.payload) {
		return errNoKnownField // A mistyped name would otherwise pass for a zero in the field that was meant.
	}
	_, err := decodeValue[T]("its value", v)
	return err
}

// Send raises the event on an instance, once the current episode or operation is
// committed. If no live instance has the ID within about half a minute, the event
// becomes a dead letter. The error is for bad input or a canceled context.
func (e Event[T]) Send(from Sender, instanceID string, v T) error {
	c := call{step: history.Event{Kind: history.EventSent, Name: string(e), Target: history.Address{InstanceID: instanceID}}}
	c.invalid = limit.CheckID(instanceID)
	return send(from, &c, v)
}

// wait is the part of a promise that waits for an event.
type wait struct {
	name    string
	queue   *eventQueue
	timeout *time.Duration
	expired int // the position in history at which its time ran out, or 0
	// check returns why the wait cannot read a value. Checked is the position of the last event that it could.
	check   func(storedValue) error
	checked int
}

// hasEvent reports whether there is an event for a wait to take. It passes over those that the wait cannot read.
func (p *promise) hasEvent() bool {
	w, x := p.event, p.x
	for len(w.queue.events) > 0 {
		first := w.queue.events[0]
		if w.expired != 0 && first.at >= w.expired {
			return false
		}
		if !x.passesOver(p, first) {
			return true
		}
		x.unread.passOver(w.queue)
	}
	return false
}

// passesOver reports whether a wait goes on without an event. It stalls the execution at
// an event that the wait cannot read and must not pass.
func (x *execution) passesOver(p *promise, a arrival) bool {
	if x.recorded.passedOver[a.at] {
		return true
	}
	if !x.strict || p.event.checked == a.at {
		return false
	}
	err := p.event.check(valueOf(a.Event))
	if err == nil {
		p.event.checked = a.at
		return false
	}
	if a.Typed || x.recorded.replaying {
		x.stallOnValue(p.what, err)
	}
	x.passedOver = append(x.passedOver, a.at)
	if !errors.Is(err, errNoValue) {
		x.unfit = append(x.unfit, unfitEvent{p, err})
	}
	return true
}

// unfitEvent is an event that a wait has passed over in the current episode, although newer code might read it.
type unfitEvent struct {
	wait *promise
	err  error
}

// checkUnfit refuses an episode that would leave a wait blocked behind an event that it could not read.
// An episode that has taken steps goes on without the event, since one of those may be what ends the wait.
func (x *execution) checkUnfit() error {
	if len(x.fresh) > 0 {
		return nil
	}
	for _, u := range x.unfit {
		if x.end == nil && x.awaited[u.wait] > 0 {
			const remedy = "; raise it again with a value that fits, or deploy code that can read it"
			return executor.UnavailableError(cannotRead(u.wait.what, u.err) + remedy)
		}
	}
	return nil
}
