package session

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/tracking"
)

// orphanAge is how long a blob is left alone, since each is written before what points at it.
const orphanAge = window

// maxDoubtful bounds the messages' blobs that one collection keeps for a second census.
const maxDoubtful = 100_000

// CollectBlobs deletes the blobs that a crash or a lost race has left with nothing
// pointing at them. It calls looked for every blob, and returns how many it deleted, also with an error.
func (l *Ledger) CollectBlobs(ctx context.Context, looked func()) (deleted int, err error) {
	census, err := l.office.Census(ctx)
	if err != nil {
		return 0, err
	}
	var doubtful []owned
	var r *record // names come in order, so those of an instance come together
	for b, err := range l.large.All(ctx) {
		if err != nil {
			return deleted, err
		}
		looked()
		if !b.Owned || census.Taken.Sub(b.Written) < orphanAge {
			continue
		}
		if r == nil || r.id != b.Owner.InstanceID {
			if r, err = l.blobOwner(ctx, b.Owner.InstanceID); err != nil {
				return deleted, err
			}
		}
		o := owned{b, controlqueue.For(l.hub, r.id), b.Owner.Incarnation == r.inst.Incarnation || b.Owner.Incarnation == r.notes.Reserved}
		switch {
		case r.notes.Foreign: // its rows may point anywhere
		case b.Message != "":
			if o.unsent(census) && len(doubtful) < maxDoubtful {
				doubtful = append(doubtful, o)
			}
		case o.unused(r):
			if err := l.hub.Blobs.Delete(ctx, b.Name); err != nil {
				return deleted, err
			}
			deleted++
		}
	}
	n, err := l.collectMessages(ctx, doubtful)
	return deleted + n, err
}

// blobOwner reads the history of a live instance, and otherwise the head. One that cannot be read counts as foreign.
func (l *Ledger) blobOwner(ctx context.Context, id string) (*record, error) {
	r, err := l.head(ctx, id)
	if err == nil && r.inst.Status.Live() {
		r, err = l.load(ctx, id)
	}
	if errors.Is(err, tracking.ErrCorrupt) {
		return &record{id: id, notes: notes{Foreign: true}}, nil
	}
	return r, err
}

func (l *Ledger) collectMessages(ctx context.Context, doubtful []owned) (deleted int, _ error) {
	if len(doubtful) == 0 {
		return 0, nil
	}
	census, err := l.office.Census(ctx)
	if err != nil {
		return 0, err
	}
	for _, o := range doubtful {
		if !o.unsent(census) {
			continue
		}
		// The framework's blobs lie under an ID as it is, and that may hold a slash.
		head, err := l.hub.Instances().Head(ctx, path.Dir(o.Name))
		if err == nil && head.Instance.Status == "" {
			if err = l.hub.Blobs.Delete(ctx, o.Name); err == nil {
				deleted++
			}
		}
		if err != nil && !isUnreadable(err) {
			return deleted, err
		}
	}
	return deleted, nil
}

// owned is a blob with what is known of its owner.
type owned struct {
	largemessage.Blob
	queue storage.Queue
	// current says that its incarnation, or one that is yet to come, may have a use for it.
	current bool
}

// unsent reports whether a message's blob is of no use: there is no such message, or it would be discarded.
func (o owned) unsent(c *mail.Census) bool {
	void := !o.current && o.Owner.Incarnation != "" && o.Message != history.ExecutionStarted
	return !c.Blobs[o.Name] && (void || (c.Whole[o.queue] && c.Whole[storage.WorkItems]))
}

// unused judges any other blob. Those of a finished instance are left to its purge.
func (o owned) unused(r *record) bool {
	redone := slices.ContainsFunc(r.notes.Redo, func(r redo) bool { return r.Step.Payload.Blob() == o.Name })
	if o.Owner.Incarnation == "" || o.Name == r.stateBlob || r.historyBlobs[o.Name] || slices.Contains(r.headBlobs, o.Name) || redone {
		return false
	}
	return !o.current || (o.Payload && r.whole && o.Owner.Incarnation == r.inst.Incarnation)
}
