package task

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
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
// An event whose value is missing or does not fit T is never taken:
//
//   - An event without a value stays unread, and the wait goes on.
//   - An event that Go code has sent stalls the instance, until code that can read the event is deployed.
//   - Any other event stalls the instance too, but stays unread as soon as the instance has anything else to do.
func (e Event[T]) Wait(ctx *Context, opts ...WaitOption) *Future[T] {
	return &Future[T]{p: ctx.newWait(eventNamed(string(e)), checkEvent[T], opts)}
}

// Poll takes the oldest event of this name that has arrived and has not been read. It reports false, and does not
// wait, if there is none. So a run can drain its events before it ends:
//
//	for {
//		item, ok, err := Added.Poll(ctx)
//		if err != nil || !ok {
//			return total, err
//		}
//		total += item.Price
//	}
//
// Other branches may run during the call. The error is for a bad name or a canceled context.
func (e Event[T]) Poll(ctx *Context) (_ T, ok bool, _ error) { return poll(e.Wait(ctx)) }

// Send raises the event on an instance, once the current episode or operation is
// committed. If no live instance has the ID within about half a minute, the event
// becomes a dead letter. The error is for bad input or a canceled context.
func (e Event[T]) Send(from Sender, instanceID string, v T) error {
	target := history.Address{InstanceID: instanceID}
	c := call{
		step:    history.Event{Kind: history.EventSent, Name: string(e), Target: target},
		invalid: limit.CheckID(instanceID),
	}
	return send(from, &c, v)
}
