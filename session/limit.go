package session

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/control"
)

// decideForLimit takes a turn of the record of a limit's key.
func (t *turn) decideForLimit(ctx context.Context, deliveries []*queue.Delivery) error {
	turn, messages := t.checkpoint.Limit(), messagesOf(deliveries)
	name := turn.Begin(messages)
	bound, err := t.manager.bounds.of(ctx, name)
	if err != nil {
		return err
	}
	turn.Receive(messages, bound)
	for placeID, holder := range turn.BeginAudit() {
		caller, err := t.store.Caller(ctx, holder.InstanceID)
		if err != nil {
			return err
		}
		if caller.IsGone(holder.Address()) {
			turn.Free(placeID)
		}
	}
	turn.Grant()
	return nil
}

// boundCache has the bounds of the hub's limits, as they were at most control.BoundLag ago.
type boundCache struct {
	hub *storage.Hub
	own func() map[string]flow.Bound

	// inUse has an entry while somebody uses the fields below.
	inUse  chan struct{}
	readAt time.Time
	stored map[string]flow.Setting
}

func newBoundCache(cfg Config) *boundCache {
	return &boundCache{hub: cfg.Store.Hub, own: cfg.OwnLimits, inUse: make(chan struct{}, 1)}
}

// of returns nil if nobody has defined the limit. The worker's own bound counts until the hub has one.
func (b *boundCache) of(ctx context.Context, name string) (*flow.Bound, error) {
	b.inUse <- struct{}{}
	defer func() { <-b.inUse }()
	if time.Since(b.readAt) >= control.BoundLag {
		began := time.Now()
		board, err := maintenance.Read(ctx, b.hub)
		if err != nil {
			return nil, fmt.Errorf("read the limits: %w", err)
		}
		b.readAt = began
		b.stored = board.Limits
	}
	if bound := b.stored[name].InForce(); bound != nil {
		return bound, nil
	}
	if bound, registered := b.own()[name]; registered {
		return &bound, nil
	}
	return nil, nil
}
