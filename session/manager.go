package session

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// The control messages that a worker holds at most. Past these it stops receiving.
	bufferMessages = 2048
	bufferBytes    = 64 << 20
	// An instance that keeps failing holds at most a quarter of those in replies, and as much in other messages.
	failingMessages = bufferMessages / 4
	failingBytes    = bufferBytes / 4
	// shedDelay is how long the replies past that stay in the queue.
	shedDelay = 30 * time.Second
	// filingTurns is the room for entities to store their messages while others' code runs.
	filingTurns = 128
	// drainLimit is how long a partition's handover waits for episodes that are running.
	drainLimit = 30 * time.Second
	// checkEvery is how often, at most, a manager looks for changes that no message tells it of.
	checkEvery = 2 * time.Second
)

// Config sets up a [Manager].
type Config struct {
	Ledger   *Ledger
	Holder   *mail.Holder
	Executor executor.Executor
	WorkerID string
	// Concurrency bounds the orchestrations' turns at a time, Entities the entities
	// whose code is running, and CacheSize the idle sessions.
	Concurrency, Entities, CacheSize int
	// MaxPollInterval is the hub's. The manager's own checks are no more frequent.
	MaxPollInterval time.Duration
	// CodeLog is for orchestrations, and Log for the manager.
	Log, CodeLog *zap.Logger
}

// Manager runs the sessions of one worker.
type Manager struct {
	cfg       Config
	budget    *poll.Budget
	watchdog  watchdog
	operating chan struct{} // has an entry for each entity whose code is running
	// postponedRoom bounds the messages of postponed instances that stay held.
	postponedRoom *poll.Budget

	mu                       sync.Mutex
	shares                   map[*share]bool // those that are not released
	orchestrations, entities lane
	idle                     *simplelru.LRU[*session, struct{}]
	weight                   int // of all sessions, idle or not
}

// lane is where one kind of session waits for its turns, so that it cannot starve the other.
type lane struct {
	// Both lists are in order, and the evicted go first.
	evicted, ready []*session
	runners, limit int
}

// pop returns the session whose turn it is, or nil.
func (l *lane) pop() *session {
	list := &l.ready
	if len(l.evicted) > 0 {
		list = &l.evicted
	}
	if len(*list) == 0 {
		return nil
	}
	s := (*list)[0]
	(*list)[0] = nil
	*list = (*list)[1:]
	return s
}

func (m *Manager) lane(s *session) *lane {
	if ids.IsEntity(s.id) {
		return &m.entities
	}
	return &m.orchestrations
}

// share is one period in which the worker holds a partition. Its fields are guarded by Manager.mu.
type share struct {
	ctx      context.Context // for storage calls
	sessions map[string]*session
	released bool
	empty    chan struct{} // closed once it is released and has no session

	// stopReading ends the period. Unless the partition is lost, Serve then begins another.
	stopReading func()
	// postponed holds the time until which each such instance is postponed, or zero if it needs a later release.
	// Held has those of their messages that the worker keeps locked. See postpone.go.
	postponed map[string]time.Time
	held      []*mail.Delivery
}

// NewManager returns a manager that serves no partition yet.
func NewManager(cfg Config) *Manager {
	idle, _ := simplelru.NewLRU[*session, struct{}](math.MaxInt, nil) // the size is valid; trimCache does the bounding
	return &Manager{
		cfg: cfg, budget: poll.NewBudget(bufferMessages, bufferBytes), idle: idle, operating: make(chan struct{}, cfg.Entities),
		orchestrations: lane{limit: cfg.Concurrency}, entities: lane{limit: cfg.Entities + filingTurns},
		postponedRoom: poll.NewBudget(postponedMessages, postponedBytes), shares: map[*share]bool{},
	}
}

// Run looks for the changes to instances that no message tells of, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	var unchecked []idleSession
	for poll.Sleep(ctx, max(checkEvery, m.cfg.MaxPollInterval)) == nil {
		m.resumePostponed(ctx)
		unchecked = m.evictEnded(ctx, unchecked)
	}
}

// Serve runs the instances of a partition until ctx ends. It then lets running
// turns finish, hands the other messages back, and empties the partition's part
// of the cache. It stops waiting for that when patience ends. Storage calls use
// the cleanup context, so that stopping does not cut a commit short.
func (m *Manager) Serve(ctx, patience, cleanup context.Context, q storage.Queue) {
	for ctx.Err() == nil {
		m.serveShare(ctx, patience, cleanup, q)
	}
}

