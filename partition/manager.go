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
)

// maxFailuresWhileStopping is how many passes in a row may fail before a stopping worker lets its leases run out.
const maxFailuresWhileStopping = 3

// Config sets up a [Manager]. The hub must have passed [Admit].
type Config struct {
	Hub           *storage.Hub
	Kind          Kind
	WorkerID, App string
	// Sign, unless zero, goes into the worker's leases, for [Vacate].
	Sign storage.Sign
	// Duration is the length of a lease.
	Duration time.Duration
	Log      *zap.Logger
	// Able reports whether the worker has any use for a partition.
	Able func() bool
	// Changed, unless nil, says when the answer of Able may have changed.
	Changed <-chan struct{}
	// Serve works on a partition until ctx ends, drains, and returns.
	Serve func(ctx context.Context, q storage.Queue)
	// OnActive, unless nil, is called with true when the worker's app may run work, and with false when another app has
	// taken the app lease or the hub can no longer be used. It must not block.
	OnActive func(active bool)
}

// Manager holds one worker's leases.
type Manager struct {
	cfg      Config
	scheme   scheme
	app      appLease
	rivals   rivalCheck
	services *services
	rng      *rand.Rand

	// written holds when the worker last wrote each partition's lease.
	written map[int]time.Time
	// conflicts and failures count the passes in a row that have met a conflict, and that have failed.
	conflicts, failures int
	// sameIDSince, unless zero, is since when the worker has seen leases that have its ID and are not its own.
	sameIDSince time.Time
}

// NewManager returns a manager that holds no lease yet.
func NewManager(cfg Config) *Manager {
	return &Manager{
		cfg:      cfg,
		scheme:   newScheme(cfg),
		app:      newAppLease(cfg),
		rivals:   rivalCheck{observer: newObserver(cfg.Hub), kind: cfg.Kind, duration: cfg.Duration},
		services: newServices(cfg),
		rng:      rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		written:  map[int]time.Time{},
	}
}

func newScheme(cfg Config) scheme {
	if cfg.Kind == Table {
		return newTable(cfg)
	}
	return newBlobs(cfg)
}

// Run takes and serves a fair share of the partitions until ctx ends. It then drains them, renewing meanwhile, and
// releases them, for as long as cleanup lasts.
//
// Run returns an error only if the hub was deleted, a later release has raised its format version, or another kind of
// manager is live. The whole worker must then stop. Every pass looks for the first two, even if the worker holds no
// partition.
func (m *Manager) Run(ctx, cleanup context.Context) error {
	defer m.services.stopAll()
	// rival is set once another kind of manager has been seen. The worker then stops as if ctx had ended.
	var rival error
	stopRequested := ctx.Done()
	for {
		stopping := ctx.Err() != nil || rival != nil
		result, err := m.pass(ctx, cleanup, stopping)
		if isHubUnusable(err) {
			// The partitions may be slow to drain, and the worker must begin no activity or job meanwhile.
			// Its leases are left to run out.
			m.app.setActive(false)
			return fmt.Errorf("renew leases: %w", err)
		}
		if errors.Is(err, errRival) {
			rival = err
			continue
		}
		m.noteOutcome(cleanup, err)
		if err != nil {
			result.wait = min(m.cfg.Duration/20, time.Second)
		}
		if stopping {
			releasedAll := err == nil && !result.holding
			if releasedAll || m.failures >= maxFailuresWhileStopping {
				return rival
			}
			stopRequested = nil // A closed channel would end every wait at once.
		}
		select {
		case <-time.After(result.wait):
		case <-m.services.drained:
		case <-m.cfg.Changed:
		case <-stopRequested:
		case <-cleanup.Done():
			return rival
		}
	}
}

// isHubUnusable reports whether the hub is gone, has moved, or has a format that this release does not know.
func isHubUnusable(err error) bool {
	_, isLaterFormat := errors.AsType[*storage.FormatError](err)
	return isLaterFormat || errors.Is(err, storage.ErrNoHub) || errors.Is(err, storage.ErrMoved)
}

// noteOutcome counts the passes that fail in a row, and logs when such a series begins and ends.
func (m *Manager) noteOutcome(cleanup context.Context, err error) {
	if err == nil {
		if m.failures > 0 {
			m.cfg.Log.Info("partition leases can be updated again")
		}
		m.failures = 0
		return
	}
	m.failures++
	if m.failures == 1 && cleanup.Err() == nil {
		m.cfg.Log.Warn("cannot update partition leases; retrying", zap.Error(err))
	}
}

