package task

import (
	"cmp"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// unreadEvents holds the raised events that the code has not read.
type unreadEvents struct {
	// queues holds the events that a wait can still take, by [ids.EventKey].
	queues map[string]*eventQueue
	// passedOver holds the events that a wait could not read. No wait of this execution takes them.
	passedOver []raisedEvent
	// counts counts the events of both kinds, by the names that they were raised with.
	counts map[string]int
}

// eventQueue holds the events of one name, the oldest first.
type eventQueue struct {
	events  []raisedEvent
	waiters waiters
}

// raisedEvent is an event with its position in the history.
type raisedEvent struct {
	history.Event
	position int
}

// queue returns the queue for a name, and makes it if need be.
func (u *unreadEvents) queue(name string) *eventQueue {
	if u.queues == nil {
		u.queues = map[string]*eventQueue{}
		u.counts = map[string]int{}
	}
	key := ids.EventKey(name)
	if u.queues[key] == nil {
		u.queues[key] = new(eventQueue)
	}
	return u.queues[key]
}

func (u *unreadEvents) add(e history.Event, position int) {
	q := u.queue(e.Name)
	q.events = append(q.events, raisedEvent{e, position})
	u.counts[e.Name]++
	q.waiters.wake()
}

// take removes the first event of a queue, which the code has now read.
func (u *unreadEvents) take(q *eventQueue) history.Event {
	e := q.first().Event
	q.removeFirst()
	u.counts[e.Name]--
	if u.counts[e.Name] == 0 {
		delete(u.counts, e.Name)
	}
	return e
}

// passOver removes the first event of a queue, which stays unread.
func (u *unreadEvents) passOver(q *eventQueue) {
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

// inOrder returns every unread event, in the order of arrival.
func (u *unreadEvents) inOrder() []history.Event {
	all := slices.Clone(u.passedOver)
	for _, q := range u.queues {
		all = append(all, q.events...)
	}
	slices.SortFunc(all, func(a, b raisedEvent) int { return cmp.Compare(a.position, b.position) })
	events := make([]history.Event, len(all))
	for i, e := range all {
		events[i] = e.Event
	}
	return events
}
