// Package mail moves messages between the engine and a back end's queues. It
// knows nothing of what they mean: packages controlqueue and workitem route
// them, and their receivers decide what becomes of them.
//
// An [Office] sends. A [Holder] keeps the locks on the messages that one worker
// has received, through one [Reader] per queue. A message for a reader in this
// process is written already locked and handed over in memory, so it is as
// durable as any other and waits for no poll.
package mail

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Packer moves envelopes that are too large for a queue into blobs.
type Packer interface {
	// Wrap returns the body to enqueue, and the blob to store first, if any.
	Wrap(e storage.Envelope) ([]byte, *storage.Blob, error)
	// Unwrap returns the whole message of an envelope that names a blob.
	Unwrap(ctx context.Context, e storage.Envelope) (history.Message, error)
}

// Route says how a message travels.
type Route struct {
	Queue storage.Queue
	Delay time.Duration
	// Overtakes lets the message pass those already in the queue, so that it
	// can be handed over in memory.
	Overtakes bool
	// Resent says that it may have been sent or lent before.
	Resent bool
}

// Letter is a message with its route.
type Letter struct {
	history.Message
	Route Route
}

// Office sends the messages of one open hub.
type Office struct {
	Hub    *storage.Hub
	packer Packer
	log    *zap.Logger

	mu      sync.RWMutex
	readers map[storage.Queue][]*Reader // the slices are never changed in place
}

// NewOffice returns the office of a hub.
func NewOffice(hub *storage.Hub, packer Packer, log *zap.Logger) *Office {
	return &Office{Hub: hub, packer: packer, log: log, readers: map[storage.Queue][]*Reader{}}
}

// Log returns the logger that the office was given, which is its hub's.
func (o *Office) Log() *zap.Logger { return o.log }

// Send enqueues letters. After an error any of them may have been sent.
func (o *Office) Send(ctx context.Context, letters ...Letter) error {
	handOver, err := o.Post(ctx, letters...)
	if err == nil {
		handOver()
	}
	return err
}

// Post is like Send, but readers in this process hear of the letters only when
// the caller, as it must, calls handOver.
func (o *Office) Post(ctx context.Context, letters ...Letter) (handOver func(), err error) {
	s, err := o.pack(letters)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.cancel()
		}
	}()
	for _, blob := range s.blobs {
		if err := o.Hub.Blobs.Put(ctx, blob); err != nil {
			return nil, fmt.Errorf("store a large message: %w", err)
		}
	}
	items, err := o.Hub.Queues.Send(ctx, s.out)
	if err != nil {
		return nil, fmt.Errorf("send: %w", err)
	}
	return func() { s.handOver(ctx, items) }, nil
}

// Apply runs tx on a back end that has transactions, and in it also sends the
// letters and consumes the deliveries. If some of those turn out to be gone, it
// finishes them, changes nothing else, and returns the *storage.GoneError.
// Otherwise the caller must call handOver, as after [Office.Post].
func (o *Office) Apply(ctx context.Context, tx storage.Transaction, letters []Letter, consume []*Delivery) (_ tracking.Revision, handOver func(), _ error) {
	s, err := o.pack(letters)
	if err != nil {
		return "", nil, err
	}
	claimed := claim(consume)
	tx.Send, tx.PutBlobs = s.out, append(tx.PutBlobs, s.blobs...)
	tx.Consume, tx.DeleteBlobs = claimed.items(), append(tx.DeleteBlobs, claimed.blobs()...)
	var applied storage.Applied
	if len(claimed) < len(consume) {
		err = &storage.GoneError{} // handed back meanwhile, by a worker that is stopping
	} else {
		applied, err = o.Hub.Atomic.Apply(ctx, tx)
	}
	if err != nil {
		s.cancel()
		claimed.finishGone(err)
		return "", nil, err
	}
	claimed.finish()
	return applied.Revision, func() { s.handOver(ctx, applied.Sent) }, nil
}

// Discarded logs and counts a message that is dropped on purpose.
func (o *Office) Discarded(m history.Message, reason string) {
	o.Hub.Telemetry.Discarded(reason)
	level := zapcore.InfoLevel
	if k := m.Event.Kind; k == history.TimerFired || k == history.Wake || k == history.TaskStalled {
		level = zapcore.DebugLevel // these outlive their purpose as a matter of course
	}
	o.log.Log(level, "message discarded", zap.String("reason", reason), zap.String("instance", m.To.InstanceID),
		zap.String("kind", string(m.Event.Kind)), zap.String("name", m.Event.Name))
}

// Unread logs and counts the events that an instance has accepted and will never read.
func (o *Office) Unread(instance string, counts map[string]int) {
	for name, n := range counts {
		for range n {
			o.Hub.Telemetry.Discarded("event was not read")
		}
		o.log.Warn("an instance has ended without reading an event; its history has the value",
			zap.String("instance", instance), zap.String("event", name), zap.Int("count", n))
	}
}

// Reads reports whether this process reads a queue.
func (o *Office) Reads(q storage.Queue) bool { return len(o.readersOf(q)) > 0 }

func (o *Office) readersOf(q storage.Queue) []*Reader {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.readers[q]
}

func (o *Office) addReader(r *Reader) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.readers[r.queue] = append(slices.Clip(o.readers[r.queue]), r)
}

func (o *Office) removeReader(r *Reader) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.readers[r.queue] = slices.DeleteFunc(slices.Clone(o.readers[r.queue]), func(x *Reader) bool { return x == r })
}

// reserve finds a reader in this process with room for a message, and takes the room.
func (o *Office) reserve(l Letter, size int) *Reader {
	if !l.Route.Overtakes || l.Route.Delay > 0 || size > o.Hub.Traits.MessageBytes {
		return nil
	}
	for _, r := range o.readersOf(l.Route.Queue) {
		if r.wants(l.Event.Name) && r.budget.TryTake(size) {
			return r
		}
	}
	return nil
}

func (o *Office) wake(q storage.Queue, delay time.Duration) {
	for _, r := range o.readersOf(q) {
		r.loop.WakeIn(o.Hub.Traits.Round(delay))
	}
}
