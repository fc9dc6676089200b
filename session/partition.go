package session

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// drainLimit is how long the handover of a partition waits for turns that are running.
const drainLimit = 30 * time.Second

// heldPartition is one period in which the worker reads a partition. Its fields are guarded by Manager.mu.
type heldPartition struct {
	// cleanup is the context of the storage calls of its sessions.
	cleanup  context.Context
	sessions map[string]*session
	released bool
	// drained is closed once the partition is released and has no session.
	drained chan struct{}
	// stopReading ends the period. Unless the partition is lost, [Manager.Serve] then begins another.
	stopReading func()

	// postponed holds the postponed instances, and postponedMessages those of their messages that the worker keeps
	// locked. See postpone.go.
	postponed         map[string]postponement
	postponedMessages []*queue.Delivery
}

func (p *heldPartition) remove(s *session) {
	delete(p.sessions, s.id)
	p.closeIfDrained()
}

func (p *heldPartition) closeIfDrained() {
	if p.released && len(p.sessions) == 0 {
		close(p.drained)
	}
}

// Serve runs the instances of a partition until ctx ends. It then lets running turns finish, releases the other
// messages, and empties the partition's part of the cache. It stops waiting for that when the drain context ends.
// Storage calls use the cleanup context, so that stopping does not cut a commit short.
func (m *Manager) Serve(ctx, drain, cleanup context.Context, q storage.Queue) {
	for ctx.Err() == nil {
		m.servePeriod(ctx, drain, cleanup, q)
	}
}

func (m *Manager) servePeriod(ctx, drain, cleanup context.Context, q storage.Queue) {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	p := &heldPartition{
		cleanup:     cleanup,
		sessions:    map[string]*session{},
		drained:     make(chan struct{}),
		stopReading: stopReading,
	}
	m.mu.Lock()
	m.partitions[p] = true
	m.mu.Unlock()
	sessions := partitionSessions{m, p}
	stopOffers := m.store.TakeOffers(q, sessions)
	m.buffer.Receive(ctx, cleanup, q, sessions)
	stopOffers()

	m.releasePostponed(p) // These messages are older than those of the sessions, and so must go back first.
	m.releaseSessions(p)
	select {
	case <-p.drained:
	case <-drain.Done():
	case <-time.After(drainLimit):
		m.cfg.Log.Error("an orchestration is not yielding; giving up its partition without it",
			zap.Stringer("queue", q))
	}
	m.releasePostponed(p) // A turn that was running may have added some.
}

// releaseSessions has each session of a partition take a last turn.
func (m *Manager) releaseSessions(p *heldPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.released = true
	delete(m.partitions, p)
	m.orchestrations.wakeAll()
	m.entities.wakeAll()
	p.closeIfDrained()
	for _, s := range p.sessions {
		if s.arrived != nil {
			s.arrived.Give()
		}
		wasIdle := m.leaveIdle(s)
		wasPausing := s.retryTimer != nil && s.retryTimer.Stop()
		if wasIdle || wasPausing {
			m.schedule(s)
		}
	}
}
