package queue

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Packer moves envelopes that are too large for a queue into blobs.
type Packer interface {
	// Wrap returns the body to enqueue, and the blob to store first, if any.
	Wrap(e storage.Envelope) ([]byte, *storage.Blob, error)
	// Unwrap returns the whole message of an envelope that names a blob.
	Unwrap(ctx context.Context, e storage.Envelope) (history.Message, error)
	// UnwrapAsStored is Unwrap without the codec.
	UnwrapAsStored(ctx context.Context, e storage.Envelope) (history.Message, error)
}

// Route says how a message travels.
type Route struct {
	Queue storage.Queue
	Delay time.Duration
	// Priority and Family decide the place of a message that has to wait. The work items of one family share their
	// turns. Without a Family, those of one instance do.
	Priority int
	Family   flow.Family
	// Overtakes lets the message pass those that are in the queue already, so that it can be handed over in memory.
	Overtakes bool
	// TracksBegun says that the receiver will ask [Delivery.MayHaveBegun].
	TracksBegun bool
	// Resent says that the message may have been sent or run before.
	Resent bool
	// Crashes is as in storage.Counts, for a message that comes from another hub.
	Crashes int
}

// Routed is a message with its route.
type Routed struct {
	history.Message
	Route Route
}

// Client sends the messages of one open hub, and finishes those that this process has received.
type Client struct {
	Hub         *storage.Hub
	DeadLetters *deadletter.Store
	// Log is the hub's logger.
	Log *zap.Logger

	packer  Packer
	readers localReaders
	// listening says that this process hears of the messages that others send.
	listening atomic.Bool
}

// NewClient returns the client of a hub.
func NewClient(hub *storage.Hub, packer Packer, log *zap.Logger) *Client {
	return &Client{Hub: hub, DeadLetters: deadletter.NewStore(hub), Log: log, packer: packer}
}

// Send enqueues messages. After an error any of them may have been sent.
func (c *Client) Send(ctx context.Context, messages ...Routed) error {
	handOver, err := c.Enqueue(ctx, messages...)
	if err != nil {
		return err
	}
	handOver()
	return nil
}

// Enqueue is like Send, but readers in this process hear of the messages only when the caller calls handOver.
// The caller must do so, unless there is an error.
func (c *Client) Enqueue(ctx context.Context, messages ...Routed) (handOver func(), _ error) {
	if err := c.Hub.AdmitWrite(ctx); err != nil {
		return nil, err
	}
	b, err := c.newBatch(messages)
	if err != nil {
		return nil, err
	}
	items, err := b.store(ctx)
	if err != nil {
		b.cancel()
		return nil, err
	}
	return func() { b.handOver(ctx, items) }, nil
}

// Apply runs a transaction that also sends messages and consumes deliveries. The hub must commit atomically.
//
// If some of the deliveries turn out to be gone, Apply finishes those, changes nothing else, and returns the
// *storage.GoneError. After a success the caller must call handOver, as after [Client.Enqueue].
func (c *Client) Apply(
	ctx context.Context, tx storage.Transaction, send []Routed, consume []*Delivery,
) (_ tracking.Revision, handOver func(), _ error) {
	if err := c.Hub.AdmitWrite(ctx); err != nil {
		return "", nil, err
	}
	b, err := c.newBatch(send)
	if err != nil {
		return "", nil, err
	}
	claimed := claim(consume...)
	tx.Send = b.outgoing
	tx.PutBlobs = append(tx.PutBlobs, b.blobs...)
	tx.Consume = claimed.items()
	tx.DeleteBlobs = append(tx.DeleteBlobs, claimed.blobs()...)

	var applied storage.Applied
	if len(claimed) < len(consume) {
		err = &storage.GoneError{} // A worker that is stopping has released some of them.
	} else {
		applied, err = c.Hub.Atomic.Apply(ctx, tx)
	}
	if err != nil {
		b.cancel()
		claimed.finishGone(err)
		return "", nil, err
	}
	claimed.finish()
	return applied.Revision, func() { b.handOver(ctx, applied.Sent) }, nil
}

// Delete removes messages for good. After an error they are still held.
func (c *Client) Delete(ctx context.Context, deliveries ...*Delivery) error {
	queued, unsent := claim(deliveries...).splitUnsent()
	for _, d := range unsent {
		d.unsent = false
	}
	unsent.finish()
	if len(queued) == 0 {
		return nil
	}
	if err := c.Hub.Queues.Delete(ctx, queued.items()); err != nil {
		queued.unlock()
		return fmt.Errorf("delete messages: %w", err)
	}
	for _, name := range queued.blobs() {
		_ = c.Hub.Blobs.Delete(ctx, name) // A blob that stays behind goes when its instance is purged.
	}
	c.deleteCopies(ctx, queued)
	queued.finish()
	return nil
}

// Discarded logs and counts a message that is dropped on purpose.
func (c *Client) Discarded(m history.Message, reason string) {
	c.Hub.Telemetry.Discarded(reason)
	level := zapcore.InfoLevel
	if kinds.Of(m.Event.Kind).OftenObsolete {
		level = zapcore.DebugLevel
	}
	c.Log.Log(level, "message discarded", zap.String("reason", reason), zap.String("instance", m.To.InstanceID),
		zap.String("kind", string(m.Event.Kind)), zap.String("name", m.Event.Name))
}

// warn logs an error, unless ctx has ended and so explains it.
func (c *Client) warn(ctx context.Context, what string, err error) {
	if ctx.Err() == nil {
		c.Log.Warn(what, zap.Error(err))
	}
}
