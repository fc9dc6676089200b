package commit

import (
	"context"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/series"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// atomic is the protocol of a back end with transactions. Each change is one transaction, so nothing is left to settle.
type atomic struct {
	*Store
}

func (p atomic) commit(ctx context.Context, _ *Loaded, c *instance.Checkpoint, consumed []*queue.Delivery) error {
	handOver, err := p.apply(ctx, c, consumed)
	if err != nil {
		return err
	}
	handOver()
	return nil
}

// apply runs the transaction of a checkpoint. After a success the caller must call handOver.
func (p atomic) apply(
	ctx context.Context, c *instance.Checkpoint, consumed []*queue.Delivery,
) (handOver func(), _ error) {
	// A message must not point at a blob of the record, since a later commit may delete that.
	if err := p.Resolve(ctx, c.Record, instance.MessagePayloads(c.Outgoing())...); err != nil {
		return nil, err
	}
	blobs := p.Large.Batch(c.BlobOwner())
	encoded, err := c.Encode(blobs, false)
	if err != nil {
		return nil, err
	}
	for _, document := range c.NewDocuments() {
		blobs.Blobs = append(blobs.Blobs, document.Blob())
	}
	tx := storage.Transaction{
		Instance:      c.ID(),
		Change:        &encoded.Change,
		PutBlobs:      blobs.Blobs,
		DeleteBlobs:   encoded.Garbage,
		ForgetResults: c.ForgetsSteps(),
	}
	revision, handOver, err := p.Queues.Apply(ctx, tx, p.routeAll(c.Record, c.Outgoing()), consumed)
	if err != nil {
		return nil, err
	}
	c.Committed(revision)
	return handOver, nil
}

func (atomic) settle(context.Context, *Loaded) error { return nil }

func (p atomic) create(ctx context.Context, start *history.Message, admit func(*Loaded) error) error {
	r := emptyRecord(start.To.InstanceID) // Most IDs are new, so the first try does not read.
	for {
		c := p.NewCheckpoint(r)
		beginAndWake(c, *start)
		handOver, err := p.apply(ctx, c, nil)
		if err == nil {
			p.leaveForWorker(r)
			handOver()
			return nil
		}
		if !isConflict(err) {
			return err
		}
		r, err = p.LoadHead(ctx, r.ID())
		if err != nil {
			return err
		}
		if err := admit(r); err != nil {
			return err
		}
	}
}

func beginAndWake(c *instance.Checkpoint, start history.Message) {
	isWokenByEvent := false
	if start.With != nil && c.Exists() {
		c.BeginBehindQueue(start)
		isWokenByEvent = start.Event.FireAt.IsZero()
	} else {
		c.Hold(c.Begin(start))
	}
	c.AskForPlaceIfDue()
	if !c.IsWaitingForPlace() && !isWokenByEvent {
		c.SendWake(start.Event.FireAt)
	}
}

func (p atomic) purge(ctx context.Context, r *Loaded) error {
	if !r.Exists() {
		return outcome.ErrNotFound
	}
	removed, err := p.Hub.Atomic.Purge(ctx, []storage.Removal{removalOf(r.Instance(), r.Revision())})
	if err != nil {
		return err
	}
	if !removed[0] {
		return tracking.ErrConflict
	}
	return nil
}

func removalOf(in tracking.Instance, revision tracking.Revision) storage.Removal {
	blobs := append(instance.BlobPrefixes(instance.AddressOf(in)), series.Prefix(in.ID))
	return storage.Removal{Instance: in.ID, Revision: revision, Blobs: blobs}
}
