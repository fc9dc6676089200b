package task

import (
	"cmp"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// mailbox holds the events that have not been read.
type mailbox struct {
	queues map[string]*eventQueue // by the keys of their names
	// counts is by name. It also counts the events that a wait has passed over.
	counts map[string]int
	// passedOver holds the events that a wait could not read. No wait of this execution takes them.
	passedOver []arrival
}

type eventQueue struct {
	events  []arrival // oldest first
	waiters waiters
}

type arrival struct {
	history.Event
	at int // position in history
}

func (m *mailbox) queue(name string) *eventQueue {
	if m.queues == nil {
		m.queues, m.counts = map[string]*eventQueue{}, map[string]int{}
	}
	key := ids.EventKey(name)
	if m.queues[key] == nil {
		m.queues[key] = new(eventQueue)
	}
	return m.queues[key]
}

func (m *mailbox) add(e history.Event, at int) {
	q := m.queue(e.Name)
	q.events = append(q.events, arrival{e, at})
	m.counts[e.Name]++
	q.waiters.wake()
}

// take removes the oldest event of a queue, as one that the code has read.
func (m *mailbox) take(q *eventQueue) history.Event {
	e := q.events[0].Event
	q.removeFirst()
	m.counts[e.Name]--
	if m.counts[e.Name] == 0 {
		delete(m.counts, e.Name)
	}
	return e
}

// passOver removes the oldest event of a queue, as one that stays unread.
func (m *mailbox) passOver(q *eventQueue) {
	m.passedOver = append(m.passedOver, q.events[0])
	q.removeFirst()
}

func (q *eventQueue) removeFirst() {
	q.events[0] = arrival{}
	q.events = q.events[1:]
}

// summary returns the counts of as many names as a status holds.
func (m *mailbox) summary() map[string]int {
	if len(m.counts) == 0 {
		return nil
	}
	counts := map[string]int{}
	for name, n := range m.counts {
		counts[name] = n
		if len(counts) == limit.UnreadNames {
			break
		}
	}
	return counts
}

// inOrder returns every unread event, in the order of arrival.
func (m *mailbox) inOrder() []history.Event {
	all := slices.Clone(m.passedOver)
	for _, q := range m.queues {
		all = append(all, q.events...)
	}
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	events := make([]history.Event, len(all))
	for i, a := range all {
		events[i] = a.Event
	}
	return events
}
