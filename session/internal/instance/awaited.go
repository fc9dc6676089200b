package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
)

// awaitedName is the name of an event or of a request, in the form in which names are compared.
type awaitedName struct {
	key       string
	isRequest bool
}

func newAwaitedName(name string, isRequest bool) awaitedName {
	return awaitedName{ids.EventKey(name), isRequest}
}

// stillAwaited returns what the code was blocked on after its last episode, without the waits that the held events
// will end. It returns nil if the executor cannot tell. It needs a whole record.
func (r *Record) stillAwaited() *executor.Awaits {
	last := r.state.Awaits
	if last == nil {
		return nil
	}
	isOver := map[awaitedName]bool{}
	for _, e := range r.held {
		if staysUnread(e) {
			isOver[newAwaitedName(e.Name, e.Kind == history.RequestReceived)] = true
		}
	}
	// A wait with a timeout ends with its event or with its timer, and then needs neither.
	var needlessTimers []int
	for _, timeout := range last.Timeouts {
		if isOver[newAwaitedName(timeout.Name, timeout.IsRequest)] {
			needlessTimers = append(needlessTimers, timeout.Timer)
		}
	}
	for _, timeout := range last.Timeouts {
		if !r.IsOpen(timeout.Timer) {
			isOver[newAwaitedName(timeout.Name, timeout.IsRequest)] = true
		}
	}

	notOver := func(names []string, isRequest bool) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return isOver[newAwaitedName(name, isRequest)]
		})
	}
	isNeedless := func(timer int) bool { return slices.Contains(needlessTimers, timer) }
	return &executor.Awaits{
		Events:   notOver(last.Events, false),
		Requests: notOver(last.Requests, true),
		Timers:   slices.DeleteFunc(slices.Clone(last.Timers), isNeedless),
	}
}
