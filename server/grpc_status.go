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

// grpcCodes holds the codes that gRPC callers get for errors. The first match counts.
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
	{taskhub.ErrNoKey, codes.FailedPrecondition},
	{taskhub.ErrMoved, codes.FailedPrecondition},
	{tracking.ErrCorrupt, codes.DataLoss},
	{context.Canceled, codes.Canceled},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{errClosed, codes.Unavailable},
	{errOverloaded, codes.Unavailable},
	{remote.ErrFull, codes.Unavailable},
}

// grpcError gives an error its code. An error that is not in the table counts as a fault of the store, which may pass.
func (s *Server) grpcError(err error) error {
	if _, hasCode := status.FromError(err); hasCode {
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

// grpcErrorOfChange is grpcError for a call that has begun to change the hub. A fault may then have come after the
// change was stored. The SDKs send a call again on UNAVAILABLE, and some calls also on UNKNOWN, INTERNAL and
// DEADLINE_EXCEEDED. So such a fault is ABORTED, on which no SDK does.
func (s *Server) grpcErrorOfChange(ctx context.Context, err error) error {
	withCode := s.grpcError(err)
	switch status.Code(withCode) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		callerStillWaits := ctx.Err() == nil
		if callerStillWaits {
			return status.Error(codes.Aborted, unknownOutcome(err))
		}
	}
	return withCode
}
