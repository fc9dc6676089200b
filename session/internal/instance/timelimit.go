package instance

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// A time limit has two stages: a cancel, and after the grace period a terminate. Every turn applies a stage that is
// due, whatever message has caused the turn. A TimeLimitReached message only makes sure that there is such a turn.

// defaultGrace is the grace period of a start that names none.
const defaultGrace = 5 * time.Minute

// timeLimitOf returns the time limit that a start asks for, or nil.
func timeLimitOf(start *history.Event) *tracking.TimeLimit {
	if start.Timeout == 0 {
		return nil
	}
	return &tracking.TimeLimit{
		Timeout:  start.Timeout,
		Grace:    cmp.Or(start.Grace, defaultGrace),
		CancelAt: ids.Deadline(ids.Later(start.Time, start.FireAt).Add(start.Timeout)),
	}
}

// TimeLimitDueAt returns when the next stage of the instance's time limit is due, or zero if it has no time limit.
func (r *Record) TimeLimitDueAt() time.Time {
	switch limit := r.instance.TimeLimit; {
	case limit == nil:
		return time.Time{}
	case limit.TerminateAt.IsZero():
		return limit.CancelAt
	default:
		return limit.TerminateAt
	}
}

func (r *Record) isTimeLimitDue(now time.Time) bool {
	return r.instance.TimeLimit != nil && !r.TimeLimitDueAt().After(now)
}

// WatchTimeLimit sends the message for the next stage of the instance's time limit, if it has one.
func (c *Checkpoint) WatchTimeLimit() {
	if c.instance.TimeLimit == nil {
		return
	}
	due := c.TimeLimitDueAt()
	m := c.NewMessage(anyExecution(c.Address()), history.Event{Kind: history.TimeLimitReached, FireAt: due})
	m.Due = due
	c.sendMessage(m)
}

// restartTimeLimit gives an instance that has become live again its whole time.
func (c *Checkpoint) restartTimeLimit() {
	if old := c.instance.TimeLimit; old != nil {
		c.instance.TimeLimit = timeLimitOf(&history.Event{Time: c.Now, Timeout: old.Timeout, Grace: old.Grace})
		c.WatchTimeLimit()
	}
}

// ApplyTimeLimit returns the events that a turn has accepted, with a cancel or a terminate added if one is due.
func (c *Checkpoint) ApplyTimeLimit(arrived []history.Event) []history.Event {
	isTerminated := len(arrived) > 0 && arrived[len(arrived)-1].Kind == history.ExecutionTerminated
	switch {
	case !c.isTimeLimitDue(c.Now) || isTerminated:
		return arrived
	case c.instance.TimeLimit.TerminateAt.IsZero():
		return c.beginGrace(arrived)
	default:
		reason := fmt.Sprintf("it has not ended within the %s of grace after its time limit of %s",
			words.Age(c.instance.TimeLimit.Grace), words.Age(c.instance.TimeLimit.Timeout))
		return append(arrived, c.timeLimitEvent(history.ExecutionTerminated, reason))
	}
}

// beginGrace cancels the instance, unless a client has. The grace period counts from now, so that an instance can clean
// up even if no worker was running at its time limit.
func (c *Checkpoint) beginGrace(arrived []history.Event) []history.Event {
	limit := *c.instance.TimeLimit // A store may share the old value.
	limit.TerminateAt = ids.Deadline(c.Now.Add(limit.Grace))
	c.instance.TimeLimit = &limit
	c.touch()
	c.WatchTimeLimit()
	if c.instance.CancelRequested {
		return arrived
	}
	c.instance.CancelRequested = true
	c.state.TimedOut = true

	// The code sees what has happened in time before it sees the cancel.
	isLate := func(e history.Event) bool { return cmp.Or(e.FireAt, e.Time).After(limit.CancelAt) }
	position := slices.IndexFunc(arrived, isLate)
	if position < 0 {
		position = len(arrived)
	}
	return slices.Insert(arrived, position, c.timeLimitCancel())
}

func (c *Checkpoint) timeLimitCancel() history.Event {
	reason := fmt.Sprintf("its time limit of %s has passed", words.Age(c.instance.TimeLimit.Timeout))
	return c.timeLimitEvent(history.CancelRequested, reason)
}

// timeLimitEvent returns a cancel or a terminate. Its Failure tells it from one of a client's.
func (c *Checkpoint) timeLimitEvent(kind history.Kind, reason string) history.Event {
	failure := executor.Failure(executor.Timeout, reason)
	return history.Event{Kind: kind, Time: c.Now, Payload: history.TextPayload(reason), Failure: failure}
}

// failureAtEnd returns the failure with which an execution ends. If its time limit has canceled the instance, that is
// a timeout too. A parent's retry policy may repeat it, although it never repeats a cancel.
func (c *Checkpoint) failureAtEnd(end history.Event) *history.Failure {
	if !c.state.TimedOut || end.Failure == nil {
		return end.Failure
	}
	failure := executor.TimedOut(end.Failure)
	if end.Status == history.Canceled {
		failure.NonRetriable = false
	} else {
		failure.Type = end.Failure.Type
	}
	return failure
}
