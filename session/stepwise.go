package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/tracking"
)

// stepwise is the protocol of stores that cannot change history and queues
// together. The process may die, or stall for any time, between any two steps:
//
//  1. Commit the record under its version, with the messages to send in its
//     head and the IDs of the consumed ones in its seen set. This is the commit point.
//  2. Send that outbox.
//  3. Bring the status row up to date, and delete the blobs that are now unused.
//  4. Delete the consumed messages.
//
// Steps 2 and 3 settle the record, and whoever loads it does them again. No
// message of the instance is deleted before that, not even a duplicate, since it
// may be the last thing that can wake the instance. Receivers drop what is sent twice.
//
// After a commit that fails in any way the record is dropped and loaded again,
// and nothing is sent from memory: the write may yet land, or another may have won.
type stepwise struct{ *Ledger }

const (
	// sendBatch bounds the messages that are sent again after a failed send.
	sendBatch = 256
	// resendDelay holds back the activities of a loaded outbox until step 4 is
	// done. One of them may be what killed the last worker, and if it did so again
	// before then, every restart would send another copy.
	resendDelay = time.Second
	// rowLag is how far a status row's UpdatedAt may fall behind, if nothing else has
	// changed. It spares a quick run of steps a write for each.
	rowLag = 5 * time.Second
)

// owed is what remains to be done to settle a record.
type owed struct {
	unsent    []history.Message
	inherited bool // unsent is from a load, and may have been sent before
	published bool
	swept     bool
	// putOff says that only loans and the status row are left, and may wait for a later commit.
	putOff bool
	// row is the status row's version as of a moment before the record's latest
	// commit or read, if that is known.
	row tracking.Revision
}

// listing is the part of a status that can change while its execution is live.
type listing struct {
	execution, stalled string
	status             history.Status
	canceling          bool
	custom, input      history.Payload
}

func listingOf(in tracking.Instance) listing {
	return listing{in.ExecutionID, in.Stalled, in.Status, in.CancelRequested, in.CustomStatus, in.Input}
}

// closeEnough reports whether the row, as last written or read, can stand for the status.
func (r *record) closeEnough() bool {
	return r.owed.row != "" && r.inst.Status.Live() && listingOf(r.listed) == listingOf(r.inst) &&
		r.inst.UpdatedAt.Sub(r.listed.UpdatedAt) < rowLag
}

func (p stepwise) commit(ctx context.Context, c *checkpoint, _ []*mail.Delivery) error {
	s, err := c.seal(p.large, true)
	if err != nil {
		return err
	}
	for _, blob := range s.blobs {
		if err := p.hub.Blobs.Put(ctx, blob); err != nil {
			return fmt.Errorf("store a large payload: %w", err)
		}
	}
	if c.version, err = p.hub.Tracking.Commit(ctx, c.id, s.change); err != nil {
		return err
	}
	c.owed, c.foreign = owed{unsent: c.send, row: c.owed.row}, false
	return nil
}

func (p stepwise) settle(ctx context.Context, r *record) error {
	if r.foreign {
		return nil // it owes us nothing, and its row may be all there is of it
	}
	if r.notes.Purging {
		return p.finishPurge(ctx, r)
	}
	if err := p.send(ctx, r); err != nil {
		return err
	}
	if !r.owed.published && !r.closeEnough() {
		if _, err := p.publish(ctx, r); err != nil {
			return fmt.Errorf("update the status row: %w", err)
		}
		r.owed.published = true
	}
	if !r.owed.swept {
		if err := p.large.Remove(ctx, r.notes.Garbage); err != nil {
			return err
		}
		r.owed.swept = true
	}
	return nil
}

func (p stepwise) send(ctx context.Context, r *record) error {
	for len(r.owed.unsent) > 0 {
		batch := slices.Clone(wave(r.owed.unsent))
		if err := p.resolve(ctx, r, payloadsOf(batch)...); err != nil {
			return err
		}
		letters := p.letters(batch)
		for i := range letters {
			if r.owed.inherited && letters[i].Event.Kind == history.TaskScheduled {
				letters[i].Route.Delay, letters[i].Route.Resent = resendDelay, true
			}
		}
		if err := p.office.Send(ctx, letters...); err != nil {
			return err
		}
		r.owed.unsent = r.owed.unsent[len(batch):]
	}
	r.owed.unsent = nil
	return nil
}

