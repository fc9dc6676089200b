package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
)

// findTarget returns nil if there is no hub where the target is to be.
func (m *mover) findTarget(ctx context.Context) (*commit.Store, storage.Fence, error) {
	target, err := m.OpenTarget(ctx, storage.Fence{}, 0)
	if errors.Is(err, storage.ErrNoPlace) && m.fence.State == "" {
		refusal := fmt.Sprintf("the target cannot be created: %v; create its folder", err)
		return nil, storage.Fence{}, limit.Refuse(refusal)
	}
	if errors.Is(err, storage.ErrNoHub) {
		return nil, storage.Fence{}, nil
	}
	if err != nil {
		return nil, storage.Fence{}, fmt.Errorf("open the target: %w", err)
	}
	fence, err := target.Hub.Fences.Read(ctx)
	return target, fence, err
}

// isOwnTarget reports whether a fence is that of a target which an attempt of this move has made.
func (m *mover) isOwnTarget(fence storage.Fence) bool {
	return fence.State != "" && !fence.IsOfSource() && fence.Move == m.fence.Move
}

// checkTarget refuses a target that the move cannot use.
func (m *mover) checkTarget(ctx context.Context) (Report, error) {
	report := Report{Partitions: cmp.Or(m.Partitions, m.Source.Hub.Partitions)}
	target, fence, err := m.findTarget(ctx)
	if err != nil || target == nil {
		return report, err
	}
	report.Location = target.Hub.Location
	report.Partitions = cmp.Or(m.Partitions, target.Hub.Partitions)
	if m.isOwnTarget(fence) {
		m.Partitions = report.Partitions // A run that names no count keeps that of the run before it.
		return report, nil
	}
	return report, m.checkExistingTarget(ctx, target.Hub, fence)
}

// checkExistingTarget accepts an empty hub, such as one that an administrator has created for the move.
func (m *mover) checkExistingTarget(ctx context.Context, target *storage.Hub, fence storage.Fence) error {
	source := m.Source.Hub
	// One store can have several addresses, so the time of creation tells too.
	isSamePlace := target.Location == source.Location || target.CreatedAt.Equal(source.CreatedAt)
	switch {
	case isSamePlace && strings.EqualFold(target.Name, source.Name):
		return limit.Refuse("the target is the hub itself; give another store, or another name for the new hub")
	case fence.State != "":
		return limit.Refuse(fmt.Sprintf("the place of the target is taken by hub %s at %s, which another move has "+
			"closed; delete it first, or give another name", target.Name, target.Location))
	case m.Partitions != 0 && m.Partitions != target.Partitions:
		return limit.Refuse(fmt.Sprintf("the target exists with %d partitions, not %d; delete it, or give another name",
			target.Partitions, m.Partitions))
	}
	if err := m.refuseIfEncrypted(ctx, target); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	if err := refuseLiveWorkers(ctx, target, "the target"); err != nil {
		return err
	}
	return refuseUnlessEmpty(ctx, target)
}

func refuseUnlessEmpty(ctx context.Context, target *storage.Hub) error {
	notEmpty := limit.Refuse(fmt.Sprintf("the target, hub %s at %s, is not empty; delete it, or give another name",
		target.Name, target.Location))
	for _, err := range allRows(ctx, target) {
		return cmp.Or(err, notEmpty)
	}
	for blob, err := range storage.ListBlobs(ctx, target.Blobs, "") {
		if err != nil || !presence.IsBlobName(blob.Name) {
			return cmp.Or(err, notEmpty)
		}
	}
	messages, err := countMessages(ctx, target)
	if err == nil && messages > 0 {
		return notEmpty
	}
	return err
}

// prepareTarget is step 3. It returns an empty target that has the fence of this attempt.
func (m *mover) prepareTarget(ctx context.Context) (*commit.Store, error) {
	if err := m.deleteOwnTarget(ctx); err != nil {
		return nil, fmt.Errorf("delete the unfinished copy: %w", err)
	}
	target, err := m.OpenTarget(ctx, m.arrivingFence(), cmp.Or(m.Partitions, m.Source.Hub.Partitions))
	if err != nil {
		// Nothing has been copied, so this is a refusal, which lets the source run again.
		return nil, limit.Refuse("the target cannot be created: " + err.Error())
	}
	fence, err := target.Hub.Fences.Read(ctx)
	if err != nil {
		return nil, err
	}
	if fence != m.arrivingFence() {
		if err := m.takeExistingTarget(ctx, target.Hub, fence); err != nil {
			return nil, err
		}
	}

	named := m.fence
	named.Hub = target.Hub.Name
	named.Location = target.Hub.Location
	return target, m.setFence(ctx, named)
}

// takeExistingTarget fences an empty hub. If a client has written to that hub meanwhile, it lifts the fence again.
func (m *mover) takeExistingTarget(ctx context.Context, target *storage.Hub, fence storage.Fence) error {
	if m.isOwnTarget(fence) {
		return errRival
	}
	if err := m.checkExistingTarget(ctx, target, fence); err != nil {
		return err
	}
	if err := swapFence(ctx, target, fence, m.arrivingFence()); err != nil {
		return err
	}
	if err := m.wait(ctx, time.Now().Add(target.Traits.FenceDelay)); err != nil {
		return err
	}
	refusal := refuseUnlessEmpty(ctx, target)
	if errors.Is(refusal, limit.ErrInvalid) {
		return cmp.Or(swapFence(ctx, target, m.arrivingFence(), fence), refusal)
	}
	return refusal
}

// deleteOwnTarget deletes what an attempt of this move has made. The source must be Leaving, under this run's attempt.
func (m *mover) deleteOwnTarget(ctx context.Context) error {
	target, fence, err := m.findTarget(ctx)
	if err != nil {
		return err
	}
	if !m.isOwnTarget(fence) {
		if m.fence.Location != "" {
			const warning = "an earlier run was given another target, and may have left a copy there; delete it"
			m.Source.Queues.Log.Warn(warning, zap.String("copy", m.fence.Other()))
		}
		return nil
	}
	// The target may be that of a later attempt, which has taken over from this run.
	if err := m.checkOwnFence(ctx); err != nil {
		return err
	}
	if err := swapFence(ctx, target.Hub, fence, fence.In(storage.Abandoned)); err != nil {
		return err
	}
	return target.Hub.Delete(ctx)
}
