package server

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The calls that read instances.

func found(r *pb.GetInstanceRequest, in tracking.Instance, err error) (*pb.GetInstanceResponse, error) {
	if errors.Is(err, taskhub.ErrNotFound) {
		return new(pb.GetInstanceResponse), nil
	} else if err != nil {
		return nil, err
	}
	state := wire.State(in)
	if !r.GetGetInputsAndOutputs() {
		state.Input, state.Output, state.CustomStatus = nil, nil, nil
	}
	return &pb.GetInstanceResponse{Exists: true, OrchestrationState: state}, nil
}

func (s sidecar) GetInstance(ctx context.Context, r *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	in, err := s.hub.Status(ctx, r.GetInstanceId(), &taskhub.StatusOptions{OmitPayloads: !r.GetGetInputsAndOutputs()})
	return found(r, in, err)
}

func (s sidecar) WaitForInstanceStart(ctx context.Context, r *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	in, err := s.wait(ctx, r.GetInstanceId(), taskhub.WaitOptions{Started: true})
	return found(r, in, err)
}

func (s sidecar) WaitForInstanceCompletion(ctx context.Context, r *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	in, err := s.wait(ctx, r.GetInstanceId(), taskhub.WaitOptions{})
	return found(r, in, err)
}

// pageOf is page with a list of statuses, which may name none that an instance can have.
func (s sidecar) pageOf(ctx context.Context, statuses []pb.OrchestrationStatus, l listing) (taskhub.Page, error) {
	l.query.Statuses = wire.Statuses(statuses)
	if len(statuses) > 0 && len(l.query.Statuses) == 0 {
		return taskhub.Page{}, nil
	}
	return s.page(ctx, l)
}

func (s sidecar) QueryInstances(ctx context.Context, r *pb.QueryInstancesRequest) (*pb.QueryInstancesResponse, error) {
	q := r.GetQuery()
	for _, name := range q.GetTaskHubNames() {
		if err := s.checkHubName(name.GetValue(), "QueryInstances"); err != nil {
			return nil, err
		}
	}
	page, err := s.pageOf(ctx, q.GetRuntimeStatus(), listing{
		query: tracking.Query{IDPrefix: q.GetInstanceIdPrefix().GetValue(), Since: wire.Time(q.GetCreatedTimeFrom()), Until: wire.Time(q.GetCreatedTimeTo())},
		token: q.GetContinuationToken().GetValue(), size: int(q.GetMaxInstanceCount()), payloads: q.GetFetchInputsAndOutputs(),
	})
	reply := &pb.QueryInstancesResponse{ContinuationToken: wire.Optional(page.Next)}
	for _, in := range page.Instances {
		reply.OrchestrationState = append(reply.OrchestrationState, wire.State(in))
	}
	return reply, err
}

func (s sidecar) ListInstanceIds(ctx context.Context, r *pb.ListInstanceIdsRequest) (*pb.ListInstanceIdsResponse, error) { //nolint:revive // the protocol's name
	l := listing{token: r.GetLastInstanceKey().GetValue(), size: int(r.GetPageSize())}
	if from, to := wire.Time(r.GetCompletedTimeFrom()), wire.Time(r.GetCompletedTimeTo()); !from.IsZero() || !to.IsZero() {
		l.query.Until = to // nothing finishes before it is created
		l.keep = func(in tracking.Instance) bool { return in.Status.Finished() && within(in.FinishedAt, from, to) }
	}
	page, err := s.pageOf(ctx, r.GetRuntimeStatus(), l)
	reply := &pb.ListInstanceIdsResponse{LastInstanceKey: wire.Optional(page.Next)}
	for _, in := range page.Instances {
		reply.InstanceIds = append(reply.InstanceIds, in.ID)
	}
	return reply, err
}

func (s sidecar) StreamInstanceHistory(r *pb.StreamInstanceHistoryRequest, stream grpc.ServerStreamingServer[pb.HistoryChunk]) error {
	out, id := chunker{send: stream.Send}, r.GetInstanceId()
	if r.GetForWorkItemProcessing() {
		// The store would not do: it lacks the episodes of a turn that has several.
		var past []*pb.HistoryEvent
		if s.pool != nil {
			past = s.pool.Past(id)
		}
		if past == nil {
			return fmt.Errorf("turn of %.60q %w; it has gone to another worker", id, taskhub.ErrNotFound)
		}
		for _, e := range past {
			out.add(e)
		}
		return out.flush()
	}

	var transcript wire.Transcript
	for e, err := range s.hub.History(stream.Context(), id, nil) {
		if err != nil {
			return err
		}
		if want := r.GetExecutionId().GetValue(); e.Kind == history.ExecutionStarted && want != "" && want != e.Target.ExecutionID && want != e.Key {
			return fmt.Errorf("execution %.60q of %.60q %w; only the latest is kept", want, id, taskhub.ErrNotFound)
		}
		out.add(transcript.Event(e))
		if out.err != nil || e.Kind == history.ExecutionCompleted {
			break
		}
	}
	return out.flush()
}

// chunkBytes is the size of a chunk of history, unless one event is larger.
const chunkBytes = 1 << 20

// chunker sends events in chunks, and keeps its first error.
type chunker struct {
	send   func(*pb.HistoryChunk) error
	events []*pb.HistoryEvent
	bytes  int
	err    error
}

func (c *chunker) add(e *pb.HistoryEvent) {
	if e == nil {
		return
	}
	size := proto.Size(e)
	if c.bytes+size > chunkBytes {
		c.err = c.flush()
	}
	c.events, c.bytes = append(c.events, e), c.bytes+size
}

func (c *chunker) flush() error {
	if len(c.events) > 0 && c.err == nil {
		c.err = c.send(&pb.HistoryChunk{Events: c.events})
	}
	c.events, c.bytes = nil, 0
	return c.err
}