// passResult means something only if its pass has returned no error.
type passResult struct {
	// wait is the time until the next pass.
	wait time.Duration
	// holding says that the worker may still hold or be promised a partition.
	holding bool
}

// pass reads the leases once and acts on them. Storage calls use ctx, and the calls of Serve use serve.
func (m *Manager) pass(serve, ctx context.Context, stopping bool) (passResult, error) {
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Duration)
	defer cancel()
	rows, err := m.cfg.Hub.Leases.List(ctx)
	if err != nil {
		return passResult{}, err
	}
	leases, err := m.scheme.read(ctx, rows)
	if err != nil {
		return passResult{}, err
	}
	m.warnOfSameID(leases)

	own := m.ownState(stopping || !m.cfg.Able())
	appWait := m.cfg.Duration
	var appErr error
	if !own.leaving {
		// A worker that is about to take a partition first makes sure that its app still has the app lease.
		wouldTake := anyTakes(plan(own, leases, m.rng))
		appWait, appErr = m.app.keep(ctx, wouldTake)
		own.leaving = !m.app.isHeld()
	} else if !stopping {
		appWait, appErr = m.app.follow(ctx)
	}
	moves := plan(own, leases, m.rng)
	if appErr != nil {
		moves = slices.DeleteFunc(moves, move.takes)
	}

	for p, l := range leases {
		if !own.keeps(l) {
			m.services.stop(p)
		}
	}
	if !own.leaving {
		if err := m.rivals.check(ctx, rows, leases, moves); err != nil {
			return passResult{}, err
		}
	}

	wait := min(pause(own, leases, moves), appWait)
	conflict, err := m.act(serve, ctx, own, leases, moves)
	if conflict {
		m.conflicts++
		wait = min(wait, poll.Doubled(m.cfg.Duration/400, m.conflicts, time.Second))
	} else {
		m.conflicts = 0
	}
	return passResult{wait: wait, holding: conflict || anyMine(leases)}, cmp.Or(err, appErr)
}

func (m *Manager) ownState(leaving bool) ownState {
	m.services.forgetEnded()
	own := ownState{
		self:     m.cfg.WorkerID,
		app:      m.cfg.App,
		duration: m.cfg.Duration,
		leaving:  leaving,
		busy:     m.services.partitions(),
		fresh:    map[int]bool{},
	}
	for p, written := range m.written {
		own.fresh[p] = isFresh(written, m.cfg.Duration)
	}
	return own
}

// act makes the moves, and serves the partitions that they have won or kept. In leases it marks the partitions that it
// has released as no longer the worker's.
func (m *Manager) act(serve, ctx context.Context, own ownState, leases []State, moves []move) (conflict bool, _ error) {
	began := time.Now()
	var failure error
	for i, err := range m.scheme.write(ctx, moves) {
		if isConflict(err) {
			conflict = true
			continue
		}
		if err != nil {
			failure = err
			continue
		}
		made := moves[i]
		p := made.partition
		m.written[p] = began
		m.report(made, leases[p])
		if made.verb == release {
			leases[p].mine = false
		}
		if made.verb == claim || own.keeps(leases[p]) {
			m.services.prolong(serve, p, usable(m.cfg.Duration)-time.Since(began))
		}
	}
	return conflict, failure
}

// report logs and counts a move that takes or gives up a partition.
func (m *Manager) report(made move, before State) {
	partition := zap.Int("partition", made.partition)
	switch made.verb {
	case claim:
		m.cfg.Hub.Telemetry.Lease("acquired")
		m.cfg.Log.Info("lease acquired", partition)
	case ask:
		m.cfg.Hub.Telemetry.Lease("requested")
		m.cfg.Log.Info("lease requested", partition, zap.String("owner", before.Owner))
	case release:
		m.cfg.Hub.Telemetry.Lease("released")
		m.cfg.Log.Info("lease released", partition, zap.String("next_owner", before.NextOwner))
	case renew, drain, withdraw:
	}
}

// warnOfSameID warns if another process keeps up leases under the worker's ID. The leases from before a restart look
// the same at first, but they run out.
func (m *Manager) warnOfSameID(leases []State) {
	seen := slices.ContainsFunc(leases, func(l State) bool { return l.Owner == m.cfg.WorkerID && !l.mine })
	switch {
	case !seen:
		m.sameIDSince = time.Time{}
	case m.sameIDSince.IsZero():
		m.sameIDSince = time.Now()
	case time.Since(m.sameIDSince) > 2*m.cfg.Duration:
		m.cfg.Log.Warn("another worker has the same ID, so the two count as one; give each its own")
		m.sameIDSince = time.Now().Add(time.Hour) // This puts off the next warning.
	}
}
