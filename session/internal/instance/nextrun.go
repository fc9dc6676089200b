package instance

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
)

// An event with OrStart is for whichever run is live, and otherwise begins a new one. Its message brings the start, as
// With. Such a run begins in one of these ways:
//
//   - The client finds no live run, and starts one itself. The start then has the event as With (StartWithEvent), and
//     the run holds that event from its first commit (firstEvents).
//   - The same, but a finished run is replaced, and the queue keeps order. Events for that run may still be in the
//     queue, so the client's event goes behind them (BeginBehindQueue).
//   - A worker finds no live run for the event (BeginNextRun).
//   - A run ends with such events unread. Its last commit keeps them in the head, and sends a Wake (leaveForNextRun).
//     That Wake, or a newer event if one comes first, begins the next run with those events (BeginNextRun). Until then
//     the ID is neither purged nor given to another start.
//
// The event that a run begins with loses its mark. So a run that reads no event still uses up one, and the runs come
// to an end.

// nextRun is what the next run would begin with. Its JSON form is stored.
//
//json:label stored/next-run
type nextRun struct {
	// Start came with the latest event.
	Start history.Event `json:"start"`
	// Events is empty until the run has finished.
	Events []history.Event `json:"events,omitzero"`
}

func isEventOrStart(m history.Message) bool {
	return m.Event.Kind == history.EventRaised && m.With != nil
}

// IsNextRunDue reports whether the instance has finished, and has left events for a run that has not begun yet.
func (r *Record) IsNextRunDue() bool {
	return r.state.NextRun != nil && len(r.state.NextRun.Events) > 0
}

// HasTaken reports whether the record remembers that a message has taken effect, on any run of the ID. It needs a whole
// record.
func (r *Record) HasTaken(messageID string) bool { return r.seen.has(messageID) }

// MayHaveForgotten reports whether [Record.HasTaken] cannot tell of a message that was sent at this time.
func (r *Record) MayHaveForgotten(sent time.Time) bool { return !sent.After(r.state.Floor) }

// startOfNewRun returns the message that gives an ID a new incarnation, with an ExecutionStarted event.
func startOfNewRun(id string, start history.Event) history.Message {
	return WithNewIncarnation(history.Message{To: history.Address{InstanceID: id}, Event: start})
}

// StartWithEvent returns the start that an event brings, with that event.
func StartWithEvent(event history.Message) history.Message {
	start := startOfNewRun(event.To.InstanceID, *event.With)
	start.With = new(event.Event)
	start.With.RequestID = event.ID
	start.Keyed = event.Keyed
	start.Unordered = event.Unordered
	return start
}

// eventOf is the inverse of [StartWithEvent].
func eventOf(start history.Message) history.Message {
	to := history.Address{InstanceID: start.To.InstanceID}
	event := history.Message{ID: start.With.RequestID, To: to, Event: *start.With, With: &start.Event}
	event.Keyed = start.Keyed
	event.Unordered = start.Unordered
	event.Event.RequestID = ""
	return event
}

// BeginBehindQueue is [Checkpoint.Begin] for a start with an event, where events for the run before may still be in the
// queue. It sends its event after those, and the first of them all wakes the new run.
func (c *Checkpoint) BeginBehindQueue(start history.Message) {
	event := eventOf(start)
	start.With = nil
	c.Begin(start)
	c.state.FirstEventDue = true
	c.sendMessage(event)
}

// wasStoppedBeforeFirstEvent reports whether the run was canceled or terminated while the event that it began with was
// still in the queue. That event must not undo the stop by beginning another run.
func (r *Record) wasStoppedBeforeFirstEvent() bool {
	status := r.instance.Status
	return r.state.FirstEventDue && (status == history.Canceled || status == history.Terminated)
}

// isFirstEvent reports whether a message is an event that a run would begin with.
func (t *triager) isFirstEvent(a Arrival) bool {
	return isEventOrStart(a.Message) && t.eventOrStart(a).Action == Begin
}

// beginsDueRun reports whether a message is to begin a next run that is due.
func (t *triager) beginsDueRun(a Arrival) bool {
	return t.isFirstEvent(a) || (a.Event.Kind == history.Wake && t.IsAddressedBy(a.Message))
}

// eventOrStart judges an event that brings a start.
func (t *triager) eventOrStart(a Arrival) Verdict {
	if verdict, isRepeat := t.repeat(a); isRepeat {
		return verdict
	}
	switch {
	case t.Exists() && t.instance.Name != a.With.Name:
		return Verdict{DeadLetter, reasonOtherOrchestration}
	case t.IsLive():
		return t.take(a, Run)
	case t.state.Reserved != "" && a.Tries < reservationTries:
		return Verdict{Action: RetryLater}
	default:
		return Verdict{Action: Begin}
	}
}

// acceptEventOrStart returns the event for the history. It keeps the start that has come with the event, in case the
// run ends without reading that event.
func (c *Checkpoint) acceptEventOrStart(m history.Message) history.Event {
	if c.state.FirstEventDue {
		c.state.FirstEventDue = false
		m.Event.OrStart = false
	} else {
		c.state.NextRun = &nextRun{Start: *m.With}
	}
	return m.Event
}

// leaveForNextRun takes the events that the executor passes on from a run that has finished.
func (c *Checkpoint) leaveForNextRun(carry []history.Event) {
	if c.state.NextRun == nil {
		return
	}
	events := slices.DeleteFunc(carry, func(e history.Event) bool { return !e.OrStart })
	if len(events) == 0 {
		if c.instance.Status != history.Failed { // After a rewind, the run may yet leave events.
			c.state.NextRun = nil
		}
		return
	}
	c.state.NextRun.Events = events
	c.summary.NeverRead = withoutUnread(c.summary.NeverRead, events)
	c.SendWake(time.Time{})
}

// NextInput points at the input of a next run that is due, or is nil. The caller of BeginNextRun resolves it first.
func (r *Record) NextInput() *history.Payload {
	if !r.IsNextRunDue() {
		return nil
	}
	return &r.state.NextRun.Start.Payload
}

// BeginNextRun gives the ID a new incarnation for a message that is no start. It returns the run's first events, which
// the caller must have an episode play, or hold.
func (c *Checkpoint) BeginNextRun(m history.Message) (arrived []history.Event) {
	var next nextRun
	if c.IsNextRunDue() {
		next = *c.state.NextRun
	} else {
		next.Start = *m.With
	}
	start := startOfNewRun(c.id, next.Start)
	start.Event.Time = c.Now
	if !start.Event.FireAt.After(c.Now) {
		start.Event.FireAt = time.Time{}
	}
	c.Begin(start)

	arrived = next.Events
	if isEventOrStart(m) {
		c.remember(m)
		arrived = append(arrived, m.Event)
	}
	arrived[0].OrStart = false
	if len(arrived) > 1 {
		c.state.NextRun = &nextRun{Start: next.Start}
	}
	c.countBytes(arrived...)
	return arrived
}

// firstEvents returns the event that has come with a client's start, if there is one.
func (c *Checkpoint) firstEvents(start history.Message) []history.Event {
	if start.With == nil {
		return nil
	}
	m := eventOf(start)
	c.remember(m)
	m.Event.OrStart = false
	c.countBytes(m.Event)
	return []history.Event{m.Event}
}
