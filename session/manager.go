package session

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/commit"
)

const (
	// entityStoreTurns is the room for entities to store their messages while the code of other entities runs.
	entityStoreTurns = 128
	// checkInterval is how often, at most, a manager looks for changes that no message tells it of.
	checkInterval = 2 * time.Second
)

// Config sets up a [Manager].
type Config struct {
	Store    *commit.Store
	Keeper   *queue.LockKeeper
	Executor executor.Executor
	// OwnCode is the part of the executor whose code runs in this process.
	OwnCode executor.Executor
	// OwnLimits returns the bounds that the worker's code has registered.
	OwnLimits func() map[string]flow.Bound
	// CheckInput returns an error if the worker has an orchestration in Go that cannot read an input.
	CheckInput func(name, version string, input history.Payload) error
	// Standing returns what the worker knows of the schedules that are declared in code.
	Standing func() schedule.Standing
	WorkerID string
	// Orchestrations bounds the turns of orchestrations at a time, and Entities the entities whose code is running.
	Orchestrations, Entities int
	// CacheSize bounds the idle sessions.
	CacheSize int
	// MaxPollInterval is the hub's. The manager's own checks are no more frequent than that.
	MaxPollInterval time.Duration
	// Log is for the manager, and CodeLog for orchestrations.
	Log, CodeLog *zap.Logger
}

// Manager runs the sessions of one worker.
type Manager struct {
	cfg      Config
	store    *commit.Store
	buffer   *controlqueue.Buffer
	watchdog watchdog
	bounds   *boundCache
	spreader spreader
	// runningEntities has an entry for each entity whose code is running.
	runningEntities chan struct{}

	mu sync.Mutex
	// partitions holds those that are not released.
	partitions map[*heldPartition]bool
	// Each kind of session has its own queue, so that neither can starve the other.
	orchestrations, entities runQueue
	idle                     *simplelru.LRU[*session, struct{}]
	// blocked counts, by name, the orchestrations whose code is blocked. See blocked.go.
	blocked map[string]int
	// weight is that of all sessions, idle or not.
	weight int
}

// NewManager returns a manager that serves no partition yet.
func NewManager(cfg Config) *Manager {
	// The size is valid, and trimCache does the bounding.
	idle, _ := simplelru.NewLRU[*session, struct{}](math.MaxInt, nil)
	m := &Manager{
		cfg:             cfg,
		store:           cfg.Store,
		buffer:          controlqueue.NewBuffer(cfg.Keeper),
		bounds:          newBoundCache(cfg),
		runningEntities: make(chan struct{}, cfg.Entities),
		partitions:      map[*heldPartition]bool{},
		orchestrations:  runQueue{maxRunners: cfg.Orchestrations},
		entities:        runQueue{maxRunners: cfg.Entities + entityStoreTurns},
		idle:            idle,
		blocked:         map[string]int{},
	}
	m.orchestrations.hasWork.L = &m.mu
	m.entities.hasWork.L = &m.mu
	return m
}

// Run looks for the changes to instances that no message tells of, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	var unchecked []idleSession
	for poll.Sleep(ctx, max(checkInterval, m.cfg.MaxPollInterval)) == nil {
		m.resumePostponed(ctx)
		unchecked = m.evictEnded(ctx, unchecked)
	}
}

// Trouble says why the manager refuses code that it has, or returns nil. The text names no instance and no code.
func (m *Manager) Trouble() error { return m.watchdog.trouble() }

// partitionSessions passes the messages of one partition to their sessions.
type partitionSessions struct {
	manager   *Manager
	partition *heldPartition
}

func (ps partitionSessions) IsCrowded(instanceID string) bool {
	ps.manager.mu.Lock()
	defer ps.manager.mu.Unlock()
	s := ps.partition.sessions[instanceID]
	return s != nil && len(s.inbox)+s.inTurnCount >= controlqueue.CrowdedFrom
}

// Deliver adds a message to its session, which it makes if there is none.
func (ps partitionSessions) Deliver(d *queue.Delivery) {
	m, p := ps.manager, ps.partition
	m.mu.Lock()
	defer m.mu.Unlock()
	s, known := p.sessions[d.To.InstanceID]
	if !known {
		s = &session{id: d.To.InstanceID, partition: p}
		p.sessions[s.id] = s
	}
	s.inbox = append(s.inbox, d)
	wasIdle := m.leaveIdle(s)
	switch {
	case s.arrived != nil:
		s.arrived.Give()
	case wasIdle && s.shouldGather():
		m.beginGathering(s)
	case wasIdle, !known:
		m.schedule(s)
	}
}

func (m *Manager) queueOf(s *session) *runQueue {
	if ids.IsEntity(s.id) {
		return &m.entities
	}
	return &m.orchestrations
}

// schedule has a session take a turn. It needs m.mu.
func (m *Manager) schedule(s *session) {
	s.retryTimer = nil
	q := m.queueOf(s)
	q.push(s)
	m.addRunner(q)
}

// afterTurn decides what a session does next. It needs m.mu.
func (m *Manager) afterTurn(s *session, pause time.Duration) {
	p := s.partition
	hasAcks := len(s.acks.consumed) > 0
	mustUnload := s.record != nil && p.released
	mustReload := s.record == nil && hasAcks
	switch {
	case pause > 0 && !p.released && (len(s.inbox) > 0 || hasAcks):
		m.retryAfter(s, pause)
	case s.shouldGather():
		m.beginGathering(s)
	case len(s.inbox) > 0, mustUnload, mustReload:
		m.queueOf(s).push(s) // The calling runner goes on, so no other is needed.
	case s.record != nil:
		m.enterIdle(s)
	default:
		p.remove(s)
	}
}

// retryAfter keeps the session's messages in hand during the pause, so that none overtakes another. It needs m.mu.
func (m *Manager) retryAfter(s *session, pause time.Duration) {
	s.retryTimer = time.AfterFunc(pause, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.schedule(s)
	})
}

// enterIdle puts a session into the cache. It needs m.mu.
func (m *Manager) enterIdle(s *session) {
	m.idle.Add(s, struct{}{})
	s.idleSince = time.Now()
	if len(s.acks.consumed) == 0 {
		return
	}
	s.ackTimer = time.AfterFunc(time.Until(s.acks.due), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		wasIdle := m.leaveIdle(s)
		if wasIdle {
			s.acksDue = true
			m.schedule(s)
		}
	})
}

// leaveIdle takes a session out of the cache, and reports whether it was idle. It needs m.mu.
func (m *Manager) leaveIdle(s *session) (wasIdle bool) {
	if s.ackTimer != nil {
		s.ackTimer.Stop()
		s.ackTimer = nil
	}
	return m.idle.Remove(s)
}
