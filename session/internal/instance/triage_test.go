package instance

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
func stored(status history.Status, edits ...func(*Record)) *Record {
	r := &Record{id: "a", whole: true}
	if status != "" {
		r.instance = tracking.Instance{
			ID: "a", Status: status, Incarnation: current.Incarnation, ExecutionID: current.ExecutionID,
		}
	}
	if status != "" && status != history.Pending {
		r.length = 9
		r.index([]history.Event{
			{Kind: history.TaskScheduled, Step: 0}, {Kind: history.TaskCompleted, Step: 0},
			{Kind: history.TaskScheduled, Step: 1}, {Kind: history.TimerCreated, Step: 2},
			{Kind: history.ChildCreated, Step: 3},
		})
	}
	r.seen.add(tracking.Seen{MessageID: "seen", Stamp: now})
	for _, edit := range edits {
		edit(r)
	}
	return r
}

func reservedFor(a history.Address) func(*Record) {
	return func(r *Record) { r.state.Reserved = a.Incarnation }
}
func blocked(r *Record)   { r.state.CodeStalled, r.state.StalledSteps = true, map[int]string{1: "why"} }
func forgetful(r *Record) { r.state.Floor = now }

type edit = func(*Arrival)

func msg(kind history.Kind, to history.Address, edits ...edit) Arrival {
	a := Arrival{Message: history.Message{To: to, Event: history.Event{Kind: kind, Time: now}}}
	for _, edit := range edits {
		edit(&a)
	}
	return a
}

func onStep(n int) edit        { return func(a *Arrival) { a.Event.Step = n } }
func withID(id string) edit    { return func(a *Arrival) { a.ID = id } }
func tried(n int) edit         { return func(a *Arrival) { a.Tries = n } }
func due(d time.Duration) edit { return func(a *Arrival) { a.Due = now.Add(d) } }
func fromParent(a *Arrival)    { a.From = someParent }
func because(a *Arrival)       { a.Event.Payload = history.TextPayload("why") }
func keyed(a *Arrival)         { a.Keyed = true }

func (v Verdict) String() string {
	names := []string{
		"run", "begin", "refuse", "rewind", "release", "retry later", "hide", "defer", "discard", "dead letter",
	}
	return strings.TrimSuffix(names[v.Action]+": "+v.Reason, ": ")
}

