package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
)

// Triage judges a batch of messages to one instance ID, and returns a verdict for each. It changes nothing.
// The record may be nil if the partition is released.
//
// The caller may act on a Discard or a DeadLetter only if the record was read, or found current, after the batch had
// arrived.
func Triage(r *Record, conditions Conditions, batch []Arrival) []Verdict {
	verdicts := make([]Verdict, len(batch))
	if conditions.Released {
		setAll(verdicts, Release)
		return verdicts
	}
	t := triager{Record: r, Conditions: conditions}
	rewind := slices.IndexFunc(batch, func(a Arrival) bool {
		return a.Event.Kind == history.ExecutionRewound || a.Event.Kind == history.ExecutionReset
	})
	isOwn := func(a Arrival) bool { return r.IsAddressedBy(a.Message) }
	switch {
	case r.IsLimit():
		for i, a := range batch {
			verdicts[i] = t.forLimit(a)
		}
	case r.IsSchedule():
		for i, a := range batch {
			verdicts[i] = t.forSchedule(a)
		}
	case r.IsEntity():
		for i, a := range batch {
			verdicts[i] = t.forEntity(a)
		}
	case rewind >= 0:
		setAll(verdicts, NextTurn)
		verdicts[rewind] = t.rewindRequest(batch[rewind])
	case r.IsLive():
		for i, a := range batch {
			verdicts[i] = t.forLive(a)
		}
	case r.wasStoppedBeforeFirstEvent() && slices.ContainsFunc(batch, t.isFirstEvent):
		setAll(verdicts, NextTurn)
		verdicts[slices.IndexFunc(batch, t.isFirstEvent)].Action = Run
	case r.IsNextRunDue() && slices.ContainsFunc(batch, t.beginsDueRun):
		setAll(verdicts, NextTurn)
		verdicts[slices.IndexFunc(batch, t.beginsDueRun)].Action = Begin
	case slices.ContainsFunc(batch, isOwn):
		// The messages of a finished instance go first, since one of the others may replace the instance.
		setAll(verdicts, NextTurn)
		for i, a := range batch {
			if isOwn(a) {
				verdicts[i] = t.forFinished(a)
			}
		}
	default:
		t.forVacantID(batch, verdicts)
	}
	return verdicts
}

func setAll(verdicts []Verdict, action Action) {
	for i := range verdicts {
		verdicts[i].Action = action
	}
}

// triager judges the messages of one batch in order, and keeps track of what the earlier ones will have done.
type triager struct {
	*Record
	Conditions
	// answered holds the steps that have a reply in the batch, and taken the IDs of the other messages that run.
	answered map[int]bool
	taken    map[string]bool
	// written holds the steps whose activities have items in the batch.
	written map[int]bool
	// requests counts the open requests with those of the batch. It is nil until the batch has had one.
	requests *requestCounts
	// terminated says that a terminate in the batch will end the instance.
	terminated bool
}

// forLive judges a message to an orchestration that has not finished.
func (t *triager) forLive(a Arrival) Verdict {
	kind := a.Event.Kind
	namesARun := a.To.Incarnation != "" || a.To.ExecutionID != ""
	switch {
	case t.terminated:
		return Verdict{Action: NextTurn}
	case kind == history.ExecutionStarted:
		return t.startOfLiveID(a)
	case t.isMisdirectedReply(a.Message):
		return Verdict{Action: Run}
	case namesARun && !t.IsAddressedBy(a.Message):
		return Verdict{Discard, reasonStale}
	case a.Due.After(t.Now):
		return Verdict{Action: Hide}
	case kind.Answers() != "":
		return t.reply(a)
	case kind == history.Wake:
		return runIf(t.HasCodeToRun())
	case kind == history.PlaceGranted:
		return runIf(t.IsWaitingForPlace() && a.Event.Place != nil && a.Event.Place.ID == t.state.Place.ID)
	case kind == history.TaskStalled:
		return runIf(t.changesStalledSteps(a.Event))
	case kind == history.TimeLimitReached:
		return runIf(t.isTimeLimitDue(t.Now))
	case kind == history.StreamWritten:
		return t.forBatch(a)
	case kind == history.RequestReceived:
		return t.forRequest(a)
	case isEventOrStart(a.Message):
		return t.eventOrStart(a)
	case kind == history.EventRaised && ids.IsEntity(t.id):
		return Verdict{DeadLetter, reasonUnknown} // This is an operation for an entity of the Durable Task Framework.
	case kind == history.EventRaised, kinds.Of(kind).Control:
		return t.once(a, Run)
	default:
		return Verdict{DeadLetter, reasonUnknown}
	}
}

func (t *triager) reply(a Arrival) Verdict {
	s := t.steps[a.Event.Step]
	// A section gets one reply from each of its entities, so its lock tells which reply is due, and not its step.
	isLock := s.kind == history.LockRequested
	switch {
	case s.kind != a.Event.Kind.Answers():
		return retryThen(a, Verdict{Discard, reasonUnmatched})
	case (!s.open && !isLock) || t.answered[a.Event.Step]:
		return Verdict{Discard, reasonDuplicate}
	case isLock && t.state.Locks[a.Event.Section].awaited() != a.From.InstanceID:
		return Verdict{Discard, reasonNeedless}
	}
	if verdict, mustWait := t.waitForBatches(a); mustWait {
		return verdict
	}
	lazy.Put(&t.answered, a.Event.Step, true)
	return Verdict{Action: Run}
}

