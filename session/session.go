package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// session is an instance with its waiting messages. At any time it is idle,
// ready, taking a turn, or waiting to retry.
type session struct {
	id    string
	share *share

	// Guarded by Manager.mu.
	inbox []*mail.Delivery
	retry *time.Timer
	// dun is set while it is idle with debts, and dunned from when they are due until its next turn.
	dun    *time.Timer
	dunned bool
	// weight is its part of Manager.weight, and idleSince is when it last became idle.
	weight    int
	idleSince time.Time

	// These belong to whoever is taking its turn.
	record       *record
	code         executor.Execution
	aborted      string          // why its last turn broke off halfway, for the next to record
	mismatch     string          // why this process's code cannot replay it
	customStatus history.Payload // as the code last gave it
	retries      *backoff.ExponentialBackOff
	// sent is the last version whose outbox this session has sent. It outlasts a
	// drop, so that a commit that fails does not have a whole fan-out run again.
	sent tracking.Revision
	debts
}

func (s *session) closeCode() {
	if s.code != nil {
		s.code.Close()
	}
	s.code, s.mismatch, s.customStatus = nil, "", history.Payload{}
}

// drop forgets all that was loaded.
func (s *session) drop() {
	s.closeCode()
	s.record = nil
}

// step takes a turn, and returns the messages that are left and how long to wait
// before the next. A session with no message is leaving the cache, or has debts that are due.
func (m *Manager) step(s *session, batch []*mail.Delivery, leaving, released bool) (left []*mail.Delivery, pause time.Duration) {
	ctx, idle := s.share.ctx, len(batch) == 0
	var err error
	if batch = slices.DeleteFunc(batch, (*mail.Delivery).Done); len(batch) > 0 {
		err = m.turn(ctx, s, batch, released)
	}
	left = slices.DeleteFunc(batch, func(d *mail.Delivery) bool { return d.Done() || slices.Contains(s.consumed, d) })
	if len(s.consumed) > 0 && err == nil && (idle || released || s.record == nil) {
		err = m.payOff(ctx, s)
	}
	if errors.Is(err, errLater) && !released {
		m.postponeForLaterRelease(ctx, s, left)
		return nil, 0
	}
	if len(s.consumed) > 0 && (released || errors.Is(err, tracking.ErrCorrupt)) {
		m.writeOff(ctx, s)
	}

	if r := s.record; r != nil && len(left)+len(s.consumed) == 0 && (leaving || !r.inst.Status.Live()) {
		m.cfg.Ledger.retire(ctx, r)
		if r.past = nil; leaving || r.length < worthKeeping {
			s.drop()
		}
	}
	if err == nil {
		s.retries = nil
		return left, 0
	}
	_, gone := errors.AsType[*storage.GoneError](err)
	contended := gone || errors.Is(err, tracking.ErrConflict)
	if s.retries == nil {
		if s.retries = poll.Retries(); contended {
			return left, 0 // reloading is all that it takes
		}
	}
	if !contended && ctx.Err() == nil {
		m.cfg.Log.Warn("cannot advance an instance; retrying", zap.String("instance", s.id), zap.Error(err))
	}
	if pause = s.retries.NextBackOff(); pause > time.Second {
		left = m.shed(ctx, left)
		if !released && crowds(slices.DeleteFunc(slices.Clone(left), isReply)) {
			m.postponeForFailing(ctx, s, left)
			return nil, 0
		}
	}
	return left, pause
}

// shed keeps an instance that fails time after time from filling the buffer that
// all share. Only replies go back to the queue: events must keep their order.
func (m *Manager) shed(ctx context.Context, held []*mail.Delivery) (left []*mail.Delivery) {
	replies := slices.DeleteFunc(slices.Clone(held), func(d *mail.Delivery) bool { return !isReply(d) })
	if crowds(replies) {
		m.cfg.Ledger.office.Shed(ctx, shedDelay, replies...)
	}
	return slices.DeleteFunc(held, (*mail.Delivery).Done)
}

func isReply(d *mail.Delivery) bool { return d.Event.Kind.Answers() != "" }

// crowds reports whether the messages take more of the buffer than an instance may that keeps failing.
func crowds(held []*mail.Delivery) bool {
	bytes := 0
	for _, d := range held {
		bytes += size(d.Event)
	}
	return len(held) > failingMessages || bytes > failingBytes
}
