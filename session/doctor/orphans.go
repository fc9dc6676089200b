package doctor

import (
	"context"
	"path"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/progress"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/series"
	"github.com/taskhub-go/durable/internal/signout"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
)

const (
	// orphanAge is how long a blob is left alone, since each blob is written before what points at it.
	orphanAge = limit.DuplicateWindow
	// maxMessageBlobs bounds the blobs of messages that one collection keeps for a second scan.
	maxMessageBlobs = 100_000
)

// CollectBlobs deletes the blobs that a crash or a lost race has left with nothing pointing at them, and the replies,
// streams, progress and sign-outs that nobody needs any more. It calls looked for every blob. It returns how many it
// has deleted, also with an error. It works below the codec, where all references are in clear. It also removes the
// blobs of dead workers and empty folders, which it does not count.
func CollectBlobs(ctx context.Context, s *commit.Store, looked func()) (deleted int, _ error) {
	s = s.AsStored()
	if err := presence.Sweep(ctx, s.Hub); err != nil {
		return 0, err
	}
	scan, err := s.Queues.Scan(ctx)
	if err != nil {
		return 0, err
	}
	c := &blobCollector{store: s, scan: scan}
	for blob, err := range s.Large.All(ctx) {
		if err != nil {
			return c.deleted, err
		}
		if presence.IsBlobName(blob.Name) {
			continue
		}
		looked()
		if err := c.consider(ctx, blob); err != nil {
			return c.deleted, err
		}
	}
	if err := c.deleteMessageBlobs(ctx); err != nil {
		return c.deleted, err
	}
	return c.deleted, s.Large.RemoveEmptyFolders(ctx, "")
}

type blobCollector struct {
	store *commit.Store
	scan  *queue.Scan
	// ownerID is the instance of the last blob, and owner its record. The blobs of an instance come together, since
	// they are listed by name. Owner is nil if all of the instance's blobs must stay.
	ownerID string
	owner   *instance.Record
	// progressNames is nil until the owner has had a blob with progress.
	progressNames map[string]bool
	// messageBlobs holds the blobs whose messages the first scan has not seen.
	messageBlobs []ownedBlob
	deleted      int
}

// ownedBlob is a blob with what is known of its instance.
type ownedBlob struct {
	largemessage.Blob
	queue storage.Queue
	// isCurrent says that the blob is of the instance's incarnation, or of one that a client is about to start.
	isCurrent bool
}

func (c *blobCollector) consider(ctx context.Context, blob largemessage.Blob) error {
	if c.scan.Began.Sub(blob.Written) < orphanAge {
		return nil
	}
	if document, isDocument := series.Parse(blob.Name); isDocument {
		return c.considerDocument(ctx, document)
	}
	if due, isCopy := queue.DueTimeOfCopy(blob.Name); isCopy && c.scan.Began.Sub(due) >= orphanAge {
		return c.delete(ctx, blob.Name)
	}
	if signout.IsBlobName(blob.Name) {
		return c.delete(ctx, blob.Name) // Its pass has expired by now.
	}
	if !blob.Owned {
		return nil
	}
	if err := c.readOwner(ctx, blob.Owner.InstanceID); err != nil || c.owner == nil {
		return err
	}
	incarnation := blob.Owner.Incarnation
	owned := ownedBlob{
		Blob:      blob,
		queue:     controlqueue.For(c.store.Hub, c.ownerID),
		isCurrent: incarnation == c.owner.Address().Incarnation || incarnation == c.owner.Reservation(),
	}
	if blob.Message == "" {
		if owned.isUnusedBy(c.owner) || c.isOldProgress(blob.Name) {
			return c.delete(ctx, blob.Name)
		}
		return nil
	}
	if owned.hasNoMessage(c.scan) && len(c.messageBlobs) < maxMessageBlobs {
		c.messageBlobs = append(c.messageBlobs, owned)
	}
	return nil
}

// considerDocument deletes a reply whose request is forgotten, and the streams of a run that has been replaced.
func (c *blobCollector) considerDocument(ctx context.Context, document series.Blob) error {
	if err := c.readOwner(ctx, document.InstanceID); err != nil || c.owner == nil {
		return err
	}
	if c.owner.MayNeedDocument(document) {
		return nil
	}
	return c.delete(ctx, document.Name())
}

// isOldProgress reports whether a blob holds the progress of a call of an earlier execution.
func (c *blobCollector) isOldProgress(name string) bool {
	if !progress.IsBlobName(name) || !c.owner.IsWhole() {
		return false
	}
	if c.progressNames == nil {
		c.progressNames = c.owner.ProgressNames()
	}
	return !c.progressNames[name]
}

// readOwner reads the history of a live instance, and otherwise its head.
func (c *blobCollector) readOwner(ctx context.Context, id string) error {
	if id == c.ownerID {
		return nil
	}
	c.ownerID = id
	c.owner = nil
	c.progressNames = nil
	r, err := c.store.LoadHead(ctx, id)
	if err == nil && r.IsLive() {
		r, err = c.store.Load(ctx, id)
	}
	// A record that cannot be read may point at any blob. So may the rows of the Durable Task Framework.
	if instance.IsUnreadable(err) {
		return nil
	}
	if err == nil && !r.MayHaveDTFxBlobs() {
		c.owner = r.Record
	}
	return err
}

// deleteMessageBlobs deletes the blobs whose messages a second scan does not see either.
func (c *blobCollector) deleteMessageBlobs(ctx context.Context) error {
	if len(c.messageBlobs) == 0 {
		return nil
	}
	scan, err := c.store.Queues.Scan(ctx)
	if err != nil {
		return err
	}
	for _, blob := range c.messageBlobs {
		if !blob.hasNoMessage(scan) {
			continue
		}
		// The Durable Task Framework keeps its blobs under the plain ID, which may hold a slash. So this blob's folder
		// may be the ID of one of its instances.
		head, err := c.store.Hub.Instances().Head(ctx, path.Dir(blob.Name))
		if err == nil && head.Instance.Status == "" {
			err = c.delete(ctx, blob.Name)
		}
		if err != nil && !instance.IsUnreadable(err) {
			return err
		}
	}
	return nil
}

func (c *blobCollector) delete(ctx context.Context, name string) error {
	if err := c.store.Hub.Blobs.Delete(ctx, name); err != nil {
		return err
	}
	c.deleted++
	return nil
}

// hasNoMessage reports whether a message's blob is of no use: there is no such message, or it would be discarded.
func (b ownedBlob) hasNoMessage(scan *queue.Scan) bool {
	wouldBeDiscarded := !b.isCurrent && b.Owner.Incarnation != "" && b.Message != history.ExecutionStarted
	sawAll := scan.SawAll[b.queue] && scan.SawAllWorkItems()
	return !scan.Blobs[b.Name] && (wouldBeDiscarded || sawAll)
}

// isUnusedBy judges a blob that is no message's. The blobs of a finished instance are left to its purge.
func (b ownedBlob) isUnusedBy(r *instance.Record) bool {
	if b.Owner.Incarnation == "" || r.PointsAt(b.Name) {
		return false
	}
	knowsAllReferences := r.IsWhole() && b.Owner.Incarnation == r.Address().Incarnation
	return !b.isCurrent || (b.Payload && knowsAllReferences)
}