// wave returns the first messages that may be sent together. A back end need not
// keep their order, so no two are events for one instance.
func wave(unsent []history.Message) []history.Message {
	var raised map[string]bool
	for i, m := range unsent {
		isEvent := m.Event.Kind == history.EventRaised
		if i == sendBatch || (isEvent && raised[m.To.InstanceID]) {
			return unsent[:i]
		} else if isEvent {
			put(&raised, m.To.InstanceID, true)
		}
	}
	return unsent
}

// publish makes the status row agree with the record, and reports whether it
// deleted the row of an instance, as opposed to a stub.
//
// A row is written only under a version that was taken before the status was
// read or committed. So a writer that stalls, whatever it has read, cannot put an
// older status over a newer one. A missing row has no version to take, so it is
// first inserted as a stub, which readers check against the record.
func (p stepwise) publish(ctx context.Context, r *record) (deleted bool, err error) {
	store, inst, version := p.hub.Tracking, r.inst, r.owed.row
	r.owed.row, r.announced = "", tracking.Instance{}
	for {
		if version == "" {
			row, err := store.Row(ctx, r.id)
			if err != nil {
				return false, err
			}
			if r.announces(row.Instance, inst) {
				r.announced = row.Instance
				return false, nil
			}
			if agrees(row, inst) {
				r.owed.row, r.listed = row.Revision, row.Instance
				return false, nil
			}
			if version, deleted = row.Revision, row.Revision != "" && !row.Stub; version == "" {
				if version, err = p.stub(ctx, inst); err != nil {
					return false, err
				} else if version == "" {
					continue
				}
			}
			head, err := store.Head(ctx, r.id)
			if err != nil || isForeign(head.Instance) {
				return false, err
			}
			inst = head.Instance
		}
		if inst.Status == "" {
			err = store.DeleteRow(ctx, r.id, version)
		} else if version, err = store.PutRow(ctx, tracking.Row{Revision: version, Instance: inst}); err == nil {
			r.owed.row, r.listed = version, inst
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return deleted && inst.Status == "" && err == nil, err
		}
		version = ""
	}
}

// stub inserts a row that readers do not rely on, and returns its version, or none if there is a row already.
func (p stepwise) stub(ctx context.Context, inst tracking.Instance) (tracking.Revision, error) {
	version, err := p.hub.Tracking.PutRow(ctx, tracking.Row{Instance: inst, Stub: true})
	if errors.Is(err, tracking.ErrConflict) {
		return "", nil
	}
	return version, err
}

func agrees(row tracking.Row, in tracking.Instance) bool {
	return !row.Stub && row.Instance.Incarnation == in.Incarnation && row.Instance.UpdatedAt.Equal(in.UpdatedAt)
}

// dropAnswered spares a freshly loaded record the sending of steps whose replies are in hand, and would come again.
func (r *record) dropAnswered(batch []*mail.Delivery) {
	if len(r.owed.unsent) == 0 {
		return
	}
	type key struct {
		execution string
		step      int
	}
	answered := map[key]bool{}
	for _, a := range batch {
		if (a.Event.Kind.Answers() != "" || a.Event.Kind == history.TaskStalled) && !a.Lent() {
			answered[key{a.To.ExecutionID, a.Event.Step}] = true
		}
	}
	r.owed.unsent = slices.DeleteFunc(slices.Clone(r.owed.unsent), func(m history.Message) bool {
		switch e := m.Event; {
		case e.Kind == history.TaskScheduled || e.Kind == history.TimerFired:
			return answered[key{m.To.ExecutionID, e.Step}]
		case e.Kind == history.ExecutionStarted && e.Parent != nil:
			return answered[key{e.Parent.ExecutionID, e.Parent.Step}]
		default:
			return false
		}
	})
}

// retire is for a record that leaves the cache. Every load sends the outbox, and
// two instances could keep waking each other that way, so one more commit clears
// it. A child's last word to its parent is spared that: it only travels upwards.
// If the commit fails, the next load sends copies, which do no harm.
func (l *Ledger) retire(ctx context.Context, r *record) {
	repeatsWork := func(m history.Message) bool { return m.Event.Kind.Answers() != history.ChildCreated }
	if r.owed.swept && slices.ContainsFunc(r.notes.Outbox, repeatsWork) && l.protocol.commit(ctx, l.checkpoint(r), nil) == nil {
		r.owed.published = true // the status is as it was
		_ = l.protocol.settle(ctx, r)
	}
}
