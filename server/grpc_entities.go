package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the calls on entities.

func (s sidecar) SignalEntity(ctx context.Context, r *pb.SignalEntityRequest) (*pb.SignalEntityResponse, error) {
	ctx = telemetry.WithStoredSpan(ctx, wire.Trace(r.GetParentTraceContext()))
	id := rawEntityID(wire.EntityID(r.GetInstanceId()))
	o := taskhub.SignalOptions{At: wire.Time(r.GetScheduledTime()), Key: r.GetRequestId()}
	err := taskhub.Signal(ctx, s.hub, rawOperation(r.GetName()), id, wire.Payload(r.GetInput()), &o)
	return new(pb.SignalEntityResponse), err
}

func (s sidecar) GetEntity(ctx context.Context, r *pb.GetEntityRequest) (*pb.GetEntityResponse, error) {
	id := wire.EntityID(r.GetInstanceId())
	if err := limit.CheckEntity(id); err != nil {
		return nil, err
	}
	in, err := s.hub.Status(ctx, id, nil)
	if err != nil || !payload.HasState(in) {
		return &pb.GetEntityResponse{Exists: false}, ignore(err, taskhub.ErrNotFound)
	}
	if s.isLockReleased(ctx, in) {
		in.LockedBy = ""
	}
	return &pb.GetEntityResponse{Exists: true, Entity: wire.Entity(in, r.GetIncludeState())}, nil
}

// isLockReleased reports whether the holder of an entity's lock has finished. That end has released the lock, although
// the entity may not have heard of it yet. A client that has waited for the holder expects to find no lock.
func (s sidecar) isLockReleased(ctx context.Context, entity tracking.Instance) bool {
	if entity.LockedBy == "" {
		return false
	}
	holder, err := s.briefStatus(ctx, entity.LockedBy)
	return err == nil && holder.Status.Finished()
}

func (s sidecar) QueryEntities(ctx context.Context, r *pb.QueryEntitiesRequest) (*pb.QueryEntitiesResponse, error) {
	q := r.GetQuery()
	// A caller may leave the @ out.
	idPrefix := entityPrefix + strings.TrimPrefix(q.GetInstanceIdStartsWith().GetValue(), entityPrefix)
	filter := entityFilter{
		idPrefix:         wire.EntityID(idPrefix),
		from:             wire.Time(q.GetLastModifiedFrom()),
		to:               wire.Time(q.GetLastModifiedTo()),
		includeTransient: q.GetIncludeTransient(),
	}
	request := filter.pageRequest()
	request.token = q.GetContinuationToken().GetValue()
	request.size = int(q.GetPageSize().GetValue())
	page, err := s.readPage(ctx, request)
	if err != nil {
		return nil, err
	}
	reply := &pb.QueryEntitiesResponse{ContinuationToken: wire.Optional(page.Next)}
	for _, in := range page.Instances {
		reply.Entities = append(reply.Entities, wire.Entity(in, q.GetIncludeState()))
	}
	return reply, nil
}

// CleanEntityStorage does all its work in one call, and so returns no token.
func (s sidecar) CleanEntityStorage(
	ctx context.Context, r *pb.CleanEntityStorageRequest,
) (*pb.CleanEntityStorageResponse, error) {
	reply := new(pb.CleanEntityStorageResponse)
	if r.GetReleaseOrphanedLocks() {
		released, err := s.releaseOrphanedLocks(ctx)
		if err != nil {
			return nil, fmt.Errorf("release orphaned locks: %w", err)
		}
		reply.OrphanedLocksReleased = int32(released)
	}
	if r.GetRemoveEmptyEntities() {
		removed, err := s.hub.PurgeAll(ctx, tracking.Query{IDPrefix: entityPrefix}, nil)
		if err != nil {
			return nil, err
		}
		reply.EmptyEntitiesRemoved = int32(removed)
	}
	return reply, nil
}

// releaseOrphanedLocks returns how many entities it has asked to give up a lock whose holder has ended.
// Locks end with their holders anyway, so it finds only those whose release is on its way or was lost.
func (s sidecar) releaseOrphanedLocks(ctx context.Context) (count int, _ error) {
	live := tracking.Query{IDPrefix: entityPrefix, Statuses: []history.Status{history.Running}}
	for in, err := range s.hub.List(ctx, live, &taskhub.ListOptions{OmitPayloads: true}) {
		if err != nil {
			return count, err
		}
		if in.LockedBy == "" {
			continue
		}
		asked, err := control.ReleaseOrphanedLock(ctx, *inside.Of(s.hub), in.ID)
		if err != nil {
			return count, err
		}
		if asked {
			count++
		}
	}
	return count, nil
}
