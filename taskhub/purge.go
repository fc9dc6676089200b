package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// PurgeOptions configures [Hub.Purge].
type PurgeOptions struct {
	// Recursive also purges the finished children in the instance's history, and theirs.
	Recursive bool
	// EntityState also purges an entity that still has state, unless it is locked or has work waiting.
	EntityState bool
	// OnPurged is called for each instance that is purged.
	OnPurged func(id string)

	_ growing
}

// Purge removes a finished instance with its history, payloads and dead letters,
// and frees its ID. It fails with [ErrNotFound] or [ErrLive].
func (h *Hub) Purge(ctx context.Context, id string, options *PurgeOptions) error {
	o, err := orZero(options), cmp.Or(limit.CheckLookup(id), h.usable())
	if err == nil && o.EntityState && ids.IsEntity(id) {
		err = h.ledger.Erase(ctx, id)
	}
	if err == nil {
		err = h.purge(ctx, history.Address{InstanceID: id}, o)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("purge %.60q: %w", id, errNoInstance)
	case errors.Is(err, ErrLive):
		return fmt.Errorf("purge %.60q: %w; wait for it, or terminate it first", id, err)
	case err != nil:
		return fmt.Errorf("purge %.60q: %w", id, err)
	}
	return nil
}

func (h *Hub) purge(ctx context.Context, target history.Address, o PurgeOptions) error {
	if o.Recursive {
		return h.purgeFamily(ctx, target, "", o.OnPurged)
	}
	err := h.ledger.Purge(ctx, target)
	if err == nil && o.OnPurged != nil {
		o.OnPurged(target.InstanceID)
	}
	return err
}

// purgeFamily takes the children first, so that a purge that is cut off can find them
// again. The Durable Task Framework's histories name no incarnation of a child, so
// the execution of its parent, if given, must tell it from a later user of its ID.
func (h *Hub) purgeFamily(ctx context.Context, target history.Address, parent string, purged func(string)) error {
	record, err := h.store.Instances().Load(ctx, target.InstanceID)
	if err != nil {
		return err
	}
	in := record.Head.Instance
	if err := limit.CheckPin(ctx, in); err != nil {
		return err
	}
	if parent != "" && target.Incarnation == "" && orZero(in.Parent).ExecutionID != parent {
		return ErrNotFound
	}
	if in.Status.Finished() && ids.Selects(target, in) {
		target.Incarnation = in.Incarnation
		for _, e := range record.History {
			if isChild := e.Kind == history.ChildCreated || (e.Kind == history.StepKept && e.Target.InstanceID != ""); !isChild || e.Detached {
				continue
			}
			child := history.Address{InstanceID: e.Target.InstanceID, Incarnation: e.Target.Incarnation} // it may have continued as new
			if err := h.purgeFamily(ctx, child, in.ExecutionID, purged); err != nil && !spared(err) {
				return err
			}
		}
	}
	return h.purge(ctx, target, PurgeOptions{OnPurged: purged})
}

// spared reports whether a purge had nothing that it may remove.
func spared(err error) bool { return errors.Is(err, ErrNotFound) || errors.Is(err, ErrLive) }

// PurgeAllOptions configures [Hub.PurgeAll].
type PurgeAllOptions struct {
	// DryRun only counts the instances that match.
	DryRun bool
	// Recursive also purges and counts their finished children, and theirs.
	Recursive bool
	// OnPurged is called for each instance that is counted, one call at a time.
	OnPurged func(id string)
	// Token goes on after an [Interrupted] purge of the same query.
	Token string

	_ growing
}

// PurgeAll purges the finished instances that match q, and never a live one. It
// returns how many it purged, also with an error. To resume, call it again;
// the token of an [*Interrupted] spares it some reading.
func (h *Hub) PurgeAll(ctx context.Context, q tracking.Query, options *PurgeAllOptions) (int, error) {
	o := orZero(options)
	if i := slices.IndexFunc(q.Statuses, func(s history.Status) bool { return !s.Finished() }); i >= 0 {
		return 0, limit.Refuse(fmt.Sprintf("purge: only finished instances can be purged, not %.40q ones; terminate live ones first", q.Statuses[i]))
	}
	if len(q.Statuses) == 0 {
		q.Statuses = finished
	}
	do := h.purgeRows(o.Recursive)
	if o.DryRun {
		do = h.dryRun(q, nil)
	}
	return h.sweep(ctx, q, o.Token, o.OnPurged, do)
}

func (h *Hub) purgeRows(recursive bool) action[[]tracking.Row] {
	oneByOne := h.pooled(func(ctx context.Context, row tracking.Row, done func(string)) error {
		in := row.Instance // one that has been rewound since may not match any more
		err := h.purge(ctx, history.Address{InstanceID: in.ID, Incarnation: in.Incarnation, ExecutionID: in.ExecutionID}, PurgeOptions{Recursive: recursive, OnPurged: done})
		if err != nil && !spared(err) {
			return fmt.Errorf("purge %q: %w", in.ID, err)
		}
		return nil
	})
	return func(ctx context.Context, rows []tracking.Row, done func(string)) (err error) {
		if !recursive {
			if rows, err = h.ledger.PurgeRows(ctx, rows, done); err != nil {
				return fmt.Errorf("purge: %w", err)
			}
		}
		return oneByOne(ctx, rows, done)
	}
}
