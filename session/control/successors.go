package control

import (
	"context"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// A successor is a restart of an instance under another ID, or a copy that a reset has made. Its status names its
// origin. For the way back, the origin gets a blob with the successor's ID. So the origin's record stays as it is, and
// no store needs an index. The purge of the origin deletes the blob.
//
// The blob is no part of the successor's first commit. So a crash may lose it, or leave it for a copy that was never
// made. It outlasts the successor, whose ID another instance may then take. IDs are never encrypted, so the blob is
// stored below the codec.

func successorPrefix(origin history.Origin) string {
	owner := history.Address{InstanceID: origin.InstanceID, Incarnation: origin.Incarnation}
	return storage.BlobPrefix(owner) + "successor-"
}

// NoteSuccessor lets [Successors] find an instance that has been started, or is about to be. It is safe to repeat.
func NoteSuccessor(ctx context.Context, s *commit.Store, origin history.Origin, id string) {
	blob := storage.Blob{Name: successorPrefix(origin) + ids.Derive(id), Data: []byte(id)}
	_ = s.Hub.AsStored().Blobs.Put(ctx, blob) // A start must not fail for want of a hint.
}

// SuccessorIDs returns the IDs of up to limit of an instance's successors, even of those that have been purged. It
// reports whether there are more.
func SuccessorIDs(
	ctx context.Context, s *commit.Store, origin history.Origin, limit int,
) (found []string, hasMore bool, _ error) {
	blobs := s.Hub.AsStored().Blobs
	for blob, err := range storage.ListBlobs(ctx, blobs, successorPrefix(origin)) {
		if err != nil {
			return nil, false, err
		}
		if len(found) == limit {
			return found, true, nil
		}
		id, err := blobs.Get(ctx, blob.Name)
		if errors.Is(err, storage.ErrNoBlob) {
			continue
		}
		if err != nil {
			return nil, false, err
		}
		found = append(found, string(id))
	}
	return found, false, nil
}

// Successors returns up to limit of an instance's successors that still exist, the oldest first. It reports whether
// there may be more.
func Successors(
	ctx context.Context, s *commit.Store, of tracking.Instance, limit int,
) (found []tracking.Instance, hasMore bool, _ error) {
	origin := history.Origin{InstanceID: of.ID, Incarnation: of.Incarnation}
	successorIDs, hasMore, err := SuccessorIDs(ctx, s, origin, limit)
	if err != nil {
		return nil, false, err
	}
	for _, id := range successorIDs {
		in, err := s.StoredStatus(ctx, id)
		if instance.IsUnreadable(err) {
			continue
		}
		if err != nil {
			return nil, false, err
		}
		if in.Origin != nil && in.Origin.InstanceID == of.ID && in.Origin.Incarnation == of.Incarnation {
			found = append(found, in)
		}
	}
	slices.SortFunc(found, func(a, b tracking.Instance) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return found, hasMore, nil
}
