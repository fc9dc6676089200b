package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	// probeEvery bounds what health checks, which need no token, cost the store.
	probeEvery = time.Second
	probeTime  = 3 * time.Second
)

// probe remembers whether the store has answered.
type probe struct {
	mu  sync.Mutex
	at  time.Time
	err error
	// gone is apart from the lock, which a probe holds while it waits for the store.
	gone atomic.Bool
}

// ready says why the server should get no traffic, or returns nil. Anybody may read its text.
func (s *Server) ready() error {
	if s.life.Err() != nil || (s.worker != nil && s.worker.Stopping()) {
		return errors.New("stopping")
	}
	if err := s.workerTrouble(); err != nil {
		return err
	}
	p := &s.health
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.at) >= probeEvery {
		ctx, cancel := context.WithTimeout(s.life, probeTime)
		defer cancel()
		_, err := s.hub.Status(ctx, "readyz", &taskhub.StatusOptions{OmitPayloads: true})
		p.gone.Store(errors.Is(err, taskhub.ErrNoHub))
		p.at = time.Now()
		if err == nil || errors.Is(err, taskhub.ErrNotFound) {
			p.err = nil
		} else if p.err == nil {
			p.err = errors.New("the store does not answer")
			s.log.Warn("not ready", zap.Error(err))
		}
	}
	return p.err
}

// alive does not depend on the store: a restart would not bring that back. It would
// find a hub that was deleted and created again, and would end code that hangs.
func (s *Server) alive() error {
	if s.worker != nil && s.worker.Stopped() {
		return errors.New("the worker has stopped")
	} else if s.health.gone.Load() {
		return errors.New("the hub was deleted")
	}
	return s.workerTrouble()
}

func (s *Server) workerTrouble() error {
	if s.worker == nil {
		return nil
	}
	return s.worker.Trouble()
}

func reportHealth(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write([]byte("ok\n")) // the caller may have gone
}

func isHealthCheck(method string) bool {
	return strings.HasPrefix(method, "/"+health.Health_ServiceDesc.ServiceName+"/")
}

// registerHealth makes each method a stream, since gRPC would read a unary call's
// message before the handler runs, and a stranger's may be as large as any.
func (s *Server) registerHealth(r grpc.ServiceRegistrar) {
	service := health.Health_ServiceDesc
	service.Methods, service.Streams = nil, slices.Clone(service.Streams)
	for _, m := range health.Health_ServiceDesc.Methods {
		service.Streams = append(service.Streams, grpc.StreamDesc{StreamName: m.MethodName, Handler: func(impl any, stream grpc.ServerStream) error {
			reply, err := m.Handler(impl, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		}})
	}
	for i, m := range service.Streams {
		service.Streams[i].Handler = func(impl any, stream grpc.ServerStream) error {
			if s.guard.admitCall(stream.Context()) != nil {
				stream = unread{stream}
			}
			return m.Handler(impl, stream)
		}
	}
	r.RegisterService(&service, healthService{s: s})
}

// unread leaves a request empty, which asks after the whole server.
type unread struct{ grpc.ServerStream }

func (unread) RecvMsg(any) error { return nil }

// healthService reports readiness over gRPC.
type healthService struct {
	health.UnimplementedHealthServer
	s *Server
}

func (h healthService) of(service string) *health.HealthCheckResponse {
	switch {
	case service != "" && service != h.s.service():
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVICE_UNKNOWN}
	case h.s.ready() != nil:
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}
	default:
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}
	}
}

func (h healthService) Check(_ context.Context, r *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	reply := h.of(r.GetService())
	if reply.GetStatus() == health.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "there is no such service")
	}
	return reply, nil
}

func (h healthService) List(context.Context, *health.HealthListRequest) (*health.HealthListResponse, error) {
	now := h.of("")
	return &health.HealthListResponse{Statuses: map[string]*health.HealthCheckResponse{"": now, h.s.service(): now}}, nil
}

func (h healthService) Watch(r *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	if err := h.s.watches.take(); err != nil {
		return h.s.status(err)
	}
	defer h.s.watches.free()
	ctx, done := h.s.untilClosed(stream.Context())
	defer done()
	for last, ended := health.HealthCheckResponse_UNKNOWN, false; ; ended = poll.Sleep(ctx, probeEvery) != nil {
		if now := h.of(r.GetService()); now.GetStatus() != last {
			last = now.GetStatus()
			if stream.Send(now) != nil {
				return nil // the caller has gone
			}
		}
		if ended {
			return h.s.status(context.Cause(ctx))
		}
	}
}
