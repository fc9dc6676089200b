package session

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/tracking"
)

// setAside deals with the messages of an instance whose record is corrupt. If its
// head can be read, its status says so and it can still be terminated.
func (m *Manager) setAside(ctx context.Context, id string, batch []*mail.Delivery, reason string) error {
	l := m.cfg.Ledger
	r, err := l.head(ctx, id)
	if err == nil && r.inst.Status.Live() {
		err = l.amend(ctx, r, func(c *checkpoint) {
			m.stall(c, reason+"; repair the store and retry its dead letters, or terminate it")
		})
	}
	// A history that seems corrupt may be in a later release's form, which only the head tells.
	if err != nil && (!isUnreadable(err) || errors.Is(err, errLater)) {
		return err
	}
	for _, d := range batch {
		if err := l.endOrBury(ctx, d, reason); err != nil {
			return err
		}
	}
	return nil
}

// endOrBury carries out a request to terminate a corrupt instance, if its head
// allows. Any other message to it becomes a dead letter.
func (l *Ledger) endOrBury(ctx context.Context, d *mail.Delivery, reason string) error {
	if d.Event.Kind == history.ExecutionTerminated {
		if err := l.carryOut(ctx, d.Message); err == nil {
			return l.office.Delete(ctx, d)
		} else if !errors.Is(err, tracking.ErrCorrupt) {
			return err
		}
	}
	return l.office.Bury(ctx, d, reason)
}
