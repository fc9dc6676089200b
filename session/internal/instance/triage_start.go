package instance

import (
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/kinds"
)

// reservationTries is how often an instance's start of another gives way to a client that has reserved the ID.
const reservationTries = 3

// abandonedTries is how often the start of a child waits for the end of the child that a reset has abandoned under its
// ID. That takes about five minutes.
const abandonedTries = 11

// forVacantID judges a batch for an ID that has no live instance. No message of the batch is for a finished one.
func (t *triager) forVacantID(batch []Arrival, verdicts []Verdict) {
	for i, a := range batch {
		switch {
		case a.Event.Kind == history.ExecutionStarted:
			verdicts[i] = t.startOfVacantID(a)
		case isEventOrStart(a.Message):
			verdicts[i] = t.eventOrStart(a)
		default:
			verdicts[i] = t.withoutReceiver(a)
		}
		if verdicts[i].Action == Begin {
			t.afterBegin(batch, verdicts, i)
			return
		}
	}
}

// afterBegin judges the rest of a batch as if the start at this position had taken effect. The messages before the
// start are judged again, since they may have overtaken it.
func (t *triager) afterBegin(batch []Arrival, verdicts []Verdict, start int) {
	// Where an event comes with the start, the others are judged once the record remembers that event.
	if batch[start].With != nil {
		setAll(verdicts, NextTurn)
		verdicts[start].Action = Begin
		return
	}
	begun := &Record{instance: Pending(batch[start].Message), state: t.state.lasting(), seen: t.seen}
	next := triager{Record: begun, Conditions: t.Conditions}
	for i, a := range batch {
		switch {
		case i == start:
		case a.Event.Kind == history.PlaceGranted:
			verdicts[i] = Verdict{Action: NextTurn} // The instance waits for its place only after this turn.
		default:
			verdicts[i] = next.forLive(a)
		}
	}
}

func (t *triager) startOfVacantID(a Arrival) Verdict {
	if IsDTFxStart(a.Message) {
		return t.dtfxStart(a)
	}
	if isFromClient(a.Message) {
		if a.To.Incarnation == t.state.Reserved {
			return Verdict{Action: Begin}
		}
		return Verdict{Discard, reasonSuperseded}
	}
	if incarnationOf(a.Message) == t.instance.Incarnation {
		return Verdict{Discard, reasonDuplicate} // A forced rewind or a repair has started the child once more.
	}
	if verdict, isRepeat := t.repeat(a); isRepeat {
		return verdict
	}
	if t.IsNextRunDue() || (t.state.Reserved != "" && a.Tries < reservationTries) {
		return Verdict{Action: RetryLater}
	}
	// A schedule that has been deleted and made again may not know of its own earlier run.
	mayReplace := a.Event.Forced || (t.wasStartedBy(a.From.InstanceID) && !isFromSchedule(a.Message))
	if t.OutdatedStarts[a.ID] {
		mayReplace = false
	}
	if t.Exists() && !mayReplace {
		return t.take(a, Refuse)
	}
	return Verdict{Action: Begin}
}

func (t *triager) startOfLiveID(a Arrival) Verdict {
	sameIncarnation := incarnationOf(a.Message) == t.instance.Incarnation
	switch {
	case sameIncarnation && t.IsAddressedBy(a.Message) && !t.HasStarted():
		return Verdict{Action: Run} // The start is stored already, and this message wakes the instance.
	case sameIncarnation:
		return Verdict{Discard, reasonDuplicate}
	case IsDTFxStart(a.Message):
		return t.dtfxStart(a)
	case isFromClient(a.Message):
		return Verdict{Discard, reasonSuperseded}
	case t.isAbandonedBySenderOf(a.Message) && a.Tries < abandonedTries:
		return Verdict{Action: RetryLater} // The start has overtaken the terminate that frees the ID.
	default:
		return t.once(a, Refuse)
	}
}

// IsLaterChildThan reports whether the instance is a finished child that a later execution of a start's own parent has
// started.
func (r *Record) IsLaterChildThan(start history.Message) bool {
	own, other := r.instance.Parent, start.Event.Parent
	if start.Event.Kind != history.ExecutionStarted || own == nil || other == nil || !r.instance.Status.Finished() {
		return false
	}
	isSameParent := own.InstanceID == other.InstanceID && own.Incarnation == other.Incarnation
	return isSameParent && own.ExecutionID != other.ExecutionID && other.CalledAt.Before(own.CalledAt)
}

// isAbandonedBySenderOf reports whether the instance is a child from before a reset of the parent that sends a start.
func (r *Record) isAbandonedBySenderOf(start history.Message) bool {
	parent := r.instance.Parent
	isSameParent := parent != nil && parent.Incarnation == start.From.Incarnation
	return start.Event.AfterReset && isSameParent && parent.ExecutionID != start.From.ExecutionID
}

// withoutReceiver judges a message that is no start, and that no stored instance can take. A message that may have
// overtaken its receiver's start is tried again for a while.
func (t *triager) withoutReceiver(a Arrival) Verdict {
	fromInstance := !isFromClient(a.Message)
	switch {
	case a.Event.Kind == history.ExecutionTerminated && fromInstance && a.To.Incarnation == "":
		if t.Exists() {
			return Verdict{Discard, reasonFinished}
		}
		return retryThen(a, Verdict{Discard, reasonMissing})
	case a.To.Incarnation == "" && a.To.ExecutionID == "":
		if verdict, isRepeat := t.repeat(a); isRepeat {
			return verdict
		}
		return retryThen(a, Verdict{DeadLetter, reasonUnclaimed})
	case kinds.Of(a.Event.Kind).Control && fromInstance && a.To.Incarnation != t.instance.Incarnation:
		return retryThen(a, Verdict{Discard, reasonMissing})
	case !t.Exists():
		return Verdict{Discard, reasonMissing}
	default:
		return Verdict{Discard, reasonStale}
	}
}

func isFromClient(m history.Message) bool { return m.From.InstanceID == "" }
