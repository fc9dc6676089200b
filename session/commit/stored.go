package commit

import (
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/largemessage"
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
