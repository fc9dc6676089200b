package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/remote"
)

// The calls of the SDKs' workers. An answer that is stale or repeated is dropped
// and gets OK, since there is nothing that its sender could do about it.

var (
	errNoWorker = status.Error(codes.FailedPrecondition,
		"this server is for clients only; give it a worker in server.Options")
	errReadOnlyWorker = status.Error(codes.PermissionDenied,
		"this server is read-only, so it hands out no work; connect the worker to another")
)

func (s sidecar) Hello(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return new(emptypb.Empty), nil
}

func (s sidecar) GetWorkItems(r *pb.GetWorkItemsRequest, stream grpc.ServerStreamingServer[pb.WorkItem]) error {
	if s.readOnly != nil {
		return errReadOnlyWorker
	}
	if s.pool == nil {
		return errNoWorker
	}
	ctx, done := s.untilClosed(stream.Context())
	defer done()
	err := s.pool.Serve(ctx, peerOf(ctx), r, func(item *pb.WorkItem) error {
		err := stream.Send(item)
		if status.Code(err) == codes.Unavailable {
			return remote.ErrDied
		}
		return err
	})
	return except(err, remote.ErrDied) // there is nobody to tell
}

func peerOf(ctx context.Context) string {
	if p, known := peer.FromContext(ctx); known && p.Addr != nil {
		return p.Addr.String()
	}
	return ""
}

// toPool hands on an answer, and makes the empty reply.
func toPool[Reply any](s sidecar, do func()) (*Reply, error) {
	if s.pool == nil {
		return nil, errNoWorker
	}
	do()
	return new(Reply), nil
}

func (s sidecar) CompleteActivityTask(ctx context.Context, r *pb.ActivityResponse) (*pb.CompleteTaskResponse, error) {
	return toPool[pb.CompleteTaskResponse](s, func() { s.pool.CompleteActivity(peerOf(ctx), r) })
}

func (s sidecar) CompleteOrchestratorTask(ctx context.Context, r *pb.OrchestratorResponse) (*pb.CompleteTaskResponse, error) {
	return toPool[pb.CompleteTaskResponse](s, func() { s.pool.CompleteTurn(peerOf(ctx), r) })
}

func (s sidecar) CompleteEntityTask(_ context.Context, r *pb.EntityBatchResult) (*pb.CompleteTaskResponse, error) {
	return toPool[pb.CompleteTaskResponse](s, func() { s.pool.CompleteBatch(r) })
}

func (s sidecar) AbandonTaskActivityWorkItem(_ context.Context, r *pb.AbandonActivityTaskRequest) (*pb.AbandonActivityTaskResponse, error) {
	return toPool[pb.AbandonActivityTaskResponse](s, func() { s.pool.Abandon(r.GetCompletionToken()) })
}

func (s sidecar) AbandonTaskOrchestratorWorkItem(_ context.Context, r *pb.AbandonOrchestrationTaskRequest) (*pb.AbandonOrchestrationTaskResponse, error) {
	return toPool[pb.AbandonOrchestrationTaskResponse](s, func() { s.pool.Abandon(r.GetCompletionToken()) })
}

func (s sidecar) AbandonTaskEntityWorkItem(_ context.Context, r *pb.AbandonEntityTaskRequest) (*pb.AbandonEntityTaskResponse, error) {
	return toPool[pb.AbandonEntityTaskResponse](s, func() { s.pool.Abandon(r.GetCompletionToken()) })
}
