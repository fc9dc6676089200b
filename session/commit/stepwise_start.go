package commit

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/session/internal/instance"
)

var errTakenOver = errors.New(
	"the outcome is unknown: another start or a purge of this ID came in between; check its status")

// create has three steps: it reserves the ID, enqueues the start, and confirms that by committing the instance.
//
// A client that dies after the first step leaves a stub and a reservation, which nobody sees. One that dies after the
// second leaves a start in the queue, which the worker confirms. So no instance is ever Pending with nothing to wake
// it. A start that is not reserved never runs, however late a copy of it comes.
func (p stepwise) create(ctx context.Context, start *history.Message, admit func(*Loaded) error) error {
	r, err := p.reserve(ctx, start, admit)
	if err != nil {
		return err
	}
	handOver, err := p.Queues.Enqueue(ctx, controlqueue.Route(p.Hub, *start))
	if err != nil {
		return err
	}
	defer handOver()
	return p.confirm(ctx, r, *start)
}

// reserve waits for a while if another client has reserved the ID, and then takes the ID from that client.
func (p stepwise) reserve(ctx context.Context, start *history.Message, admit func(*Loaded) error) (*Loaded, error) {
	r, err := p.loadForStart(ctx, *start)
	if err != nil {
		return nil, err
	}
	rival := rivalWait{pauses: poll.Backoff(5*time.Millisecond, 250*time.Millisecond)}
	hasTried := false
	for r.Reservation() != start.To.Incarnation {
		if err := admit(r); err != nil {
			return nil, err
		}
		waited, err := rival.pauseIfReserved(ctx, r, p.Hub.Now())
		if err != nil {
			return nil, err
		}
		if !waited {
			// A commit that reports a conflict may have landed. Whoever has dropped that reservation since may yet
			// delete the blobs of its incarnation, so no incarnation is reserved twice.
			if hasTried {
				*start = instance.WithNewIncarnation(*start)
			}
			hasTried = true
			err := p.commitReservation(ctx, r, start.To.Incarnation)
			if !isConflict(err) {
				return r, err
			}
		}
		r, err = p.loadReplaceable(ctx, r.ID())
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// rivalWait times the wait for another client's reservation. It uses this machine's clock as well as the reservation's
// stamp, since the other client's clock may be ahead.
type rivalWait struct {
	pauses      *backoff.ExponentialBackOff
	reservation string
	since       time.Time
}

// pauseIfReserved pauses once if another client still has time to finish its start, and reports whether it did.
func (w *rivalWait) pauseIfReserved(ctx context.Context, r *Loaded, now time.Time) (paused bool, _ error) {
	if r.Reservation() != w.reservation {
		w.reservation = r.Reservation()
		w.since = time.Now()
	}
	if !r.IsReserved(now) || time.Since(w.since) >= instance.ReservationTime {
		return false, nil
	}
	return true, poll.Sleep(ctx, w.pauses.NextBackOff())
}

func (p stepwise) commitReservation(ctx context.Context, r *Loaded, incarnation string) error {
	c := p.NewCheckpoint(r)
	c.Reserve(incarnation)
	if err := p.commit(ctx, r, c, nil); err != nil {
		return err
	}
	_ = p.Large.Remove(ctx, r.Garbage()) // The blobs of an abandoned start are no reason to fail this one.
	return nil
}

// confirm commits the instance of a start that is reserved and enqueued, unless a worker does so first.
func (p stepwise) confirm(ctx context.Context, r *Loaded, start history.Message) error {
	for r.Address().Incarnation != start.To.Incarnation {
		if r.Reservation() != start.To.Incarnation {
			return errTakenOver
		}
		c := p.NewCheckpoint(r)
		c.Hold(c.Begin(start))
		c.AskForPlaceIfDue()
		if p.mayLeaveStub(r, c) {
			c.LeaveStub(r.row.revision)
		}
		err := p.commit(ctx, r, c, nil)
		if err == nil {
			return p.settleStart(ctx, r)
		}
		if !isConflict(err) {
			return err
		}
		r, err = p.loadReplaceable(ctx, r.ID())
		if err != nil {
			return err
		}
	}
	return nil
}

// mayLeaveStub reports whether the stub can stand for the row until a worker elsewhere has run the instance. That
// spares the client a write of the row, and the worker a read. The start must leave nothing else to settle, and be due
// now, since a listing reads the record of each stub.
func (p stepwise) mayLeaveStub(r *Loaded, c *instance.Checkpoint) bool {
	isDue := c.Instance().StartAt.IsZero() && !c.IsWaitingForPlace()
	isSimple := len(c.Outgoing()) == 0 && len(c.NewDocuments()) == 0
	return r.row.isWholeStub && isDue && isSimple && !controlqueue.IsReadHere(p.Queues, r.ID())
}

func (p stepwise) settleStart(ctx context.Context, r *Loaded) error {
	if r.StubLeft() != "" {
		return nil
	}
	// A stub can stand for the row until a worker in this process settles the record.
	r.unsettled.deferred = r.row.revision != ""
	left := p.leaveForWorker(r)
	if left {
		return nil
	}
	// The start stands whatever happens here, since our workers settle the record too. Those of the Durable Task
	// Framework do not, so the error is returned for an ID that the framework has used.
	err := p.settle(ctx, r)
	if r.MayHaveDTFxBlobs() {
		return err
	}
	return nil
}

// maxStubInputBytes is the largest input that a stub holds. It fits the row of every store.
const maxStubInputBytes = 8 << 10

// loadForStart returns the record that a start must replace. Most IDs are new, so it first inserts a stub. If that
// succeeds, the record need not be read, no client of the Durable Task Framework has announced the ID, and the revision
// of the row is in hand for the end.
func (p stepwise) loadForStart(ctx context.Context, start history.Message) (*Loaded, error) {
	stub := instance.Pending(start)
	isWhole := len(stub.Input.Text()) <= min(maxStubInputBytes, p.Hub.Traits.PayloadBytes)
	if !isWhole {
		stub.Input = history.Payload{}
	}
	revision, err := p.insertStub(ctx, stub)
	if err != nil {
		return nil, err
	}
	if revision == "" {
		return p.loadReplaceable(ctx, stub.ID)
	}
	r := emptyRecord(stub.ID)
	r.row = knownRow{revision: revision, isWholeStub: isWhole}
	return r, nil
}

// loadReplaceable reads a head, and settles it unless it is live. A start replaces only a record that is not live, and
// must not send the work of a running instance again.
func (p stepwise) loadReplaceable(ctx context.Context, id string) (*Loaded, error) {
	for {
		r, err := p.LoadHead(ctx, id)
		if err == nil && !r.IsLive() {
			err = p.settle(ctx, r)
		}
		if !isConflict(err) {
			return r, err
		}
	}
}
