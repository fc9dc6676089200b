package memory

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
)

// queue holds the messages of one queue, with an index for each way in which they are looked for.
type queue struct {
	ordered    sorted // by due time
	urgent     sorted // the control messages with a priority above zero, in the order of a line
	byKey      map[string]*message
	byInstance map[string]map[string]*message // and then by key
	byActivity map[string]sorted              // the lines of work items
	byGroup    map[string]sorted
}

type message struct {
	storage.Item
	instance, activity, group string
	priority                  int
	turn, serial              int64
	sent, due                 time.Time
	reader                    int64
	lockedUntil               time.Time
	returned                  bool // Its delay is from a release, and Reveal may end that.
}

func (m *message) isLocked(now time.Time) bool { return m.lockedUntil.After(now) }

func (m *message) isDelayed(now time.Time) bool { return m.due.After(now) }

func (m *message) isWaiting(now time.Time) bool { return !m.isLocked(now) && !m.isDelayed(now) }

// isAvailableTo is for a control message, whose lock yields to any other reader.
func (m *message) isAvailableTo(lock storage.Lock, now time.Time) bool {
	return !m.isDelayed(now) && (!m.isLocked(now) || m.reader != lock.Reader)
}

func (m *message) copyOfItem() storage.Item {
	item := m.Item
	item.Body = bytes.Clone(item.Body)
	return item
}

// order is one way to sort messages. No two messages are equal in it.
type order func(a, b *message) int

func byDue(a, b *message) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.serial, b.serial)) }

func byTurn(a, b *message) int { return cmp.Or(cmp.Compare(a.turn, b.turn), byDue(a, b)) }

func inLine(a, b *message) int {
	return cmp.Or(b.priority-a.priority, cmp.Compare(a.turn, b.turn), cmp.Compare(a.serial, b.serial))
}

// sorted is a list of messages in one order.
type sorted []*message

func (s sorted) with(m *message, o order) sorted {
	i, _ := slices.BinarySearchFunc(s, m, o)
	return slices.Insert(s, i, m)
}

func (s sorted) without(m *message, o order) sorted {
	i, _ := slices.BinarySearchFunc(s, m, o)
	return slices.Delete(s, i, i+1)
}

func (q *queue) add(m *message) {
	q.updateLists(m, sorted.with)
	lazy.Put(&q.byKey, m.Key, m)
	own := q.byInstance[m.instance]
	lazy.Put(&own, m.Key, m)
	lazy.Put(&q.byInstance, m.instance, own)
}

func (q *queue) remove(m *message) {
	q.updateLists(m, sorted.without)
	delete(q.byKey, m.Key)
	delete(q.byInstance[m.instance], m.Key)
	if len(q.byInstance[m.instance]) == 0 {
		delete(q.byInstance, m.instance)
	}
}

// updateLists applies a change to each list that a message belongs in.
func (q *queue) updateLists(m *message, change func(sorted, *message, order) sorted) {
	q.ordered = change(q.ordered, m, byDue)
	if m.group != "" {
		putUnlessEmpty(&q.byGroup, m.group, change(q.byGroup[m.group], m, byTurn))
	}
	if !m.Queue.IsControl() {
		putUnlessEmpty(&q.byActivity, m.activity, change(q.byActivity[m.activity], m, inLine))
	} else if m.priority > 0 {
		q.urgent = change(q.urgent, m, inLine)
	}
}

func putUnlessEmpty(lists *map[string]sorted, key string, list sorted) {
	if len(list) == 0 {
		delete(*lists, key)
	} else {
		lazy.Put(lists, key, list)
	}
}

func (q *queue) reschedule(m *message, due time.Time) {
	q.remove(m)
	m.due = due
	q.add(m)
}

func (q *queue) rename(m *message, activity string) {
	q.remove(m)
	m.activity = activity
	q.add(m)
}

// lastTurn is as in [storage.Turns].
func (q *queue) lastTurn(o storage.Outgoing, now time.Time) (turn int64) {
	for _, m := range q.byActivity[o.Activity] {
		if m.priority == o.Priority && m.isWaiting(now) {
			turn = m.turn
			break
		}
	}
	for _, m := range slices.Backward(q.byGroup[o.Group]) {
		if m.isWaiting(now) {
			return max(turn, m.turn)
		}
	}
	return turn
}
