package instance

import (
	"maps"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// These methods fit a record that has just been loaded for another hub, whose store may commit in the other way.
// Package move calls them. None of them leads to a commit in the record's own hub.

// LastCommit is what a record lists as left to do for its last commit. All of it may have been done.
type LastCommit struct {
	Outbox    []history.Message
	Documents []Document
	Garbage   []string
}

// TakeLastCommit returns what is left of the last commit, and leaves the record as if that were done.
func (r *Record) TakeLastCommit() LastCommit {
	last := LastCommit{Outbox: r.state.Outbox, Documents: r.state.Documents, Garbage: r.state.Garbage}
	r.state.Outbox = nil
	r.state.Documents = nil
	r.state.Garbage = nil
	r.state.Purging = false
	return last
}

// MarkEarlyAsUnordered keeps an entity's early messages waiting for the ones before them, even where queues keep order.
func (r *Record) MarkEarlyAsUnordered() {
	if r.state.Inbox == nil {
		return
	}
	for i := range r.state.Inbox.Early {
		r.state.Inbox.Early[i].Unordered = true
	}
}

// ForgetSentUnless forgets the messages to entities that are not in a queue. A store that keeps order does not remember
// that such a message has arrived. So on any other store, a message that names it would wait in vain.
func (r *Record) ForgetSentUnless(isQueued func(messageID string) bool) {
	maps.DeleteFunc(r.state.Sent, func(_ string, sent tracking.Seen) bool { return !isQueued(sent.MessageID) })
}

// HeadPayloads points at all the payloads of the head, but for its State.
func (r *Record) HeadPayloads() []*history.Payload {
	payloads := r.headPayloads()
	for i := range r.state.WaitingSteps {
		payloads = append(payloads, &r.state.WaitingSteps[i].Step.Payload)
	}
	return payloads
}

// HeadForNewHub returns the head as a hub takes it that has no record under this ID, and no blob of the Durable Task
// Framework. Its State is text, however large.
func (r *Record) HeadForNewHub() (tracking.Head, error) {
	r.state.DTFxBlobs = false
	r.state.Stub = "" // A revision means nothing to another store.
	state, err := r.state.encode()
	return tracking.Head{Instance: r.instance, Length: r.length, State: state}, err
}

// DelayedMessages returns the messages with a due time that the record counts on: its timers, the one for its time
// limit, and its Wake. They are new messages that have the same effect.
func (r *Record) DelayedMessages(now time.Time) []history.Message {
	if !r.IsLive() {
		return nil
	}
	c := NewCheckpoint(r, Conditions{Now: now})
	switch {
	case r.IsSchedule():
		if !r.ScheduleState().WakeAt.IsZero() {
			c.WakeSchedule(0)
		}
	case r.IsLimit():
		if limit := r.state.Limit; limit != nil && !limit.WakeAt.IsZero() {
			c.SendWake(limit.WakeAt)
		}
	case !r.IsEntity():
		c.sendDelayedOfOrchestration()
	}
	return c.Outgoing()
}

func (c *Checkpoint) sendDelayedOfOrchestration() {
	if c.IsUntouched() && c.instance.StartAt.After(c.instance.CreatedAt) {
		c.SendWake(c.instance.StartAt)
	}
	c.WatchTimeLimit()
	if c.IsCatchUpDue() {
		return // A rewind has sent nothing yet.
	}
	for _, step := range c.PendingWork() {
		if step.Kind == history.TimerCreated && !step.Waiting {
			c.SendStep(step.Event)
		}
	}
}

// CountNeedlessDelayed counts the delayed messages that the record no longer wants, and that are still in a queue from
// which nothing can be withdrawn. Those are due after dueAfter, and were sent since the hub was created. A finished
// instance has discarded any that was sent before shownSince, since a message is hidden only for so long at a time.
func (r *Record) CountNeedlessDelayed(dueAfter, hubCreated, shownSince time.Time) (count int) {
	isStillQueued := func(sent, due time.Time) bool {
		return due.After(dueAfter) && !sent.Before(hubCreated) && (r.IsLive() || sent.After(shownSince))
	}
	for i := range r.past {
		e := &r.past[i]
		isNeedless := !r.IsLive() || r.offTimers[e.Step]
		if e.Kind == history.TimerCreated && isNeedless && isStillQueued(e.Time, e.FireAt) {
			count++
		}
	}
	if !r.IsLive() && isStillQueued(r.instance.CreatedAt, r.TimeLimitDueAt()) {
		count++
	}
	return count
}
