package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/control"
)

// shortestTerm is how long a declared schedule outlasts the last worker that has it, where the board is read often.
const shortestTerm = 30 * time.Second

// scheduleDeclarer stores the worker's schedules in the hub, and retires those that have left the code. Package
// schedule has the rules, in declare.go. It makes no request while neither the worker nor the hub has such a schedule.
type scheduleDeclarer struct {
	cfg          Config
	orchestrates func() bool
	// boards passes on what the scheduler of maintenance jobs reads.
	boards   chan maintenance.Board
	standing atomic.Pointer[schedule.Standing]
	// hasPassed is closed after the first pass.
	hasPassed chan struct{}
	firstPass sync.Once

	// Only run uses the fields below.

	declarer schedule.Declarer
	// stored holds, by name, the revision of the last declaration that the worker has stored.
	stored map[string]int64
}

func newScheduleDeclarer(cfg Config, orchestrates func() bool) *scheduleDeclarer {
	d := &scheduleDeclarer{
		cfg:          cfg,
		orchestrates: orchestrates,
		boards:       make(chan maintenance.Board, 1),
		declarer:     schedule.Declarer{Term: max(shortestTerm, 4*maintenance.PollFor(cfg.MaxPollInterval))},
		stored:       map[string]int64{},
		hasPassed:    make(chan struct{}),
	}
	d.standing.Store(new(schedule.Standing))
	return d
}

func (d *scheduleDeclarer) currentStanding() schedule.Standing { return *d.standing.Load() }

// firstPassTime bounds the wait for a worker's first pass, which a standby does not make.
const firstPassTime = 3 * time.Second

// AwaitSchedules returns once the worker has stored the schedules that it declares, or has failed to, or when that
// takes too long.
func (w *Worker) AwaitSchedules(ctx context.Context) {
	if len(w.cfg.Registry.Schedules()) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, firstPassTime)
	defer cancel()
	select {
	case <-w.schedules.hasPassed:
	case <-ctx.Done():
	}
}

// run makes a pass for each board, until ctx ends.
func (d *scheduleDeclarer) run(ctx context.Context) {
	defer d.standing.Store(new(schedule.Standing))
	var lastPass time.Time
	failedBefore := false
	for {
		select {
		case board := <-d.boards:
			if time.Since(lastPass) > d.declarer.Term/2 {
				d.declarer.Forget()
			}
			lastPass = time.Now()
			err := d.pass(ctx, board.Schedules)
			d.firstPass.Do(func() { close(d.hasPassed) })
			if err != nil && !failedBefore && ctx.Err() == nil {
				d.cfg.Log.Warn("cannot store the declared schedules; retrying", zap.Error(err))
			}
			failedBefore = err != nil
		case <-ctx.Done():
			return
		}
	}
}

func (d *scheduleDeclarer) pass(ctx context.Context, all schedule.Declarations) error {
	// A pass that is cut short goes on in the next one, which first renews the worker's notes.
	ctx, cancel := context.WithTimeout(ctx, d.declarer.Term/4)
	defer cancel()
	own := d.cfg.Registry.Schedules()
	d.declarer.Own = map[string]string{}
	for name, defined := range own {
		d.declarer.Own[name] = defined.Digest
	}
	d.declarer.MayRetire = d.orchestrates()
	now := d.cfg.Store.Hub.Now
	d.declarer.Watch(all, now())

	if _, wouldChange := d.declarer.Decide(all, now()); wouldChange {
		var err error
		all, err = d.decide(ctx)
		if err != nil {
			return err
		}
	}
	d.standing.Store(new(d.declarer.Standing(all, now())))
	var errs []error
	for name, declaration := range all.ByName {
		if err := d.follow(ctx, name, declaration, own[name]); err != nil && ctx.Err() == nil {
			errs = append(errs, fmt.Errorf("schedule %q: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// decide writes the worker's notes and decisions to the board, and returns the declarations as they then are.
func (d *scheduleDeclarer) decide(ctx context.Context) (all schedule.Declarations, _ error) {
	hub := d.cfg.Store.Hub
	if err := d.cfg.Store.RequireLatestFormat(ctx); err != nil {
		return all, err
	}
	err := maintenance.Update(ctx, hub, func(b *maintenance.Board) (changed bool) {
		b.Schedules, changed = d.declarer.Decide(b.Schedules, hub.Now())
		all = b.Schedules
		return changed
	})
	return all, err
}

// follow brings the record of a schedule up to date with its declaration, if this worker can.
func (d *scheduleDeclarer) follow(
	ctx context.Context, name string, declaration schedule.Declaration, own schedule.Defined,
) error {
	if declaration.InForce == "" {
		return d.retire(ctx, name, declaration.Revision)
	}
	if declaration.InForce != own.Digest || d.stored[name] == declaration.Revision {
		return nil
	}
	if err := control.DeclareSchedule(ctx, d.cfg.Store, name, own, declaration.Revision); err != nil {
		return err
	}
	d.stored[name] = declaration.Revision
	return nil
}

// retire retires the record, and then takes the declaration off the board.
func (d *scheduleDeclarer) retire(ctx context.Context, name string, revision int64) error {
	isNews, err := control.RetireSchedule(ctx, d.cfg.Store, name, revision)
	if err != nil {
		return err
	}
	if isNews {
		d.cfg.Log.Warn("no live worker declares a schedule any more, so it is retired and starts nothing; "+
			"delete it, or deploy code that has it", zap.String("schedule", name))
	}
	return maintenance.Update(ctx, d.cfg.Store.Hub, func(b *maintenance.Board) bool {
		if b.Schedules.ByName[name].Revision != revision {
			return false
		}
		delete(b.Schedules.ByName, name)
		return true
	})
}
