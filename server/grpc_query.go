package server

import (
	"context"
	"errors"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the calls that read and list instances.

func (s sidecar) GetInstance(ctx context.Context, r *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	in, err := s.hub.Status(ctx, r.GetInstanceId(), &taskhub.StatusOptions{OmitPayloads: !r.GetGetInputsAndOutputs()})
	return instanceResponse(r, in, err)
}

func (s sidecar) WaitForInstanceStart(ctx context.Context, r *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
	in, err := s.wait(ctx, r.GetInstanceId(), taskhub.WaitOptions{Started: true})
	return instanceResponse(r, in, err)
}

func (s sidecar) WaitForInstanceCompletion(
	ctx context.Context, r *pb.GetInstanceRequest,
) (*pb.GetInstanceResponse, error) {
	in, err := s.wait(ctx, r.GetInstanceId(), taskhub.WaitOptions{})
	return instanceResponse(r, in, err)
}

// instanceResponse answers a request with the outcome of a read. A missing instance is no error in the protocol.
func instanceResponse(r *pb.GetInstanceRequest, in tracking.Instance, err error) (*pb.GetInstanceResponse, error) {
	if errors.Is(err, taskhub.ErrNotFound) {
		return &pb.GetInstanceResponse{Exists: false}, nil
	}
	if err != nil {
		return nil, err
	}
	state := wire.State(in)
	if !r.GetGetInputsAndOutputs() {
		state.Input, state.Output, state.CustomStatus = nil, nil, nil
	}
	return &pb.GetInstanceResponse{Exists: true, OrchestrationState: state}, nil
}

func (s sidecar) QueryInstances(ctx context.Context, r *pb.QueryInstancesRequest) (*pb.QueryInstancesResponse, error) {
	q := r.GetQuery()
	for _, name := range q.GetTaskHubNames() {
		if err := s.checkHubName(name.GetValue(), "QueryInstances"); err != nil {
			return nil, err
		}
	}
	request := pageRequest{
		query: tracking.Query{
			IDPrefix: q.GetInstanceIdPrefix().GetValue(),
			Since:    wire.Time(q.GetCreatedTimeFrom()),
			Until:    wire.Time(q.GetCreatedTimeTo()),
		},
		token:        q.GetContinuationToken().GetValue(),
		size:         int(q.GetMaxInstanceCount()),
		withPayloads: q.GetFetchInputsAndOutputs(),
	}
	page, err := s.readPageWithStatuses(ctx, request, q.GetRuntimeStatus())
	if err != nil {
		return nil, err
	}
	reply := &pb.QueryInstancesResponse{ContinuationToken: wire.Optional(page.Next)}
	for _, in := range page.Instances {
		reply.OrchestrationState = append(reply.OrchestrationState, wire.State(in))
	}
	return reply, nil
}

// readPageWithStatuses narrows a request to a list of statuses, unless the list is empty.
func (s sidecar) readPageWithStatuses(
	ctx context.Context, r pageRequest, statuses []pb.OrchestrationStatus,
) (taskhub.Page, error) {
	r.query.Statuses = wire.Statuses(statuses)
	selectsNothing := len(statuses) > 0 && len(r.query.Statuses) == 0
	if selectsNothing {
		return taskhub.Page{}, nil
	}
	return s.readPage(ctx, r)
}
