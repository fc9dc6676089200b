package dashboard

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

// This file finds in a history the events and the requests that an instance has yet to deal with.

const (
	maxShownArrivals = 10
	maxValueChars    = 300
)

// shortValue is the start of a payload, for a list.
type shortValue struct {
	Text string
	// Link leads to the whole payload, unless Text is that.
	Link string
}

func shortValueOf(p namedPayload) shortValue {
	v := shortValue{Text: words.Shorten(p.value.Text(), maxValueChars)}
	if v.Text != p.value.Text() || p.value.Blob() != "" {
		v.Link = p.address(nil)
	}
	return v
}

// arrival is an event or a request.
type arrival struct {
	Position int
	Name     string
	Time     time.Time
	Value    shortValue
	// IsTaken says that the code has taken a request, and IsPassedOver that it could not read an event.
	IsTaken, IsPassedOver bool
}

// arrivals has the oldest few, and counts the others.
type arrivals struct {
	Rows []arrival
	More int
}

// add returns the new row, or nil if the event is only counted.
func (a *arrivals) add(in tracking.Instance, position int, e history.Event) *arrival {
	if len(a.Rows) == maxShownArrivals {
		a.More++
		return nil
	}
	value := shortValueOf(eventPayload(in, position, e))
	a.Rows = append(a.Rows, arrival{Position: position, Name: e.Name, Time: e.Time, Value: value})
	return &a.Rows[len(a.Rows)-1]
}

// openRequests returns the requests that have no reply yet.
func openRequests(head *commit.Loaded, record tracking.Record) (open arrivals) {
	for position, e := range record.History {
		if e.Kind != history.RequestReceived || !head.IsRequestOpen(e.RequestID) {
			continue
		}
		if row := open.add(record.Head.Instance, position, e); row != nil {
			row.IsTaken = head.IsRequestTaken(e.RequestID)
		}
	}
	return open
}

// unreadEvents returns the raised events that the status counts as unread. The code takes the events of a name in
// order. So the unread ones are those that it has passed over, and then the latest of each name.
func unreadEvents(in tracking.Instance, events []history.Event) (unread arrivals) {
	if len(in.Unread) == 0 {
		return unread
	}
	isPassedOver := passedOver(events)
	positions := slices.Collect(maps.Keys(isPassedOver))
	toFind := maps.Clone(in.Unread)
	for _, position := range positions {
		toFind[events[position].Name]--
	}
	for position, e := range slices.Backward(events) {
		if e.Kind == history.EventRaised && !isPassedOver[position] && toFind[e.Name] > 0 {
			positions = append(positions, position)
			toFind[e.Name]--
		}
	}
	slices.Sort(positions)
	for _, position := range positions {
		if row := unread.add(in, position, events[position]); row != nil {
			row.IsPassedOver = isPassedOver[position]
		}
	}
	return unread
}

// passedOver returns the positions of the raised events whose values the code could not read.
func passedOver(events []history.Event) map[int]bool {
	positions := map[int]bool{}
	for _, e := range events {
		for _, place := range e.PassedOver {
			position := place - 1 // A history counts these places from 1.
			if position >= 0 && position < len(events) && events[position].Kind == history.EventRaised {
				positions[position] = true
			}
		}
	}
	return positions
}
