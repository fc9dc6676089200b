package session

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

var (
	current    = history.Address{InstanceID: "a", Incarnation: "i1", ExecutionID: "x2"}
	earlier    = history.Address{InstanceID: "a", Incarnation: "i1", ExecutionID: "i1"}
	thisOne    = history.Address{InstanceID: "a", Incarnation: "i1"}
	next       = history.Address{InstanceID: "a", Incarnation: "i2", ExecutionID: "i2"}
	nextOne    = history.Address{InstanceID: "a", Incarnation: "i2"}
	whichever  = history.Address{InstanceID: "a"}
	someParent = history.Address{InstanceID: "p", Incarnation: "p1", ExecutionID: "p1"}
)

// stored returns a record in which activity 0 is answered, and activity 1, timer 2 and child 3 are open.
func stored(status history.Status, edits ...func(*record)) *record {
	r := &record{id: "a", whole: true}
	if status != "" {
		r.inst = tracking.Instance{ID: "a", Status: status, Incarnation: current.Incarnation, ExecutionID: current.ExecutionID}
	}
	if status != "" && status != history.Pending {
		r.length = 9
		r.index([]history.Event{
			{Kind: history.TaskScheduled, Step: 0}, {Kind: history.TaskCompleted, Step: 0},
			{Kind: history.TaskScheduled, Step: 1}, {Kind: history.TimerCreated, Step: 2}, {Kind: history.ChildCreated, Step: 3},
		})
	}
	r.seen.add(tracking.Seen{MessageID: "seen", Stamp: now})
	for _, edit := range edits {
		edit(r)
	}
	return r
}

func reservedFor(a history.Address) func(*record) {
	return func(r *record) { r.notes.Reserved = a.Incarnation }
}
func blocked(r *record)   { r.notes.Blocked, r.notes.Stuck = true, map[int]string{1: "why"} }
func forgetful(r *record) { r.notes.Floor = now }

type edit = func(*arrival)

func msg(kind history.Kind, to history.Address, edits ...edit) arrival {
	a := arrival{Message: history.Message{To: to, Event: history.Event{Kind: kind, Time: now}}}
	for _, edit := range edits {
		edit(&a)
	}
	return a
}

func onStep(n int) edit        { return func(a *arrival) { a.Event.Step = n } }
func withID(id string) edit    { return func(a *arrival) { a.ID = id } }
func tried(n int) edit         { return func(a *arrival) { a.tries = n } }
func due(d time.Duration) edit { return func(a *arrival) { a.Due = now.Add(d) } }
func fromParent(a *arrival)    { a.From = someParent }
func because(a *arrival)       { a.Event.Payload = history.TextPayload("why") }
func keyed(a *arrival)         { a.Keyed = true }

func (v verdict) String() string {
	name := [...]string{"run", "begin", "refuse", "rewind", "hand back", "put back", "hide", "defer", "discard", "bury"}[v.fate]
	return strings.TrimSuffix(name+": "+v.reason, ": ")
}

