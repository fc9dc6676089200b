package storage

import (
	"cmp"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
)

// This file has the order in which a back end with Traits.Sorts delivers messages.
//
// The work items of one activity in one queue form a line. A line goes by priority, then by turn, and then by age.
// Turns let the groups in a line go round by round. A new work item gets the turn after that of the last work item of
// its group, or else after that of the first in the line. So a group with a huge backlog has one work item in each
// round, and a newcomer joins the next round. A receive takes from all the lines that its filter lets through.
//
// The group of a control message is its receiver. A control queue goes by age alone, but a reader that is behind may
// take the first messages of some groups ahead of the rest. That keeps the order within each group.

// NewcomerWindow is how many messages [Queues.Newcomers] looks at in each of its three windows.
const NewcomerWindow = 256

// WaitsInLine reports whether the message is a work item that needs a turn. Any other message has the turn 0.
func (o Outgoing) WaitsInLine() bool { return !o.Queue.IsControl() && o.Lock.Reader == 0 }

// Turns returns the turn of each message, by position. LastTurn returns the turn that a work item must follow: the
// later of the last in its group, and the first of its priority in its line. Only work items that can be received count
// for that, and without any it is 0.
func Turns(out []Outgoing, lastTurn func(Outgoing) (int64, error)) ([]int64, error) {
	type groupKey struct {
		queue           Queue
		activity, group string
		priority        int
	}
	var latest map[groupKey]int64
	turns := make([]int64, len(out))
	for i, o := range out {
		if !o.WaitsInLine() {
			continue
		}
		key := groupKey{o.Queue, o.Activity, o.Group, o.Priority}
		last, known := latest[key]
		if !known {
			var err error
			last, err = lastTurn(o)
			if err != nil {
				return nil, err
			}
		}
		turns[i] = last + 1
		lazy.Put(&latest, key, turns[i])
	}
	return turns, nil
}

// Filter says which work items a reader takes. The zero Filter takes all.
type Filter struct {
	// Room, unless nil, holds the most work items to take of each activity. OtherRoom is that of each other activity.
	Room      map[string]int
	OtherRoom int
	// MinWait leaves out the work items that were sent less than this long ago.
	MinWait time.Duration
	// After is the activity that the reader has received last. Among equals, those whose names follow it go first.
	After string
}

// RoomFor returns how many work items of an activity a receive of up to limit may take. A work item without a name
// may be any activity, and so is never left out.
func (f Filter) RoomFor(activity string, limit int) int {
	if f.Room == nil || activity == "" {
		return limit
	}
	room, listed := f.Room[activity]
	if !listed {
		room = f.OtherRoom
	}
	return min(room, limit)
}

// Candidate is a work item that a receive may take. Ref is the back end's own reference to it.
type Candidate[Ref any] struct {
	Ref      Ref
	Activity string
	Priority int
}

// Choose returns the work items that a receive takes, in order. It is given the first candidates of each line, in the
// order of that line. A higher priority goes first, and within a priority the lines take turns.
func Choose[Ref any](lines [][]Candidate[Ref], after string, limit int) []Ref {
	type ranked struct {
		Candidate[Ref]
		// ahead counts the candidates of the same priority that are before it in the line.
		ahead int
		// lap is 0 for a name that follows after, and 1 for one that must wait until the names begin again.
		lap int
	}
	var all []ranked
	for _, line := range lines {
		for i, c := range line {
			p := ranked{Candidate: c}
			if i > 0 && line[i-1].Priority == c.Priority {
				p.ahead = all[len(all)-1].ahead + 1
			}
			if c.Activity <= after {
				p.lap = 1
			}
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		return cmp.Or(b.Priority-a.Priority, a.ahead-b.ahead, a.lap-b.lap, cmp.Compare(a.Activity, b.Activity))
	})
	chosen := make([]Ref, min(len(all), limit))
	for i := range chosen {
		chosen[i] = all[i].Ref
	}
	return chosen
}
