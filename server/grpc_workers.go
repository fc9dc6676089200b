package server

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/server/internal/remote"
)

// This file has the calls of the SDKs' workers. An answer that is stale or repeated is dropped and gets OK, since
// there is nothing that its sender could do about it.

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
	if s.readOnly {
		return errReadOnlyWorker
	}
	if s.pool == nil {
		return errNoWorker
	}
	ctx, cancel := s.untilClosed(stream.Context())
	defer cancel()
	queues, err := queuesOf(ctx)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	err = s.pool.Serve(ctx, originOf(ctx), queues, r, func(item *pb.WorkItem) error {
		err := stream.Send(item)
		if status.Code(err) == codes.Unavailable {
			return remote.ErrDied
		}
		return err
	})
	return ignore(err, remote.ErrDied) // A worker that has died cannot be told.
}

func originOf(ctx context.Context) remote.Origin {
	userAgent := strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " ")
	return remote.Origin{Peer: peerOf(ctx), UserAgent: userAgent}
}

// queuesHeader names the queues that a worker serves, with commas between them. The protocol has no field for that.
const queuesHeader = "taskhub-queue"

// queuesOf returns the queues that a worker has named in its call.
func queuesOf(ctx context.Context) (queues []string, _ error) {
	for _, value := range metadata.ValueFromIncomingContext(ctx, queuesHeader) {
		for name := range strings.SplitSeq(value, ",") {
			name = strings.TrimSpace(name)
			if err := limit.CheckQueue(name); err != nil {
				return nil, fmt.Errorf("header %s: %w", queuesHeader, err)
			}
			queues = append(queues, storage.Named(name).Name)
		}
	}
	return queues, nil
}

func (s sidecar) CompleteActivityTask(ctx context.Context, r *pb.ActivityResponse) (*pb.CompleteTaskResponse, error) {
	if s.pool == nil {
		return nil, errNoWorker
	}
	s.pool.CompleteActivity(peerOf(ctx), r)
	return new(pb.CompleteTaskResponse), nil
}

func (s sidecar) CompleteOrchestratorTask(
	ctx context.Context, r *pb.OrchestratorResponse,
) (*pb.CompleteTaskResponse, error) {
	if s.pool == nil {
		return nil, errNoWorker
	}
	s.pool.CompleteTurn(peerOf(ctx), r)
	return new(pb.CompleteTaskResponse), nil
}

func (s sidecar) CompleteEntityTask(_ context.Context, r *pb.EntityBatchResult) (*pb.CompleteTaskResponse, error) {
	if s.pool == nil {
		return nil, errNoWorker
	}
	s.pool.CompleteBatch(r)
	return new(pb.CompleteTaskResponse), nil
}

func (s sidecar) AbandonTaskActivityWorkItem(
	_ context.Context, r *pb.AbandonActivityTaskRequest,
) (*pb.AbandonActivityTaskResponse, error) {
	return new(pb.AbandonActivityTaskResponse), s.abandon(r.GetCompletionToken())
}

func (s sidecar) AbandonTaskOrchestratorWorkItem(
	_ context.Context, r *pb.AbandonOrchestrationTaskRequest,
) (*pb.AbandonOrchestrationTaskResponse, error) {
	return new(pb.AbandonOrchestrationTaskResponse), s.abandon(r.GetCompletionToken())
}

func (s sidecar) AbandonTaskEntityWorkItem(
	_ context.Context, r *pb.AbandonEntityTaskRequest,
) (*pb.AbandonEntityTaskResponse, error) {
	return new(pb.AbandonEntityTaskResponse), s.abandon(r.GetCompletionToken())
}

func (s sidecar) abandon(token string) error {
	if s.pool == nil {
		return errNoWorker
	}
	s.pool.Abandon(token)
	return nil
}
