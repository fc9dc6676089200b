package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// reservationWait is how long a client has to finish its start before another may take the ID.
const reservationWait = 3 * time.Second

var errTakenOver = errors.New("the outcome is unknown: another start or a purge of this ID came in between; check its status")

// create reserves the ID, enqueues the start, and confirms it. A client that dies
// on the way leaves a stub and a reservation, which nobody sees, or a start in the
// queue, which the worker confirms. So no instance is ever Pending with nothing to
// wake it. A start that is not reserved never runs, however late a copy of it comes.
func (p stepwise) create(ctx context.Context, start history.Message, admit func(*record) error) error {
	r, err := p.reserve(ctx, start, admit)
	if err != nil {
		return err
	}
	handOver, err := p.office.Post(ctx, p.letters([]history.Message{start})...)
	if err != nil {
		return err
	}
	defer handOver()
	for r.inst.Incarnation != start.To.Incarnation {
		if r.notes.Reserved != start.To.Incarnation {
			return errTakenOver
		}
		c := p.checkpoint(r)
		c.begin(start)
		err := p.commit(ctx, c, nil)
		if err == nil {
			// A stub can stand for the row until a worker that is at hand settles the record.
			if r.owed.putOff = r.owed.row != ""; p.handOn(r) {
				return nil
			}
			// The start stands, and its worker settles it too, unless that is foreign.
			if err := p.settle(ctx, r); err != nil && r.notes.Foreign {
				return err
			}
			break
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
		if r, err = p.vacancy(ctx, r.id); err != nil {
			return err
		}
	}
	return nil
}

func (p stepwise) reserve(ctx context.Context, start history.Message, admit func(*record) error) (*record, error) {
	r, err := p.claimRow(ctx, start)
	if err != nil {
		return nil, err
	}
	pauses, rival, since := poll.Backoff(5*time.Millisecond, 250*time.Millisecond), "", time.Time{}
	for r.notes.Reserved != start.To.Incarnation {
		if err := admit(r); err != nil {
			return nil, err
		}
		if r.notes.Reserved != rival {
			rival, since = r.notes.Reserved, time.Now()
		}
		var err error
		if c := p.checkpoint(r); r.reserved(c.now) && time.Since(since) < reservationWait {
			err = poll.Sleep(ctx, pauses.NextBackOff())
		} else {
			c.abandon()
			r.notes.Reserved, r.notes.ReservedAt = start.To.Incarnation, c.now
			if err = p.commit(ctx, c, nil); err == nil {
				_ = p.large.Remove(ctx, r.notes.Garbage) // no reason to fail a start
				break
			}
		}
		if err != nil && !errors.Is(err, tracking.ErrConflict) {
			return nil, err
		}
		if r, err = p.vacancy(ctx, r.id); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// claimRow returns the record that a start must replace. Most IDs are new, so it
// first inserts a stub: if that succeeds the record need not be read, no foreign
// client has announced the ID, and the row's version is in hand for the end.
func (p stepwise) claimRow(ctx context.Context, start history.Message) (*record, error) {
	inst := pending(start)
	inst.Input = history.Payload{} // it may be too large for a row
	version, err := p.stub(ctx, inst)
	switch {
	case err != nil:
		return nil, err
	case version == "":
		return p.vacancy(ctx, inst.ID)
	default:
		return &record{id: inst.ID, whole: true, owed: owed{row: version}}, nil
	}
}

// vacancy reads a head, and settles it unless it is live. A client is about to
// overwrite only one that is not, and must not send a running instance's work again.
func (p stepwise) vacancy(ctx context.Context, id string) (*record, error) {
	for {
		r, err := p.head(ctx, id)
		if err == nil && !r.inst.Status.Live() {
			err = p.settle(ctx, r)
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return r, err
		}
	}
}

// abandon drops a reservation, with the blobs that its client has stored.
func (c *checkpoint) abandon() {
	if c.notes.Reserved != "" {
		c.litter = append(c.litter, storage.BlobPrefix(history.Address{InstanceID: c.id, Incarnation: c.notes.Reserved}))
		c.notes.Reserved, c.notes.ReservedAt = "", time.Time{}
	}
}

func (r *record) reserved(now time.Time) bool {
	return r.notes.Reserved != "" && now.Sub(r.notes.ReservedAt) < reservationWait
}

// purge settles, so that a parent keeps its result, and then commits an empty
// record marked as purging. From there the instance is gone for every reader,
// and whoever next loads the ID finishes the job.
func (p stepwise) purge(ctx context.Context, r *record) error {
	if r.inst.Status == "" && !r.notes.Purging {
		return p.purgeRemains(ctx, r)
	}
	if !r.notes.Purging {
		// A foreign row would bring its instance back once the record is gone, so it is made ours first.
		if err := p.amend(ctx, r, func(c *checkpoint) { c.changed = r.foreign }); err != nil {
			return err
		}
		c, before := p.checkpoint(r), r.notes
		c.vacate()
		c.clearForeign()
		r.notes.Purging, r.notes.Reserved, r.notes.ReservedAt = true, before.Reserved, before.ReservedAt
		if err := p.commit(ctx, c, nil); err != nil {
			return err
		}
	}
	if err := p.finishPurge(ctx, r); !errors.Is(err, tracking.ErrConflict) {
		return err
	}
	// Somebody else has finished with the record.
	_, err := p.publish(ctx, r)
	return err
}

// purgeRemains clears an ID that has no instance. It reports success for a status row
// of one: that of a purge that was cut off, or of a foreign start that never came.
func (p stepwise) purgeRemains(ctx context.Context, r *record) error {
	deleted, err := p.publish(ctx, r)
	c := p.checkpoint(r)
	if err == nil && r.announced.Status != "" {
		if c.now.Sub(ids.Later(r.announced.CreatedAt, r.announced.StartAt)) < announcementGrace {
			return outcome.ErrLive
		}
		r.dismiss()
		deleted, err = p.publish(ctx, r)
	}
	if err == nil && r.notes.Reserved != "" && !r.reserved(c.now) {
		c.abandon()
		r.notes.Purging = true
		if err = p.commit(ctx, c, nil); err == nil {
			err = p.finishPurge(ctx, r)
		}
	}
	if deleted || err != nil {
		return err
	}
	return outcome.ErrNotFound
}

// finishPurge deletes the blobs, the record, and last the status row, by which
// a purge of many finds its work again. The record stays as a tombstone while a
// copy of a message in its seen set could still come and start something.
func (p stepwise) finishPurge(ctx context.Context, r *record) error {
	if err := p.large.Remove(ctx, r.notes.Garbage); err != nil {
		return err
	}
	c := p.checkpoint(r)
	var err error
	if r.notes.Purging = false; r.reserved(c.now) || c.now.Sub(r.notes.Unaddressed) < window {
		err = p.commit(ctx, c, nil)
	} else if err = p.hub.Tracking.Delete(ctx, r.id, r.version); err == nil {
		*r = record{id: r.id, whole: r.whole, owed: owed{row: r.owed.row}}
	}
	if err != nil {
		r.notes.Purging = true
		return fmt.Errorf("finish a purge: %w", err)
	}
	return p.settle(ctx, r)
}
