package server

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taskhub-go/durable/server/internal/wire"
)

// methodKind says what a method of the Durable Task service does to a hub.
type methodKind int

const (
	changesHub methodKind = iota
	readsHub
	// answersWork is a worker's answer to a work item.
	answersWork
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

// guarded returns a copy of a service that admits each call, and gives each error a code. It wraps the handlers and
// uses no interceptor, so that it also works on a gRPC server that the user has set up.
func (s *Server) guarded(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods = slices.Clone(service.Methods)
	for i, m := range service.Methods {
		service.Methods[i].Handler = s.guardedMethod(m)
	}
	service.Streams = slices.Clone(service.Streams)
	for i, m := range service.Streams {
		service.Streams[i].Handler = s.guardedStream(m)
	}
	return &service
}

func (s *Server) guardedMethod(m grpc.MethodDesc) grpc.MethodHandler {
	kind := kindOfMethod(m.MethodName)
	return func(impl any, ctx context.Context, decode func(any) error, outer grpc.UnaryServerInterceptor) (any, error) {
		if err := s.admitCall(ctx, m.MethodName); err != nil {
			return nil, s.grpcError(err)
		}
		if s.readOnly && kind != readsHub {
			return nil, s.grpcError(errReadOnly)
		}
		// A worker's answer needs no slot, since not every SDK would send it again.
		if kind == answersWork {
			return m.Handler(impl, ctx, allowInvalidUTF8(decode), s.withErrorCodes(kind, outer))
		}
		if err := s.calls.take(); err != nil {
			return nil, s.grpcError(err)
		}
		defer s.calls.free()
		return m.Handler(impl, ctx, decode, s.withErrorCodes(kind, outer))
	}
}

// withErrorCodes gives a method's error its code before the user's interceptor sees the error. Outer may be nil.
func (s *Server) withErrorCodes(kind methodKind, outer grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, method grpc.UnaryHandler) (any, error) {
		inner := func(ctx context.Context, request any) (any, error) {
			reply, err := method(ctx, request)
			if kind == changesHub {
				return reply, s.grpcErrorOfChange(ctx, err)
			}
			return reply, s.grpcError(err)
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
			return s.grpcError(err)
		}
		if err := s.calls.take(); err != nil {
			return s.grpcError(err)
		}
		defer s.calls.free()
		return s.grpcError(m.Handler(impl, stream))
	}
}

// admitCall checks the caller of a method, the hub that the call is meant for, and that the server is open.
func (s *Server) admitCall(ctx context.Context, method string) error {
	if err := s.guard.admitCall(ctx); err != nil {
		s.logRefusal(peerOf(ctx), err)
		return err
	}
	for _, name := range metadata.ValueFromIncomingContext(ctx, "taskhub") {
		if err := s.checkHubName(name, method); err != nil {
			s.logRefusal(peerOf(ctx), err)
			return err
		}
	}
	return context.Cause(s.lifetime)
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

// admitCall is [guard.admit] for a gRPC call, which may have brought further tokens in its message.
func (g guard) admitCall(ctx context.Context, furtherTokens ...string) error {
	caller, known := peer.FromContext(ctx)
	headers, _ := metadata.FromIncomingContext(ctx)
	from := origin{exposed: !known || !isLoopback(caller.LocalAddr), proxied: hasProxyHeader(headers)}
	tokens := append(bearerTokens(headers.Get("authorization")), furtherTokens...)
	return g.admit(from, tokens...)
}

// allowInvalidUTF8 returns a decoder that uses [wire.Unmarshal].
func allowInvalidUTF8(decode func(any) error) func(any) error {
	return func(into any) error {
		// A message without fields keeps all the bytes as unknown fields.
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
