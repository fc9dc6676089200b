package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A head is unreadable if it is corrupt, or if a later release has stored what this one would mishandle.
// Nothing changes such a record, except an operator who terminates or purges it by its ID. Both first replace
// the head by a readable one, made of what is still known of the instance.

const (
	laterRemedy   = "upgrade taskhub, or terminate and purge the instance"
	corruptRemedy = "restore the store from a backup, or terminate and purge the instance"
)

// errLater matches tracking.ErrCorrupt, so that whatever passes over a damaged record passes over this one too.
// Only a worker treats it differently: it keeps the instance's messages for a later release.
var errLater error = laterError{}

type laterError struct{}

func (laterError) Error() string {
	return "a later release has stored the instance, and it was left as it is; " + laterRemedy
}

func (laterError) Is(target error) bool { return target == tracking.ErrCorrupt }

func isUnreadable(err error) bool { return errors.Is(err, tracking.ErrCorrupt) }

// withRemedy adds to the error of an unreadable record what an operator can do.
func withRemedy(err error) error {
	if isUnreadable(err) && !errors.Is(err, errLater) {
		return fmt.Errorf("%w; %s", err, corruptRemedy)
	}
	return err
}

// statusOf returns the status in a head. No worker can store why an instance with unreadable notes
// stands still, so the reason is added here. Notes that lie in a blob are left to [Ledger.Explain].
func statusOf(head tracking.Head) tracking.Instance {
	in := head.Instance
	if !in.Status.Live() || head.State.Blob() != "" {
		return in
	}
	if _, err := decodeNotes(head.State); err != nil {
		in.Stalled = withRemedy(err).Error()
	}
	return in
}

// salvage returns a record with what is still known of an instance whose head is unreadable, and the damage.
// The record has no notes. It is nil if the head can be read, and if the store does not give its revision.
func (l *Ledger) salvage(ctx context.Context, id string) (_ *record, damage error) {
	var head tracking.Head
	var headErr error
	_, damage = l.read(ctx, id, func() (tracking.Head, error) {
		head, headErr = l.hub.Instances().Head(ctx, id)
		return head, headErr
	})
	if !isUnreadable(damage) || head.Revision == "" {
		return nil, damage
	}
	r := &record{id: id, version: head.Revision}
	if headErr == nil {
		r.inst, r.length = head.Instance, head.Length
		r.pointAt(head.State)
	} else if err := l.fillFromListing(ctx, r); err != nil {
		return nil, err
	}
	if l.situation().copies {
		r.notes.Unaddressed = l.hub.Now() // so that a purge leaves a tombstone, as the lost notes may have asked
	}
	return r, damage
}

// fillFromListing takes an instance from its status row, or from the columns by which it is listed.
// The length of its history is not known, so the next commit drops that.
func (l *Ledger) fillFromListing(ctx context.Context, r *record) error {
	if l.hub.Tracking != nil {
		row, err := l.hub.Tracking.Row(ctx, r.id)
		if err != nil {
			return err
		}
		r.inst = row.Instance
	} else {
		page, err := l.hub.Atomic.Rows(ctx, tracking.Query{IDPrefix: r.id}, "", 1)
		if err != nil {
			return err
		}
		if len(page.Rows) == 0 || page.Rows[0].Instance.ID != r.id {
			return tracking.ErrConflict // it has just been purged
		}
		r.inst = page.Rows[0].Instance
	}
	if r.inst.Status == "" || r.inst.Incarnation != "" {
		return nil
	}
	found, err := l.findIncarnation(ctx, r.id)
	r.inst.Incarnation = cmp.Or(found, ids.New())
	r.inst.ExecutionID = cmp.Or(r.inst.ExecutionID, r.inst.Incarnation)
	return err
}

// findIncarnation reads an instance's incarnation off its blobs or dead letters, so that a purge removes those.
// It returns "" if there are none.
func (l *Ledger) findIncarnation(ctx context.Context, id string) (string, error) {
	folder, _, _ := strings.Cut(storage.BlobPrefix(history.Address{InstanceID: id}), "/")
	for b, err := range storage.ListBlobs(ctx, l.hub.Blobs, folder+"/") {
		owner, _, owned := storage.BlobOwner(b.Name)
		if err != nil || (owned && owner.Incarnation != "") {
			return owner.Incarnation, err
		}
	}
	for dead, err := range l.office.ListDead(ctx) {
		if err != nil {
			return "", err
		}
		e, undecodable := l.hub.EnvelopeFormat.Decode(dead.Body)
		if undecodable == nil && e.To.InstanceID == id && e.To.Incarnation != "" {
			return e.To.Incarnation, nil
		}
	}
	return "", nil
}

// commitSalvaged is [Ledger.amend] for a salvaged record, which has nothing to settle beforehand.
func (l *Ledger) commitSalvaged(ctx context.Context, c *checkpoint) error {
	if err := l.commit(ctx, c, nil); err != nil {
		return err
	}
	return l.protocol.settle(ctx, c.record)
}

// TerminateUnreadable terminates an instance whose head is unreadable, and returns what was known of it before.
// Its parent is told, if that is known. Its children are not, and its locks are left to the doctor.
// An entity keeps its state, if that is known, and loses its lock and the operations that were stored with it.
func (l *Ledger) TerminateUnreadable(ctx context.Context, id string, request history.Event) (tracking.Instance, error) {
	for {
		r, err := l.salvage(ctx, id)
		if r == nil {
			changed := errors.New("it has changed meanwhile, so nothing was done; try again")
			return tracking.Instance{}, cmp.Or(err, changed)
		}
		before := r.inst
		err = l.terminateSalvaged(ctx, r, request)
		if !errors.Is(err, tracking.ErrConflict) {
			return before, err
		}
	}
}

func (l *Ledger) terminateSalvaged(ctx context.Context, r *record, request history.Event) error {
	if !r.inst.Status.Live() {
		return fmt.Errorf("%w, and cannot be read; purge it", outcome.ErrFinished)
	}
	if err := limit.CheckPin(ctx, r.inst); err != nil {
		return err
	}
	c := l.checkpoint(r)
	request.Time = c.now
	if ids.IsEntity(r.id) {
		c.notes.Desk, c.inst.Stalled = new(desk), ""
		c.touch()
		c.rest()
	} else {
		c.withoutCode([]history.Event{request})
	}
	if err := l.commitSalvaged(ctx, c); err != nil {
		return err
	}
	l.observer(r.inst)
	return nil
}

// makePurgeable gives a finished instance whose head is unreadable a head that an ordinary purge can remove.
// It leaves the instance of a later release alone if target names an incarnation, as a purge of many does.
func (l *Ledger) makePurgeable(ctx context.Context, target history.Address) error {
	r, damage := l.salvage(ctx, target.InstanceID)
	switch {
	case r == nil, errors.Is(damage, errLater) && target.Incarnation != "":
		return damage
	case r.inst.Status != "" && !ids.Selects(target, r.inst):
		return outcome.ErrNotFound
	case r.inst.Status.Live():
		return fmt.Errorf("%w, and cannot be read", outcome.ErrLive)
	}
	if err := limit.CheckPin(ctx, r.inst); err != nil {
		return err
	}
	return l.commitSalvaged(ctx, l.checkpoint(r))
}
