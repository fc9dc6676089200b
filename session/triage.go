package session

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
)

// fate is what becomes of a message.
type fate uint8

const (
	run      fate = iota // it takes effect in this turn
	begin                // it starts a new incarnation in this turn
	refuse               // it would start a child whose ID is taken: the parent is told
	rewind               // it takes effect in a turn of its own
	handBack             // to the queue untouched, for the partition's next owner
	putBack              // to the queue, with back-off
	hide                 // to the queue, until it is due
	deferred             // to the next turn, which judges it on the state after this one
	discard
	bury // to the dead letters
)

type verdict struct {
	fate   fate
	reason string // of a discard or a burial
}

// The reasons, which are also the keys of the discard counts.
const (
	missing     = "no such instance"
	finished    = "instance has finished"
	stale       = "meant for another execution"
	duplicate   = "duplicate"
	unmatched   = "reply to a step that the history does not hold"
	superseded  = "start was abandoned or superseded"
	needless    = "nothing to do"
	tooOld      = "the message is too old to tell whether it has already taken effect"
	occupied    = "a live instance has the ID"
	unclaimed   = "no live instance has this ID"
	unannounced = "the ID is in use, or this start's client wrote no Pending row; start it again"
	unknown     = "this version of the engine does not know this kind of message"
)

const (
	// maxTries bounds the put-backs of a message, to about half a minute.
	maxTries = 6
	// reservationTries is how often a child's start gives way to a client's.
	reservationTries = 3
	// maxStuck bounds the activities whose trouble an instance keeps track of.
	maxStuck = 32
)

// arrival is a message with the number of times that it has been put back.
type arrival struct {
	history.Message
	tries int
}

// situation is what triage needs beside the record and the batch.
type situation struct {
	now time.Time
	// released says that the worker no longer holds the partition.
	released bool
	// copies says that the queues can deliver a message again after it has taken
	// effect. Otherwise only keyed messages can be repeats.
	copies bool
}

func (s situation) remembers(m history.Message) bool { return s.copies || m.Keyed }

// triage judges a batch of messages to one instance ID. It changes nothing.
//
// The caller may act on a discard or a burial only if the record was read, or
// found current, after the batch arrived.
func triage(r *record, s situation, batch []arrival) []verdict {
	verdicts := make([]verdict, len(batch))
	if s.released {
		for i := range verdicts {
			verdicts[i].fate = handBack
		}
		return verdicts
	}
	j := judge{record: r, situation: s}
	if r.isEntity() {
		j.entity(batch, verdicts)
		return verdicts
	}
	if i := slices.IndexFunc(batch, func(a arrival) bool { return a.Event.Kind == history.ExecutionRewound }); i >= 0 {
		for i := range verdicts {
			verdicts[i].fate = deferred
		}
		verdicts[i] = j.rewind(batch[i])
		return verdicts
	}
	if r.inst.Status.Live() {
		j.live(batch, verdicts, -1)
		return verdicts
	}

	// The instance is finished or missing. Its own messages go first, and the
	// others wait for the next turn.
	if own := func(a arrival) bool { return r.isOwn(a.Message) }; slices.ContainsFunc(batch, own) {
		for i, a := range batch {
			verdicts[i].fate = deferred
			if own(a) {
				verdicts[i] = j.late(a)
			}
		}
		return verdicts
	}
	for i, a := range batch {
		if verdicts[i] = j.vacant(a); verdicts[i].fate == begin {
			// Whatever overtook the start belongs to the new incarnation too.
			j = judge{record: &record{inst: pending(a.Message), notes: r.notes.lasting(), seen: r.seen}, situation: s}
			j.live(batch, verdicts, i)
			break
		}
	}
	return verdicts
}

// isOwn reports whether m names the record's incarnation, and no other execution.
func (r *record) isOwn(m history.Message) bool {
	if m.To.ExecutionID != "" {
		return m.To.ExecutionID == r.inst.ExecutionID
	}
	return m.To.Incarnation != "" && m.To.Incarnation == r.inst.Incarnation
}

// isNews reports whether a TaskStalled event has something to add to the notes.
func (r *record) isNews(e history.Event) bool {
	known, noted := r.notes.Stuck[e.Step]
	return r.steps[e.Step].open && known != e.Payload.Text() && (noted || len(r.notes.Stuck) < maxStuck)
}

// judge keeps track of what the earlier messages of a batch will have done.
type judge struct {
	*record
	situation
	answered   map[int]bool
	taken      map[string]bool
	terminated bool
}

