package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Problem is what is wrong with an instance, or with a dead letter if InstanceID is empty.
type Problem struct {
	InstanceID, Text     string
	Repairable, Repaired bool
}

// Run is one check of a hub. The caller has it examine instances, and then conclude.
type Run struct {
	store *commit.Store
	scan  *queue.Scan
	began time.Time
	// limits holds the records of limits' keys that have been read since the scan.
	limits *limitReads

	mu sync.Mutex
	// suspects holds, by ID, a fingerprint of all that the diagnosis of each suspect has read.
	suspects map[string]string
	// unlisted holds the instances without a status row that the run has examined.
	unlisted map[string]bool
	// unverified counts the instances that could not be judged.
	unverified int
}

// Begin makes the first scan of a run.
func Begin(ctx context.Context, store *commit.Store) (*Run, error) {
	scan, err := store.Queues.Scan(ctx)
	if err != nil {
		return nil, err
	}
	return &Run{
		store:    store,
		scan:     scan,
		began:    scan.Began,
		limits:   newLimitReads(store),
		suspects: map[string]string{},
		unlisted: map[string]bool{},
	}, nil
}

// Examine looks at one instance. It also looks at the instances which that one waits for, if no query would find them.
// It can be called concurrently, until [Run.Conclude] is called.
func (run *Run) Examine(ctx context.Context, id string) error {
	d, err := run.diagnose(ctx, id)
	if err != nil {
		return fmt.Errorf("examine %q: %w", id, err)
	}
	run.note(id, d)
	for _, other := range d.others {
		if err := run.examineIfUnlisted(ctx, other); err != nil {
			return err
		}
	}
	return nil
}

func (run *Run) note(id string, d *diagnosis) {
	run.mu.Lock()
	defer run.mu.Unlock()
	if len(d.faults) > 0 {
		run.suspects[id] = d.fingerprint()
	} else if d.unverified {
		run.unverified++
	}
}

func (run *Run) examineIfUnlisted(ctx context.Context, r *instance.Record) error {
	hub := run.store.Hub.AsStored()
	if !hub.HasStatusRows() || !r.IsLive() {
		return nil
	}
	row, err := hub.Tracking.Row(ctx, r.ID())
	if err != nil || row.Instance.Status != "" {
		return err
	}

	run.mu.Lock()
	examined := run.unlisted[r.ID()]
	run.unlisted[r.ID()] = true
	run.mu.Unlock()
	if examined {
		return nil
	}
	return run.Examine(ctx, r.ID())
}

// diagnose reads an instance, and judges it by the latest scan.
func (run *Run) diagnose(ctx context.Context, id string) (*diagnosis, error) {
	d, err := run.readAndJudge(ctx, id)
	if errors.Is(err, codec.ErrNoKey) {
		return diagnoseUnreadable(id, fmt.Errorf("it cannot be checked: %w", err)), nil
	}
	return d, err
}

func (run *Run) readAndJudge(ctx context.Context, id string) (*diagnosis, error) {
	hub := run.store.Hub
	r, err := run.store.Load(ctx, id)
	if instance.IsUnreadable(err) {
		return diagnoseUnreadable(id, err), nil
	}
	if err != nil {
		return nil, err
	}
	d := &diagnosis{Loaded: r, hub: hub, scan: run.scan, revisions: []string{string(r.Revision())}}
	d.readHead = func(id string) (*commit.Loaded, error) { return run.store.LoadHead(ctx, id) }
	d.readLimit = func(id string) (*instance.Record, error) { return run.limits.read(ctx, id) }
	d.judgedBefore = judgedBefore(hub, run.began)
	if hub.HasStatusRows() {
		row, err := hub.Tracking.Row(ctx, id)
		if err != nil {
			return nil, err
		}
		d.row = &row
		d.revisions = append(d.revisions, string(row.Revision))
		r.NoteRow(row.Instance, r.Instance())
	}

	d.check()
	if instance.IsUnreadable(d.readErr) {
		// The other instance has a problem of its own, and without it this one cannot be judged.
		d.faults = nil
		d.unverified = true
		return d, nil
	}
	return d, d.readErr
}

func diagnoseUnreadable(id string, damage error) *diagnosis {
	text := damage.Error()
	if instance.IsCorrupt(damage) {
		text = fmt.Sprintf("it cannot be read (%v); "+
			"restore the store from a backup, or purge it, after a terminate if it is live", damage)
	}
	return &diagnosis{Loaded: &commit.Loaded{Record: instance.Empty(id)}, faults: []fault{{text: text}}}
}

// Conclude reports the dead letters that cannot be read, and then the real problems of the suspects, by ID.
// It returns how many instances could not be judged.
func (run *Run) Conclude(ctx context.Context, repairs Repairs, report func(Problem)) (unverified int, _ error) {
	for _, id := range slices.Sorted(maps.Keys(run.scan.UnreadableDeadLetters)) {
		text := fmt.Sprintf("dead letter %s cannot be read; restore the store from a backup, or drop it", id)
		report(Problem{Text: text})
	}
	if len(run.suspects) == 0 {
		return run.unverified, nil
	}
	if err := run.scanAgain(ctx); err != nil {
		return 0, err
	}
	for _, id := range slices.Sorted(maps.Keys(run.suspects)) {
		if err := run.concludeSuspect(ctx, id, repairs, report); err != nil {
			return 0, err
		}
	}
	return run.unverified, nil
}

func (run *Run) scanAgain(ctx context.Context) (err error) {
	missedSome := slices.Contains(slices.Collect(maps.Values(run.scan.SawAll)), false)
	if missedSome {
		// A message that is hidden because a dead worker has locked it shows again within this time.
		if err := poll.Sleep(ctx, run.store.Hub.Traits.LockDuration+time.Second); err != nil {
			return err
		}
	}
	run.limits = newLimitReads(run.store)
	run.scan, err = run.store.Queues.Scan(ctx)
	return err
}

func (run *Run) concludeSuspect(ctx context.Context, id string, repairs Repairs, report func(Problem)) error {
	d, err := run.diagnose(ctx, id)
	if err != nil {
		return fmt.Errorf("examine %q: %w", id, err)
	}
	if d.fingerprint() != run.suspects[id] {
		return nil // The instance is making progress.
	}
	if repairs == SafeRepairs && d.isBeingPurged() {
		return nil // The instance has finished since it was listed as live, and its purge may be under way.
	}
	if len(d.faults) == 0 && d.unverified {
		run.unverified++
	}

	before := d.Instance()
	isLeft := func(f fault) bool { return !repairs.covers(f, before) }
	err = repair(ctx, run.store, d.Loaded, slices.DeleteFunc(slices.Clone(d.faults), isLeft))
	if err != nil && !errors.Is(err, tracking.ErrConflict) && !instance.IsUnreadable(err) {
		return fmt.Errorf("repair %q: %w", id, err)
	}
	for _, f := range d.faults {
		repaired := !isLeft(f) && err == nil
		report(Problem{InstanceID: id, Text: f.text, Repairable: f.remedy != noRemedy, Repaired: repaired})
	}
	return nil
}
