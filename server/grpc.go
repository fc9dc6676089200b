package server

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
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

// methodKind says what a method of the service does to a hub.
type methodKind int

const (
	changesHub methodKind = iota
	readsHub
	answersWork // It is a worker's answer to a work item.
)

var (
	readingMethods   = regexp.MustCompile(`^(Hello|Get|WaitFor|Query|List)`)
	answeringMethods = regexp.MustCompile(`^(Complete|Abandon)`)
)

func kindOfMethod(name string) methodKind {
	switch {
	case readingMethods.MatchString(name):
		return readsHub
	case answeringMethods.MatchString(name):
		return answersWork
	default:
		return changesHub
	}
}

// guarded has every call of a service admitted, and its error given a status. It does
// so inside the handlers, and so on a server whose interceptors are somebody else's.
func (s *Server) guarded(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, m := range service.Methods {
		service.Methods[i].Handler = s.guardedMethod(m)
	}
	for i, m := range service.Streams {
		service.Streams[i].Handler = s.guardedStream(m)
	}
	return &service
}

func (s *Server) guardedMethod(m grpc.MethodDesc) grpc.MethodHandler {
	kind := kindOfMethod(m.MethodName)
	return func(impl any, ctx context.Context, decode func(any) error, outer grpc.UnaryServerInterceptor) (any, error) {
		if err := s.admitCall(ctx, m.MethodName); err != nil {
			return nil, s.status(err)
		}
		if s.readOnly != nil && kind != readsHub {
			return nil, s.status(s.readOnly)
		}
		// A worker's answers need no slot, since not every SDK sends one again.
		if kind == answersWork {
			return m.Handler(impl, ctx, lenient(decode), s.withStatus(kind, outer))
		}
		if err := s.calls.take(); err != nil {
			return nil, s.status(err)
		}
		defer s.calls.free()
		return m.Handler(impl, ctx, decode, s.withStatus(kind, outer))
	}
}

// withStatus gives a method's error its status before outer, which may be nil, sees the error.
func (s *Server) withStatus(kind methodKind, outer grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, do grpc.UnaryHandler) (any, error) {
		inner := func(ctx context.Context, request any) (any, error) {
			reply, err := do(ctx, request)
			if kind == changesHub {
				return reply, s.statusOfChange(ctx, err)
			}
			return reply, s.status(err)
		}
		if outer == nil {
			return inner(ctx, request)
		}
		return outer(ctx, request, info, inner)
	}
}

func (s *Server) guardedStream(m grpc.StreamDesc) grpc.StreamHandler {
	return func(impl any, stream grpc.ServerStream) error {
		if err := s.admitCall(stream.Context(), m.StreamName); err != nil {
			return s.status(err)
		}
		if err := s.calls.take(); err != nil {
			return s.status(err)
		}
		defer s.calls.free()
		return s.status(m.Handler(impl, stream))
	}
}

// admitCall judges the caller of a method, and the hub that the call is meant for.
func (s *Server) admitCall(ctx context.Context, method string) error {
	if err := s.guard.admitCall(ctx); err != nil {
		return s.refused(peerOf(ctx), err)
	}
	for _, name := range metadata.ValueFromIncomingContext(ctx, "taskhub") {
		if err := s.checkHubName(name, method); err != nil {
			return s.refused(peerOf(ctx), err)
		}
	}
	return context.Cause(s.life)
}

// checkHubName refuses a call of a method that names another hub. The SDKs send "default" when they are given no name.
func (s *Server) checkHubName(name, method string) error {
	if name == "" || strings.EqualFold(name, "default") || strings.EqualFold(name, s.hub.Name()) {
		return nil
	}
	code := codes.NotFound
	if method == "StreamInstanceHistory" {
		code = codes.FailedPrecondition // The JavaScript SDK would turn NOT_FOUND into an empty history.
	}
	return status.Errorf(code, "this server has the hub %s, not %.60q; "+
		"connect to that hub's server, or start this one with --hub", s.hub.Name(), name)
}

func (g guard) admitCall(ctx context.Context, tokens ...string) error {
	caller, known := peer.FromContext(ctx)
	headers, _ := metadata.FromIncomingContext(ctx)
	from := origin{exposed: !known || !isLoopback(caller.LocalAddr), proxied: hasProxyHeader(headers)}
	return g.admit(from, append(tokens, bearer(headers.Get("authorization"))...)...)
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
