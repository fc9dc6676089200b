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
// The blob is only a hint: a crash may lose it, and a reader checks it against the successor's status. IDs are never
// encrypted, so the blob is stored below the codec.

func successorPrefix(origin history.Origin) string {
	owner := history.Address{InstanceID: origin.InstanceID, Incarnation: origin.Incarnation}
	return storage.BlobPrefix(owner) + "successor-"
}

// NoteSuccessor lets [Successors] find an instance that has been started, or is about to be. It is safe to repeat.
func NoteSuccessor(ctx context.Context, s *commit.Store, origin history.Origin, id string) {
	blob := storage.Blob{Name: successorPrefix(origin) + ids.Derive(id), Data: []byte(id)}
	_ = s.Hub.AsStored().Blobs.Put(ctx, blob) // A start must not fail for want of a hint.
}

// Successors returns up to limit of an instance's successors that still exist, the oldest first. It reports whether
// there may be more.
func Successors(
	ctx context.Context, s *commit.Store, of tracking.Instance, limit int,
) (found []tracking.Instance, hasMore bool, _ error) {
	blobs := s.Hub.AsStored().Blobs
	origin := history.Origin{InstanceID: of.ID, Incarnation: of.Incarnation}
	read := 0
	for blob, err := range storage.ListBlobs(ctx, blobs, successorPrefix(origin)) {
		if err != nil {
			return nil, false, err
		}
		if read == limit {
			hasMore = true
			break
		}
		read++
		in, err := readSuccessor(ctx, s, blob.Name)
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

// readSuccessor returns the instance whose ID a blob holds. That is the zero Instance if either is gone or damaged.
func readSuccessor(ctx context.Context, s *commit.Store, blobName string) (tracking.Instance, error) {
	id, err := s.Hub.AsStored().Blobs.Get(ctx, blobName)
	if errors.Is(err, storage.ErrNoBlob) {
		return tracking.Instance{}, nil
	}
	if err != nil {
		return tracking.Instance{}, err
	}
	in, err := s.StoredStatus(ctx, string(id))
	if instance.IsUnreadable(err) {
		return tracking.Instance{}, nil
	}
	return in, err
}
