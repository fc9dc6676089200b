package session

import (
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/queue"
)

// Code that blocks keeps its runner and its messages until it returns or is abandoned. So that it slows only itself,
// neither counts against the worker's bounds meanwhile:
//
//   - Its messages move out of the buffer that all instances share.
//   - Another runner takes the place of its own. If an orchestration is blocked in as many instances as the worker has
//     runners, its other instances wait in the store.
const (
	// blockedAfter is how long a call of users' code may take before it counts as blocked.
	blockedAfter = 500 * time.Millisecond
	// blockedCheck is how often the new messages of a blocked instance are moved.
	blockedCheck = 50 * time.Millisecond
)

// holdApart is called by whoever is taking the session's turn.
func (m *Manager) holdApart(s *session) {
	m.mu.Lock()
	s.inbox = slices.DeleteFunc(s.inbox, (*queue.Delivery).Done)
	waiting := slices.Clone(s.inbox)
	m.mu.Unlock()
	m.buffer.HoldApart(s.partition.cleanup, s.inTurn, waiting)
}

// noteBlocked counts the running turn of an orchestration as blocked, until that turn ends.
func (m *Manager) noteBlocked(s *session, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.blockedAs != "" {
		return
	}
	s.blockedAs = name
	m.blocked[name]++
	m.orchestrations.maxRunners++
	m.addRunner(&m.orchestrations)
}

// endBlocked follows each turn. It needs m.mu.
func (m *Manager) endBlocked(s *session) {
	if s.blockedAs == "" {
		return
	}
	m.orchestrations.maxRunners--
	m.blocked[s.blockedAs]--
	if m.blocked[s.blockedAs] == 0 {
		delete(m.blocked, s.blockedAs)
	}
	s.blockedAs = ""
}

func (m *Manager) hasTooManyBlocked(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocked[name] >= m.cfg.Orchestrations
}
