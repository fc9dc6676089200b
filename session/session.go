package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// session is an instance with its waiting messages. At any time it is idle, gathering results, ready for a turn,
// taking a turn, or pausing before it tries a failed turn again.
type session struct {
	id        string
	partition *heldPartition

	// Manager.mu guards the fields of this group.

	inbox []*queue.Delivery
	// offer is the start that the first turn of the session is to store, if any.
	offer *commit.Offer
	// inTurnCount counts the messages that the running turn has taken.
	inTurnCount int
	// blockedAs is the name of the orchestration, while the running turn counts as blocked.
	blockedAs string
	// retryTimer runs while the session pauses.
	retryTimer *time.Timer
	// gathering is what the next turn waits for. While it waits, arrived is not nil, and tells of each new message.
	gathering instance.Gathering
	arrived   poll.Signal
	// ackTimer runs while an idle session has deferred acks. When it fires, it sets acksDue.
	ackTimer *time.Timer
	acksDue  bool
	// weight is the session's part of Manager.weight, and idleSince is when the session last became idle.
	weight    int
	idleSince time.Time

	// The remaining fields belong to whoever is taking the session's turn.

	// inTurn holds the messages of the running turn.
	inTurn []*queue.Delivery
	// record and code are nil until they are needed, and after a drop.
	record *commit.Loaded
	code   *watchedExecution
	// mismatch says why this process's code cannot replay the record.
	mismatch instance.Stall
	// customStatus is the text that the code last gave.
	customStatus history.Payload

	// stallToRecord is set by a turn that has stalled after it had changed the record, for the next turn to record.
	stallToRecord instance.Stall
	// retries is nil unless the last turn has failed.
	retries *backoff.ExponentialBackOff
	// sent is the last revision whose outbox this session has sent. It outlasts a drop, so that a commit that fails
	// does not have a whole fan-out run again.
	sent tracking.Revision
	acks deferredAcks
}

func (s *session) closeCode() {
	if s.code != nil {
		s.code.Close()
	}
	s.code = nil
	s.mismatch = instance.Stall{}
	s.customStatus = history.Payload{}
}

// drop forgets all that was loaded.
func (s *session) drop() {
	s.closeCode()
	s.record = nil
}

// work is what a session has to do in one turn.
type work struct {
	batch []*queue.Delivery
	// offer, unless nil, is all that the turn has to do.
	offer *commit.Offer
	// released says that the worker no longer holds the partition, and postponed that the instance is postponed.
	released, postponed bool
	// lacksKey says that it is postponed because its data cannot be decoded.
	lacksKey bool
	// leaving says that the session is to leave the cache, and mustFlush that its acks cannot be deferred any longer.
	leaving, mustFlush bool
}

// takeWork needs Manager.mu.
func (s *session) takeWork() work {
	if o := s.offer; o != nil {
		s.offer = nil
		return work{offer: o, released: s.partition.released}
	}
	w := work{batch: s.inbox, released: s.partition.released}
	postponement, postponed := s.partition.postponed[s.id]
	w.postponed = postponed
	w.lacksKey = postponement.forKey
	// A session without a message has been scheduled because its acks are due, or else because it is to leave.
	isEmpty := len(w.batch) == 0
	w.leaving = isEmpty && (w.released || !s.acksDue)
	w.mustFlush = isEmpty || w.released
	s.inTurnCount = len(w.batch)
	s.inbox = nil
	s.acksDue = false
	return w
}

