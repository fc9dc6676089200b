package server

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/remote"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// messageBytes is large because one answer carries all the steps of a turn.
const messageBytes = 256 << 20

// GRPCOptions returns the limits and keep-alive settings that the SDKs need of a
// gRPC server. Without them a worker whose machine has died keeps its work for hours.
func (s *Server) GRPCOptions() []grpc.ServerOption {
	most := messageBytes
	if s.scales {
		most = triggerBytes
	}
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(most), grpc.MaxConcurrentStreams(maxCalls), grpc.MaxHeaderListSize(headerBytes), grpc.ConnectionTimeout(headerTime),
		// The timeout is long because a JavaScript worker answers no ping while an activity computes.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

// Register adds the Durable Task service, or a scaler's, to a gRPC server. The service checks the token itself.
func (s *Server) Register(r grpc.ServiceRegistrar) {
	if s.scales {
		pb.RegisterExternalScalerServer(r, scaler{s})
	} else {
		r.RegisterService(s.guarded(pb.TaskHubSidecarService_ServiceDesc), sidecar{s})
	}
}

// service returns the name of the one that Register adds.
func (s *Server) service() string {
	if s.scales {
		return pb.ExternalScaler_ServiceDesc.ServiceName
	}
	return pb.TaskHubSidecarService_ServiceDesc.ServiceName
}

// sidecar is the Durable Task service. Its methods return a hub's errors as they are.
type sidecar struct{ *Server }

var _ pb.TaskHubSidecarServiceServer = sidecar{}

// harmless matches the calls that only read, and a worker's answers. Every stream is one of these.
var harmless = regexp.MustCompile(`^(Hello|Get|WaitFor|Query|List|Complete|Abandon)`)

// guarded has every call of a service admitted, and its error given a status. It does
// so inside the handlers, and so on a server whose interceptors are somebody else's.
func (s *Server) guarded(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, m := range service.Methods {
		service.Methods[i].Handler = func(impl any, ctx context.Context, decode func(any) error, outer grpc.UnaryServerInterceptor) (any, error) {
			if err := s.admitCall(ctx); err != nil {
				return nil, s.status(err)
			}
			if s.readOnly != nil && !harmless.MatchString(m.MethodName) {
				return nil, s.status(s.readOnly)
			}
			// A worker's answers need no slot, since not every SDK sends one again.
			if strings.HasPrefix(m.MethodName, "Complete") || strings.HasPrefix(m.MethodName, "Abandon") {
				decode = lenient(decode)
			} else if err := s.calls.take(); err != nil {
				return nil, s.status(err)
			} else {
				defer s.calls.free()
			}
			return m.Handler(impl, ctx, decode, func(ctx context.Context, request any, info *grpc.UnaryServerInfo, do grpc.UnaryHandler) (any, error) {
				inner := func(ctx context.Context, request any) (any, error) {
					reply, err := do(ctx, request)
					return reply, s.status(err)
				}
				if outer == nil {
					return inner(ctx, request)
				}
				return outer(ctx, request, info, inner)
			})
		}
	}
	for i, m := range service.Streams {
		service.Streams[i].Handler = func(impl any, stream grpc.ServerStream) error {
			if err := s.admitCall(stream.Context()); err != nil {
				return s.status(err)
			} else if err := s.calls.take(); err != nil {
				return s.status(err)
			}
			defer s.calls.free()
			return s.status(m.Handler(impl, stream))
		}
	}
	return &service
}

func (s *Server) admitCall(ctx context.Context) error {
	if err := s.guard.admitCall(ctx); err != nil {
		return s.refused(peerOf(ctx), err)
	}
	return context.Cause(s.life)
}

func (g guard) admitCall(ctx context.Context, tokens ...string) error {
	from, known := peer.FromContext(ctx)
	return g.admit(known && isLoopback(from.LocalAddr), append(tokens, bearer(metadata.ValueFromIncomingContext(ctx, "authorization"))...)...)
}

// lenient decodes with [wire.Unmarshal]. A message without fields keeps all its bytes as unknown ones.
func lenient(decode func(any) error) func(any) error {
	return func(into any) error {
		var raw emptypb.Empty
		if err := decode(&raw); err != nil {
			return err
		}
		if err := wire.Unmarshal(raw.ProtoReflect().GetUnknown(), into.(proto.Message)); err != nil {
			return status.Errorf(codes.InvalidArgument, "the message cannot be decoded: %v", err)
		}
		return nil
	}
}

var grpcCodes = []struct {
	err  error
	code codes.Code
}{
	{errNoToken, codes.Unauthenticated},
	{errExposed, codes.PermissionDenied},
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
