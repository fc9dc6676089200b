package session

import (
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// A session whose code replays its history at each turn may gather results before that turn. [instance.Gathering] says
// for how long. So that it slows no other instance meanwhile, it holds no runner, and its messages move out of the
// buffer that all instances share.

// planGathering is called by whoever has taken the session's turn.
func (s *session) planGathering() instance.Gathering {
	replaysEachTurn := s.code != nil && s.code.replaysEachTurn
	if s.record == nil || !replaysEachTurn || !s.acks.isEmpty() {
		return instance.Gathering{}
	}
	return s.record.Gathering()
}

// shouldGather needs Manager.mu.
func (s *session) shouldGather() bool {
	return s.gathering.IsWorthwhile() && len(s.inbox) > 0 && !s.partition.released
}

// beginGathering has a session take its turn once it has gathered its results. It needs m.mu.
func (m *Manager) beginGathering(s *session) {
	arrived := poll.NewSignal()
	s.arrived = arrived
	go func() {
		m.gather(s, arrived)
		m.mu.Lock()
		defer m.mu.Unlock()
		s.arrived = nil
		m.schedule(s)
	}()
}

// gather returns when the session is to take its turn.
func (m *Manager) gather(s *session, arrived poll.Signal) {
	g := s.gathering
	longest := time.NewTimer(g.LongestWait)
	defer longest.Stop()
	for seen := 0; ; {
		m.mu.Lock()
		fresh, released := s.inbox[seen:], s.partition.released
		m.mu.Unlock()
		seen += len(fresh)
		if released || !m.keepGathered(&g, fresh) {
			return
		}
		select {
		case <-arrived:
		case <-time.After(g.LongestGap):
			return
		case <-longest.C:
			return
		}
	}
}

// keepGathered counts messages that have arrived, and reports whether the session is to wait for more.
func (m *Manager) keepGathered(g *instance.Gathering, fresh []*queue.Delivery) (wantsMore bool) {
	for _, d := range fresh {
		if !g.Add(d.Event) || !m.buffer.Gather(d) {
			return false
		}
	}
	return true
}
