package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Checkup looks for instances that nothing will wake, or whose status is wrong. It is
// safe beside workers: an instance that seems so is only a suspect, until it has
// stayed the same across a second census and still does.
type Checkup struct {
	ledger *Ledger
	census *mail.Census

	mu       sync.Mutex
	suspects map[string]string // the fingerprints, by ID
	unlisted map[string]bool
	unsure   int
}

// Problem is what is wrong with an instance, or with a dead letter if InstanceID is empty.
type Problem struct {
	InstanceID, Text     string
	Repairable, Repaired bool
}

// Repairs says which faults are to be repaired.
type Repairs uint8

// The choices. Safe leaves alone what an operator may want as it is: an instance that
// is stalled, as it is once its dead letter is dropped, and a child that is gone.
const (
	NoRepairs Repairs = iota
	SafeRepairs
	AllRepairs
)

// Checkup begins one.
func (l *Ledger) Checkup(ctx context.Context) (*Checkup, error) {
	census, err := l.office.Census(ctx)
	return &Checkup{ledger: l, census: census, suspects: map[string]string{}}, err
}

// Examine looks at one instance, and at those that it waits for which no listing has yet.
// It can be called concurrently, until [Checkup.Conclude] is.
func (c *Checkup) Examine(ctx context.Context, id string) error {
	d, fingerprint, err := c.diagnose(ctx, id)
	if err != nil {
		return fmt.Errorf("examine %q: %w", id, err)
	}
	c.mu.Lock()
	if len(d.faults) > 0 {
		c.suspects[id] = fingerprint
	} else if d.unsure {
		c.unsure++
	}
	c.mu.Unlock()
	for other, r := range d.others {
		if store := c.ledger.hub.Tracking; store != nil && r != nil && r.inst.Status.Live() && err == nil {
			var row tracking.Row
			if row, err = store.Row(ctx, other); err == nil && row.Instance.Status == "" && c.first(other) {
				err = c.Examine(ctx, other)
			}
		}
	}
	return err
}

// first reports whether an instance without a row is new to the checkup.
func (c *Checkup) first(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	again := c.unlisted[id]
	put(&c.unlisted, id, true)
	return !again
}

// diagnose also returns a fingerprint of all that it has read.
func (c *Checkup) diagnose(ctx context.Context, id string) (d *diagnosis, fingerprint string, err error) {
	l := c.ledger
	r, err := l.load(ctx, id)
	if errors.Is(err, tracking.ErrCorrupt) {
		text := fmt.Sprintf("it cannot be read (%v); restore the store from a backup, or purge it, after a terminate if it is live", err)
		if errors.Is(err, errLater) {
			text = err.Error()
		}
		return &diagnosis{record: &record{id: id}, faults: []fault{{text: text}}}, "corrupt", nil
	} else if err != nil {
		return nil, "", err
	}
	read, others := []string{string(r.version)}, map[string]*record{}
	var row *tracking.Row
	if l.hub.Tracking != nil {
		row = new(tracking.Row)
		if *row, err = l.hub.Tracking.Row(ctx, id); err != nil {
			return nil, "", err
		}
		if read = append(read, string(row.Revision)); r.announces(row.Instance, r.inst) {
			r.announced = row.Instance
		}
	}
	d = &diagnosis{record: r, others: others, census: c.census, queueOf: func(id string) storage.Queue { return controlqueue.For(l.hub, id) }}
	d.other = func(id string) *record {
		if others[id] == nil && err == nil {
			if others[id], err = l.head(ctx, id); err == nil {
				read = append(read, string(others[id].version))
			}
		}
		return cmp.Or(others[id], &record{id: id})
	}
	if d.check(row); errors.Is(err, tracking.ErrCorrupt) {
		d.faults, d.unsure, err = nil, true, nil // the other has a problem of its own
	}
	return d, ids.Derive(read...), err
}

// Conclude reports the dead letters that cannot be read, and then each real problem of an instance, by ID.
// It returns how many instances could not be judged.
func (c *Checkup) Conclude(ctx context.Context, repairs Repairs, report func(Problem)) (unsure int, err error) {
	for _, id := range slices.Sorted(maps.Keys(c.census.UnreadableDead)) {
		report(Problem{Text: fmt.Sprintf("dead letter %s cannot be read; restore the store from a backup, or drop it", id)})
	}
	if len(c.suspects) == 0 {
		return c.unsure, nil
	}
	l := c.ledger
	if slices.Contains(slices.Collect(maps.Values(c.census.Whole)), false) {
		// A message that is hidden because a dead worker has it shows again within this.
		if err := poll.Sleep(ctx, l.hub.Traits.LockDuration+time.Second); err != nil {
			return 0, err
		}
	}
	if c.census, err = l.office.Census(ctx); err != nil {
		return 0, err
	}
	for _, id := range slices.Sorted(maps.Keys(c.suspects)) {
		d, fingerprint, err := c.diagnose(ctx, id)
		switch {
		case err != nil:
			return 0, fmt.Errorf("examine %q: %w", id, err)
		case fingerprint != c.suspects[id]:
			continue
		case len(d.faults) == 0 && d.unsure:
			c.unsure++
		}
		stalled := d.inst.Stalled != ""
		mends := func(f fault) bool {
			return f.remedy != noRemedy && (repairs == AllRepairs || (repairs == SafeRepairs && !f.bold && !stalled))
		}
		err = l.repair(ctx, d.record, slices.DeleteFunc(slices.Clone(d.faults), func(f fault) bool { return !mends(f) }))
		if err != nil && !errors.Is(err, tracking.ErrConflict) && !isUnreadable(err) {
			return 0, fmt.Errorf("repair %q: %w", id, err)
		}
		for _, f := range d.faults {
			report(Problem{id, f.text, f.remedy != noRemedy, mends(f) && err == nil})
		}
	}
	return c.unsure, nil
}

