package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// Undo lets the source of a move run again, and deletes the target. It reports false if there is no move to undo.
// With targetIsGone set, it also undoes a move whose target has opened and has been deleted.
func Undo(ctx context.Context, cfg Config, targetIsGone bool) (undone bool, _ error) {
	m, err := newMover(ctx, cfg)
	if err != nil || m.fence.State == "" {
		return false, err
	}
	if m.fence.State != storage.Leaving {
		if err := m.keepTargetClosed(ctx, targetIsGone); err != nil {
			return false, err
		}
	}
	// The new attempt keeps a move that is still running from its commit point.
	next := m.fence.In(storage.Leaving)
	next.Attempt = ids.New()
	if err := m.setFence(ctx, next); err != nil {
		return false, err
	}
	return true, m.undoBeforeCommit(ctx)
}

// keepTargetClosed makes sure that the target of a move which has passed its commit point never opens.
func (m *mover) keepTargetClosed(ctx context.Context, targetIsGone bool) error {
	target, fence, err := m.findTarget(ctx)
	switch {
	case err != nil:
		return err
	case m.isOfThisAttempt(fence, storage.Abandoned):
		return nil
	case target == nil && targetIsGone:
		return m.checkPlaceOfTarget(ctx)
	case target == nil:
		return limit.Refuse(fmt.Sprintf("the hub has been copied to %s, which may be running; "+
			"give that as the target. If it has been deleted, force the undo; whatever has run there then runs again",
			m.fence.Other()))
	case !m.isOfThisAttempt(fence, storage.Arriving):
		return limit.Refuse(fmt.Sprintf("it is too late, since %s may have run; "+
			"to go back, delete the old hub, and move the new one into its place", m.fence.Other()))
	default:
		return swapFence(ctx, target.Hub, fence, fence.In(storage.Abandoned))
	}
}

// checkPlaceOfTarget makes sure that the place where there is no hub is that of the move's target. Only a hub can tell
// its location, so it creates one that can never open, and deletes that again.
func (m *mover) checkPlaceOfTarget(ctx context.Context) error {
	closed := m.arrivingFence().In(storage.Abandoned)
	closed.Move = ids.New()
	probe, err := m.OpenTarget(ctx, closed, 1)
	if err != nil {
		return fmt.Errorf("look at the place of the target: %w", err)
	}
	fence, err := probe.Hub.Fences.Read(ctx)
	if err != nil || fence != closed {
		return cmp.Or(err, errRival)
	}
	if err := probe.Hub.Delete(ctx); err != nil {
		return err
	}
	if !m.isRecordedTarget(probe.Hub) {
		return limit.Refuse(fmt.Sprintf("the hub has been copied to %s, which may be running; "+
			"give that as the target", m.fence.Other()))
	}
	return nil
}

// undoBeforeCommit needs the source to be Leaving, so that no target can open. It therefore lifts the fence even if it
// cannot delete the target.
func (m *mover) undoBeforeCommit(ctx context.Context) error {
	deleteErr := m.deleteOwnTarget(ctx)
	if err := m.setFence(ctx, storage.Fence{}); err != nil {
		return errors.Join(deleteErr, err)
	}
	if deleteErr != nil {
		return fmt.Errorf("the hub can run again, but its unfinished copy is left; delete that: %w", deleteErr)
	}
	return nil
}

// Delete deletes a hub that a move has left closed: a source whose target has opened, or a target that has not.
func Delete(ctx context.Context, hub *storage.Hub) error {
	fence, err := hub.Fences.Read(ctx)
	if err != nil {
		return err
	}
	switch fence.State {
	case "":
		return limit.Refuse("no move has closed it; open it, and delete it as any other hub")
	case storage.Leaving, storage.Copied:
		return &storage.FencedError{Fence: fence}
	case storage.Arriving:
		// A move that is still running must not open the target meanwhile.
		if err := swapFence(ctx, hub, fence, fence.In(storage.Abandoned)); err != nil {
			return err
		}
	case storage.Moved, storage.Abandoned:
	}
	return hub.Delete(ctx)
}
