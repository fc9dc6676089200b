package controlqueue

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
)

// These bound the back-off of a message that cannot be handled yet.
const (
	firstDelay   = 500 * time.Millisecond
	longestDelay = limit.ShortHiding
)

// Disposal says what becomes of the messages of a batch that do not take effect.
type Disposal struct {
	// Release goes back to the queue as it came, for the partition's next owner.
	Release []*queue.Delivery
	// RetryLater goes back for a later try, and stays hidden for longer each time.
	RetryLater []*queue.Delivery
	// Hide has come up early. It goes back until it is due, or for as long as the store allows.
	Hide []*queue.Delivery
	// DeadLetter is set aside for an operator, and Discard is deleted.
	DeadLetter, Discard []Rejected
}

// Rejected is a message that will never take effect, with the reason.
type Rejected struct {
	*queue.Delivery
	Reason string
}

// Deletes reports whether the disposal removes any message from its queue.
func (d *Disposal) Deletes() bool { return len(d.DeadLetter)+len(d.Discard) > 0 }

// Dispose carries out a disposal. After an error, the messages that it has not finished are still held.
func Dispose(ctx context.Context, c *queue.Client, disposal *Disposal) error {
	c.Release(ctx, disposal.Release...)
	c.RetryLater(ctx, backOff, disposal.RetryLater...)
	untilDue := func(d *queue.Delivery) time.Duration { return c.Hub.Until(d.Due) }
	c.CopyDelayed(ctx, disposal.Hide...)
	c.ReleaseDelayed(ctx, untilDue, disposal.Hide...)
	for _, rejected := range disposal.DeadLetter {
		if err := c.DeadLetter(ctx, rejected.Delivery, rejected.Reason); err != nil {
			return err
		}
	}
	return discard(ctx, c, disposal.Discard)
}

func backOff(d *queue.Delivery) time.Duration { return poll.Doubled(firstDelay, d.Tries, longestDelay) }

func discard(ctx context.Context, c *queue.Client, all []Rejected) error {
	deliveries := make([]*queue.Delivery, len(all))
	for i, rejected := range all {
		deliveries[i] = rejected.Delivery
	}
	if err := c.Delete(ctx, deliveries...); err != nil {
		return err
	}
	for _, rejected := range all {
		c.Discarded(rejected.Message, rejected.Reason)
	}
	return nil
}