func TestTriage(t *testing.T) {
	const (
		result, timer, childFailed = history.TaskCompleted, history.TimerFired, history.ChildFailed
		event, start, terminate    = history.EventRaised, history.ExecutionStarted, history.ExecutionTerminated
	)
	type line struct {
		Arrival
		want Verdict
	}
	runs, begins := Verdict{Action: Run}, Verdict{Action: Begin}
	waits, defers := Verdict{Action: RetryLater}, Verdict{Action: NextTurn}
	dropped := func(reason string) Verdict { return Verdict{Discard, reason} }

	for name, c := range map[string]struct {
		record           *Record
		released, atomic bool
		batch            []line
	}{
		"a released partition hands everything back": {
			record: nil, released: true,
			batch: []line{
				{msg(result, current, onStep(1)), Verdict{Action: Release}},
				{msg(event, nextOne), Verdict{Action: Release}},
			},
		},
		"replies to open steps run, once": {
			record: stored(history.Running),
			batch: []line{
				{msg(result, current, onStep(1)), runs},
				{msg(history.TaskFailed, current, onStep(1)), dropped(reasonDuplicate)},
				{msg(result, current, onStep(0)), dropped(reasonDuplicate)},
				{msg(timer, current, onStep(2), due(0)), runs},
				{msg(childFailed, current, onStep(3)), runs},
			},
		},
		"a reply out of order is put back, then discarded, and holds up nothing": {
			record: stored(history.Running),
			batch: []line{
				{msg(result, current, onStep(9)), waits},
				{msg(result, current, onStep(2), tried(maxTries-1)), waits},
				{msg(result, current, onStep(9), tried(maxTries)), dropped(reasonUnmatched)},
				{msg(result, current, onStep(1), tried(maxTries)), runs},
			},
		},
		"a live instance takes nothing meant for another run": {
			record: stored(history.Running),
			batch: []line{
				{msg(result, earlier, onStep(1)), dropped(reasonStale)},
				{msg(timer, earlier, onStep(2), due(time.Hour)), dropped(reasonStale)},
				{msg(event, nextOne), dropped(reasonStale)},
				{msg(event, thisOne), runs},
				{msg(event, whichever), runs},
			},
		},
		"nothing comes early": {
			record: stored(history.Running),
			batch: []line{
				{msg(timer, current, onStep(2), due(time.Microsecond)), Verdict{Action: Hide}},
			},
		},
		"an event counts once": {
			record: stored(history.Running),
			batch: []line{
				{msg(event, thisOne, withID("seen")), dropped(reasonDuplicate)},
				{msg(event, thisOne, withID("new")), runs},
				{msg(event, thisOne, withID("new")), dropped(reasonDuplicate)},
			},
		},
		"an event from below the floor may be a copy": {
			record: stored(history.Running, forgetful),
			batch: []line{
				{msg(event, thisOne), Verdict{DeadLetter, reasonTooOld}},
				{msg(event, thisOne, func(a *Arrival) { a.Event.Time = now.Add(1) }), runs},
			},
		},
		"with transactions only a keyed event can be a copy": {
			record: stored(history.Running, forgetful), atomic: true,
			batch: []line{
				{msg(event, thisOne), runs},
				{msg(event, thisOne, keyed), Verdict{DeadLetter, reasonTooOld}},
			},
		},
		"what follows a terminate waits for the next turn": {
			record: stored(history.Running),
			batch: []line{
				{msg(event, thisOne), runs},
				{msg(terminate, thisOne), runs},
				{msg(result, current, onStep(1)), defers},
			},
		},
		"a live ID cannot be started again": {
			record: stored(history.Running),
			batch: []line{
				{msg(start, earlier), dropped(reasonDuplicate)},
				{msg(start, next), dropped(reasonSuperseded)},
				{msg(start, next, fromParent, withID("child")), Verdict{Action: Refuse}},
				{msg(start, next, fromParent, withID("child")), dropped(reasonDuplicate)},
			},
		},
		"pending is not missing": {
			record: stored(history.Pending),
			batch: []line{
				{msg(event, thisOne), runs},
				{msg(start, current), runs},
				{msg(history.Wake, current), runs},
			},
		},
		"a healthy instance needs no waking": {
			record: stored(history.Running),
			batch: []line{
				{msg(history.Wake, current), dropped(reasonNeedless)},
				{msg(history.TaskStalled, current, onStep(0), because), dropped(reasonNeedless)},
				{msg(history.TaskStalled, current, onStep(1), because), runs},
				{msg("FromTheFuture", current), Verdict{DeadLetter, reasonUnknown}},
			},
		},
		"a stalled one does": {
			record: stored(history.Running, blocked),
			batch: []line{
				{msg(history.Wake, current), runs},
				{msg(history.TaskStalled, current, onStep(1), because), dropped(reasonNeedless)},
			},
		},
		"finished: its events are kept, its other messages go and the rest are deferred": {
			record: stored(history.Completed),
			batch: []line{
				{msg(result, current, onStep(1)), dropped(reasonFinished)},
				{msg(event, thisOne), runs},
				{msg(result, earlier), defers},
				{msg(start, next, fromParent), defers},
			},
		},
		"finished: if none is its own, all go": {
			record: stored(history.Failed),
			batch: []line{
				{msg(result, earlier), dropped(reasonStale)},
				{msg(event, nextOne), dropped(reasonStale)},
			},
		},
		"missing: all go": {
			record: stored(""),
			batch: []line{
				{msg(result, current, onStep(1)), dropped(reasonMissing)},
				{msg(terminate, thisOne), dropped(reasonMissing)},
				{msg(start, next), dropped(reasonSuperseded)},
				{msg(start, next, fromParent, withID("seen")), dropped(reasonDuplicate)},
			},
		},
		"missing: what may have overtaken its start waits a while": {
			record: stored(""),
			batch: []line{
				{msg(event, whichever), waits},
				{msg(event, whichever, tried(maxTries)), Verdict{DeadLetter, reasonUnclaimed}},
				{msg(terminate, nextOne, fromParent), waits},
				{msg(terminate, nextOne, fromParent, tried(maxTries)), dropped(reasonMissing)},
			},
		},
		"a reserved start begins, with what overtook it": {
			record: stored(history.Completed, reservedFor(next)),
			batch: []line{
				{msg(event, whichever), runs},
				{msg(start, next), begins},
				{msg(event, nextOne), runs},
				{msg(result, earlier), dropped(reasonStale)},
			},
		},
		"of two children one begins": {
			record: stored(""),
			batch: []line{
				{msg(start, next, fromParent), begins},
				{msg(start, earlier, fromParent), Verdict{Action: Refuse}},
			},
		},
		"a child gives way to a client's reservation, but not for ever": {
			record: stored("", reservedFor(current)),
			batch: []line{
				{msg(start, next, fromParent), waits},
			},
		},
		"and then takes the ID": {
			record: stored("", reservedFor(current)),
			batch: []line{
				{msg(start, next, fromParent, tried(reservationTries)), begins},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var batch []Arrival
			for i, l := range c.batch {
				if l.ID == "" {
					l.ID = fmt.Sprint("m", i)
				}
				batch = append(batch, l.Arrival)
			}
			conditions := Conditions{Now: now, Released: c.released, Redelivers: !c.atomic}
			before := fmt.Sprintf("%+v", c.record)
			for i, got := range Triage(c.record, conditions, batch) {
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

// A worker that has failed to delete a message judges it again. A grant that had been discarded would then take effect,
// perhaps with no message left in the queue to get that commit finished.
func TestGrantThatComesWithItsInstancesStartWaitsForTheNextTurn(t *testing.T) {
	start := msg(history.ExecutionStarted, next, fromParent)
	start.Event.Limit = &history.LimitKey{Name: "few"}
	grant := msg(history.PlaceGranted, nextOne)
	grant.Event.Place = &history.Place{ID: next.Incarnation}
	conditions := Conditions{Now: now, Redelivers: true}
	for _, batch := range [][]Arrival{{start, grant}, {grant, start}} {
		for i, verdict := range Triage(stored(""), conditions, batch) {
			if batch[i].Event.Kind == history.PlaceGranted && verdict.Action != NextTurn {
				t.Errorf("the verdict on the grant at position %d is %q", i, verdict)
			}
		}
	}
}
