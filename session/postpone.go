package session

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/mail"
)

// All instances share the worker's buffer, so one that cannot take its messages must not keep them there.
// The worker postpones such an instance: its messages, and all that follow, stay in the queue in their order.
// To resume it, the worker reads the partition afresh, as its next owner would, and so gets them again in that order.
const (
	// These bound the postponed messages that a worker keeps locked, on a store where it has to.
	postponedMessages = 10_000
	postponedBytes    = 64 << 20
	// failingPause is how long an instance is postponed whose turns keep failing while many messages wait.
	failingPause = time.Minute
	// postponedChecks bounds the postponed instances of a partition that one check reads.
	postponedChecks = 8
)

// postponeForLaterRelease leaves an instance alone until this release can read its record.
func (m *Manager) postponeForLaterRelease(ctx context.Context, s *session, batch []*mail.Delivery) {
	m.cfg.Log.Error("an instance needs a later release, so its messages stay in the queue; "+laterRemedy,
		zap.String("instance", s.id))
	m.postponeInstance(ctx, s, batch, time.Time{})
}

// postponeForFailing leaves an instance alone for a while.
func (m *Manager) postponeForFailing(ctx context.Context, s *session, batch []*mail.Delivery) {
	m.cfg.Log.Warn("an instance keeps failing, so its messages stay in the queue for a while",
		zap.String("instance", s.id), zap.Duration("pause", failingPause))
	m.postponeInstance(ctx, s, batch, time.Now().Add(failingPause))
}

func (m *Manager) postponeInstance(ctx context.Context, s *session, batch []*mail.Delivery, until time.Time) {
	m.writeOff(ctx, s)
	m.mu.Lock()
	put(&s.share.postponed, s.id, until)
	m.mu.Unlock()
	m.postponeMessages(s.share, batch)
}

func (m *Manager) postponeMessages(sh *share, batch []*mail.Delivery) {
	held := m.cfg.Ledger.office.Postpone(sh.ctx, m.postponedRoom, batch)
	m.mu.Lock()
	defer m.mu.Unlock()
	sh.held = append(sh.held, held...)
}

// handBackPostponed returns the postponed messages of a partition that the worker has stopped reading.
func (m *Manager) handBackPostponed(sh *share) {
	m.mu.Lock()
	held := sh.held
	sh.held = nil
	m.mu.Unlock()
	m.cfg.Ledger.office.HandBack(sh.ctx, held...)
}

// resumePostponed has each partition read afresh in which a postponed instance may be able to go on.
func (m *Manager) resumePostponed(ctx context.Context) {
	for sh, candidates := range m.samplePostponed() {
		for id, until := range candidates {
			if m.mayResume(ctx, id, until) {
				sh.stopReading()
				break
			}
		}
	}
}

// samplePostponed relies on the random order of maps to reach every postponed instance in time.
func (m *Manager) samplePostponed() (samples map[*share]map[string]time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for sh := range m.shares {
		sample := map[string]time.Time{}
		for id, until := range sh.postponed {
			if len(sample) == postponedChecks {
				break
			}
			sample[id] = until
		}
		put(&samples, sh, sample)
	}
	return samples
}

func (m *Manager) mayResume(ctx context.Context, id string, until time.Time) bool {
	if !until.IsZero() {
		return time.Now().After(until)
	}
	_, err := m.cfg.Ledger.head(ctx, id)
	return err == nil || (isUnreadable(err) && !errors.Is(err, errLater))
}