// repair applies the remedies for faults of r. Receivers drop whatever turns out to be a copy.
func (l *Ledger) repair(ctx context.Context, r *record, faults []fault) (err error) {
	if len(faults) == 0 {
		return nil
	} else if faults[0].remedy == clearID {
		return l.clear(ctx, r)
	}
	for _, f := range faults {
		if f.remedy == sendOutcome && err == nil {
			err = l.reportAgain(ctx, f.step.Target)
		} else if f.remedy == sendRelease && err == nil {
			_, err = l.ReleaseOrphan(ctx, r.id)
		}
	}
	if err != nil {
		return err
	}
	// Settling puts the row right, and sends the last outbox again, which may hold a step.
	resent := map[int]bool{}
	for _, m := range r.owed.unsent {
		if p := m.Event.Parent; p != nil && m.Event.Kind == history.ExecutionStarted {
			resent[p.Step] = true
		} else if m.Event.Kind == history.TaskScheduled {
			resent[m.Event.Step] = true
		}
	}
	err = l.amend(ctx, r, func(c *checkpoint) {
		for _, f := range faults {
			switch {
			case f.remedy == sendWake:
				c.send = append(c.send, c.wake(c.inst.StartAt))
			case f.remedy == sendStep && !resent[f.step.Step]:
				c.dispatch(f.step)
			case f.remedy == sendRejoin:
				c.touch()
				c.rejoin(f.step)
			}
		}
		c.changed = len(c.send) > 0
	})
	if err == nil {
		l.retire(ctx, r)
	}
	return err
}

func (l *Ledger) reportAgain(ctx context.Context, child history.Address) error {
	r, err := l.head(ctx, child.InstanceID)
	if err != nil {
		return err
	} else if r.inst.Incarnation != child.Incarnation || !r.inst.Status.Finished() {
		return tracking.ErrConflict
	}
	return l.amend(ctx, r, func(c *checkpoint) {
		c.changed = true
		c.report(false)
	})
}

// clear removes what an ID without an instance has no more use for.
func (l *Ledger) clear(ctx context.Context, r *record) error {
	if err := l.protocol.purge(ctx, r); !errors.Is(err, outcome.ErrNotFound) && !errors.Is(err, outcome.ErrLive) {
		return err
	}
	return nil
}

// Sweep removes the tombstones that have served their time, and the reservations that
// were abandoned. It returns how many, also with an error.
func (c *Checkup) Sweep(ctx context.Context) (removed int, _ error) {
	l := c.ledger
	for token := ""; l.hub.Tracking != nil; {
		vacant, next, err := l.hub.Tracking.Vacant(ctx, token, limit.PageSize)
		if err != nil {
			return removed, fmt.Errorf("list tombstones: %w", err)
		}
		for _, id := range vacant {
			r, err := l.head(ctx, id)
			if err == nil && c.spent(r) {
				clean := l.checkpoint(r)
				clean.abandon()
				r.notes.Purging, r.notes.Garbage = true, append(r.notes.Garbage, clean.litter...)
				if err = l.clear(ctx, r); err == nil {
					removed++
				}
			}
			if err != nil && !errors.Is(err, tracking.ErrConflict) && !errors.Is(err, tracking.ErrCorrupt) {
				return removed, fmt.Errorf("remove the tombstone of %q: %w", id, err)
			}
		}
		if token = next; token == "" {
			break
		}
	}
	return removed, nil
}

// spent is false while a message to the ID may be waiting, as one may for days in a hub without workers.
func (c *Checkup) spent(r *record) bool {
	for range c.census.To(r.id) {
		return false
	}
	return r.version != "" && r.inst.Status == "" && !c.census.Crowded[controlqueue.For(c.ledger.hub, r.id)] &&
		c.census.Taken.Sub(ids.Later(r.notes.Unaddressed, r.notes.ReservedAt)) >= window
}
