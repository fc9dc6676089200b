package queue

import (
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// An activity that is called off is refused only if its code has never run. The counts in its envelope tell that across
// deliveries, since each way in which a delivery can end leaves its own trace:
//
//	The delivery ends             Deliveries  Returns  Tries  The code
//	by a release, before it ran   +1          +1       +1     has not run
//	by a release, after it began  +1          +1              may have run
//	by a crash                    +1                          may have run
//
// The queue counts Deliveries. Begun covers a delivery that the queue has not counted.

// MayHaveBegun reports whether users' code may have run for an activity's message.
func (d *Delivery) MayHaveBegun() bool {
	d.lock()
	defer d.unlock()
	return MayHaveBegun(d.counts, d.item.Deliveries-1)
}

// MayHaveBegun is [Delivery.MayHaveBegun] for a message with these counts, after so many deliveries.
func MayHaveBegun(counts storage.Counts, earlierDeliveries int) bool {
	crashed := earlierDeliveries > counts.Returns
	interrupted := counts.Returns > counts.Tries
	return counts.Begun || crashed || interrupted
}

// mustCountTry reports whether releasing d without counting a try would wrongly say that it was interrupted.
// It needs d to be locked.
func (d *Delivery) mustCountTry() bool {
	return !d.item.Queue.IsControl() && !d.counts.Begun
}

// Begin notes that users' code is about to run for an activity's message. The caller calls undo if the code turns out
// not to run.
func (d *Delivery) Begin(now time.Time) (undo func()) {
	d.lock()
	defer d.unlock()
	before := d.counts.Begun
	d.counts.Begun = true
	d.began = now
	return func() {
		d.lock()
		defer d.unlock()
		d.counts.Begun = before
	}
}

// Began returns the time that was given to [Delivery.Begin], or zero.
func (d *Delivery) Began() time.Time {
	d.lock()
	defer d.unlock()
	return d.began
}

// encodeAsBegun returns the body of an activity that this process is about to run without the queue counting a
// delivery. It reports false if that body would need a blob.
func (c *Client) encodeAsBegun(m Routed) (body []byte, fits bool) {
	body, blob, err := c.packer.Wrap(storage.Envelope{Message: m.Message, Counts: storage.Counts{Begun: true}})
	return body, err == nil && blob == nil
}
