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

// Repeated reports whether the message may have been delivered before.
func (d *Delivery) Repeated() bool {
	d.lock()
	defer d.unlock()
	return d.item.Deliveries > 1 || d.counts.Returns > 0 || d.counts.Begun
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
