package mail

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

// Loan is a message that a reader in this process has, and that is in no queue. Its
// lender must be able to send it again after a crash, for as long as it is outstanding.
type Loan struct {
	history.Message
	d  *Delivery
	to *Reader
}

// Lend hands a small letter to a reader in this process without storing it. It reports false if none has room.
func (o *Office) Lend(l Letter) (Loan, bool) {
	if !o.Reads(l.Route.Queue) || l.Event.Payload.Blob() != "" || !o.Hub.Traits.Holds(l.Event.Payload.Text()) {
		return Loan{}, false
	}
	body, fits := o.begun(l)
	if !fits {
		return Loan{}, false
	}
	r := o.reserve(l, len(body))
	if r == nil {
		return Loan{}, false
	}
	d := r.delivery(storage.Item{Queue: l.Route.Queue, Body: body}, time.Now(), len(body))
	d.lent, d.JustSent = true, true
	d.setEnvelope(storage.Envelope{Message: l.Message})
	if !r.offer(d) {
		claim([]*Delivery{d}).finish()
		return Loan{}, false
	}
	return Loan{l.Message, d, r}, true
}

// Is reports whether d is the loan, or the answer that it has become.
func (l Loan) Is(d *Delivery) bool { return l.d == d }

// Outstanding is false once the message or its answer is in a queue, or has been deleted.
func (l Loan) Outstanding() bool { return l.d.Lent() }

// Lent reports whether d is an outstanding loan, or its answer. No crash brings that back.
func (d *Delivery) Lent() bool {
	d.lock()
	defer d.unlock()
	return d.lent
}

// HoldsRequest reports whether d is an answer that stands on its request, which runs again unless d is deleted.
func (d *Delivery) HoldsRequest() bool {
	d.lock()
	defer d.unlock()
	return d.reply != nil
}

// Redeem stores the loans that are outstanding. Those that are still in hand stay so, under
// a lock. Those that were handed back are there for anyone.
func (o *Office) Redeem(ctx context.Context, loans []Loan) error {
	for _, l := range loans {
		l.d.lock()
		defer l.d.unlock()
	}
	if loans = slices.DeleteFunc(slices.Clone(loans), func(l Loan) bool { return !l.d.lent }); len(loans) == 0 {
		return nil
	}
	out, now := make([]storage.Outgoing, len(loans)), time.Now()
	for i, l := range loans {
		if out[i] = (storage.Outgoing{Queue: l.d.item.Queue, Body: l.d.item.Body, Instance: l.To.InstanceID}); !l.d.Done() {
			out[i].Lock = l.to.lock()
		}
	}
	items, err := o.Hub.Queues.Send(ctx, out)
	if err != nil {
		return err
	}
	for i, l := range loans {
		d := l.d
		if d.lent = false; d.Done() {
			o.wake(items[i].Queue, 0)
			continue
		}
		d.item, d.key, d.renewed = items[i], heldKey{items[i].Queue, items[i].Key}, now
		d.holder.remember(d)
	}
	return nil
}

// withoutLoans finishes and releases the deliveries that are in no queue, and returns the others.
func (c claimed) withoutLoans(outstanding bool) claimed {
	return slices.DeleteFunc(c, func(d *Delivery) bool {
		lent := d.lent
		if lent {
			d.lent = outstanding
			d.finish()
			d.unlock()
		}
		return lent
	})
}
