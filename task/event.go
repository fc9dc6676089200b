package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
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
func (e Event[T]) Wait(ctx *Context, opts ...WaitOption) *Future[T] {
	p := ctx.promise("event " + string(e))
	if p.refuse(limit.CheckName("event name", string(e))); p.done {
		return &Future[T]{p: p}
	}
	p.event = &wait{name: string(e), queue: ctx.x.unread.queue(string(e))}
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
}

// arrived reports whether there is an event for the wait to take.
func (w *wait) arrived() bool {
	return len(w.queue.events) > 0 && (w.expired == 0 || w.queue.events[0].at < w.expired)
}

// mailbox holds the events that have not been read, by their names' keys.
type mailbox map[string]*eventQueue

type eventQueue struct {
	events  []arrival // oldest first
	waiters waiters
}

type arrival struct {
	history.Event
	at int // position in history
}

func (m mailbox) queue(name string) *eventQueue {
	key := ids.EventKey(name)
	if m[key] == nil {
		m[key] = new(eventQueue)
	}
	return m[key]
}

func (m mailbox) add(e history.Event, at int) {
	q := m.queue(e.Name)
	q.events = append(q.events, arrival{e, at})
	q.waiters.wake()
}

func (q *eventQueue) take() arrival {
	first := q.events[0]
	q.events[0], q.events = arrival{}, q.events[1:]
	return first
}

// inOrder returns every event, in the order of arrival.
func (m mailbox) inOrder() []history.Event {
	var all []arrival
	for _, q := range m {
		all = append(all, q.events...)
	}
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	events := make([]history.Event, len(all))
	for i, a := range all {
		events[i] = a.Event
	}
	return events
}
