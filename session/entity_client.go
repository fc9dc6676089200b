package session

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// Erase removes the state of an entity that has no lock and no work waiting, and
// so finishes it. It leaves any other instance alone.
func (l *Ledger) Erase(ctx context.Context, id string) error {
	for {
		r, err := l.load(ctx, id)
		if err != nil || r.notes.Desk == nil || !r.notes.Desk.clear() {
			return err
		}
		err = l.amend(ctx, r, func(c *checkpoint) {
			c.inst.Input = history.Payload{}
			c.rest()
		})
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}

// ReleaseOrphan asks an entity to give up its lock if the execution that holds it
// has ended, and reports whether it did. That execution's own release may have been lost.
func (l *Ledger) ReleaseOrphan(ctx context.Context, id string) (bool, error) {
	r, err := l.head(ctx, id)
	if err != nil || r.notes.Desk == nil || r.notes.Desk.Holder == nil {
		return false, err
	}
	h := r.notes.Desk.Holder
	in, err := l.Status(ctx, h.InstanceID, false)
	if err != nil || (in.Status.Live() && in.ExecutionID == h.ExecutionID) {
		return false, err
	}
	err = l.office.Send(ctx, controlqueue.Address(l.hub, history.Message{
		ID: ids.New(), To: history.Address{InstanceID: id}, From: h.Address,
		Event: history.Event{Kind: history.LockReleased, Time: l.hub.Now(), Section: h.Section},
	}))
	return err == nil, err
}
