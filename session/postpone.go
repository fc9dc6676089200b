package session

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// All instances share the worker's buffer, so an instance that cannot take its messages must not keep them there. The
// worker postpones such an instance: its messages, and all that follow, stay in the queue in their order. To resume the
// instance, the worker reads the partition afresh, as its next owner would, and so gets the messages again in that
// order.
const (
	// failingPause is how long an instance is postponed whose turns keep failing while many messages wait.
	failingPause = time.Minute
	// postponedChecks bounds the postponed instances of a partition that one check reads.
	postponedChecks = 8
)

// postponement says what a postponed instance waits for.
type postponement struct {
	// until is zero if the instance waits for a later release.
	until time.Time
	// forKey says that its data cannot be decoded. See keys.go.
	forKey bool
}

// postponeForLaterRelease leaves an instance alone until this release can read its record.
func (m *Manager) postponeForLaterRelease(ctx context.Context, s *session, batch []*queue.Delivery) {
	const problem = "an instance needs a later release, so its messages stay in the queue; "
	m.cfg.Log.Error(problem+instance.LaterReleaseRemedy, zap.String("instance", s.id))
	m.postponeInstance(ctx, s, batch, postponement{})
}

// postponeForFailing leaves an instance alone for a while.
func (m *Manager) postponeForFailing(ctx context.Context, s *session, batch []*queue.Delivery) {
	m.cfg.Log.Warn("an instance keeps failing, so its messages stay in the queue for a while",
		zap.String("instance", s.id), zap.Duration("pause", failingPause))
	m.postponeInstance(ctx, s, batch, postponement{until: time.Now().Add(failingPause)})
}

func (m *Manager) postponeInstance(ctx context.Context, s *session, batch []*queue.Delivery, why postponement) {
	m.abandonAcks(ctx, s)
	m.mu.Lock()
	lazy.Put(&s.partition.postponed, s.id, why)
	m.mu.Unlock()
	m.postponeMessages(s.partition, batch)
}

func (m *Manager) postponeMessages(p *heldPartition, batch []*queue.Delivery) {
	held := m.buffer.Postpone(p.cleanup, batch)
	m.mu.Lock()
	defer m.mu.Unlock()
	p.postponedMessages = append(p.postponedMessages, held...)
}

// releasePostponed gives back the postponed messages of a partition that the worker has stopped reading.
func (m *Manager) releasePostponed(p *heldPartition) {
	m.mu.Lock()
	held := p.postponedMessages
	p.postponedMessages = nil
	m.mu.Unlock()
	m.store.Queues.Release(p.cleanup, held...)
}

// resumePostponed has each partition read afresh in which a postponed instance may be able to go on.
func (m *Manager) resumePostponed(ctx context.Context) {
	for p, candidates := range m.samplePostponed() {
		for id, until := range candidates {
			if m.mayResume(ctx, id, until) {
				p.stopReading()
				break
			}
		}
	}
}

// samplePostponed relies on the random order of maps to reach every postponed instance in time.
func (m *Manager) samplePostponed() map[*heldPartition]map[string]time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples := map[*heldPartition]map[string]time.Time{}
	for p := range m.partitions {
		sample := map[string]time.Time{}
		for id, why := range p.postponed {
			if len(sample) == postponedChecks {
				break
			}
			sample[id] = why.until
		}
		samples[p] = sample
	}
	return samples
}

func (m *Manager) mayResume(ctx context.Context, id string, until time.Time) bool {
	if !until.IsZero() {
		return time.Now().After(until)
	}
	// An operator may have terminated or purged the instance. A record that is corrupt now gets its dead letters.
	_, err := m.store.LoadHead(ctx, id)
	return err == nil || instance.IsCorrupt(err)
}
