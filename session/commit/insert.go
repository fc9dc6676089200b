package commit

import (
	"context"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Insert stores a whole, settled record under an ID that has none. It is for a hub that nobody else can write to.
func (s *Store) Insert(ctx context.Context, id string, record tracking.Change) error {
	if s.Hub.CommitsAtomically() {
		_, err := s.Hub.Atomic.Apply(ctx, storage.Transaction{Instance: id, Change: &record})
		return err
	}
	if _, err := s.Hub.Tracking.Commit(ctx, id, record); err != nil {
		return err
	}
	if record.Head.Instance.Status == "" {
		return nil
	}
	_, err := s.putRow(ctx, tracking.Row{Instance: record.Head.Instance})
	return err
}
