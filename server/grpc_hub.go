package server

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/ids"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the calls that create and delete a hub. Both can only empty it: a server needs its hub in order to
// start, and if it deleted the hub, no client could create that again.

// maxEmptyRounds allows for the children and entities that instances start while they are being terminated.
const maxEmptyRounds = 10

var errDeleteOff = errors.New("this server does not let a client delete or recreate the hub; " +
	"start it with --allow-delete-hub, or set Options.AllowDeleteHub")

func (s sidecar) CreateTaskHub(ctx context.Context, r *pb.CreateTaskHubRequest) (*pb.CreateTaskHubResponse, error) {
	if !r.GetRecreateIfExists() {
		return new(pb.CreateTaskHubResponse), nil
	}
	return new(pb.CreateTaskHubResponse), s.emptyHub(ctx)
}

func (s sidecar) DeleteTaskHub(ctx context.Context, _ *pb.DeleteTaskHubRequest) (*pb.DeleteTaskHubResponse, error) {
	return new(pb.DeleteTaskHubResponse), s.emptyHub(ctx)
}

func (s sidecar) emptyHub(ctx context.Context) error {
	if !s.allowDeleteHub {
		return errDeleteOff
	}
	s.log.Warn("a client has asked to empty the hub")
	for range maxEmptyRounds {
		foundAny, err := s.removeAll(ctx)
		if err != nil || !foundAny {
			return err
		}
	}
	return fmt.Errorf("the hub is not empty, since work keeps arriving; stop its clients first: %w", taskhub.ErrLive)
}

// removeAll tries once to remove each instance and each entity.
func (s sidecar) removeAll(ctx context.Context) (foundAny bool, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchConcurrency)
	instancesAndEntities := []tracking.Query{{}, {IDPrefix: entityPrefix}}
	for _, q := range instancesAndEntities {
		for in, err := range s.hub.List(ctx, q, &taskhub.ListOptions{OmitPayloads: true}) {
			foundAny = true
			group.Go(func() error {
				if err != nil {
					return err
				}
				// Whatever is still live is left for the next round.
				return ignore(s.remove(ctx, in), taskhub.ErrLive, taskhub.ErrNotFound)
			})
		}
	}
	return foundAny, group.Wait()
}

// remove purges an instance or an entity, after terminating whatever would prevent that.
func (s sidecar) remove(ctx context.Context, in tracking.Instance) error {
	const reason = "the hub was emptied"
	isLiveInstance := in.Status.Live() && !ids.IsEntity(in.ID)
	isBusyEntity := in.Status.Live() && ids.IsEntity(in.ID) && (in.LockedBy != "" || in.Backlog > 0)
	var err error
	switch {
	case isLiveInstance:
		_, err = s.terminateAndWait(ctx, in.ID, reason)
	case isBusyEntity:
		err = ignore(s.hub.Terminate(ctx, in.ID, reason, nil), taskhub.ErrFinished)
	}
	if err != nil {
		return err
	}
	return s.hub.Purge(ctx, in.ID, &taskhub.PurgeOptions{EntityState: true})
}
