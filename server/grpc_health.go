package server

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/taskhub-go/durable/internal/poll"
)

// registerHealth adds gRPC's standard health service, which needs no token.
//
// A stranger's message may be as large as any, so it is never read. For that each method is registered as a stream,
// since gRPC reads the message of a unary call before the handler runs.
func (s *Server) registerHealth(r grpc.ServiceRegistrar) {
	service := health.Health_ServiceDesc
	streams := slices.Clone(service.Streams)
	for _, m := range service.Methods {
		streams = append(streams, asStream(m))
	}
	for i := range streams {
		streams[i].Handler = s.skipStrangersRequest(streams[i].Handler)
	}
	service.Methods = nil
	service.Streams = streams
	r.RegisterService(&service, healthService{server: s})
}

// asStream serves a unary method as a stream with one request and one reply.
func asStream(m grpc.MethodDesc) grpc.StreamDesc {
	handler := func(impl any, stream grpc.ServerStream) error {
		reply, err := m.Handler(impl, stream.Context(), stream.RecvMsg, nil)
		if err != nil {
			return err
		}
		return stream.SendMsg(reply)
	}
	return grpc.StreamDesc{StreamName: m.MethodName, Handler: handler}
}

func (s *Server) skipStrangersRequest(handler grpc.StreamHandler) grpc.StreamHandler {
	return func(impl any, stream grpc.ServerStream) error {
		isStranger := s.guard.admitCall(stream.Context()) != nil
		if isStranger {
			stream = unreadStream{stream}
		}
		return handler(impl, stream)
	}
}

// unreadStream leaves its request empty. An empty request asks about the whole server.
type unreadStream struct{ grpc.ServerStream }

func (unreadStream) RecvMsg(any) error { return nil }

// healthService reports readiness over gRPC.
type healthService struct {
	health.UnimplementedHealthServer
	server *Server
}

func (h healthService) statusOf(service string) health.HealthCheckResponse_ServingStatus {
	if service != "" && service != h.server.serviceName() {
		return health.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if err := h.server.ready(); err != nil {
		return health.HealthCheckResponse_NOT_SERVING
	}
	return health.HealthCheckResponse_SERVING
}

func (h healthService) Check(_ context.Context, r *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	current := h.statusOf(r.GetService())
	if current == health.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "there is no such service")
	}
	return &health.HealthCheckResponse{Status: current}, nil
}

func (h healthService) List(context.Context, *health.HealthListRequest) (*health.HealthListResponse, error) {
	current := &health.HealthCheckResponse{Status: h.statusOf("")}
	byService := map[string]*health.HealthCheckResponse{"": current, h.server.serviceName(): current}
	return &health.HealthListResponse{Statuses: byService}, nil
}

// Watch looks once more after its context has ended, so that a watcher hears that the server is closing.
func (h healthService) Watch(r *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	s := h.server
	if err := s.watches.take(); err != nil {
		return s.grpcError(err)
	}
	defer s.watches.free()
	ctx, cancel := s.untilClosed(stream.Context())
	defer cancel()
	lastSent := health.HealthCheckResponse_UNKNOWN
	for {
		hasEnded := ctx.Err() != nil
		current := h.statusOf(r.GetService())
		if current != lastSent {
			if err := stream.Send(&health.HealthCheckResponse{Status: current}); err != nil {
				return nil // The caller has gone.
			}
			lastSent = current
		}
		if hasEnded {
			return s.grpcError(context.Cause(ctx))
		}
		_ = poll.Sleep(ctx, probeInterval) // The next round sees whether ctx has ended.
	}
}
