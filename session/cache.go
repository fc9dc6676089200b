package session

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// A session stays in the cache between its turns, with its record and its parked code. It leaves when the cache is too
// full, or when its instance has ended.
const (
	// cacheBytes bounds the weight of a worker's sessions.
	cacheBytes = 512 << 20
	// longHistory is the length from which a finished instance stays cached, so that each late result does not load its
	// history again. FinishedStay is how long it stays after the last such result.
	longHistory  = 1000
	finishedStay = time.Minute
	// idleChecks is how many idle sessions one check looks at, unless it finds some that have ended.
	idleChecks = 256
)

// weigh estimates the memory that a session holds between turns.
func (s *session) weigh() int {
	if s.record == nil {
		return 0
	}
	bytes := s.record.Weight() + len(s.customStatus.Text())
	if s.code != nil {
		bytes += s.code.size()
	}
	return bytes
}

// setWeight needs m.mu.
func (m *Manager) setWeight(s *session, weight int) {
	m.weight += weight - s.weight
	s.weight = weight
}

// trimCache evicts the sessions that have been idle longest, until the cache is within its bounds. The bound on weight
// counts the busy sessions too. It spares the last idle one, which would otherwise replay at every step. It needs m.mu.
func (m *Manager) trimCache() {
	for m.idle.Len() > m.cfg.CacheSize || (m.weight > cacheBytes && m.idle.Len() > 1) {
		s, _, _ := m.idle.GetOldest()
		m.evict(s)
	}
}

// evict has an idle session take a last turn, which frees it. It needs m.mu.
func (m *Manager) evict(s *session) {
	m.leaveIdle(s)
	m.setWeight(s, 0)
	q := m.queueOf(s)
	q.evicted = append(q.evicted, s)
	m.addRunner(q)
}

// idleSession is what a check needs of a session, as of a moment when that was idle.
type idleSession struct {
	session  *session
	revision tracking.Revision
	finished bool
	since    time.Time
}

// evictEnded looks at the next idle sessions, and evicts those whose instances have ended. Unchecked holds the sessions
// that this round has yet to look at, and evictEnded returns what is left of them.
func (m *Manager) evictEnded(ctx context.Context, unchecked []idleSession) []idleSession {
	if len(unchecked) == 0 {
		unchecked = m.listIdle()
	}
	for len(unchecked) > 0 {
		next := unchecked[:min(idleChecks, len(unchecked))]
		unchecked = unchecked[len(next):]
		anyEnded := false
		for _, idle := range next {
			if m.hasEnded(ctx, idle) {
				anyEnded = true
				m.evictIfUnchanged(idle)
			}
		}
		if !anyEnded {
			break
		}
	}
	return unchecked
}

// listIdle returns the idle sessions that may have ended without a message to say so. Where commits are atomic, a
// client commits a terminate itself, so any instance may have. Elsewhere the worker hears of each end.
func (m *Manager) listIdle() (idle []idleSession) {
	clientsCommit := m.store.Hub.CommitsAtomically()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range slices.Backward(m.idle.Keys()) {
		finished := !s.record.IsLive()
		if finished || (clientsCommit && time.Since(s.idleSince) >= checkInterval) {
			idle = append(idle, idleSession{s, s.record.Revision(), finished, s.idleSince})
		}
	}
	return idle
}

// hasEnded is also true if anything else has changed the record, since that makes the cached record useless.
func (m *Manager) hasEnded(ctx context.Context, idle idleSession) bool {
	if idle.finished {
		return time.Since(idle.since) >= finishedStay
	}
	current, err := m.store.IsCurrent(ctx, idle.session.id, idle.revision)
	return instance.IsUnreadable(err) || (err == nil && !current)
}

func (m *Manager) evictIfUnchanged(idle idleSession) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := idle.session
	if m.idle.Contains(s) && s.record.Revision() == idle.revision {
		m.evict(s)
	}
}
