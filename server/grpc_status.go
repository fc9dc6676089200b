package server

import (
	"context"
	"errors"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/taskhub-go/durable/server/internal/remote"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The status codes that gRPC callers get for errors.

var grpcCodes = []struct {
	err  error
	code codes.Code
}{
	{errNoToken, codes.Unauthenticated},
	{errExposed, codes.PermissionDenied},
	{errProxied, codes.PermissionDenied},
	{errDeleteOff, codes.PermissionDenied},
	{errReadOnly, codes.PermissionDenied},
	{taskhub.ErrInvalid, codes.InvalidArgument},
	{taskhub.ErrExists, codes.AlreadyExists},
	{taskhub.ErrNotFound, codes.NotFound},
	{taskhub.ErrLive, codes.FailedPrecondition},
	{taskhub.ErrFinished, codes.FailedPrecondition},
	{taskhub.ErrNotRewindable, codes.FailedPrecondition},
	{tracking.ErrCorrupt, codes.DataLoss},
	{context.Canceled, codes.Canceled},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{errClosed, codes.Unavailable},
	{errOverloaded, codes.Unavailable},
	{remote.ErrFull, codes.Unavailable},
}

// status takes any error that it does not know for a fault of the store, which may pass.
func (s *Server) status(err error) error {
	if _, has := status.FromError(err); has {
		return err
	}
	for _, known := range grpcCodes {
		if errors.Is(err, known.err) {
			return status.Error(known.code, err.Error())
		}
	}
	s.log.Warn("a gRPC call failed", zap.Error(err))
	return status.Error(codes.Unavailable, err.Error())
}

// statusOfChange is status for a call that has begun to change the hub. A fault may then have come after the
// change was stored. The SDKs send a call again on UNAVAILABLE, and some calls also on UNKNOWN, INTERNAL and
// DEADLINE_EXCEEDED, so such a fault is ABORTED, on which none does.
func (s *Server) statusOfChange(ctx context.Context, err error) error {
	answer := s.status(err)
	switch status.Code(answer) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		if ctx.Err() == nil {
			return status.Error(codes.Aborted, unknownOutcome(err))
		}
	}
	return answer
}
