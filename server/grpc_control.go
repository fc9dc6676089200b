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
	"github.com/taskhub-go/durable/tracking"
)

// The calls that start and steer instances.

const (
	// replaceTries is how often a start gives way to others that take the same ID.
	replaceTries = 16
	// endTime bounds the wait for a termination to take effect.
	endTime = time.Minute
	// maxBatch bounds the IDs in one call, of which batchConcurrency are worked on at a time.
	maxBatch, batchConcurrency = 500, 32
)

func (s sidecar) StartInstance(ctx context.Context, r *pb.CreateInstanceRequest) (*pb.CreateInstanceResponse, error) {
	reuse, err := wire.ReusePolicy(r.GetOrchestrationIdReusePolicy())
	if err != nil {
		return nil, err
	}
	ctx = telemetry.With(ctx, wire.Trace(r.GetParentTraceContext()))
	o := taskhub.StartOptions{
		ID: r.GetInstanceId(), Tags: r.GetTags(), Version: task.Version(r.GetVersion().GetValue()),
		At: wire.Time(r.GetScheduledStartTimestamp()),
		// The execution ID is all that can tell a start that is sent again from a new one.
		Key: r.GetExecutionId().GetValue(),
	}
	if o.ID == "" {
		o.ID = newID(o.Key, r.GetName())
	}
	for try := 0; ; try++ {
		_, err := taskhub.Start(ctx, s.hub, rawOrchestration(r.GetName()), wire.Payload(r.GetInput()), &o)
		taken, exists := errors.AsType[*outcome.Exists](err)
		switch {
		case !exists || !slices.Contains(reuse.Statuses, taken.Instance.Status) || try == replaceTries:
			return &pb.CreateInstanceResponse{InstanceId: o.ID}, err
		case reuse.Keep:
			return &pb.CreateInstanceResponse{InstanceId: o.ID}, nil
		case taken.Instance.Status.Live():
			if _, err := s.end(ctx, o.ID, "it was replaced by a new instance"); err != nil {
				return nil, err
			}
		}
		o.IfExists = taskhub.Replace
	}
}

// end terminates an instance and waits for that. It reports false for one that is missing or has ended otherwise.
func (s sidecar) end(ctx context.Context, id, reason string) (terminated bool, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, endTime,
		fmt.Errorf("instance %.60q has not ended in %v; check that a worker holds its partition: %w", id, endTime, context.DeadlineExceeded))
	defer cancel()
	brief := &taskhub.StatusOptions{OmitPayloads: true}
	before, err := s.hub.Status(ctx, id, brief)
	if err == nil {
		err = s.hub.Terminate(ctx, id, reason, nil)
	}
	// Not a wait, which could find the next instance that has the ID.
	for pauses := poll.Backoff(10*time.Millisecond, time.Second); err == nil; {
		var in tracking.Instance
		in, err = s.hub.Status(ctx, id, brief)
		if err != nil {
			break
		} else if replaced := before.Incarnation != "" && in.Incarnation != before.Incarnation; replaced || in.Status.Finished() {
			return replaced || in.Status == history.Terminated, nil
		} else if poll.Sleep(ctx, pauses.NextBackOff()) != nil {
			err = context.Cause(ctx)
		}
	}
	return false, except(dropped(err), taskhub.ErrNotFound)
}

// dropped is for a request to steer an instance. The protocol has no error for one that finds the instance finished.
func dropped(err error) error { return except(err, taskhub.ErrFinished) }

func (s sidecar) RaiseEvent(ctx context.Context, r *pb.RaiseEventRequest) (*pb.RaiseEventResponse, error) {
	id, value := r.GetInstanceId(), wire.Payload(r.GetInput())
	err := taskhub.Raise(ctx, s.hub, id, rawEvent(r.GetName()), value, nil)
	if errors.Is(err, taskhub.ErrFinished) {
		// The SDKs expect no error here, so the history keeps the event as unread.
		err = control.RaiseLate(ctx, *inside.Of(s.hub), id, r.GetName(), value)
	}
	return new(pb.RaiseEventResponse), err
}

func (s sidecar) TerminateInstance(ctx context.Context, r *pb.TerminateRequest) (*pb.TerminateResponse, error) {
	return new(pb.TerminateResponse), dropped(s.hub.Terminate(ctx, r.GetInstanceId(), r.GetOutput().GetValue(), &taskhub.TerminateOptions{Recursive: r.GetRecursive()}))
}

func (s sidecar) SuspendInstance(ctx context.Context, r *pb.SuspendRequest) (*pb.SuspendResponse, error) {
	return new(pb.SuspendResponse), dropped(s.hub.Suspend(ctx, r.GetInstanceId(), r.GetReason().GetValue(), nil))
}

func (s sidecar) ResumeInstance(ctx context.Context, r *pb.ResumeRequest) (*pb.ResumeResponse, error) {
	return new(pb.ResumeResponse), dropped(s.hub.Resume(ctx, r.GetInstanceId(), r.GetReason().GetValue(), nil))
}

func (s sidecar) RewindInstance(ctx context.Context, r *pb.RewindInstanceRequest) (*pb.RewindInstanceResponse, error) {
	return new(pb.RewindInstanceResponse), s.hub.Rewind(ctx, r.GetInstanceId(), r.GetReason().GetValue(), nil)
}

func (s sidecar) RestartInstance(ctx context.Context, r *pb.RestartInstanceRequest) (*pb.RestartInstanceResponse, error) {
	id := r.GetInstanceId()
	if r.GetRestartWithNewInstanceId() {
		id = ids.NewOrdered()
	}
	return &pb.RestartInstanceResponse{InstanceId: id}, s.restart(ctx, r.GetInstanceId(), id, "")
}

func (s sidecar) SkipGracefulOrchestrationTerminations(ctx context.Context, r *pb.SkipGracefulOrchestrationTerminationsRequest) (*pb.SkipGracefulOrchestrationTerminationsResponse, error) {
	batch := r.GetInstanceBatch().GetInstanceIds()
	left := slices.Clone(batch)
	err := eachOf(ctx, batch, func(ctx context.Context, i int) error {
		terminated, err := s.end(ctx, batch[i], r.GetReason().GetValue())
		if terminated {
			left[i] = ""
		}
		return err
	})
	return &pb.SkipGracefulOrchestrationTerminationsResponse{UnterminatedInstanceIds: slices.DeleteFunc(left, func(id string) bool { return id == "" })}, err
}

// eachOf checks a whole batch of IDs, and then calls do with the position of each.
func eachOf(ctx context.Context, batch []string, do func(context.Context, int) error) error {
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
