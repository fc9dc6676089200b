package mail

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Reader receives the messages of one queue.
type Reader struct {
	holder *Holder
	queue  storage.Queue
	name   atomic.Int64 // in its locks
	budget *poll.Budget
	loop   *poll.Loop
	Receiver
	unwanted int // of the batch that is being opened

	mu     sync.RWMutex
	closed bool
}

// Receiver is what a reader passes its messages to.
type Receiver struct {
	// Deliver must not block.
	Deliver func(*Delivery)
	// Wants, unless nil, is false for the names of the messages that Deliver will
	// put back. The reader does not go out of its way for those.
	Wants func(name string) bool
}

func (r Receiver) wants(name string) bool { return r.Wants == nil || r.Wants(name) }

// Read passes the messages of a queue on, within the budget, until ctx ends. None
// is delivered after Read has returned: those that arrive too late are handed
// back under the cleanup context.
func (h *Holder) Read(ctx, cleanup context.Context, q storage.Queue, budget *poll.Budget, to Receiver) {
	o := h.Office
	r := &Reader{holder: h, queue: q, budget: budget, Receiver: to, loop: poll.NewLoop(h.longestPoll, h.created)}
	r.rename()
	o.addReader(r)
	// What an earlier reader put back for want of code, this one may be able to run.
	o.reveal(ctx, q)
	failing := false
	r.loop.Run(ctx, func() (bool, error) {
		found, err := r.receive(ctx, cleanup)
		if err != nil && !failing && ctx.Err() == nil {
			o.log.Warn("cannot read a queue; retrying", zap.Stringer("queue", q), zap.Error(err))
		}
		failing = err != nil
		return found, err
	})
	o.removeReader(r)
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
}

// Reveal brings forward the messages that were put back, in the queues that this process reads.
func (o *Office) Reveal(ctx context.Context) {
	for q := storage.WorkItems; int(q) < o.Hub.Partitions; q++ {
		if o.Reads(q) {
			o.reveal(ctx, q)
			o.wake(q, 0)
		}
	}
}

func (o *Office) reveal(ctx context.Context, q storage.Queue) {
	if err := o.Hub.Queues.Reveal(ctx, q); err != nil {
		o.warn(ctx, "cannot bring forward the messages that were put back", err)
	}
}

func (r *Reader) rename() { r.name.Store(rand.Int64() | 1) }

func (r *Reader) lock() storage.Lock {
	return storage.Lock{Reader: r.name.Load(), For: r.holder.lockFor}
}

func (r *Reader) receive(ctx, cleanup context.Context) (found bool, err error) {
	o := r.holder.Office
	room, err := r.budget.Take(ctx, o.Hub.Traits.ReceiveBatch)
	if err != nil {
		return false, err
	}
	asked := time.Now()
	items, err := o.Hub.Queues.Receive(ctx, r.queue, r.lock(), room)
	if r.budget.Free(room-len(items), 0); err != nil {
		r.rename() // it may have locked messages that it never got, and later ones must not pass them
	}

	var ds []*Delivery
	for _, item := range items {
		// Its bytes count once it is opened, or a batch could wait for room that it takes itself.
		if d := r.hold(item, asked, 0); d != nil {
			ds = append(ds, d)
		}
	}
	r.unwanted = 0
	for i, d := range ds {
		if err := r.openPatiently(ctx, d); err != nil {
			o.HandBack(cleanup, ds[i:]...)
			return false, err
		}
	}
	// Slowing down leaves what it does not want in the queue for those who do.
	return len(items) > r.unwanted || len(items) == room, err
}

// hold makes a delivery of an item for which a slot and size bytes have been
// taken. It returns nil if the item is in hand already.
func (r *Reader) hold(item storage.Item, locked time.Time, size int) *Delivery {
	d := r.delivery(item, locked, size)
	if !r.holder.adopt(d) {
		r.budget.Free(1, size)
		return nil
	}
	return d
}

func (r *Reader) delivery(item storage.Item, locked time.Time, size int) *Delivery {
	return &Delivery{
		holder: r.holder, key: heldKey{item.Queue, item.Key}, turn: make(chan struct{}, 1),
		item: item, renewed: locked, budget: r.budget, size: size,
	}
}

// openPatiently tries until ctx ends, so that no later message overtakes d.
func (r *Reader) openPatiently(ctx context.Context, d *Delivery) error {
	for retries, warned := poll.Retries(), false; ; warned = true {
		err := r.open(ctx, d)
		if err == nil {
			return nil
		}
		if !warned {
			r.holder.Office.warn(ctx, "cannot read a message; retrying", err)
		}
		if err := poll.Sleep(ctx, retries.NextBackOff()); err != nil {
			return err
		}
	}
}

// open decodes a delivery and passes it on, or disposes of it.
func (r *Reader) open(ctx context.Context, d *Delivery) error {
	o := r.holder.Office
	d.lock()
	size := len(d.item.Body)
	e, err := o.Hub.EnvelopeFormat.Decode(d.item.Body)
	d.unlock()
	if err != nil {
		return o.Bury(ctx, d, "the message cannot be decoded: "+err.Error())
	}
	d.setEnvelope(e)
	if e.Blob == "" {
		d.fill(e.Message, size)
	} else {
		switch err := r.unwrap(ctx, d, e); {
		case errors.Is(err, storage.ErrNoBlob):
			// Only a purge, or the deletion of another copy, removes the blob.
			o.Discarded(d.Message, "its payload was already deleted")
			return o.Delete(ctx, d)
		case errors.Is(err, tracking.ErrCorrupt):
			return o.Bury(ctx, d, err.Error())
		case err != nil:
			return err
		}
	}
	if !r.wants(d.Event.Name) {
		r.unwanted++
	}
	r.offer(d) // the reader closes only after this goroutine is done
	return nil
}

func (r *Reader) unwrap(ctx context.Context, d *Delivery, e storage.Envelope) error {
	if err := r.budget.AwaitBytes(ctx); err != nil {
		return err
	}
	m, err := r.holder.Office.packer.Unwrap(ctx, e)
	if err != nil {
		return err
	}
	size := len(m.Event.Payload.Text()) + limit.FailureSize(m.Event.Failure)
	for key, value := range m.Event.Tags {
		size += len(key) + len(value)
	}
	d.fill(m, size)
	return nil
}

// offer passes d to the receiver, unless the reader has closed.
func (r *Reader) offer(d *Delivery) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.closed {
		r.measure(d)
		r.Deliver(d)
	}
	return !r.closed
}

// measure records the wait of a message that has come for the first time.
func (r *Reader) measure(d *Delivery) {
	hub, kind := r.holder.Office.Hub, "control"
	if r.queue == storage.WorkItems {
		kind = "workitems"
	}
	if now := hub.Now(); d.Tries == 0 && !d.Due.After(now) {
		hub.Telemetry.Delivered(kind, now.Sub(ids.Later(d.Event.Time, d.Due)))
	}
}
