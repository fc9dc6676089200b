package instance

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
)

// Accept takes in the messages that triage has let run. It returns those of their events that belong in the history.
// The caller must then have an episode play those events, or hold them.
func (c *Checkpoint) Accept(messages []history.Message) (arrived []history.Event) {
	for i, m := range messages {
		if !c.acceptOne(m) {
			continue
		}
		e := m.Event
		if e.Kind == history.TimerFired {
			e.Time = c.Now
		}
		if isEventOrStart(m) {
			e = c.acceptEventOrStart(m)
		}
		arrived = append(slices.Grow(arrived, len(messages)-i), e)
	}
	c.countBytes(arrived...)
	c.index(arrived)
	c.showStalledStep()
	return arrived
}

// acceptOne applies a message to the record, and reports whether its event belongs in the history.
func (c *Checkpoint) acceptOne(m history.Message) (inHistory bool) {
	switch m.Event.Kind {
	case history.ExecutionStarted, history.Wake, history.TimeLimitReached:
		return false
	case history.StreamWritten:
		c.takeBatch(m)
		return false
	case history.TaskCompleted, history.TaskFailed:
		c.closeWriter(m)
		return true
	case history.ChildCompleted, history.ChildFailed:
		if c.isMisdirectedReply(m) {
			c.askSenderToRejoin(m)
			return false
		}
		return true
	case history.RequestReceived:
		c.openRequest(m)
		return true
	case history.PlaceGranted:
		c.takePlace(m.Event.Place)
		return false
	case history.TaskStalled:
		c.noteStalledStep(m.Event)
		return false
	case history.EventRaised, history.ExecutionTerminated:
		c.remember(m)
		return true
	case history.ExecutionSuspended, history.ExecutionResumed:
		return c.suspendOrResume(m)
	case history.CancelRequested:
		return c.requestCancel(m)
	case history.EntityCompleted, history.EntityFailed:
		c.noteEntityReply(m)
		return true
	case history.LockGranted:
		c.noteEntityReply(m)
		return c.sections().noteGranted(m.Event.Section)
	default:
		return true
	}
}

// Hold stores events that cannot be played yet.
func (c *Checkpoint) Hold(events []history.Event) {
	if len(events) == 0 {
		return
	}
	c.appendEvents(events...)
	c.countUnread(events)
	c.state.Held += len(events)
	c.touch()
}

// holdAndWake stores events for a turn that is to follow at once.
func (c *Checkpoint) holdAndWake(events []history.Event) {
	c.Hold(events)
	c.SendWake(time.Time{})
}

// HasCodeToRun reports whether the orchestration has something to do even if no event arrives.
func (r *Record) HasCodeToRun() bool {
	return !r.HasStarted() || r.state.CodeStalled || r.state.Held > 0
}

// KeepLate adds the events and requests that have reached a finished instance to its history. A rewind delivers them.
func (c *Checkpoint) KeepLate(messages []history.Message) {
	if len(messages) == 0 {
		return
	}
	events := c.Accept(messages)
	c.appendEvents(events...)
	c.countUnread(events)
	c.summary.NeverRead = withUnread(nil, events)
	c.touch()
}

// countUnread adds the raised events and the requests among these to those that the status shows as unread.
func (c *Checkpoint) countUnread(events []history.Event) {
	c.instance.Unread = withUnread(c.instance.Unread, events)
}

// withUnread returns counts with the raised events and the requests added. It does not change counts, since a store
// may share that map.
func withUnread(counts map[string]int, events []history.Event) map[string]int {
	cloned := false
	for _, e := range events {
		name := executor.UnreadName(&e)
		noRoomForName := counts[name] == 0 && len(counts) >= limit.UnreadNames
		if !staysUnread(e) || noRoomForName {
			continue
		}
		if !cloned {
			counts = maps.Clone(counts)
			cloned = true
		}
		lazy.Put(&counts, name, counts[name]+1)
	}
	return counts
}

// withoutUnread is the inverse of withUnread, for raised events.
func withoutUnread(counts map[string]int, events []history.Event) map[string]int {
	counts = maps.Clone(counts)
	for _, e := range events {
		if counts[e.Name] > 1 {
			counts[e.Name]--
		} else {
			delete(counts, e.Name)
		}
	}
	return counts
}

// staysUnread reports whether an event is a raised one or a request.
func staysUnread(e history.Event) bool { return kinds.Of(e.Kind).StaysUnread }

// onlyUnread removes from events all that are neither raised events nor requests.
func onlyUnread(events []history.Event) []history.Event {
	return slices.DeleteFunc(events, func(e history.Event) bool { return !staysUnread(e) })
}
