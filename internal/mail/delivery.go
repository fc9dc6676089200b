package mail

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Delivery is a message that this process has locked. It is held, and its lock
// renewed, until it is finished: deleted, handed back or buried.
type Delivery struct {
	history.Message
	// Tries counts the earlier deliveries that were put back.
	Tries int
	// JustSent says that the message was handed over in memory as it was sent, and so has not waited in a queue.
	JustSent bool

	holder *Holder
	key    heldKey
	done   atomic.Bool

	// turn guards the fields below. It is kept across storage calls, since each
	// may replace the receipt.
	turn    chan struct{}
	item    storage.Item
	counts  storage.Counts // these two are of the item's envelope
	blob    string
	renewed time.Time
	began   time.Time
	lost    bool
	onLost  func()
	struck  bool
	budget  *poll.Budget
	size    int
	// reply, if set, is the route of Message, which is then an answer that exists
	// only in memory. The locked item is the request, and stands in for it.
	reply *Route
	// lent says that the item is in no queue, and not among its holder's; see [Loan].
	lent bool
}

// Done reports whether the delivery is finished.
func (d *Delivery) Done() bool { return d.done.Load() }

// MayHaveBegun reports whether users' code may have run for an activity's message.
func (d *Delivery) MayHaveBegun() bool {
	d.lock()
	defer d.unlock()
	return mayHaveBegun(d.counts, d.item.Deliveries-1)
}

// mayHaveBegun judges a message that has had so many earlier deliveries. A delivery that
// was not handed back ended in a crash, and one that was handed back with no try was interrupted.
func mayHaveBegun(c storage.Counts, earlier int) bool {
	return c.Begun || earlier > c.Returns || c.Returns > c.Tries
}

// Begin notes that users' code is about to run for an activity's message.
// It returns a function that takes that back, for when the code turns out not to run.
func (d *Delivery) Begin(now time.Time) (undo func()) {
	d.lock()
	defer d.unlock()
	before := d.counts.Begun
	d.counts.Begun, d.began = true, now
	return func() {
		d.lock()
		defer d.unlock()
		d.counts.Begun = before
	}
}

// Began returns the time given to [Delivery.Begin], or zero.
func (d *Delivery) Began() time.Time {
	d.lock()
	defer d.unlock()
	return d.began
}

// WithLock returns a context that also ends if another worker takes the message.
func (d *Delivery) WithLock(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	d.lock()
	defer d.unlock()
	if d.onLost = cancel; d.lost {
		cancel()
	}
	return ctx, cancel
}

func (d *Delivery) lock()   { d.turn <- struct{}{} }
func (d *Delivery) unlock() { <-d.turn }

func (d *Delivery) tryLock() bool {
	select {
	case d.turn <- struct{}{}:
		return true
	default:
		return false
	}
}

func (d *Delivery) setEnvelope(e storage.Envelope) {
	d.lock()
	defer d.unlock()
	d.Message, d.Tries, d.counts, d.blob = e.Message, e.Tries, e.Counts, e.Blob
}

// fill gives d its whole message, and counts that against the budget.
func (d *Delivery) fill(m history.Message, size int) {
	if d.lock(); !d.Done() {
		d.Message, d.size = m, size
		d.budget.Charge(size)
	}
	d.unlock()
}

// finish is called with d locked.
func (d *Delivery) finish() {
	d.done.Store(true)
	d.holder.forget(d)
	d.budget.Free(1, d.size)
}

// claimed is a set of locked deliveries, none of them finished.
type claimed []*Delivery

// claim locks the deliveries that are not finished. Two claims never wait on
// each other, because a delivery has one receiver, and a holder only tries.
func claim(ds []*Delivery) claimed {
	c := make(claimed, 0, len(ds))
	for _, d := range ds {
		if d.lock(); d.Done() {
			d.unlock()
		} else {
			c = append(c, d)
		}
	}
	return c
}

func (c claimed) items() []storage.Item {
	items := make([]storage.Item, len(c))
	for i, d := range c {
		items[i] = d.item
	}
	return items
}

func (c claimed) blobs() []string {
	var names []string
	for _, d := range c {
		if d.blob != "" {
			names = append(names, d.blob)
		}
	}
	return names
}

func (c claimed) release() {
	for _, d := range c {
		d.unlock()
	}
}

func (c claimed) finish() {
	for _, d := range c {
		d.finish()
	}
	c.release()
}

// finishGone finishes the deliveries that err names as gone, and releases all.
func (c claimed) finishGone(err error) {
	if gone, ok := errors.AsType[*storage.GoneError](err); ok {
		for _, d := range c {
			if slices.Contains(gone.Keys, d.item.Key) {
				d.finish()
			}
		}
	}
	c.release()
}
