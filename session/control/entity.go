package control

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// EraseEntity removes the state of an entity that has no lock and no work waiting, and so finishes the entity.
// It leaves any other instance alone.
func EraseEntity(ctx context.Context, s *commit.Store, id string, expected outcome.Expected) error {
	for {
		r, err := s.Load(ctx, id)
		if err != nil || !r.IsIdleEntity() {
			return err
		}
		if err := expected.Check(r.Instance()); err != nil {
			return err
		}
		err = s.Amend(ctx, r, func(c *instance.Checkpoint) { c.Entity().Erase() })
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}

// ReleaseOrphanedLock asks an entity to give up its lock if the execution that holds the lock has ended. It reports
// whether it has asked. That execution's own release may have been lost.
func ReleaseOrphanedLock(ctx context.Context, s *commit.Store, id string) (asked bool, _ error) {
	r, err := s.LoadHead(ctx, id)
	if err != nil {
		return false, err
	}
	holder, locked := r.LockHolder()
	if !locked {
		return false, nil
	}
	in, err := s.StoredStatus(ctx, holder.InstanceID)
	if err != nil || holder.IsRunningIn(in) {
		return false, err
	}
	err = controlqueue.Send(ctx, s.Queues, history.Message{
		ID:    ids.New(),
		To:    history.Address{InstanceID: id},
		From:  holder.Address,
		Event: history.Event{Kind: history.LockReleased, Time: s.Hub.Now(), Section: holder.Section},
	})
	return err == nil, err
}
