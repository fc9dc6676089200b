package commit

import (
	"context"

	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// AsStored returns the store of the hub below its codec, which needs no key; see [storage.Hub.AsStored]. That store
// hands nothing over in memory and tells no client, since they expect clear values.
func (s *Store) AsStored() *Store { return s.asStored() }

func (s *Store) newAsStored() *Store {
	if s.IsBelowCodec() {
		return s
	}
	hub := s.Hub.AsStored()
	large := largemessage.New(hub)
	return NewStore(queue.NewClient(hub, large, s.Queues.Log), large, func(tracking.Instance, News) {})
}

// IsBelowCodec reports whether the store gives and takes encoded values as they are.
func (s *Store) IsBelowCodec() bool { return s.Hub.Encoding == nil }

// AmendWithoutSending is [Store.Amend] for a change that only concerns the status. It leaves the record's outbox to the
// next load, which may know that some of it must not be sent again.
func (s *Store) AmendWithoutSending(ctx context.Context, r *Loaded, change func(*instance.Checkpoint)) error {
	outbox := r.Outbox()
	r.unsettled.outboxLeft = nil
	return s.Amend(ctx, r, func(c *instance.Checkpoint) {
		c.KeepInOutbox(outbox)
		change(c)
	})
}
