package mail

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Reader receives the messages of one queue.
type Reader struct {
	holder  *Holder
	queue   storage.Queue
	lock    storage.Lock
	budget  *poll.Budget
	loop    *poll.Loop
	deliver func(*Delivery)

	mu     sync.RWMutex
	closed bool
}

// Read passes the messages of a queue to deliver, within the budget, until ctx
// ends. Deliver must not block, and is not called after Read has returned.
// Messages that arrive too late for it are handed back under the cleanup context.
func (h *Holder) Read(ctx, cleanup context.Context, q storage.Queue, budget *poll.Budget, deliver func(*Delivery)) {
	o := h.Office
	r := &Reader{
		holder: h, queue: q, budget: budget, deliver: deliver, loop: poll.NewLoop(h.longestPoll, h.created),
		lock: storage.Lock{Reader: rand.Int64() | 1, For: h.lockFor},
	}
	o.addReader(r)
	// What an earlier reader put back for want of code, this one may be able to run.
	if err := o.Hub.Queues.Reveal(ctx, q); err != nil {
		o.warn(ctx, "cannot bring forward the messages that were put back", err)
	}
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

func (r *Reader) receive(ctx, cleanup context.Context) (found bool, err error) {
	o := r.holder.Office
	room, err := r.budget.Take(ctx, o.Hub.Traits.ReceiveBatch)
	if err != nil {
		return false, err
	}
	asked := time.Now()
	items, err := o.Hub.Queues.Receive(ctx, r.queue, r.lock, room)
	r.budget.Free(room-len(items), 0)

	var ds []*Delivery
	for _, item := range items {
		r.budget.Charge(len(item.Body))
		if d := r.hold(item, asked); d != nil {
			ds = append(ds, d)
		}
	}
	for i, d := range ds {
		if err := r.open(ctx, d); err != nil {
			o.HandBack(cleanup, ds[i:]...) // all the rest, so that none overtakes
			return false, err
		}
	}
	return len(items) > 0, err
}

// hold makes a delivery of an item for which room has been taken. It returns nil
// if the item is in hand already.
func (r *Reader) hold(item storage.Item, locked time.Time) *Delivery {
	d := &Delivery{
		holder: r.holder, key: heldKey{item.Queue, item.Key}, turn: make(chan struct{}, 1),
		item: item, renewed: locked, budget: r.budget, size: len(item.Body),
	}
	if !r.holder.adopt(d) {
		r.budget.Free(1, len(item.Body))
		return nil
	}
	return d
}

// open decodes a delivery and passes it on, or disposes of it.
func (r *Reader) open(ctx context.Context, d *Delivery) error {
	o := r.holder.Office
	d.lock()
	e, err := o.Hub.Codec.Decode(d.item.Body)
	d.unlock()
	if err != nil {
		return o.Bury(ctx, d, "the message cannot be decoded: "+err.Error())
	}
	d.setEnvelope(e)
	if e.Blob != "" {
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
	c := claim([]*Delivery{d})
	defer c.release()
	if len(c) > 0 {
		d.Message = m
		d.size += len(m.Event.Payload.Text())
		r.budget.Charge(len(m.Event.Payload.Text()))
	}
	return nil
}

// offer passes d to the receiver, unless the reader has closed.
func (r *Reader) offer(d *Delivery) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.closed {
		r.deliver(d)
	}
	return !r.closed
}
