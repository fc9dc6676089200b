package task

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// Event names a kind of message that clients raise on an instance. Names match
// without regard to case, as in the other Durable Task SDKs.
type Event[T any] string

// Wait returns a future for the oldest event of this name that has not been read.
// An event that arrives early is kept until the orchestration takes it or ends.
// The future takes its event only when it is awaited or wins a [First].
func (e Event[T]) Wait(ctx *Context) *Future[T] {
	p := &promise{x: ctx.x, what: "event " + string(e), event: eventKey(string(e))}
	if err := limit.CheckName("event name", string(e)); err != nil {
		p.settle(history.Payload{}, NonRetriable(fmt.Errorf("wait: %w", err)))
	}
	return &Future[T]{p: p}
}

func eventKey(name string) string { return strings.ToLower(name) }

// mailbox holds the events that have not been read, oldest first under each key.
type mailbox map[string][]arrival

type arrival struct {
	history.Event
	at int // position in history
}

func (m mailbox) add(e history.Event, at int) {
	key := eventKey(e.Name)
	m[key] = append(m[key], arrival{e, at})
}

func (m mailbox) take(key string) arrival {
	queue := m[key]
	first := queue[0]
	queue[0] = arrival{}
	if m[key] = queue[1:]; len(queue) == 1 {
		delete(m, key)
	}
	return first
}

// inOrder returns every event, in the order of arrival.
func (m mailbox) inOrder() []history.Event {
	all := slices.Concat(slices.Collect(maps.Values(m))...)
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	events := make([]history.Event, len(all))
	for i, a := range all {
		events[i] = a.Event
	}
	return events
}