func (m *Manager) serveShare(ctx, patience, cleanup context.Context, q storage.Queue) {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	sh := &share{ctx: cleanup, sessions: map[string]*session{}, empty: make(chan struct{}), stopReading: stopReading}
	m.mu.Lock()
	m.shares[sh] = true
	m.mu.Unlock()
	m.cfg.Holder.Read(ctx, cleanup, q, m.budget, mail.Receiver{Deliver: func(d *mail.Delivery) { m.deliver(sh, d) }})
	m.handBackPostponed(sh)       // these are older than the messages of the sessions
	defer m.handBackPostponed(sh) // a turn that is running may add some

	m.mu.Lock()
	sh.released = true
	delete(m.shares, sh)
	if len(sh.sessions) == 0 {
		close(sh.empty)
	}
	for _, s := range sh.sessions {
		if m.leaveIdle(s) || (s.retry != nil && s.retry.Stop()) {
			m.schedule(s)
		}
	}
	m.mu.Unlock()

	select {
	case <-sh.empty:
	case <-patience.Done():
	case <-time.After(drainLimit):
		m.cfg.Log.Error("an orchestration is not yielding; giving up its partition without it", zap.Stringer("queue", q))
	}
}

func (m *Manager) deliver(sh *share, d *mail.Delivery) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, known := sh.sessions[d.To.InstanceID]
	if !known {
		s = &session{id: d.To.InstanceID, share: sh}
		sh.sessions[s.id] = s
	}
	if s.inbox = append(s.inbox, d); !known || m.leaveIdle(s) {
		m.schedule(s)
	}
}

// leaveIdle reports whether s was idle, and takes it out of the cache. It needs m.mu.
func (m *Manager) leaveIdle(s *session) bool {
	if s.dun != nil {
		s.dun.Stop()
		s.dun = nil
	}
	return m.idle.Remove(s)
}

// schedule needs m.mu.
func (m *Manager) schedule(s *session) {
	s.retry = nil
	l := m.lane(s)
	l.ready = append(l.ready, s)
	m.addRunner(l)
}

// addRunner starts a runner, unless the lane has all that it may. It needs m.mu.
func (m *Manager) addRunner(l *lane) {
	if l.runners < l.limit {
		l.runners++
		go m.runner(l)
	}
}

// runner takes turns until no session is ready. Serve waits for the sessions rather than for it.
func (m *Manager) runner(l *lane) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for s := l.pop(); s != nil; s = l.pop() {
		batch, released := s.inbox, s.share.released
		leaving := len(batch) == 0 && (released || !s.dunned)
		s.inbox, s.dunned = nil, false
		_, postponed := s.share.postponed[s.id]

		m.mu.Unlock()
		var pause time.Duration
		if postponed && !released {
			m.postponeMessages(s.share, batch)
			batch = nil
		} else {
			batch, pause = m.step(s, batch, leaving, released)
		}
		weight := s.weigh()
		m.mu.Lock()

		s.inbox = append(batch, s.inbox...)
		m.setWeight(s, weight)
		m.next(s, pause)
		m.trimCache()
	}
	l.runners--
}

// next decides what a session does after a turn. It needs m.mu.
func (m *Manager) next(s *session, pause time.Duration) {
	sh := s.share
	switch {
	case len(s.inbox)+len(s.consumed) > 0 && pause > 0 && !sh.released:
		// The messages stay in hand, so that none overtakes another.
		s.retry = time.AfterFunc(pause, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.schedule(s)
		})
	case len(s.inbox) > 0, s.record != nil && sh.released, s.record == nil && len(s.consumed) > 0:
		l := m.lane(s)
		l.ready = append(l.ready, s)
	case s.record != nil:
		m.idle.Add(s, struct{}{})
		s.idleSince = time.Now()
		if len(s.consumed) > 0 {
			s.dun = time.AfterFunc(time.Until(s.due), func() {
				m.mu.Lock()
				defer m.mu.Unlock()
				if m.leaveIdle(s) {
					s.dunned = true
					m.schedule(s)
				}
			})
		}
	default:
		if delete(sh.sessions, s.id); sh.released && len(sh.sessions) == 0 {
			close(sh.empty)
		}
	}
}
