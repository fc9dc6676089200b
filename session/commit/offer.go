package commit

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// With transactions, a client offers its start to the worker in its own process, which stores the start together with
// the first episode. That spares a commit and a message. If the episode is slow, the client stores the start alone, and
// the worker commits the episode on top of that.
//
// Only a start under a generated ID is offered, since the code runs before anything is stored. Under an ID of the
// caller's, the code might run for a start that is then refused. And code that kills its process would do so at each
// repeat of the call, with no message on which to count those crashes.

// offerPatience is how long a client waits for the first episode.
const offerPatience = 20 * time.Millisecond

// Offer is a start that is not stored yet. Whoever claims it first, the client or the worker, stores it.
type Offer struct {
	Start history.Message
	// Context is the client's. The worker commits under it, so that the client can give up as on any other write.
	Context context.Context

	// claimed has an entry once the offer is claimed. Whoever has claimed it sets outcome, and then closes done.
	claimed chan struct{}
	done    chan struct{}
	outcome StoredStart
}

// StoredStart is the outcome of storing an offered start.
type StoredStart struct {
	Err error
	// Revision and WakeID are set if the client has stored the start alone. WakeID names the message that it has sent.
	Revision tracking.Revision
	WakeID   string
}

// NewRecord returns the record on which the worker takes the first turn.
func (o *Offer) NewRecord() *Loaded { return emptyRecord(o.Start.To.InstanceID) }

// IsClaimed reports whether a call of [Offer.Claim] has succeeded.
func (o *Offer) IsClaimed() bool { return len(o.claimed) > 0 }

// Claim reports whether the caller is the one to store the start. If so, the caller must call [Offer.Finish].
func (o *Offer) Claim() bool {
	select {
	case o.claimed <- struct{}{}:
		return true
	default:
		return false
	}
}

// Finish gives the outcome to the side whose claim has failed.
func (o *Offer) Finish(outcome StoredStart) {
	o.outcome = outcome
	close(o.done)
}

// Await returns the outcome, once the side that has claimed the offer has finished.
func (o *Offer) Await() StoredStart {
	<-o.done
	return o.outcome
}

// OfferTaker reports whether it has taken an offer. It must not block.
type OfferTaker interface{ TakeOffer(*Offer) bool }

// offerTakers holds a taker for each partition that a worker in this process holds.
type offerTakers struct {
	mu          sync.RWMutex
	byPartition map[storage.Queue]OfferTaker
}

func (t *offerTakers) of(partition storage.Queue) OfferTaker {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byPartition[partition]
}

// TakeOffers passes the offered starts of a partition to a taker, until stop is called.
func (s *Store) TakeOffers(partition storage.Queue, taker OfferTaker) (stop func()) {
	t := &s.takers
	t.mu.Lock()
	defer t.mu.Unlock()
	lazy.Put(&t.byPartition, partition, taker)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		// Another worker in this process may have taken the partition already.
		if t.byPartition[partition] == taker {
			delete(t.byPartition, partition)
		}
	}
}

// offer returns nil unless a worker has taken the offer.
func (s *Store) offer(ctx context.Context, start history.Message) *Offer {
	taker := s.takers.of(controlqueue.For(s.Hub, start.To.InstanceID))
	if taker == nil || !s.Hub.CommitsAtomically() || !isPlainStart(start) {
		return nil
	}
	o := &Offer{Start: start, Context: ctx, claimed: make(chan struct{}, 1), done: make(chan struct{})}
	if !taker.TakeOffer(o) {
		return nil
	}
	return o
}

// isPlainStart reports whether a start is to run at once, and needs no blob and no report to a schedule.
func isPlainStart(start history.Message) bool {
	e := &start.Event
	isSmall := len(e.Payload.Text()) <= maxJustStartedBytes
	return isSmall && e.FireAt.IsZero() && e.Limit == nil && e.Scheduled == nil
}

// awaitOffer returns once the start is stored, by the worker or else by this call.
func (p atomic) awaitOffer(ctx context.Context, o *Offer) error {
	patience := time.NewTimer(offerPatience)
	defer patience.Stop()
	select {
	case <-o.done:
	case <-patience.C:
	case <-ctx.Done():
	}
	if o.Claim() {
		outcome := p.storeAlone(ctx, o)
		o.Finish(outcome)
		return outcome.Err
	}

	err := o.Await().Err
	if err == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	// What has failed may be the episode's fault, which is no reason to refuse the start. The ID is new, so a conflict
	// can only mean that the worker's commit has landed after all.
	err = p.storeAlone(ctx, o).Err
	if isConflict(err) {
		return nil
	}
	return err
}

func (p atomic) storeAlone(ctx context.Context, o *Offer) StoredStart {
	r := o.NewRecord()
	c := p.NewCheckpoint(r)
	beginAndWake(c, o.Start)
	sent := c.Outgoing()
	wake := sent[len(sent)-1]
	handOver, err := p.apply(ctx, c, nil)
	if err != nil {
		return StoredStart{Err: err}
	}
	handOver()
	return StoredStart{Revision: r.Revision(), WakeID: wake.ID}
}
