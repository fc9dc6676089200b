package instance

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/limit"
)

// waitingLine holds the requests that wait under one key of a limit.
//
// The record's history stores it as a log. A PlaceRequested event joins the line, and a PlaceReleased event with the
// same place leaves it. So a turn writes only what has changed. A request that is granted in the turn of its arrival
// is never written.
type waitingLine struct {
	byPlace map[string]*waiter
	all     waiterHeap
	// byLender holds the waiters that may borrow the place of each incarnation. They are in all too.
	byLender map[string]*waiterHeap
	// arrivals counts the waiters that have ever joined, and bytes is the size of the inputs of those that wait.
	arrivals, bytes int

	// joined and left are what the history does not hold yet. Left has the IDs of places.
	joined []*waiter
	left   []string
}

type waiter struct {
	// request points into the history once it is there, and so has its payload in stored form.
	request                  *history.Event
	priority, arrival, bytes int
	// stored says that the history holds the request. Gone says that the waiter has left, though a heap may still have
	// it.
	stored, gone bool
}

// compareWaiters puts a higher priority first, and among equals the earlier arrival.
func compareWaiters(a, b *waiter) int { return cmp.Or(b.priority-a.priority, a.arrival-b.arrival) }

// waiterHeap implements [heap.Interface].
type waiterHeap []*waiter

func (h *waiterHeap) Len() int           { return len(*h) }
func (h *waiterHeap) Less(i, j int) bool { return compareWaiters((*h)[i], (*h)[j]) < 0 }
func (h *waiterHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *waiterHeap) Push(w any)         { *h = append(*h, w.(*waiter)) }

func (h *waiterHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return w
}

// first returns the waiter whose turn it is, or nil. The heap may be nil.
func (h *waiterHeap) first() *waiter {
	for h != nil && h.Len() > 0 {
		if w := (*h)[0]; !w.gone {
			return w
		}
		heap.Pop(h)
	}
	return nil
}

func newLine() *waitingLine {
	return &waitingLine{byPlace: map[string]*waiter{}, byLender: map[string]*waiterHeap{}}
}

// lineFrom reads a line from its log.
func lineFrom(log []history.Event) *waitingLine {
	line := newLine()
	for i := range log {
		e := &log[i]
		switch {
		case e.Place == nil: // No release writes such an event.
		case e.Kind == history.PlaceRequested:
			line.join(e).stored = true
		default:
			line.leave(e.Place.ID)
		}
	}
	line.joined = nil
	line.left = nil
	return line
}

func (l *waitingLine) length() int { return len(l.byPlace) }

func (l *waitingLine) join(request *history.Event) *waiter {
	l.arrivals++
	w := &waiter{
		request:  request,
		priority: flow.PriorityOf(request),
		arrival:  l.arrivals,
		bytes:    limit.EventSize(*request),
	}
	l.byPlace[request.Place.ID] = w
	l.bytes += w.bytes
	l.joined = append(l.joined, w)
	heap.Push(&l.all, w)
	for lender := range strings.FieldsSeq(request.Place.Lenders) {
		if l.byLender[lender] == nil {
			l.byLender[lender] = new(waiterHeap)
		}
		heap.Push(l.byLender[lender], w)
	}
	return w
}

// leave takes the request for a place out of the line, and returns it. It returns nil if there is none.
func (l *waitingLine) leave(placeID string) *history.Event {
	w := l.byPlace[placeID]
	if w == nil {
		return nil
	}
	delete(l.byPlace, placeID)
	w.gone = true
	l.bytes -= w.bytes
	if w.stored {
		l.left = append(l.left, placeID)
	}
	return w.request
}

func (l *waitingLine) inOrder() []*waiter {
	return slices.SortedFunc(maps.Values(l.byPlace), compareWaiters)
}

// takeChanges returns the events that bring the log up to date. The commit must store that very slice.
func (l *waitingLine) takeChanges() []history.Event {
	joined := slices.DeleteFunc(l.joined, func(w *waiter) bool { return w.gone })
	events := make([]history.Event, len(l.left), len(l.left)+len(joined))
	for i, placeID := range l.left {
		events[i] = history.Event{Kind: history.PlaceReleased, Place: &history.Place{ID: placeID}}
	}
	for _, w := range joined {
		events = append(events, *w.request)
		w.request = &events[len(events)-1]
		w.stored = true
	}
	l.joined = nil
	l.left = nil
	return events
}

// withoutLog returns a line of the same requests, of which the history holds none.
func (l *waitingLine) withoutLog() *waitingLine {
	fresh := newLine()
	for _, w := range l.inOrder() {
		fresh.join(w.request)
	}
	return fresh
}
