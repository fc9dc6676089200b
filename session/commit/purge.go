package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Purge removes a finished instance, if it has the incarnation and the execution that target names. It fails with
// outcome.ErrNotFound or outcome.ErrLive.
func (s *Store) Purge(ctx context.Context, target history.Address, expected outcome.Expected) error {
	for {
		err := s.tryPurge(ctx, target, expected)
		if !isConflict(err) {
			return err
		}
	}
}

func (s *Store) tryPurge(ctx context.Context, target history.Address, expected outcome.Expected) error {
	r, err := s.LoadHead(ctx, target.InstanceID)
	if instance.IsUnreadable(err) {
		if err := s.makePurgeable(ctx, target, expected); err != nil {
			return err
		}
		r, err = s.LoadHead(ctx, target.InstanceID)
	}
	if err != nil {
		return err
	}
	if err := checkPurge(r.Instance(), target, expected); err != nil {
		return err
	}
	if r.IsNextRunDue() {
		return fmt.Errorf("%w: a next run is due, for events that this one has left", outcome.ErrLive)
	}
	return s.protocol.purge(ctx, r)
}

func checkPurge(in tracking.Instance, target history.Address, expected outcome.Expected) error {
	if err := expected.Check(in); err != nil {
		return err
	}
	if in.Status != "" && !ids.Selects(target, in) {
		return outcome.ErrNotFound
	}
	if in.Status.Live() {
		return outcome.ErrLive
	}
	return nil
}

// makePurgeable gives a finished instance whose head is unreadable a head that an ordinary purge can remove.
// It leaves the instance of a later release alone if target names an incarnation, as a purge of many does.
func (s *Store) makePurgeable(ctx context.Context, target history.Address, expected outcome.Expected) error {
	r, damage := s.Salvage(ctx, target.InstanceID)
	if r == nil || (errors.Is(damage, instance.ErrLaterRelease) && target.Incarnation != "") {
		return damage
	}
	err := checkPurge(r.Instance(), target, expected)
	if errors.Is(err, outcome.ErrLive) {
		return fmt.Errorf("%w, and cannot be read", err)
	}
	if err != nil {
		return err
	}
	return s.CommitAndSettle(ctx, r, s.NewCheckpoint(r))
}

// PurgeRows purges in one transaction the finished instances that are still as a query has listed them, if the store
// can do that. It calls purged for each, and returns the rows that are left for [Store.Purge].
func (s *Store) PurgeRows(
	ctx context.Context, rows []tracking.Row, purged func(id string),
) (left []tracking.Row, _ error) {
	// A stub stands for a head that cannot be read, and so does not tell which blobs are the instance's. Unread
	// events may be waiting for a next run.
	needsRead := func(row tracking.Row) bool {
		return row.Stub || !row.Instance.Status.Finished() || len(row.Instance.Unread) > 0
	}
	if s.Hub.HasStatusRows() {
		return rows, nil
	}
	left = slices.DeleteFunc(slices.Clone(rows), func(row tracking.Row) bool { return !needsRead(row) })
	rows = slices.DeleteFunc(slices.Clone(rows), needsRead)
	if len(rows) == 0 {
		return left, nil
	}
	removals := make([]storage.Removal, len(rows))
	for i, row := range rows {
		removals[i] = removalOf(row.Instance, row.Revision)
	}
	removed, err := s.Hub.Atomic.Purge(ctx, removals)
	for i, gone := range removed {
		if gone {
			purged(rows[i].Instance.ID)
		} else {
			left = append(left, rows[i])
		}
	}
	return left, err
}

// PurgeRemains removes what a start or a purge has left under an ID that has no instance.
func (s *Store) PurgeRemains(ctx context.Context, r *Loaded) error {
	err := s.protocol.purge(ctx, r)
	if errors.Is(err, outcome.ErrNotFound) || errors.Is(err, outcome.ErrLive) {
		return nil
	}
	return err
}
