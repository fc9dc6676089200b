package control

import (
	"context"
	"errors"
	"slices"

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
	ownRelease, err := resendOwnRelease(ctx, s, id, holder)
	if err != nil {
		return false, err
	}
	err = controlqueue.Send(ctx, s.Queues, history.Message{
		ID:    ids.New(),
		To:    history.Address{InstanceID: id},
		From:  holder.Address,
		After: ownRelease,
		Event: history.Event{Kind: history.LockReleased, Time: s.Hub.Now(), Section: holder.Section},
	})
	return err == nil, err
}

// resendOwnRelease sends the outbox of a lock's holder again, if the outbox contains the release of that lock. It
// returns the ID of that message, or "". The outbox may never have been sent. Another release must then not overtake
// the signals in it, which would fail without their lock.
func resendOwnRelease(
	ctx context.Context, s *commit.Store, entityID string, holder instance.LockHolder,
) (messageID string, _ error) {
	r, err := s.LoadHead(ctx, holder.InstanceID)
	if instance.IsUnreadable(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(r.Outbox(), func(m history.Message) bool {
		isFromHolder := m.From == holder.Address && m.Event.Section == holder.Section
		return m.Event.Kind == history.LockReleased && m.To.InstanceID == entityID && isFromHolder
	})
	if i < 0 {
		return "", nil
	}
	messageID = r.Outbox()[i].ID
	err = s.Settle(ctx, r)
	if errors.Is(err, tracking.ErrConflict) {
		return messageID, nil // Whoever has changed the record has sent the outbox first.
	}
	return messageID, err
}