// vacant judges a message to an ID that has no live instance, and that is not
// for the finished one.
func (j *judge) vacant(a arrival) verdict {
	isStart, sameRun := a.Event.Kind == history.ExecutionStarted, a.To.Incarnation == j.inst.Incarnation
	switch {
	case isForeignStart(a.Message):
		return j.foreignStart(a)
	case isStart && a.From.InstanceID == "":
		if a.To.Incarnation == j.notes.Reserved {
			return verdict{fate: begin}
		}
		return verdict{discard, superseded}
	case isStart:
		if v, repeat := j.repeat(a); repeat {
			return v
		}
		if j.notes.Reserved != "" && a.tries < reservationTries {
			return verdict{fate: putBack}
		}
		if j.inst.Status != "" && !a.Event.Forced && !j.startedBy(a.From.InstanceID) {
			return j.take(a, refuse)
		}
		return verdict{fate: begin}
	case a.Event.Kind == history.ExecutionTerminated && a.From.InstanceID != "" && a.To.Incarnation == "":
		if j.inst.Status != "" {
			return verdict{discard, finished}
		}
		return patience(a, verdict{discard, missing})
	case a.To.Incarnation == "" && a.To.ExecutionID == "":
		// It suits any incarnation, and its start may be just behind it.
		if v, repeat := j.repeat(a); repeat {
			return v
		}
		return patience(a, verdict{bury, unclaimed})
	case isRequest(a.Event.Kind) && a.From.InstanceID != "" && !sameRun:
		return patience(a, verdict{discard, missing}) // it may have overtaken the child's start
	case j.inst.Status == "":
		return verdict{discard, missing}
	default:
		return verdict{discard, stale}
	}
}

// live judges a batch for a live instance, but for the start at position skip.
func (j *judge) live(batch []arrival, verdicts []verdict, skip int) {
	for i, a := range batch {
		if i != skip {
			verdicts[i] = j.one(a)
		}
	}
}

func (j *judge) one(a arrival) verdict {
	kind := a.Event.Kind
	switch {
	case j.terminated:
		return verdict{fate: deferred}
	case kind == history.ExecutionStarted:
		return j.start(a)
	case (a.To.Incarnation != "" || a.To.ExecutionID != "") && !j.isOwn(a.Message):
		return verdict{discard, stale}
	case a.Due.After(j.now):
		return verdict{fate: hide}
	case kind.Answers() != "":
		return j.reply(a)
	case kind == history.Wake:
		return runIf(!j.started() || j.notes.Blocked || j.notes.Held > 0)
	case kind == history.TaskStalled:
		return runIf(j.isNews(a.Event))
	case kind == history.EventRaised && ids.IsEntity(j.id):
		return verdict{bury, unknown} // an operation for an entity of the Durable Task Framework's
	case kind == history.EventRaised, isRequest(kind):
		if v, repeat := j.repeat(a); repeat {
			return v
		}
		j.terminated = kind == history.ExecutionTerminated
		return j.take(a, run)
	default:
		return verdict{bury, unknown}
	}
}

func (j *judge) start(a arrival) verdict {
	switch same := incarnationOf(a.Message) == j.inst.Incarnation; {
	case same && j.isOwn(a.Message) && !j.started():
		return verdict{fate: run} // the start is stored already: this wakes it
	case same:
		return verdict{discard, duplicate}
	case isForeignStart(a.Message):
		return j.foreignStart(a)
	case a.From.InstanceID == "":
		return verdict{discard, superseded}
	}
	if v, repeat := j.repeat(a); repeat {
		return v
	}
	return j.take(a, refuse)
}

func (j *judge) reply(a arrival) verdict {
	switch s := j.steps[a.Event.Step]; {
	case s.kind != a.Event.Kind.Answers():
		return patience(a, verdict{discard, unmatched})
	case (!s.open && s.kind != history.LockRequested) || j.answered[a.Event.Step]:
		return verdict{discard, duplicate}
	case s.kind == history.LockRequested && j.notes.Locks[a.Event.Section].awaited() != a.From.InstanceID:
		return verdict{discard, needless}
	}
	put(&j.answered, a.Event.Step, true)
	return verdict{fate: run}
}

// rewind judges a client's request, which names a failed execution, or a parent's,
// which is answered whatever has become of the child.
func (j *judge) rewind(m arrival) verdict {
	switch own := j.isOwn(m.Message); {
	case m.Event.Parent != nil && !own:
		return patience(m, verdict{fate: rewind}) // the child's start may still be on its way
	case m.Event.Parent == nil && (!own || (j.inst.Status != history.Failed && (!m.Event.Forced || !j.inDoubt()))):
		return verdict{discard, stale}
	case m.Event.Parent != nil && !m.Event.Time.After(j.notes.Rejoined):
		return verdict{discard, duplicate}
	default:
		return verdict{fate: rewind}
	}
}

// repeat judges a message that has, or may have, taken effect before.
func (j *judge) repeat(a arrival) (verdict, bool) {
	switch {
	case j.taken[a.ID] || j.seen.has(a.ID):
		return verdict{discard, duplicate}, true
	case j.remembers(a.Message) && !j.notes.Floor.IsZero() && !stamp(a.Message).After(j.notes.Floor):
		return verdict{bury, tooOld}, true
	default:
		return verdict{}, false
	}
}

func (j *judge) take(a arrival, f fate) verdict {
	put(&j.taken, a.ID, true)
	return verdict{fate: f}
}

// patience puts a message back until its tries are used up.
func patience(a arrival, then verdict) verdict {
	if a.tries < maxTries {
		return verdict{fate: putBack}
	}
	return then
}

func runIf(needed bool) verdict {
	if needed {
		return verdict{fate: run}
	}
	return verdict{discard, needless}
}
