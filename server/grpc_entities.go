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

// The calls on entities.

func (s sidecar) SignalEntity(ctx context.Context, r *pb.SignalEntityRequest) (*pb.SignalEntityResponse, error) {
	ctx = telemetry.With(ctx, wire.Trace(r.GetParentTraceContext()))
	id := rawEntityID(wire.EntityID(r.GetInstanceId()))
	o := taskhub.SignalOptions{At: wire.Time(r.GetScheduledTime()), Key: r.GetRequestId()}
	return new(pb.SignalEntityResponse), taskhub.Signal(ctx, s.hub, rawOperation(r.GetName()), id, wire.Payload(r.GetInput()), &o)
}

func (s sidecar) GetEntity(ctx context.Context, r *pb.GetEntityRequest) (*pb.GetEntityResponse, error) {
	id := wire.EntityID(r.GetInstanceId())
	if err := limit.CheckEntity(id); err != nil {
		return nil, err
	}
	in, err := s.hub.Status(ctx, id, nil)
	if err != nil || !payload.HasState(in) {
		return new(pb.GetEntityResponse), except(err, taskhub.ErrNotFound)
	}
	return &pb.GetEntityResponse{Exists: true, Entity: wire.Entity(in, r.GetIncludeState())}, nil
}

func (s sidecar) QueryEntities(ctx context.Context, r *pb.QueryEntitiesRequest) (*pb.QueryEntitiesResponse, error) {
	q := r.GetQuery()
	filter := entityFilter{
		prefix: wire.EntityID("@" + strings.TrimPrefix(q.GetInstanceIdStartsWith().GetValue(), "@")),
		from:   wire.Time(q.GetLastModifiedFrom()), to: wire.Time(q.GetLastModifiedTo()), transient: q.GetIncludeTransient(),
	}
	l := filter.listing()
	l.token, l.size = q.GetContinuationToken().GetValue(), int(q.GetPageSize().GetValue())
	page, err := s.page(ctx, l)
	reply := &pb.QueryEntitiesResponse{ContinuationToken: wire.Optional(page.Next)}
	for _, in := range page.Instances {
		reply.Entities = append(reply.Entities, wire.Entity(in, q.GetIncludeState()))
	}
	return reply, err
}

// CleanEntityStorage does all of it in one call, and so returns no token.
func (s sidecar) CleanEntityStorage(ctx context.Context, r *pb.CleanEntityStorageRequest) (_ *pb.CleanEntityStorageResponse, err error) {
	var released, removed int
	if r.GetReleaseOrphanedLocks() {
		released, err = s.releaseOrphanedLocks(ctx)
	}
	if r.GetRemoveEmptyEntities() && err == nil {
		removed, err = s.hub.PurgeAll(ctx, tracking.Query{IDPrefix: "@"}, nil)
	}
	return &pb.CleanEntityStorageResponse{EmptyEntitiesRemoved: int32(removed), OrphanedLocksReleased: int32(released)}, err
}

// releaseOrphanedLocks returns how many entities it asked to give up a lock whose holder has ended.
// Locks end with their holders anyway, so it finds only those whose release is on its way or was lost.
func (s sidecar) releaseOrphanedLocks(ctx context.Context) (count int, _ error) {
	live := tracking.Query{IDPrefix: "@", Statuses: []history.Status{history.Running}}
	for in, err := range s.hub.List(ctx, live, &taskhub.ListOptions{OmitPayloads: true}) {
		asked := false
		if err == nil && in.LockedBy != "" {
			asked, err = control.ReleaseOrphanedLock(ctx, *inside.Of(s.hub), in.ID)
		}
		if err != nil {
			return count, fmt.Errorf("release orphaned locks: %w", err)
		} else if asked {
			count++
		}
	}
	return count, nil
}
