package session

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// A session stays in the cache between its turns, with its record and its parked code.
// It leaves when the cache is too full, or when its instance has ended.
const (
	// cacheBytes bounds the weight of a worker's sessions.
	cacheBytes = 512 << 20
	// worthKeeping is the length of history from which a finished instance stays cached, so that
	// each late result does not load it again. FinishedStay is how long it stays after the last of those.
	worthKeeping = 1000
	finishedStay = time.Minute
	// cacheChecks is how many idle sessions one check looks at, unless it finds some that have ended.
	cacheChecks = 256

	// These estimate the memory of an event that has been played, of one that is held whole, and of a seen message.
	playedBytes = 128
	eventBytes  = 640
	seenBytes   = 128
)

// weigh estimates the memory that a session holds between turns.
func (s *session) weigh() int {
	r := s.record
	if r == nil {
		return 0
	}
	bytes := limit.Weight(r.inst) + len(s.customStatus.Text()) + r.notes.Bytes
	bytes += playedBytes*r.length + eventBytes*(len(r.past)+len(r.held)+len(r.notes.Outbox)+r.inst.Backlog)
	bytes += seenBytes * (len(r.seen.stamps) + len(r.notes.Sent))
	if code, ok := s.code.(*watched); ok {
		bytes += code.size()
	}
	return bytes
}

// setWeight needs m.mu.
func (m *Manager) setWeight(s *session, weight int) {
	m.weight += weight - s.weight
	s.weight = weight
}

// trimCache evicts the sessions that have been idle longest, until the cache is within its bounds. The bound on
// weight counts the sessions that are busy too, and spares the last, which would otherwise replay at every step.
// It needs m.mu.
func (m *Manager) trimCache() {
	for m.idle.Len() > m.cfg.CacheSize || (m.weight > cacheBytes && m.idle.Len() > 1) {
		s, _, _ := m.idle.GetOldest()
		m.evict(s)
	}
}

// evict has an idle session take a last turn, which frees it. That comes before the turns
// that are waiting, since each of those may bring more into the cache. It needs m.mu.
func (m *Manager) evict(s *session) {
	m.leaveIdle(s)
	m.setWeight(s, 0)
	l := m.lane(s)
	l.evicted = append(l.evicted, s)
	m.addRunner(l)
}

// idleSession is what a check needs of a session, as it was while that was idle.
type idleSession struct {
	*session
	version  tracking.Revision
	finished bool
	since    time.Time
}

// evictEnded looks at the next idle sessions, and evicts those whose instances have ended.
// Unchecked holds the sessions that this round has yet to look at; evictEnded returns what is left of them.
func (m *Manager) evictEnded(ctx context.Context, unchecked []idleSession) []idleSession {
	if len(unchecked) == 0 {
		unchecked = m.listIdle()
	}
	for found := true; found && len(unchecked) > 0; {
		found = false
		n := min(cacheChecks, len(unchecked))
		for _, idle := range unchecked[:n] {
			if m.hasEnded(ctx, idle) {
				found = true
				m.evictIfUnchanged(idle)
			}
		}
		unchecked = unchecked[n:]
	}
	return unchecked
}

// listIdle returns the idle sessions that may have ended without a message to say so. Where a store has transactions,
// a client commits a terminate itself, so any may have. Elsewhere the worker hears of each end.
func (m *Manager) listIdle() (idle []idleSession) {
	clientsCommit := !m.cfg.Ledger.situation().copies
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range slices.Backward(m.idle.Keys()) {
		finished := !s.record.inst.Status.Live()
		if finished || (clientsCommit && time.Since(s.idleSince) >= checkEvery) {
			idle = append(idle, idleSession{s, s.record.version, finished, s.idleSince})
		}
	}
	return idle
}

// hasEnded is also true if anything else has changed the record, since that makes the cached one useless.
func (m *Manager) hasEnded(ctx context.Context, idle idleSession) bool {
	if idle.finished {
		return time.Since(idle.since) >= finishedStay
	}
	head, err := m.cfg.Ledger.hub.Instances().Head(ctx, idle.id)
	return isUnreadable(err) || (err == nil && head.Revision != idle.version)
}

func (m *Manager) evictIfUnchanged(idle idleSession) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idle.Contains(idle.session) && idle.record.version == idle.version {
		m.evict(idle.session)
	}
}