// forFinished judges a message that names a finished instance. Its history keeps late events, as unread.
func (t *triager) forFinished(a Arrival) Verdict {
	// The sender of a request may not learn of the end before a rewind, and then waits on.
	mayBeRewound := t.instance.Status == history.Failed || NeverRan(t.instance)
	if a.Event.Kind == history.RequestReceived && mayBeRewound && !t.dtfx.adopted {
		return t.forRequest(a)
	}
	if a.Event.Kind != history.EventRaised || t.dtfx.adopted {
		return Verdict{Discard, reasonFinished}
	}
	if verdict, isRepeat := t.repeat(a); isRepeat {
		return verdict
	}
	if t.length >= limit.HistoryEvents || t.state.Bytes >= limit.HistoryBytes {
		return Verdict{DeadLetter, reasonFinished}
	}
	return t.take(a, Run)
}

// forEntity judges a message to an entity, which need not exist yet.
func (t *triager) forEntity(a Arrival) Verdict {
	kind := a.Event.Kind
	isOwn := t.IsLive() && t.IsAddressedBy(a.Message)
	switch {
	case t.terminated:
		return Verdict{Action: NextTurn}
	case kind == history.Wake:
		hasWork := t.EntityHasWork() || t.HasEarlyMessages()
		hasQueue := t.state.Inbox != nil && (len(t.state.Inbox.Queue) > 0 || t.state.Inbox.Overflow != nil)
		return runIf((isOwn && hasWork) || (IsCallOffNotice(a.Message) && hasQueue))
	case kind == history.ExecutionTerminated && !isOwn:
		return Verdict{Discard, reasonFinished}
	case kind != history.ExecutionTerminated && !kinds.Of(kind).ForEntity:
		return Verdict{DeadLetter, reasonUnknown}
	case a.Due.After(t.Now):
		return Verdict{Action: Hide}
	default:
		return t.once(a, Run)
	}
}

// forLimit judges a message to the record of a limit's key, which need not exist yet. Only a request for a place could
// do harm if it took effect twice.
func (t *triager) forLimit(a Arrival) Verdict {
	e := &a.Event
	isWhole := e.Limit != nil && (e.Place != nil || e.Kind == history.PlacesWithdrawn)
	switch {
	case t.terminated:
		return Verdict{Action: NextTurn}
	case a.Due.After(t.Now):
		return Verdict{Action: Hide}
	case e.Kind == history.Wake:
		return runIf(t.IsLive())
	case e.Kind == history.ExecutionTerminated && !t.IsLive():
		return Verdict{Discard, reasonFinished}
	case e.Kind == history.ExecutionTerminated:
		return t.once(a, Run)
	case !kinds.Of(e.Kind).ForLimit || !isWhole:
		return Verdict{DeadLetter, reasonUnknown}
	case e.Kind == history.PlaceRequested:
		return t.once(a, Run)
	default:
		return Verdict{Action: Run}
	}
}

// rewindRequest judges a client's request to rewind or notice of a reset, or a parent's request to rejoin it. A parent
// is answered whatever has become of its child.
func (t *triager) rewindRequest(a Arrival) Verdict {
	isOwn := t.IsAddressedBy(a.Message)
	if a.Event.Kind == history.ExecutionReset {
		// The notice of a copy names no run, since its ID is to have none.
		if isOwn || (a.To.ExecutionID == "" && !t.Exists()) {
			return Verdict{Action: Rewind}
		}
		return Verdict{Discard, reasonNeedless}
	}
	if a.Event.Parent == nil {
		if isOwn && t.TakesRewind(a.Event) {
			return Verdict{Action: Rewind}
		}
		return Verdict{Discard, reasonStale}
	}
	switch {
	case !isOwn && t.HasRefusedStartOf(a.To):
		return Verdict{Action: Rewind} // The child's start has come already, so there is nothing to wait for.
	case !isOwn:
		return retryThen(a, Verdict{Action: Rewind}) // The child's start may still be on its way.
	case t.hasRejoined(a.Event):
		return Verdict{Discard, reasonDuplicate}
	default:
		return Verdict{Action: Rewind}
	}
}

// once gives a message an action, unless it is a repeat.
func (t *triager) once(a Arrival, action Action) Verdict {
	if verdict, isRepeat := t.repeat(a); isRepeat {
		return verdict
	}
	return t.take(a, action)
}

// repeat reports whether a message has taken effect before, or may have, and then gives its verdict.
func (t *triager) repeat(a Arrival) (_ Verdict, isRepeat bool) {
	mayBeForgotten := !t.state.Floor.IsZero() && !stampOf(a.Message).After(t.state.Floor)
	switch {
	case t.taken[a.ID] || t.seen.has(a.ID):
		return Verdict{Discard, reasonDuplicate}, true
	case t.mayRepeat(a.Message) && mayBeForgotten:
		return Verdict{DeadLetter, reasonTooOld}, true
	default:
		return Verdict{}, false
	}
}

// take notes that a message will take effect, for the sake of the later messages of the batch.
func (t *triager) take(a Arrival, action Action) Verdict {
	lazy.Put(&t.taken, a.ID, true)
	if a.Event.Kind == history.ExecutionTerminated {
		t.terminated = true
	}
	return Verdict{Action: action}
}
