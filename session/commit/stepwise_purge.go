package commit

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// purge first settles the record, so that a parent still gets its child's result. It then commits an empty record that
// is marked as purging. From there the instance is gone for every reader, and whoever next loads the ID finishes the
// job.
func (p stepwise) purge(ctx context.Context, r *Loaded) error {
	if !r.IsPurging() {
		if !r.Exists() {
			return p.purgeRemains(ctx, r)
		}
		if err := p.beginPurge(ctx, r); err != nil {
			return err
		}
	}
	err := p.finishPurge(ctx, r)
	if isConflict(err) {
		// Somebody else has finished with the record, but perhaps not yet with the row.
		_, err = p.writeRow(ctx, r)
	}
	return err
}

func (p stepwise) beginPurge(ctx context.Context, r *Loaded) error {
	// A row of the Durable Task Framework would bring its instance back once the record is gone, so it is made ours
	// first.
	if err := p.Amend(ctx, r, (*instance.Checkpoint).TakeOverFromDTFx); err != nil {
		return err
	}
	c := p.NewCheckpoint(r)
	c.BeginPurge()
	return p.commit(ctx, r, c, nil)
}

// finishPurge deletes the blobs, then the record, and last the status row, by which a purge of many finds its work
// again.
func (p stepwise) finishPurge(ctx context.Context, r *Loaded) error {
	if err := p.Large.Remove(ctx, r.Garbage()); err != nil {
		return err
	}
	if err := p.Large.RemoveFoldersOf(ctx, r.ID(), r.Garbage()); err != nil {
		return err
	}
	if err := p.removeRecord(ctx, r); err != nil {
		return fmt.Errorf("finish a purge: %w", err)
	}
	return p.settle(ctx, r)
}

// removeRecord deletes the record, or leaves a tombstone if that is needed.
func (p stepwise) removeRecord(ctx context.Context, r *Loaded) error {
	c := p.NewCheckpoint(r)
	if r.NeedsTombstone(c.Now) {
		c.LeaveTombstone()
		return p.commit(ctx, r, c, nil)
	}
	if err := p.Hub.Tracking.Delete(ctx, r.ID(), r.Revision()); err != nil {
		return err
	}
	r.NoteDeleted()
	r.unsettled = unsettled{}
	return nil
}

// purgeRemains clears an ID that has no instance. It fails with outcome.ErrNotFound unless the ID has had a status row:
// that of a purge that was cut off, or that of an announced start which never came.
func (p stepwise) purgeRemains(ctx context.Context, r *Loaded) error {
	deleted, err := p.writeRow(ctx, r)
	if err == nil && r.IsAnnounced() {
		if r.IsAnnouncementRecent(p.Hub.Now()) {
			return outcome.ErrLive
		}
		r.DismissAnnouncedStart()
		deleted, err = p.writeRow(ctx, r)
	}
	if err != nil {
		return err
	}
	if err := p.purgeAbandonedReservation(ctx, r); err != nil {
		return err
	}
	if !deleted {
		return outcome.ErrNotFound
	}
	return nil
}

func (p stepwise) purgeAbandonedReservation(ctx context.Context, r *Loaded) error {
	c := p.NewCheckpoint(r)
	if r.Reservation() == "" || r.IsReserved(c.Now) {
		return nil
	}
	c.BeginPurgeOfReservation()
	if err := p.commit(ctx, r, c, nil); err != nil {
		return err
	}
	return p.finishPurge(ctx, r)
}
