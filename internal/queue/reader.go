package queue

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// Receiver is what the messages of a queue are passed to.
type Receiver struct {
	// Label names the kind of queue in metrics.
	Label string
	// Budget bounds the messages that the receiver holds at a time.
	Budget *poll.Budget
	// Deliver must not block.
	Deliver func(*Delivery)
	// At most one of these two is set, for its kind of queue.
	WorkItems WorkItemReceiver
	Control   *ControlReceiver
}

// WorkItemReceiver says which work items a receiver takes.
type WorkItemReceiver interface {
	// Filter returns those that the receiver has room for just now.
	Filter() storage.Filter
	// Wants is false for the activities that Deliver would only release again. The reader does not hurry to fetch
	// those.
	Wants(activity string) bool
	// TakesDirectly reports whether a work item may be handed over in memory, past the queue and its filter.
	TakesDirectly(activity string) bool
	// BeforeDrop is called for a work item whose blob is gone, with what its envelope says of it.
	BeforeDrop(ctx context.Context, activity history.Message) error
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
	// backlogPriority is that of the work items that the last receive has left in the queue, as far as the reader
	// knows. None of a lower priority is handed over in memory.
	backlogPriority atomic.Int64

	// Only the reader's own goroutine uses these two.
	lastActivity string
	newcomers    newcomerPace

	// mu is held for reading during each call of Deliver.
	mu     sync.RWMutex
	closed bool
}

// Read passes the messages of a queue to a receiver until ctx ends. No message is delivered after Read has returned.
// Those that arrive too late are released under the cleanup context.
func (k *LockKeeper) Read(ctx, cleanup context.Context, q storage.Queue, to Receiver) {
	c := k.Client
	r := k.newReader(q, to)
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

// ReadOnce passes the messages of one receive to a receiver. No message is handed over to that receiver in memory.
func (k *LockKeeper) ReadOnce(ctx, cleanup context.Context, q storage.Queue, to Receiver) error {
	_, err := k.newReader(q, to).receive(ctx, cleanup)
	return err
}

func (k *LockKeeper) newReader(q storage.Queue, to Receiver) *reader {
	r := &reader{keeper: k, queue: q, receiver: to, budget: to.Budget, loop: poll.NewLoop(k.longestPoll, k.created)}
	r.id.Store(k.newReaderID())
	r.backlogPriority.Store(noBacklog)
	return r
}

// noBacklog is below every priority.
const noBacklog = math.MinInt64

func (k *LockKeeper) newReaderID() int64 {
	if k.sign == 0 {
		return randomReaderID()
	}
	return k.sign.Reader(k.readerCount.Add(1))
}

// randomReaderID returns an ID that belongs to no sign. It never returns zero, which stands for no lock.
func randomReaderID() int64 { return rand.Int64() | 1 }

func (r *reader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

func (r *reader) lock() storage.Lock { return storage.Lock{Reader: r.id.Load(), For: r.keeper.lockFor} }

func (r *reader) wants(name string) bool {
	return r.receiver.WorkItems == nil || r.receiver.WorkItems.Wants(name)
}

// receive polls the queue once, and reports whether it is worth polling again at once.
func (r *reader) receive(ctx, cleanup context.Context) (found bool, _ error) {
	c := r.keeper.Client
	slots, err := r.takeSlots(ctx)
	if err != nil {
		return false, err
	}
	var got received
	if slots > 0 {
		got, err = reservation{r, r.budget}.fill(ctx, cleanup, slots, func(lock storage.Lock) ([]storage.Item, error) {
			return c.Hub.Queues.Receive(ctx, r.queue, lock, slots, r.filter())
		})
	}
	if err != nil {
		return false, err
	}

	isBehind := got.count == slots
	r.noteReceived(got, isBehind)
	if isBehind && r.looksForNewcomers() {
		return true, r.receiveNewcomers(ctx, cleanup)
	}
	// A reader that finds only what it does not want slows down, and so leaves that to others. One that will be told of
	// the next message need not look for it.
	expectsMore := got.count > got.unwanted && !c.listening.Load()
	if expectsMore && !isBehind && c.Hub.Traits.BillsRequests {
		r.loop.WakeSoon() // This receive has just emptied the queue.
		return false, nil
	}
	return expectsMore || isBehind, nil
}

// batchSize returns the most messages that the next receive asks for.
//
// A receive holds its slots until the store answers. If it held them all, nothing could be handed over in memory
// meanwhile, and the messages that went to the queue for that reason would call for the next receive. So only a reader
// that has seen a backlog takes more than half of the free slots.
func (r *reader) batchSize() int {
	largest := r.keeper.Client.Hub.Traits.ReceiveBatch
	if r.backlogPriority.Load() != noBacklog {
		return largest
	}
	return min(largest, max(r.budget.FreeSlots()/2, 1))
}

func (r *reader) filter() (f storage.Filter) {
	if r.receiver.WorkItems != nil {
		f = r.receiver.WorkItems.Filter()
		f.After = r.lastActivity
	}
	return f
}

func (r *reader) noteReceived(got received, isBehind bool) {
	r.lastActivity = cmp.Or(got.lastName, r.lastActivity)
	if isBehind {
		r.backlogPriority.Store(int64(got.lastPriority))
	} else {
		r.backlogPriority.Store(noBacklog)
	}
}

// received describes the messages of one receive.
type received struct {
	count, unwanted int
	// These are of the last message.
	lastName     string
	lastPriority int
}

// fill calls the store for up to so many messages, and passes those to the receiver. The caller has taken their slots.
func (res reservation) fill(
	ctx, cleanup context.Context, slots int, receive func(storage.Lock) ([]storage.Item, error),
) (received, error) {
	r := res.reader
	asked := time.Now()
	items, receiveErr := receive(r.lock())
	res.budget.Free(slots-len(items), 0)
	if receiveErr != nil {
		// The call may have locked messages that it never returned. Under a new ID the reader gets those first.
		r.id.Store(r.keeper.newReaderID())
	}

	var deliveries []*Delivery
	for _, item := range items {
		// An item's bytes count only once it is opened, or a batch could wait for room that it takes itself.
		if d := res.hold(item, asked, 0); d != nil {
			deliveries = append(deliveries, d)
		}
	}
	got := received{count: len(items)}
	for i, d := range deliveries {
		if err := r.openPatiently(ctx, d); err != nil {
			r.keeper.Client.Release(cleanup, deliveries[i:]...)
			return got, err
		}
		if d.Done() {
			continue
		}
		got.lastName = d.Event.Name
		got.lastPriority = flow.PriorityOf(&d.Event)
		if !r.wants(d.Event.Name) {
			got.unwanted++
		}
		r.offer(d) // The reader closes only after this goroutine is done, so the offer is taken.
	}
	return got, receiveErr
}

// hold makes a delivery of an item for which a slot and size bytes have been taken. It returns nil if the item is in
// hand already.
func (res reservation) hold(item storage.Item, lockedAt time.Time, size int) *Delivery {
	d := res.newDelivery(item, lockedAt, size)
	if !res.reader.keeper.adopt(d) {
		res.budget.Free(1, size)
		return nil
	}
	return d
}

func (res reservation) newDelivery(item storage.Item, lockedAt time.Time, size int) *Delivery {
	return &Delivery{
		Overtook: res.overtakesBacklog(),
		keeper:   res.reader.keeper,
		key:      keyOf(item),
		mu:       make(chan struct{}, 1),
		item:     item,
		renewed:  lockedAt,
		budget:   res.budget,
		size:     size,
	}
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