// advance takes a session as far as it can go. It returns the messages that are left, which belong at the front of the
// next batch, and how long to pause before that.
func (m *Manager) advance(s *session, w work) (left []*queue.Delivery, pause time.Duration) {
	ctx := s.partition.cleanup
	if w.offer != nil {
		m.takeOfferedTurn(ctx, s, w.offer, w.released)
		m.unloadIfDone(ctx, s, false)
		return nil, 0
	}
	if w.postponed && !w.released {
		if w.lacksKey {
			w.batch = m.handleWithoutKey(ctx, s.id, w.batch)
		}
		m.postponeMessages(s.partition, w.batch)
		return nil, 0
	}

	var err error
	batch := slices.DeleteFunc(w.batch, (*queue.Delivery).Done)
	if len(batch) > 0 {
		s.inTurn = batch
		err = m.takeTurn(ctx, s, batch, w.released)
		s.inTurn = nil
	}
	left = slices.DeleteFunc(batch, func(d *queue.Delivery) bool {
		return d.Done() || slices.Contains(s.acks.consumed, d)
	})
	if err == nil && len(s.acks.consumed) > 0 && (w.mustFlush || s.record == nil) {
		err = m.flushAcks(ctx, s)
	}
	if errors.Is(err, instance.ErrLaterRelease) && !w.released {
		m.postponeForLaterRelease(ctx, s, left)
		return nil, 0
	}
	if cause, isForCodec := errors.AsType[*codec.Error](err); isForCodec && !w.released {
		if !cause.Writing {
			m.postponeForKey(ctx, s, left, cause)
			return nil, 0
		}
		m.stallForKey(ctx, s, cause)
	}
	if len(s.acks.consumed) > 0 && (w.released || instance.IsUnreadable(err)) {
		m.abandonAcks(ctx, s)
	}
	if len(left) == 0 && len(s.acks.consumed) == 0 {
		m.clearSentWork(ctx, s)
		m.unloadIfDone(ctx, s, w.leaving)
	}

	if err != nil {
		return m.afterFailure(ctx, s, err, left, w.released)
	}
	s.retries = nil
	return left, 0
}

// clearSentWork clears the outbox of a record of the hub's own that has sent activities or starts. Otherwise the next
// load would send them again. A copy of a limit's activity would run beside its original in the same place, and a copy
// of a schedule's start could come after its run has been purged and forgotten.
func (m *Manager) clearSentWork(ctx context.Context, s *session) {
	isWork := func(sent history.Message) bool {
		return sent.Event.Kind == history.TaskScheduled || sent.Event.Kind == history.ExecutionStarted
	}
	if r := s.record; r != nil && ids.IsHubRecord(s.id) && slices.ContainsFunc(r.Outbox(), isWork) {
		m.store.ClearOutbox(ctx, r)
	}
}

// unloadIfDone drops the record of a session that is leaving the cache, or whose instance has finished.
func (m *Manager) unloadIfDone(ctx context.Context, s *session, leaving bool) {
	r := s.record
	if r == nil || (r.IsLive() && !leaving) {
		return
	}
	m.store.ClearOutbox(ctx, r)
	r.ForgetPlayed()
	// The key of a limit that has just fallen idle is most often used again soon.
	staysCached := r.Length() >= longHistory || r.IsLimit()
	if leaving || !staysCached {
		s.drop()
	}
}

// afterFailure returns the messages that a session keeps after a failed turn, and the pause before its next try.
func (m *Manager) afterFailure(
	ctx context.Context, s *session, err error, held []*queue.Delivery, released bool,
) (left []*queue.Delivery, pause time.Duration) {
	_, messagesGone := errors.AsType[*storage.GoneError](err)
	lostRace := messagesGone || errors.Is(err, tracking.ErrConflict)
	if s.retries == nil {
		s.retries = poll.Retries()
		if lostRace {
			return held, 0 // To load the record again is all that it takes.
		}
	}
	if !lostRace && ctx.Err() == nil {
		m.cfg.Log.Warn("cannot advance an instance; retrying", zap.String("instance", s.id), zap.Error(err))
	}
	pause = s.retries.NextBackOff()
	if pause <= time.Second {
		return held, pause
	}

	// The instance keeps failing, and must not fill the buffer that all instances share.
	left, stillTooMany := m.buffer.Shed(ctx, held)
	if stillTooMany && !released {
		m.postponeForFailing(ctx, s, left)
		return nil, 0
	}
	return left, pause
}
