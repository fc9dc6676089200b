package session

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/queue"
)

// Where commits are not atomic, an activity that can run in this process is handed over in memory, and is not sent.
// Most activities are answered within moments, and so cost no request at all.
//
// While such an activity is unsent, every commit carries it in the outbox, and the record is not settled. No message of
// the instance is then acknowledged, which is to say deleted. So after a crash one of those messages comes again, and
// whoever loads the record sends the outbox. To flush the acks is to enqueue the activities that are still unsent, to
// settle the record, and then to delete the messages.
const (
	// longestDeferral bounds how long a record stays unsettled, and so how far its status row lags.
	longestDeferral = time.Second
	// maxDeferred bounds the unsent activities, and also the messages that wait to be deleted.
	maxDeferred = 16
)

// deferredAcks is what a session has put off. It outlasts a drop of the record.
type deferredAcks struct {
	// consumed holds the messages that have taken effect, and are to be deleted once the record is settled.
	consumed []*queue.Delivery
	unsent   []queue.UnsentActivity
	// due is when the acks must be flushed.
	due time.Time
}

func (a *deferredAcks) isEmpty() bool { return len(a.consumed)+len(a.unsent) == 0 }

// stillUnsentAfter returns the activities that a commit must keep in the outbox, if it consumes these messages.
func (a *deferredAcks) stillUnsentAfter(consumed []*queue.Delivery) (activities []history.Message) {
	for _, activity := range a.unsent {
		if activity.Outstanding() && !slices.ContainsFunc(consumed, activity.Is) {
			activities = append(activities, activity.Message)
		}
	}
	return activities
}

// acknowledge follows a commit, or a turn that needed none. It settles the record and deletes the consumed messages,
// unless it can defer that for the sake of unsent activities.
func (m *Manager) acknowledge(ctx context.Context, s *session, consumed []*queue.Delivery) error {
	acks, now := &s.acks, time.Now()
	if len(acks.consumed) == 0 {
		acks.due = now.Add(longestDeferral)
	}
	for _, d := range consumed {
		if d.IsUnsent() {
			_ = m.store.Queues.Delete(ctx, d) // The message is in no queue, so this cannot fail.
		} else if !d.Done() {
			acks.consumed = append(acks.consumed, d)
		}
	}
	acks.unsent = slices.DeleteFunc(acks.unsent, func(a queue.UnsentActivity) bool { return !a.Outstanding() })
	if !s.mayDeferAcks(now) {
		return m.flushAcks(ctx, s)
	}

	running, all := m.store.RunUnsent(s.record)
	acks.unsent = append(acks.unsent, running...)
	// The other activities go to the queue. They are in the outbox too, and so would run twice after a crash until the
	// record is settled.
	if !all {
		return m.flushAcks(ctx, s)
	}
	err := m.store.SendAndDefer(ctx, s.record)
	s.noteSent(err)
	return err
}

// mayDeferAcks reports whether the record can stay unsettled, if the activities of its last commit stay unsent.
func (s *session) mayDeferAcks(now time.Time) bool {
	r, acks := s.record, &s.acks
	unsent := len(acks.unsent) + r.CountActivitiesLeft()
	switch {
	case unsent == 0:
		return false // Nothing would be gained.
	case len(acks.consumed) == 0:
		return false // Nothing would wake the instance after a crash.
	case slices.ContainsFunc(acks.consumed, (*queue.Delivery).IsAnswerInMemory):
		return false // A crash would repeat an activity whose result is recorded.
	case max(len(acks.consumed), unsent) > maxDeferred, !now.Before(acks.due):
		return false
	default:
		return r.IsLive() && len(r.Garbage()) == 0
	}
}

// flushAcks settles the record, and deletes the messages that have waited for that.
func (m *Manager) flushAcks(ctx context.Context, s *session) error {
	if s.record != nil {
		s.record.StopDeferring()
	}
	if _, err := m.loadAndSettle(ctx, s, nil); err != nil {
		return err
	}
	if err := m.store.Queues.Delete(ctx, s.acks.consumed...); err != nil {
		return err
	}
	s.acks.consumed = nil
	return nil
}

// abandonAcks releases the consumed messages. Whoever gets them next settles the record.
func (m *Manager) abandonAcks(ctx context.Context, s *session) {
	m.store.Queues.Release(ctx, s.acks.consumed...)
	s.acks = deferredAcks{}
	s.sent = ""
	s.drop()
}
