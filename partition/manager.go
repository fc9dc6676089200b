package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Config sets up a [Manager]. The hub must have passed [Admit].
type Config struct {
	Hub           *storage.Hub
	Kind          Kind
	WorkerID, App string
	Duration      time.Duration
	Log           *zap.Logger
	// Able reports whether the worker has any use for a partition. Changed, unless
	// nil, says when that may have changed.
	Able    func() bool
	Changed <-chan struct{}
	// Serve works on a partition until ctx ends, drains, and returns.
	Serve func(ctx context.Context, q storage.Queue)
	// OnActive, unless nil, is called with true when the worker's app may run work, and with false
	// when another app has taken the app lease. It must not block.
	OnActive func(active bool)
}

// Manager holds one worker's leases.
type Manager struct {
	cfg      Config
	scheme   scheme
	app      appLease
	services services
	rng      *rand.Rand

	written   map[int]time.Time // when it last wrote each lease
	conflicts int               // the passes in a row that have met one
	vetting   vetting
	rival     error
	// namesake is since when it has seen leases in its name that are not its own.
	namesake time.Time
}

// NewManager returns a manager that holds no lease yet.
func NewManager(cfg Config) *Manager {
	m := &Manager{
		cfg: cfg, scheme: newTable(cfg.Hub, cfg.WorkerID, cfg.App, cfg.Duration), app: newAppLease(cfg),
		vetting:  vetting{observer: newObserver(cfg.Hub), kind: cfg.Kind, duration: cfg.Duration},
		services: services{serve: cfg.Serve, recorder: cfg.Hub.Telemetry, log: cfg.Log, running: map[int]*service{}, drained: make(chan struct{}, 1)},
		rng:      rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), written: map[int]time.Time{},
	}
	if cfg.Kind != Table {
		m.scheme = newBlobs(cfg.Hub, cfg.Kind, cfg.WorkerID, cfg.App, cfg.Duration)
	}
	return m
}

// Run takes and serves a fair share of the partitions until ctx ends. It then
// drains them, renewing meanwhile, and releases them, for as long as cleanup lasts.
// It returns an error only if the hub was deleted, or another kind of manager is live.
func (m *Manager) Run(ctx, cleanup context.Context) error {
	defer m.services.stopAll()
	stop, failures := ctx.Done(), 0
	for {
		stopping := ctx.Err() != nil || m.rival != nil
		wait, holding, err := m.pass(ctx, cleanup, stopping)
		switch {
		case errors.Is(err, storage.ErrNoHub):
			return fmt.Errorf("renew leases: %w", err)
		case errors.Is(err, errRival):
			m.rival = err
			continue
		case err != nil:
			failures++
			if failures == 1 && cleanup.Err() == nil {
				m.cfg.Log.Warn("cannot update partition leases; retrying", zap.Error(err))
			}
			wait = min(m.cfg.Duration/20, time.Second)
		default:
			if failures > 0 {
				m.cfg.Log.Info("partition leases can be updated again")
			}
			failures = 0
		}
		if stopping {
			// Leases that cannot be released expire.
			stop = nil
			if (err == nil && !holding) || failures >= 3 {
				return m.rival
			}
		}
		select {
		case <-time.After(wait):
		case <-m.services.drained:
		case <-m.cfg.Changed:
		case <-stop:
		case <-cleanup.Done():
			return m.rival
		}
	}
}

// pass reads the leases once and acts on them. It returns the time until the next
// pass, and whether the worker may still hold or be promised a partition.
func (m *Manager) pass(serve, ctx context.Context, stopping bool) (wait time.Duration, holding bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Duration)
	defer cancel()
	rows, err := m.cfg.Hub.Leases.List(ctx)
	if err != nil {
		return 0, true, err
	}
	leases, err := m.scheme.read(ctx, rows)
	if err != nil {
		return 0, true, err
	}
	m.watchForNamesake(leases)

	s := m.standing(stopping || !m.cfg.Able())
	moves, appWait := plan(s, leases, m.rng), m.cfg.Duration
	var appErr error
	if !s.leaving {
		appWait, appErr = m.app.keep(ctx, slices.ContainsFunc(moves, move.takes))
		s.leaving = !m.app.held()
		moves = plan(s, leases, m.rng)
		if appErr != nil {
			moves = slices.DeleteFunc(moves, move.takes)
		}
	} else if !stopping {
		appWait, appErr = m.app.follow(ctx)
	}
	for p, l := range leases {
		if !s.keeps(l) {
			m.services.stop(p)
		}
	}
	if !s.leaving {
		if err := m.vetting.vet(ctx, rows, leases, moves); err != nil {
			return 0, true, err
		}
	}

	wait = min(pause(s, leases, moves), appWait)
	conflict, err := m.act(serve, ctx, s, leases, moves)
	m.conflicts++
	if conflict {
		wait = min(wait, poll.Doubled(m.cfg.Duration/400, m.conflicts, time.Second))
	} else {
		m.conflicts = 0
	}
	return wait, conflict || slices.ContainsFunc(leases, mine), cmp.Or(err, appErr)
}

func (m *Manager) standing(leaving bool) standing {
	s := standing{self: m.cfg.WorkerID, app: m.cfg.App, duration: m.cfg.Duration, leaving: leaving, busy: m.services.busy(), fresh: map[int]bool{}}
	for p, at := range m.written {
		s.fresh[p] = time.Since(at) < m.cfg.Duration/5
	}
	return s
}

// act makes the moves, serves what they have won or kept, and marks in leases what they gave up.
func (m *Manager) act(serve, ctx context.Context, s standing, leases []State, moves []move) (conflict bool, err error) {
	began := time.Now()
	for i, failure := range m.scheme.write(ctx, moves) {
		if errors.Is(failure, tracking.ErrConflict) {
			conflict = true
			continue
		} else if failure != nil {
			err = failure
			continue
		}
		v, p := moves[i].verb, moves[i].partition
		m.written[p] = began
		switch partition := zap.Int("partition", p); v {
		case claim:
			m.cfg.Hub.Telemetry.Lease("acquired")
			m.cfg.Log.Info("lease acquired", partition)
		case ask:
			m.cfg.Hub.Telemetry.Lease("requested")
			m.cfg.Log.Info("lease requested", partition, zap.String("owner", leases[p].Owner))
		case release:
			m.cfg.Hub.Telemetry.Lease("released")
			m.cfg.Log.Info("lease released", partition, zap.String("next_owner", leases[p].NextOwner))
			leases[p].mine = false
		case renew, drain, withdraw:
		}
		if v == claim || s.keeps(leases[p]) {
			m.services.prolong(serve, p, usable(m.cfg.Duration)-time.Since(began))
		}
	}
	return conflict, err
}

// watchForNamesake warns when leases in the worker's name outlast those of a process that has died.
func (m *Manager) watchForNamesake(leases []State) {
	switch seen := slices.ContainsFunc(leases, func(l State) bool { return l.Owner == m.cfg.WorkerID && !l.mine }); {
	case !seen:
		m.namesake = time.Time{}
	case m.namesake.IsZero():
		m.namesake = time.Now()
	case time.Since(m.namesake) > 2*m.cfg.Duration:
		m.cfg.Log.Warn("another worker has the same ID, so the two count as one; give each its own")
		m.namesake = time.Now().Add(time.Hour)
	}
}
