package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// RemoveTombstones removes the tombstones that have served their time, and the reservations that were abandoned.
// It returns how many it has removed, also with an error.
func RemoveTombstones(ctx context.Context, s *commit.Store) (removed int, _ error) {
	if !s.Hub.HasStatusRows() {
		return 0, nil
	}
	scan, err := s.Queues.Scan(ctx)
	if err != nil {
		return 0, err
	}
	token := ""
	for {
		vacant, next, err := s.Hub.Tracking.Vacant(ctx, token, limit.PageSize)
		if err != nil {
			return removed, fmt.Errorf("list tombstones: %w", err)
		}
		for _, id := range vacant {
			gone, err := removeIfSpent(ctx, s, scan, id)
			if gone {
				removed++
			}
			if err != nil && !errors.Is(err, tracking.ErrConflict) && !instance.IsUnreadable(err) {
				return removed, fmt.Errorf("remove the tombstone of %q: %w", id, err)
			}
		}
		if next == "" {
			return removed, nil
		}
		token = next
	}
}

func removeIfSpent(ctx context.Context, s *commit.Store, scan *queue.Scan, id string) (removed bool, _ error) {
	r, err := s.LoadHead(ctx, id)
	if err != nil || !r.IsSpentTombstone(scan.Began) || mayHaveMessage(s.Hub, scan, id) {
		return false, err
	}
	r.BeginPurgeOfTombstone()
	err = s.PurgeRemains(ctx, r)
	return err == nil, err
}

// mayHaveMessage reports whether a message to an ID may be waiting, as one may for days in a hub without workers.
func mayHaveMessage(hub *storage.Hub, scan *queue.Scan, id string) bool {
	for range scan.To(id) {
		return true
	}
	return scan.Truncated[controlqueue.For(hub, id)]
}
