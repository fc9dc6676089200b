package queue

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

// Receiver is what the messages of a queue are passed to.
type Receiver struct {
	// Label names the kind of queue in metrics.
	Label string
	// Budget bounds the messages that the receiver holds at a time.
	Budget *poll.Budget
	// Shared says that other workers read the same queue. A message that is released for later is left for them to
	// find.
	Shared bool
	// Deliver must not block.
	Deliver func(*Delivery)
	// Wants, unless nil, is false for the names of the messages that Deliver would only release again. The reader does
	// not hurry to fetch those.
	Wants func(name string) bool
}

// reader receives the messages of one queue.
type reader struct {
	keeper   *LockKeeper
	queue    storage.Queue
	receiver Receiver
	budget   *poll.Budget
	loop     *poll.Loop
	// id names the reader in its locks.
	id atomic.Int64

	// mu is held for reading during each call of Deliver.
	mu     sync.RWMutex
	closed bool
}

// Read passes the messages of a queue to a receiver until ctx ends. No message is delivered after Read has returned.
// Those that arrive too late are released under the cleanup context.
func (k *LockKeeper) Read(ctx, cleanup context.Context, q storage.Queue, to Receiver) {
	c := k.Client
	r := &reader{keeper: k, queue: q, receiver: to, budget: to.Budget, loop: poll.NewLoop(k.longestPoll, k.created)}
	r.id.Store(newReaderID())
	c.readers.add(r)
	defer r.close()
	defer c.readers.remove(r)

	// This reader may have the code for messages that an earlier one could not run.
	c.reveal(ctx, q)
	failing := false
	r.loop.Run(ctx, func() (bool, error) {
		found, err := r.receive(ctx, cleanup)
		if err != nil && !failing && ctx.Err() == nil {
			c.Log.Warn("cannot read a queue; retrying", zap.Stringer("queue", q), zap.Error(err))
		}
		failing = err != nil
		return found, err
	})
}

// newReaderID never returns zero, which stands for no lock.
func newReaderID() int64 { return rand.Int64() | 1 }

func (r *reader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

func (r *reader) lock() storage.Lock { return storage.Lock{Reader: r.id.Load(), For: r.keeper.lockFor} }

func (r *reader) wants(name string) bool { return r.receiver.Wants == nil || r.receiver.Wants(name) }

// receive polls the queue once, and reports whether it is worth polling again at once.
func (r *reader) receive(ctx, cleanup context.Context) (found bool, _ error) {
	c := r.keeper.Client
	slots, err := r.budget.Take(ctx, c.Hub.Traits.ReceiveBatch)
	if err != nil {
		return false, err
	}
	asked := time.Now()
	items, receiveErr := c.Hub.Queues.Receive(ctx, r.queue, r.lock(), slots)
	r.budget.Free(slots-len(items), 0)
	if receiveErr != nil {
		// The call may have locked messages that it never returned. Under a new ID the reader gets those first.
		r.id.Store(newReaderID())
	}

	var deliveries []*Delivery
	for _, item := range items {
		// An item's bytes count only once it is opened, or a batch could wait for room that it takes itself.
		if d := r.hold(item, asked, 0); d != nil {
			deliveries = append(deliveries, d)
		}
	}
	unwanted := 0
	for i, d := range deliveries {
		isUnwanted, err := r.openAndOffer(ctx, d)
		if err != nil {
			c.Release(cleanup, deliveries[i:]...)
			return false, err
		}
		if isUnwanted {
			unwanted++
		}
	}
	// A reader that finds only what it does not want slows down, and so leaves that to others. One that will be told of
	// the next message need not look for it.
	expectsMore := len(items) > unwanted && !c.listening.Load()
	return expectsMore || len(items) == slots, receiveErr
}

// hold makes a delivery of an item for which a slot and size bytes have been taken. It returns nil if the item is in
// hand already.
func (r *reader) hold(item storage.Item, lockedAt time.Time, size int) *Delivery {
	d := r.newDelivery(item, lockedAt, size)
	if !r.keeper.adopt(d) {
		r.budget.Free(1, size)
		return nil
	}
	return d
}

func (r *reader) newDelivery(item storage.Item, lockedAt time.Time, size int) *Delivery {
	return &Delivery{
		keeper:  r.keeper,
		key:     keyOf(item),
		mu:      make(chan struct{}, 1),
		item:    item,
		renewed: lockedAt,
		budget:  r.budget,
		size:    size,
	}
}

// openAndOffer tries until ctx ends, so that no later message overtakes d. It reports whether the receiver has been
// given a message that it does not want.
func (r *reader) openAndOffer(ctx context.Context, d *Delivery) (unwanted bool, _ error) {
	warned := false
	err := poll.Retry(ctx, func() error { return r.open(ctx, d) }, func(err error) {
		if !warned {
			r.keeper.Client.warn(ctx, "cannot read a message; retrying", err)
		}
		warned = true
	})
	if err != nil || d.Done() {
		return false, err
	}
	unwanted = !r.wants(d.Event.Name)
	r.offer(d) // The reader closes only after this goroutine is done, so the offer is taken.
	return unwanted, nil
}

// open gives a delivery its message. It finishes a delivery whose message is damaged or gone.
func (r *reader) open(ctx context.Context, d *Delivery) error {
	c := r.keeper.Client
	d.lock()
	body := d.item.Body
	d.unlock()
	e, err := c.Hub.EnvelopeFormat.Decode(body)
	if err != nil {
		return c.DeadLetter(ctx, d, "the message cannot be decoded: "+err.Error())
	}
	d.setEnvelope(e)
	if e.Blob == "" {
		d.setMessage(e.Message, len(body))
		return nil
	}

	err = r.readBlob(ctx, d, e)
	switch {
	case errors.Is(err, storage.ErrNoBlob):
		// Only a purge, or the deletion of another copy of the message, removes its blob.
		c.Discarded(d.Message, "its payload was already deleted")
		return c.Delete(ctx, d)
	case errors.Is(err, tracking.ErrCorrupt):
		return c.DeadLetter(ctx, d, err.Error())
	default:
		return err
	}
}

// readBlob gives a delivery the message that lies in the blob of its envelope.
func (r *reader) readBlob(ctx context.Context, d *Delivery, e storage.Envelope) error {
	if err := r.budget.AwaitBytes(ctx); err != nil {
		return err
	}
	m, err := r.keeper.Client.packer.Unwrap(ctx, e)
	if err != nil {
		return err
	}
	size := limit.EventSize(m.Event)
	for key, value := range m.Event.Tags {
		size += len(key) + len(value)
	}
	d.setMessage(m, size)
	return nil
}

// offer passes d to the receiver, and reports false if the reader has closed.
func (r *reader) offer(d *Delivery) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.closed {
		return false
	}
	r.recordWait(d)
	r.receiver.Deliver(d)
	return true
}

// recordWait measures how long a message has waited, if this is its first try.
func (r *reader) recordWait(d *Delivery) {
	hub := r.keeper.Client.Hub
	now := hub.Now()
	if d.Tries == 0 && !d.Due.After(now) {
		hub.Telemetry.Delivered(r.receiver.Label, now.Sub(ids.Later(d.Event.Time, d.Due)))
	}
}
