package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

// PurgeOptions configures [Hub.Purge].
type PurgeOptions struct {
	// Recursive also purges every finished descendant, also those of earlier executions and those under a
	// child that is gone. A live descendant stays, together with its own descendants.
	Recursive bool
	// EntityState also purges an entity that still has state, unless it is locked or has work waiting.
	EntityState bool
	// OnPurged is called for each instance that is purged, one call at a time.
	OnPurged func(id string)
	// Expect refuses the call if the instance is another run than this.
	Expect Expected

	_ growing
}

// Purge removes a finished instance with its history, payloads and dead letters,
// and frees its ID. It fails with [ErrNotFound] or [ErrLive]. It needs no key.
func (h *Hub) Purge(ctx context.Context, id string, options *PurgeOptions) error {
	o := orZero(options)
	err := cmp.Or(limit.CheckLookup(id), h.usable())
	if err == nil && o.EntityState && ids.IsEntity(id) {
		err = h.orWithoutKey(func(h *Hub) error {
			return control.EraseEntity(ctx, h.instances, id, o.Expect.forEngine())
		})
	}
	if err == nil {
		err = h.purge(ctx, history.Address{InstanceID: id}, o, newAncestorSearch(h))
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("purge %.60q: %w", id, outcome.ErrNoInstance)
	case errors.Is(err, ErrLive):
		return fmt.Errorf("purge %.60q: %w; wait for it, or terminate it first", id, err)
	case err != nil:
		return fmt.Errorf("purge %.60q: %w", id, err)
	}
	return nil
}

func (h *Hub) purge(ctx context.Context, target history.Address, o PurgeOptions, search *ancestorSearch) error {
	return h.orWithoutKey(func(h *Hub) error { return h.tryPurge(ctx, target, o, search) })
}

func (h *Hub) tryPurge(ctx context.Context, target history.Address, o PurgeOptions, search *ancestorSearch) error {
	var mu sync.Mutex
	purgeOne := func(ctx context.Context, target history.Address, expected Expected) error {
		err := h.instances.Purge(ctx, target, expected.forEngine())
		if err == nil && o.OnPurged != nil {
			mu.Lock()
			defer mu.Unlock()
			o.OnPurged(target.InstanceID)
		}
		return err
	}
	if !o.Recursive {
		return purgeOne(ctx, target, o.Expect)
	}

	root, err := h.readMember(ctx, link{address: target})
	if err != nil {
		return err
	}
	if err := o.Expect.forEngine().Check(root.Instance); err != nil {
		return err
	}
	if root.Status.Finished() {
		if err := h.purgeDescendants(ctx, root, search, purgeOne); err != nil {
			return err
		}
	}
	return purgeOne(ctx, root.address, o.Expect)
}

// purgeDescendants takes children before their parent, so that a purge that is cut off can find them again.
func (h *Hub) purgeDescendants(
	ctx context.Context, root member, search *ancestorSearch,
	purgeOne func(context.Context, history.Address, Expected) error,
) error {
	w := &walk{hub: h, search: search, thorough: true}
	w.before = func(_ context.Context, m member) (bool, error) { return !m.Status.Live(), nil }
	w.after = func(ctx context.Context, m member) error {
		if m.Status == "" && m.address.Incarnation == "" {
			return nil // Nothing would tell it from a later user of its ID.
		}
		// A child that seems gone may be the remains of a purge that was cut off.
		if err := purgeOne(ctx, m.address, Expected{}); !isNothingToPurge(err) {
			return err
		}
		return nil
	}
	return w.below(ctx, root)
}

// isNothingToPurge reports whether a purge had nothing that it may remove.
func isNothingToPurge(err error) bool { return errors.Is(err, ErrNotFound) || errors.Is(err, ErrLive) }

// PurgeAllOptions configures [Hub.PurgeAll].
type PurgeAllOptions struct {
	// DryRun only counts the instances that match.
	DryRun bool
	// Recursive also purges and counts their finished descendants, as in [PurgeOptions].
	Recursive bool
	// OnPurged is called for each instance that is counted, one call at a time.
	OnPurged func(id string)
	// Token goes on after an [Interrupted] purge of the same query.
	Token string

	confirmedIDs
	_ growing
}

// PurgeAll purges the finished instances that match q, and never a live one. It
// returns how many it purged, also with an error. To resume, call it again;
// the token of an [*Interrupted] spares it some reading.
func (h *Hub) PurgeAll(ctx context.Context, q tracking.Query, options *PurgeAllOptions) (int, error) {
	o := orZero(options)
	if i := slices.IndexFunc(q.Statuses, func(s history.Status) bool { return !s.Finished() }); i >= 0 {
		return 0, limit.Refuse(fmt.Sprintf(
			"purge: only finished instances can be purged, not %.40q ones; terminate live ones first", q.Statuses[i]))
	}
	if len(q.Statuses) == 0 {
		q.Statuses = limit.FinishedStatuses
	}
	if o.DryRun {
		return h.forEachPage(ctx, q, o.Token, o.OnPurged, h.countMatches(q.Matches))
	}
	purgePage := func(ctx context.Context, rows []tracking.Row, count func(string)) error {
		return h.purgePage(ctx, rows, count, o.Recursive)
	}
	return h.forEachPage(ctx, q, o.Token, o.OnPurged, pageAction(purgePage).onlyConfirmed(&o.confirmedIDs))
}

func (h *Hub) purgePage(ctx context.Context, rows []tracking.Row, count func(string), recursive bool) error {
	if !recursive {
		left, err := h.instances.PurgeRows(ctx, rows, count)
		if err != nil {
			return fmt.Errorf("purge: %w", err)
		}
		rows = left
	}
	// A match may be a descendant of another match. Without transactions, both purges of it can then succeed.
	var counted sync.Map
	countOnce := func(id string) {
		if _, repeated := counted.LoadOrStore(id, true); !repeated {
			count(id)
		}
	}
	search := newAncestorSearch(h)
	return h.forEachRow(ctx, rows, countOnce, func(ctx context.Context, row tracking.Row, count func(string)) error {
		// The target names the execution, since an instance that has been rewound meanwhile may not match any more.
		in := row.Instance
		target := history.Address{InstanceID: in.ID, Incarnation: in.Incarnation, ExecutionID: in.ExecutionID}
		err := h.purge(ctx, target, PurgeOptions{Recursive: recursive, OnPurged: count}, search)
		if err != nil && !isNothingToPurge(err) {
			return fmt.Errorf("purge %q: %w", in.ID, err)
		}
		return nil
	})
}
