package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the calls that start and control instances. The protocol has no error for a request that finds its
// instance finished, so such a request succeeds.

const (
	// maxReplaceTries bounds how often a start tries again because another start has taken its ID.
	maxReplaceTries = 16
	// terminationTime bounds the wait for a termination to take effect.
	terminationTime = time.Minute
	// maxBatch bounds the IDs in one call.
	maxBatch = 500
	// batchConcurrency is the number of instances that one call works on at a time.
	batchConcurrency = 32
)

func (s sidecar) StartInstance(ctx context.Context, r *pb.CreateInstanceRequest) (*pb.CreateInstanceResponse, error) {
	reuse, err := wire.ReusePolicy(r.GetOrchestrationIdReusePolicy())
	if err != nil {
		return nil, err
	}
	ctx = telemetry.WithStoredSpan(ctx, wire.Trace(r.GetParentTraceContext()))
	o := taskhub.StartOptions{
		ID:      r.GetInstanceId(),
		Tags:    r.GetTags(),
		Version: task.Version(r.GetVersion().GetValue()),
		At:      wire.Time(r.GetScheduledStartTimestamp()),
		// The execution ID is all that can tell a start that is sent again from a new one.
		Key: r.GetExecutionId().GetValue(),
	}
	if o.ID == "" {
		o.ID = newID(o.Key, r.GetName())
	}
	err = s.startOrReuse(ctx, rawOrchestration(r.GetName()), wire.Payload(r.GetInput()), o, reuse)
	return &pb.CreateInstanceResponse{InstanceId: o.ID}, err
}

// startOrReuse starts an instance. If the ID is taken, it fails, keeps the other instance or replaces it.
func (s sidecar) startOrReuse(
	ctx context.Context, name rawOrchestration, input history.Payload, o taskhub.StartOptions, reuse wire.Reuse,
) error {
	for try := 0; ; try++ {
		_, err := taskhub.Start(ctx, s.hub, name, input, &o)
		existing, isTaken := errors.AsType[*outcome.Exists](err)
		mayReuse := isTaken && slices.Contains(reuse.Statuses, existing.Instance.Status)
		if !mayReuse || try == maxReplaceTries {
			return err
		}
		if reuse.Keep {
			return nil
		}
		if existing.Instance.Status.Live() {
			if _, err := s.terminateAndWait(ctx, o.ID, "it was replaced by a new instance"); err != nil {
				return err
			}
		}
		o.IfExists = taskhub.Replace
	}
}

// terminateAndWait terminates an instance, and waits until it has ended.
// It reports false for an instance that is missing, or has ended in another way.
func (s sidecar) terminateAndWait(ctx context.Context, id, reason string) (terminated bool, _ error) {
	tooSlow := fmt.Errorf("instance %.60q has not ended in %v; check that a worker holds its partition: %w",
		id, terminationTime, context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(ctx, terminationTime, tooSlow)
	defer cancel()
	before, err := s.briefStatus(ctx, id)
	if err != nil {
		return false, ignore(err, taskhub.ErrNotFound)
	}
	if err := s.hub.Terminate(ctx, id, reason, nil); err != nil {
		return false, ignore(err, taskhub.ErrNotFound, taskhub.ErrFinished)
	}

	// This polls, since a wait could find the next instance that has the ID.
	pauses := poll.Backoff(10*time.Millisecond, time.Second)
	for {
		in, err := s.briefStatus(ctx, id)
		if err != nil {
			return false, ignore(err, taskhub.ErrNotFound)
		}
		isReplaced := before.Incarnation != "" && in.Incarnation != before.Incarnation
		if isReplaced {
			return true, nil
		}
		if in.Status.Finished() {
			return in.Status == history.Terminated, nil
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return false, context.Cause(ctx)
		}
	}
}

func (s sidecar) RaiseEvent(ctx context.Context, r *pb.RaiseEventRequest) (*pb.RaiseEventResponse, error) {
	value := wire.Payload(r.GetInput())
	err := taskhub.Raise(ctx, s.hub, r.GetInstanceId(), rawEvent(r.GetName()), value, nil)
	if errors.Is(err, taskhub.ErrFinished) {
		// The caller gets no error, so the history keeps the event as unread.
		err = control.RaiseLate(ctx, *inside.Of(s.hub), r.GetInstanceId(), r.GetName(), value)
	}
	return new(pb.RaiseEventResponse), err
}

func (s sidecar) TerminateInstance(ctx context.Context, r *pb.TerminateRequest) (*pb.TerminateResponse, error) {
	o := taskhub.TerminateOptions{Recursive: r.GetRecursive()}
	err := s.hub.Terminate(ctx, r.GetInstanceId(), r.GetOutput().GetValue(), &o)
	return new(pb.TerminateResponse), ignore(err, taskhub.ErrFinished)
}

func (s sidecar) SuspendInstance(ctx context.Context, r *pb.SuspendRequest) (*pb.SuspendResponse, error) {
	err := s.hub.Suspend(ctx, r.GetInstanceId(), r.GetReason().GetValue(), nil)
	return new(pb.SuspendResponse), ignore(err, taskhub.ErrFinished)
}

func (s sidecar) ResumeInstance(ctx context.Context, r *pb.ResumeRequest) (*pb.ResumeResponse, error) {
	err := s.hub.Resume(ctx, r.GetInstanceId(), r.GetReason().GetValue(), nil)
	return new(pb.ResumeResponse), ignore(err, taskhub.ErrFinished)
}

func (s sidecar) RewindInstance(ctx context.Context, r *pb.RewindInstanceRequest) (*pb.RewindInstanceResponse, error) {
	// The protocol has no way to force a rewind, and the SDKs purge a failed child in order to have it run afresh.
	var o taskhub.RewindOptions
	inside.Of(&o).RerunsPurgedChild = true
	err := s.hub.Rewind(ctx, r.GetInstanceId(), r.GetReason().GetValue(), &o)
	return new(pb.RewindInstanceResponse), err
}

func (s sidecar) RestartInstance(
	ctx context.Context, r *pb.RestartInstanceRequest,
) (*pb.RestartInstanceResponse, error) {
	toID := r.GetInstanceId()
	if r.GetRestartWithNewInstanceId() {
		toID = ids.NewOrdered()
	}
	err := s.restart(ctx, r.GetInstanceId(), toID, "")
	return &pb.RestartInstanceResponse{InstanceId: toID}, err
}

func (s sidecar) SkipGracefulOrchestrationTerminations(
	ctx context.Context, r *pb.SkipGracefulOrchestrationTerminationsRequest,
) (*pb.SkipGracefulOrchestrationTerminationsResponse, error) {
	batch := r.GetInstanceBatch().GetInstanceIds()
	terminated := make([]bool, len(batch))
	err := forEachID(ctx, batch, func(ctx context.Context, i int) (err error) {
		terminated[i], err = s.terminateAndWait(ctx, batch[i], r.GetReason().GetValue())
		return err
	})
	reply := new(pb.SkipGracefulOrchestrationTerminationsResponse)
	for i, id := range batch {
		if !terminated[i] {
			reply.UnterminatedInstanceIds = append(reply.UnterminatedInstanceIds, id)
		}
	}
	return reply, err
}

// forEachID checks a whole batch of IDs, and then calls do concurrently with the position of each.
func forEachID(ctx context.Context, batch []string, do func(context.Context, int) error) error {
	if len(batch) > maxBatch {
		return limit.Refuse(fmt.Sprintf("the call names %d instances; name at most %d at a time", len(batch), maxBatch))
	}
	for _, id := range batch {
		if err := limit.CheckLookup(id); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchConcurrency)
	for i := range batch {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}
