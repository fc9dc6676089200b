package server

import (
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the call that purges instances.

func (s sidecar) PurgeInstances(ctx context.Context, r *pb.PurgeInstancesRequest) (*pb.PurgeInstancesResponse, error) {
	var count atomic.Int32
	onPurged := func(string) { count.Add(1) }
	purgeID := func(ctx context.Context, id string) error {
		o := taskhub.PurgeOptions{Recursive: r.GetRecursive(), EntityState: !r.GetIsOrchestration(), OnPurged: onPurged}
		return ignore(s.hub.Purge(ctx, id, &o), taskhub.ErrNotFound)
	}

	var err error
	isComplete := true
	switch r.GetRequest().(type) {
	case *pb.PurgeInstancesRequest_InstanceId:
		err = purgeID(ctx, r.GetInstanceId())
	case *pb.PurgeInstancesRequest_InstanceBatch:
		batch := r.GetInstanceBatch().GetInstanceIds()
		err = forEachID(ctx, batch, func(ctx context.Context, i int) error {
			return ignore(purgeID(ctx, batch[i]), taskhub.ErrLive)
		})
	case *pb.PurgeInstancesRequest_PurgeInstanceFilter:
		o := taskhub.PurgeAllOptions{Recursive: r.GetRecursive(), OnPurged: onPurged}
		isComplete, err = s.purgeMatching(ctx, r.GetPurgeInstanceFilter(), o)
	default:
		err = limit.Refuse("the purge names nothing; give an instance ID, a batch or a filter")
	}
	return &pb.PurgeInstancesResponse{DeletedInstanceCount: count.Load(), IsComplete: wrapperspb.Bool(isComplete)}, err
}

// purgeMatching purges the finished instances that a filter selects. It reports false if the filter's time runs out.
func (s sidecar) purgeMatching(
	ctx context.Context, f *pb.PurgeInstanceFilter, o taskhub.PurgeAllOptions,
) (isComplete bool, _ error) {
	hasTimes := f.GetCreatedTimeFrom() != nil || f.GetCreatedTimeTo() != nil
	hasStatuses := len(f.GetRuntimeStatus()) > 0
	if !hasTimes && !hasStatuses {
		return false, limit.Refuse("the purge's filter is empty; give it a time or a status. " + howToPurgeAll)
	}
	q := tracking.Query{
		Since:    wire.Time(f.GetCreatedTimeFrom()),
		Until:    wire.Time(f.GetCreatedTimeTo()),
		Statuses: slices.DeleteFunc(wire.Statuses(f.GetRuntimeStatus()), history.Status.Live),
	}
	if hasStatuses && len(q.Statuses) == 0 {
		return true, nil // A query without statuses would select them all.
	}

	limited := ctx
	if timeout := f.GetTimeout().AsDuration(); timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	_, err := s.hub.PurgeAll(limited, q, &o)
	if err != nil && limited.Err() != nil {
		return false, ctx.Err() // This is nil if only the filter's time has run out.
	}
	return true, err
}
