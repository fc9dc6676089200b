package taskhub

import (
	"context"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// Tx is a database transaction of the caller's, which a start, a raise or a signal can join. Get one from postgres.Tx
// or postgres.SQLTx.
type Tx = storage.Tx

// inTx makes a call on one instance. If tx is not nil, the call gets a hub that reads and writes inside tx.
//
// That hub has no readers of its own, so it stores no message locked, and hands nothing over in memory. Nothing can
// then run before the caller commits.
func (h *Hub) inTx(ctx context.Context, tx Tx, id string, call func(*Hub) error) error {
	if tx == nil {
		return call(h)
	}
	joined, err := h.join(ctx, tx)
	if err != nil {
		return err
	}
	if err := call(joined); err != nil {
		return err
	}
	h.queues.AnnounceUncommitted(controlqueue.For(h.store, id))
	return nil
}

func (h *Hub) join(ctx context.Context, tx Tx) (*Hub, error) {
	if err := h.usable(); err != nil {
		return nil, err
	}
	if h.store.Database == nil {
		return nil, limit.Refuse("only a hub on PostgreSQL can join a transaction; leave the option Tx unset")
	}
	if !h.store.CommitsAtomically() {
		return nil, limit.Refuse(
			"a hub with a custom tracking store cannot join a transaction; leave the option Tx unset")
	}
	parts, err := h.store.Database.Join(ctx, tx)
	if err != nil {
		return nil, err
	}
	joined := &Hub{store: codec.Join(h.store, parts), log: h.log, closed: h.closed}
	joined.wireEngine()
	return joined, nil
}
