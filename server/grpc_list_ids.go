package server

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/completions"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
)

// ListInstanceIds lists finished instances in the order of their completion. The SDKs' history export depends on
// three things: a page that has IDs has a key, that key works at any later time, and an empty page means no more.
func (s sidecar) ListInstanceIds( //nolint:revive // The name is the protocol's.
	ctx context.Context, r *pb.ListInstanceIdsRequest,
) (*pb.ListInstanceIdsResponse, error) {
	q := completions.Query{
		Statuses: limit.FinishedStatuses,
		From:     wire.Time(r.GetCompletedTimeFrom()),
		To:       wire.Time(r.GetCompletedTimeTo()),
		Bookmark: r.GetLastInstanceKey().GetValue(),
		Size:     pageSize(int(r.GetPageSize())),
	}
	if len(r.GetRuntimeStatus()) > 0 {
		q.Statuses = wire.Statuses(r.GetRuntimeStatus())
	}
	selectsLive := slices.ContainsFunc(q.Statuses, history.Status.Live) && q.From.IsZero() && q.To.IsZero()
	if selectsLive {
		return s.listIDsByStatus(ctx, r) // Live instances have no order of completion.
	}

	if q.Bookmark != "" && !completions.IsBookmark(q.Bookmark) {
		// An export may have stored the token of an ordinary listing. It starts over, and any other text is refused.
		if _, err := s.listIDsByStatus(ctx, r); err != nil {
			return nil, err
		}
	}
	page, err := s.completions.List(ctx, q)
	if err != nil {
		return nil, err
	}
	return &pb.ListInstanceIdsResponse{InstanceIds: page.IDs, LastInstanceKey: wire.Optional(page.Bookmark)}, nil
}

// listIDsByStatus returns a page of an ordinary listing.
func (s sidecar) listIDsByStatus(
	ctx context.Context, r *pb.ListInstanceIdsRequest,
) (*pb.ListInstanceIdsResponse, error) {
	request := pageRequest{token: r.GetLastInstanceKey().GetValue(), size: int(r.GetPageSize())}
	page, err := s.readPageWithStatuses(ctx, request, r.GetRuntimeStatus())
	if err != nil {
		return nil, err
	}
	reply := &pb.ListInstanceIdsResponse{LastInstanceKey: wire.Optional(page.Next)}
	for _, in := range page.Instances {
		reply.InstanceIds = append(reply.InstanceIds, in.ID)
	}
	return reply, nil
}