func TestTriage(t *testing.T) {
	const (
		result, timer, childFailed = history.TaskCompleted, history.TimerFired, history.ChildFailed
		event, start, terminate    = history.EventRaised, history.ExecutionStarted, history.ExecutionTerminated
	)
	type line struct {
		arrival
		want verdict
	}
	runs, begins, waits, defers := verdict{fate: run}, verdict{fate: begin}, verdict{fate: putBack}, verdict{fate: deferred}
	dropped := func(reason string) verdict { return verdict{discard, reason} }

	for name, c := range map[string]struct {
		record           *record
		released, atomic bool
		batch            []line
	}{
		"a released partition hands everything back": {record: nil, released: true, batch: []line{
			{msg(result, current, onStep(1)), verdict{fate: handBack}},
			{msg(event, nextOne), verdict{fate: handBack}},
		}},
		"replies to open steps run, once": {record: stored(history.Running), batch: []line{
			{msg(result, current, onStep(1)), runs},
			{msg(history.TaskFailed, current, onStep(1)), dropped(duplicate)},
			{msg(result, current, onStep(0)), dropped(duplicate)},
			{msg(timer, current, onStep(2), due(0)), runs},
			{msg(childFailed, current, onStep(3)), runs},
		}},
		"a reply out of order is put back, then discarded, and holds up nothing": {record: stored(history.Running), batch: []line{
			{msg(result, current, onStep(9)), waits},
			{msg(result, current, onStep(2), tried(maxTries-1)), waits},
			{msg(result, current, onStep(9), tried(maxTries)), dropped(unmatched)},
			{msg(result, current, onStep(1), tried(maxTries)), runs},
		}},
		"a live instance takes nothing meant for another run": {record: stored(history.Running), batch: []line{
			{msg(result, earlier, onStep(1)), dropped(stale)},
			{msg(timer, earlier, onStep(2), due(time.Hour)), dropped(stale)},
			{msg(event, nextOne), dropped(stale)},
			{msg(event, thisOne), runs},
			{msg(event, whichever), runs},
		}},
		"nothing comes early": {record: stored(history.Running), batch: []line{
			{msg(timer, current, onStep(2), due(time.Microsecond)), verdict{fate: hide}},
		}},
		"an event counts once": {record: stored(history.Running), batch: []line{
			{msg(event, thisOne, withID("seen")), dropped(duplicate)},
			{msg(event, thisOne, withID("new")), runs},
			{msg(event, thisOne, withID("new")), dropped(duplicate)},
		}},
		"an event from below the floor may be a copy": {record: stored(history.Running, forgetful), batch: []line{
			{msg(event, thisOne), verdict{bury, tooOld}},
			{msg(event, thisOne, func(a *arrival) { a.Event.Time = now.Add(1) }), runs},
		}},
		"with transactions only a keyed event can be a copy": {record: stored(history.Running, forgetful), atomic: true, batch: []line{
			{msg(event, thisOne), runs},
			{msg(event, thisOne, keyed), verdict{bury, tooOld}},
		}},
		"what follows a terminate waits for the next turn": {record: stored(history.Running), batch: []line{
			{msg(event, thisOne), runs},
			{msg(terminate, thisOne), runs},
			{msg(result, current, onStep(1)), defers},
		}},
		"a live ID cannot be started again": {record: stored(history.Running), batch: []line{
			{msg(start, earlier), dropped(duplicate)},
			{msg(start, next), dropped(superseded)},
			{msg(start, next, fromParent, withID("child")), verdict{fate: refuse}},
			{msg(start, next, fromParent, withID("child")), dropped(duplicate)},
		}},
		"pending is not missing": {record: stored(history.Pending), batch: []line{
			{msg(event, thisOne), runs},
			{msg(start, current), runs},
			{msg(history.Wake, current), runs},
		}},
		"a healthy instance needs no waking": {record: stored(history.Running), batch: []line{
			{msg(history.Wake, current), dropped(needless)},
			{msg(history.TaskStalled, current, onStep(0), because), dropped(needless)},
			{msg(history.TaskStalled, current, onStep(1), because), runs},
			{msg("FromTheFuture", current), verdict{bury, unknown}},
		}},
		"a stalled one does": {record: stored(history.Running, blocked), batch: []line{
			{msg(history.Wake, current), runs},
			{msg(history.TaskStalled, current, onStep(1), because), dropped(needless)},
		}},
		"finished: its events are kept, its other messages go and the rest are deferred": {record: stored(history.Completed), batch: []line{
			{msg(result, current, onStep(1)), dropped(finished)},
			{msg(event, thisOne), runs},
			{msg(result, earlier), defers},
			{msg(start, next, fromParent), defers},
		}},
		"finished: if none is its own, all go": {record: stored(history.Failed), batch: []line{
			{msg(result, earlier), dropped(stale)},
			{msg(event, nextOne), dropped(stale)},
		}},
		"missing: all go": {record: stored(""), batch: []line{
			{msg(result, current, onStep(1)), dropped(missing)},
			{msg(terminate, thisOne), dropped(missing)},
			{msg(start, next), dropped(superseded)},
			{msg(start, next, fromParent, withID("seen")), dropped(duplicate)},
		}},
		"missing: what may have overtaken its start waits a while": {record: stored(""), batch: []line{
			{msg(event, whichever), waits},
			{msg(event, whichever, tried(maxTries)), verdict{bury, unclaimed}},
			{msg(terminate, nextOne, fromParent), waits},
			{msg(terminate, nextOne, fromParent, tried(maxTries)), dropped(missing)},
		}},
		"a reserved start begins, with what overtook it": {record: stored(history.Completed, reservedFor(next)), batch: []line{
			{msg(event, whichever), runs},
			{msg(start, next), begins},
			{msg(event, nextOne), runs},
			{msg(result, earlier), dropped(stale)},
		}},
		"of two children one begins": {record: stored(""), batch: []line{
			{msg(start, next, fromParent), begins},
			{msg(start, earlier, fromParent), verdict{fate: refuse}},
		}},
		"a child gives way to a client's reservation, but not for ever": {record: stored("", reservedFor(current)), batch: []line{
			{msg(start, next, fromParent), waits},
		}},
		"and then takes the ID": {record: stored("", reservedFor(current)), batch: []line{
			{msg(start, next, fromParent, tried(reservationTries)), begins},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var batch []arrival
			for i, l := range c.batch {
				if l.ID == "" {
					l.ID = fmt.Sprint("m", i)
				}
				batch = append(batch, l.arrival)
			}
			before := fmt.Sprintf("%+v", c.record)
			for i, got := range triage(c.record, situation{now: now, released: c.released, copies: !c.atomic}, batch) {
				if got != c.batch[i].want {
					t.Errorf("message %d (%s): got %v, want %v", i, batch[i].Event.Kind, got, c.batch[i].want)
				}
			}
			if after := fmt.Sprintf("%+v", c.record); after != before {
				t.Errorf("triage changed the record to %s", after)
			}
		})
	}
}
