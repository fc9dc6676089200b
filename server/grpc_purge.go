package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The calls that delete instances.

func (s sidecar) PurgeInstances(ctx context.Context, r *pb.PurgeInstancesRequest) (*pb.PurgeInstancesResponse, error) {
	var count atomic.Int32
	purged := func(string) { count.Add(1) }
	one := func(ctx context.Context, id string) error {
		err := s.hub.Purge(ctx, id, &taskhub.PurgeOptions{Recursive: r.GetRecursive(), EntityState: !r.GetIsOrchestration(), OnPurged: purged})
		return except(err, taskhub.ErrNotFound)
	}
	var err error
	complete := true
	switch r.GetRequest().(type) {
	case *pb.PurgeInstancesRequest_InstanceId:
		err = one(ctx, r.GetInstanceId())
	case *pb.PurgeInstancesRequest_InstanceBatch:
		batch := r.GetInstanceBatch().GetInstanceIds()
		err = eachOf(ctx, batch, func(ctx context.Context, i int) error { return except(one(ctx, batch[i]), taskhub.ErrLive) })
	case *pb.PurgeInstancesRequest_PurgeInstanceFilter:
		complete, err = s.purgeMatching(ctx, r.GetPurgeInstanceFilter(), taskhub.PurgeAllOptions{Recursive: r.GetRecursive(), OnPurged: purged})
	default:
		err = limit.Refuse("the purge names nothing; give an instance ID, a batch or a filter")
	}
	return &pb.PurgeInstancesResponse{DeletedInstanceCount: count.Load(), IsComplete: wrapperspb.Bool(complete)}, err
}

func except(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (s sidecar) purgeMatching(ctx context.Context, f *pb.PurgeInstanceFilter, o taskhub.PurgeAllOptions) (complete bool, _ error) {
	if f.GetCreatedTimeFrom() == nil && f.GetCreatedTimeTo() == nil && len(f.GetRuntimeStatus()) == 0 {
		return false, limit.Refuse("the purge's filter is empty; give it a time or a status. " + howToPurgeAll)
	}
	q := tracking.Query{
		Since: wire.Time(f.GetCreatedTimeFrom()), Until: wire.Time(f.GetCreatedTimeTo()),
		Statuses: slices.DeleteFunc(wire.Statuses(f.GetRuntimeStatus()), history.Status.Live),
	}
	if len(f.GetRuntimeStatus()) > 0 && len(q.Statuses) == 0 {
		return true, nil
	}
	limited, cancel := ctx, func() {}
	if d := f.GetTimeout().AsDuration(); d > 0 {
		limited, cancel = context.WithTimeout(ctx, d)
	}
	defer cancel()
	_, err := s.hub.PurgeAll(limited, q, &o)
	if err != nil && limited.Err() != nil {
		return false, ctx.Err()
	}
	return true, err
}

// CreateTaskHub finds the hub there already: a server needs one to start.
func (s sidecar) CreateTaskHub(ctx context.Context, r *pb.CreateTaskHubRequest) (_ *pb.CreateTaskHubResponse, err error) {
	if r.GetRecreateIfExists() {
		err = s.empty(ctx)
	}
	return new(pb.CreateTaskHubResponse), err
}

// DeleteTaskHub leaves the hub empty. Deleting it would stop this server, and no client could create it again.
func (s sidecar) DeleteTaskHub(ctx context.Context, _ *pb.DeleteTaskHubRequest) (*pb.DeleteTaskHubResponse, error) {
	return new(pb.DeleteTaskHubResponse), s.empty(ctx)
}

// emptyRounds allows for the children and entities that instances start while they are being ended.
const emptyRounds = 10

var errDeleteOff = errors.New("this server does not let a client delete or recreate the hub; " +
	"start it with --allow-delete-hub, or set Options.AllowDeleteHub")

func (s sidecar) empty(ctx context.Context) error {
	if !s.allowDeleteHub {
		return errDeleteOff
	}
	s.log.Warn("a client has asked to empty the hub")
	for range emptyRounds {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(batchConcurrency)
		seen := false
		for _, prefix := range []string{"", "@"} {
			for in, err := range s.hub.List(ctx, tracking.Query{IDPrefix: prefix}, &taskhub.ListOptions{OmitPayloads: true}) {
				seen = true
				group.Go(func() error {
					if err != nil {
						return err
					}
					return s.remove(ctx, in)
				})
			}
		}
		if err := group.Wait(); err != nil || !seen {
			return err
		}
	}
	return fmt.Errorf("the hub is not empty, since work keeps arriving; stop its clients first: %w", taskhub.ErrLive)
}

func (s sidecar) remove(ctx context.Context, in tracking.Instance) (err error) {
	const reason = "the hub was emptied"
	switch {
	case !in.Status.Live():
	case !ids.IsEntity(in.ID):
		_, err = s.end(ctx, in.ID, reason)
	case in.LockedBy != "" || in.Backlog > 0:
		err = dropped(s.hub.Terminate(ctx, in.ID, reason, nil))
	}
	if err == nil {
		err = s.hub.Purge(ctx, in.ID, &taskhub.PurgeOptions{EntityState: true})
	}
	return except(except(err, taskhub.ErrLive), taskhub.ErrNotFound)
}
