// Package partition shares a hub's control queues among its workers, through a
// table of timed leases.
//
// A lease makes the hub efficient, not safe: a checkpoint's version check is what
// keeps two workers from both advancing an instance. Still, a worker that cannot
// renew a lease stops reading before it ends, by its own monotonic clock.
//
// It is part of the engine. Programs do not use it directly.
package partition

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Config sets up a [Manager].
type Config struct {
	Leases   storage.Leases
	WorkerID string
	Duration time.Duration
	Log      *zap.Logger
	// Serve works on a partition until ctx ends, drains, and returns.
	Serve func(ctx context.Context, q storage.Queue)
}

// Manager holds one worker's leases.
type Manager struct {
	cfg     Config
	rng     *rand.Rand
	claimed map[int]time.Time
	serving map[int]*service
	drained chan struct{}
	wg      sync.WaitGroup
}

// service is one call of Serve.
type service struct {
	stop  context.CancelFunc
	lapse *time.Timer // stops it shortly before the lease ends
	done  chan struct{}
}

// NewManager returns a manager that holds no lease yet.
func NewManager(cfg Config) *Manager {
	return &Manager{
		cfg: cfg, rng: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		claimed: map[int]time.Time{}, serving: map[int]*service{}, drained: make(chan struct{}, 1),
	}
}

// Run takes and serves a fair share of the partitions until ctx ends. It then
// drains them, renewing meanwhile, and releases them, for as long as cleanup
// lasts. It returns an error only if the hub was deleted.
func (m *Manager) Run(ctx, cleanup context.Context) error {
	defer m.stopAll()
	stop, failures := ctx.Done(), 0
	for {
		stopping := ctx.Err() != nil
		wait, holding, err := m.pass(ctx, cleanup, stopping)
		switch {
		case errors.Is(err, storage.ErrNoHub):
			return fmt.Errorf("renew leases: %w", err)
		case err != nil:
			if failures++; failures == 1 && cleanup.Err() == nil {
				m.cfg.Log.Warn("cannot update partition leases; retrying", zap.Error(err))
			}
		default:
			if failures > 0 {
				m.cfg.Log.Info("partition leases can be updated again")
			}
			failures = 0
		}
		if stopping {
			// Leases that cannot be released expire.
			if stop = nil; (err == nil && !holding) || failures >= 3 {
				return nil
			}
		}
		select {
		case <-time.After(wait):
		case <-m.drained:
		case <-stop:
		case <-cleanup.Done():
			return nil
		}
	}
}

// pass reads the table once and acts on it. It returns the time until the next
// pass, and whether the worker may still hold or be promised a partition.
func (m *Manager) pass(serve, ctx context.Context, stopping bool) (wait time.Duration, holding bool, err error) {
	retry := min(m.cfg.Duration/20, time.Second)
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Duration)
	defer cancel()
	leases, err := m.cfg.Leases.List(ctx)
	if err != nil {
		return retry, true, err
	}
	began := time.Now()
	s := standing{
		self: m.cfg.WorkerID, now: ids.Now(), duration: m.cfg.Duration, stopping: stopping,
		claimed: m.claimed, busy: m.reap(),
	}
	for _, l := range leases {
		if sv := m.serving[l.Partition]; sv != nil && !s.keeps(l) {
			sv.stop()
		}
	}

	writes := plan(s, leases, m.rng)
	for _, l := range writes {
		if l.Owner == s.self && l.Since.Equal(s.now) {
			m.claimed[l.Partition] = l.Since // before the write, whose reply may be lost
		}
	}
	wait = m.cfg.Duration
	for i, failure := range m.write(ctx, writes) {
		switch l := writes[i]; {
		case failure == nil:
			m.logChange(leases[l.Partition], l)
			if leases[l.Partition] = l; s.keeps(l) {
				m.serve(serve, l.Partition, began)
			}
		case errors.Is(failure, tracking.ErrConflict):
			wait, holding = retry/10, true
		default:
			wait, err = retry, failure
		}
	}
	for _, l := range leases {
		holding = holding || s.owns(l)
	}
	return min(wait, pause(s, leases)), holding, err
}

// write swaps rows side by side, so that one slow write does not cost the other leases.
func (m *Manager) write(ctx context.Context, rows []storage.Lease) []error {
	errs := make([]error, len(rows))
	var wg sync.WaitGroup
	for i, l := range rows {
		wg.Go(func() { _, errs[i] = m.cfg.Leases.Swap(ctx, l) })
	}
	wg.Wait()
	return errs
}

func (m *Manager) logChange(old, l storage.Lease) {
	switch {
	case !l.Since.Equal(old.Since):
		m.cfg.Log.Info("lease acquired", zap.Int("partition", l.Partition), zap.String("previous_owner", old.Owner))
	case l.Owner == "" && old.Owner != "":
		m.cfg.Log.Info("lease released", zap.Int("partition", l.Partition), zap.String("next_owner", l.NextOwner))
	}
}

// serve starts or prolongs the work on a partition whose lease was written at began.
func (m *Manager) serve(ctx context.Context, p int, began time.Time) {
	left := m.cfg.Duration*9/10 - time.Since(began)
	if sv := m.serving[p]; sv != nil {
		sv.lapse.Reset(left)
		return
	}
	if left <= 0 {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	sv := &service{stop: stop, done: make(chan struct{})}
	sv.lapse = time.AfterFunc(left, func() {
		if ctx.Err() == nil {
			m.cfg.Log.Warn("lease not renewed in time; pausing the partition", zap.Int("partition", p))
		}
		stop()
	})
	m.serving[p] = sv
	m.wg.Go(func() {
		m.cfg.Serve(ctx, storage.Queue(p))
		close(sv.done)
		select {
		case m.drained <- struct{}{}:
		default:
		}
	})
}

// reap forgets the services that have ended, and returns the partitions of the others.
func (m *Manager) reap() map[int]bool {
	busy := map[int]bool{}
	for p, sv := range m.serving {
		select {
		case <-sv.done:
			sv.lapse.Stop()
			delete(m.serving, p)
		default:
			busy[p] = true
		}
	}
	return busy
}

func (m *Manager) stopAll() {
	for _, sv := range m.serving {
		sv.lapse.Stop()
		sv.stop()
	}
	m.wg.Wait()
}
