package task

import (
	"cmp"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// awaitedName is the name of an event or of a request.
type awaitedName struct {
	name      string
	isRequest bool
}

func eventNamed(name string) awaitedName   { return awaitedName{name, false} }
func requestNamed(name string) awaitedName { return awaitedName{name, true} }

func nameOf(e *history.Event) awaitedName {
	return awaitedName{e.Name, e.Kind == history.RequestReceived}
}

// key returns the form in which names are compared.
func (n awaitedName) key() awaitedName { return awaitedName{ids.EventKey(n.name), n.isRequest} }

func (n awaitedName) noun() string {
	if n.isRequest {
		return "request"
	}
	return "event"
}

// unreadEvents holds the raised events and the requests that the code has not taken.
type unreadEvents struct {
	// queues holds the events that a wait can still take, by the keys of their names.
	queues map[awaitedName]*eventQueue
	// passedOver holds the events that a wait could not read. No wait of this execution takes them.
	passedOver []raisedEvent
	// passes counts those events, and also the requests that a wait has refused.
	passes int
	// counts counts what is in the queues or has been passed over, by the names that it was sent with.
	counts map[string]int
}

// eventQueue holds the events of one name, the oldest first.
type eventQueue struct {
	events  []raisedEvent
	waiters eventWaiters
}

// raisedEvent is an event with its position in the history.
type raisedEvent struct {
	history.Event
	position int
}

// queue returns the queue for a name, and makes it if need be.
func (u *unreadEvents) queue(name awaitedName) *eventQueue {
	if u.queues == nil {
		u.queues = map[awaitedName]*eventQueue{}
		u.counts = map[string]int{}
	}
	key := name.key()
	if u.queues[key] == nil {
		u.queues[key] = new(eventQueue)
	}
	return u.queues[key]
}

// add puts an event at the end of its queue, and returns that queue.
func (u *unreadEvents) add(e history.Event, position int) *eventQueue {
	q := u.queue(nameOf(&e))
	q.events = append(q.events, raisedEvent{e, position})
	u.counts[executor.UnreadName(&e)]++
	return q
}

// take removes the first event of a queue, which the code has now read.
func (u *unreadEvents) take(q *eventQueue) history.Event {
	e := q.first().Event
	q.removeFirst()
	u.counts[executor.UnreadName(&e)]--
	if u.counts[executor.UnreadName(&e)] == 0 {
		delete(u.counts, executor.UnreadName(&e))
	}
	return e
}

// passOver removes the first event of a queue, which stays unread. A request is refused instead, and so is dealt with.
func (u *unreadEvents) passOver(q *eventQueue) {
	u.passes++
	if q.first().Kind == history.RequestReceived {
		u.take(q)
		return
	}
	u.passedOver = append(u.passedOver, *q.first())
	q.removeFirst()
}

func (q *eventQueue) first() *raisedEvent { return &q.events[0] }

func (q *eventQueue) removeFirst() {
	q.events[0] = raisedEvent{} // The array would otherwise keep the payload in memory.
	q.events = q.events[1:]
}

// summary returns the counts of as many names as a status holds.
func (u *unreadEvents) summary() map[string]int {
	if len(u.counts) == 0 {
		return nil
	}
	counts := map[string]int{}
	for name, n := range u.counts {
		counts[name] = n
		if len(counts) == limit.UnreadNames {
			break
		}
	}
	return counts
}

// forNextExecution returns every unread event and request, in the order of arrival.
func (u *unreadEvents) forNextExecution() []history.Event {
	all := slices.Clone(u.passedOver)
	for _, q := range u.queues {
		all = append(all, q.events...)
	}
	return inOrder(all)
}

// forNextRun returns the unread events that ask for a next run, and that have arrived after a position.
func (u *unreadEvents) forNextRun(after int) []history.Event {
	var all []raisedEvent
	for _, q := range u.queues {
		for _, e := range q.events {
			if e.OrStart && e.position > after {
				all = append(all, e)
			}
		}
	}
	return inOrder(all)
}

func inOrder(all []raisedEvent) (events []history.Event) {
	slices.SortFunc(all, func(a, b raisedEvent) int { return cmp.Compare(a.position, b.position) })
	for _, e := range all {
		events = append(events, e.Event)
	}
	return events
}
