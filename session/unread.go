package session

import (
	"context"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
)

// RaiseLate sends an event to an instance that has finished, whose history then keeps it as unread.
// It serves a protocol that has no way to refuse such an event. It fails with outcome.ErrNotFound.
func (l *Ledger) RaiseLate(ctx context.Context, id, name string, value history.Payload) error {
	in, err := l.Status(ctx, id, false)
	if err != nil {
		return err
	}
	if in.Status == "" {
		return outcome.ErrNoInstance
	}
	return l.office.Send(ctx, controlqueue.Address(l.hub, history.Message{
		ID:    ids.New(),
		To:    history.Address{InstanceID: id, Incarnation: in.Incarnation},
		Event: history.Event{Kind: history.EventRaised, Time: l.hub.Now(), Name: name, Payload: value},
	}))
}
