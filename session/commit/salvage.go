package commit

import (
	"cmp"
	"context"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Salvage reads an instance whose head is unreadable. It returns a record of what is still known, and the damage.
// The record has nothing to settle, and a commit to it replaces the unreadable head.
//
// The record is nil if the head can be read after all, if the store does not give its revision, or after another error.
func (s *Store) Salvage(ctx context.Context, id string) (_ *Loaded, damage error) {
	var head tracking.Head
	var headErr error
	_, damage = s.read(ctx, id, func() (tracking.Head, error) {
		head, headErr = s.Hub.Instances().Head(ctx, id)
		return head, headErr
	})
	if !instance.IsUnreadable(damage) || head.Revision == "" {
		return nil, damage
	}
	if headErr != nil {
		listed, err := s.statusFromListing(ctx, id)
		if err != nil {
			return nil, err
		}
		// The length of the history is not known, so the next commit drops the history.
		head = tracking.Head{Revision: head.Revision, Instance: listed}
	}
	return &Loaded{Record: instance.Salvaged(id, head, s.Conditions())}, damage
}

// statusFromListing takes an instance from its status row, or from the columns by which queries find it.
func (s *Store) statusFromListing(ctx context.Context, id string) (tracking.Instance, error) {
	row, err := s.readRow(ctx, id)
	in := row.Instance
	if err != nil || in.Status == "" || in.Incarnation != "" {
		return in, err
	}
	found, err := s.findIncarnation(ctx, id)
	in.Incarnation = cmp.Or(found, ids.New())
	in.ExecutionID = cmp.Or(in.ExecutionID, in.Incarnation)
	return in, err
}

func (s *Store) readRow(ctx context.Context, id string) (tracking.Row, error) {
	if s.Hub.HasStatusRows() {
		return s.Hub.Tracking.Row(ctx, id)
	}
	page, err := s.Hub.Atomic.Rows(ctx, tracking.Query{IDPrefix: id}, "", 1)
	if err != nil {
		return tracking.Row{}, err
	}
	if len(page.Rows) == 0 || page.Rows[0].Instance.ID != id {
		return tracking.Row{}, tracking.ErrConflict // The instance has just been purged.
	}
	return page.Rows[0], nil
}

// findIncarnation reads an instance's incarnation off its blobs or its dead letters, so that a purge removes those.
// It returns "" if there are none.
func (s *Store) findIncarnation(ctx context.Context, id string) (string, error) {
	for blob, err := range storage.ListBlobs(ctx, s.Hub.Blobs, storage.InstanceBlobPrefix(id)) {
		if err != nil {
			return "", err
		}
		if owner, _, owned := storage.BlobOwner(blob.Name); owned && owner.Incarnation != "" {
			return owner.Incarnation, nil
		}
	}
	for letter, err := range s.AsStored().Queues.DeadLetters.All(ctx) {
		if err != nil {
			return "", err
		}
		e, undecodable := s.Hub.AsStored().EnvelopeFormat.Decode(letter.Body)
		if undecodable == nil && e.To.InstanceID == id && e.To.Incarnation != "" {
			return e.To.Incarnation, nil
		}
	}
	return "", nil
}
