package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/tap"

	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

const (
	// maxConnections is for each listener. Further connections wait in the system's queue.
	maxConnections = 4096
	headerBytes    = 64 << 10
	headerTime     = 10 * time.Second
	// transferTime is for a body to arrive, for a reply to be read, and for an idle connection.
	transferTime = 2 * time.Minute
	// shutdownTime is how long calls in progress get to finish.
	shutdownTime = 5 * time.Second
)

// Listeners are where [Server.Serve] answers. Either may be nil.
type Listeners struct {
	GRPC, HTTP net.Listener
	// TLS, if set, secures both listeners.
	TLS *tls.Config
}

// Serve answers on the listeners until ctx ends, s is closed or a listener fails. It then closes the listeners and s.
// Beside gRPC it serves the standard health and reflection services.
//
// It refuses a listener beyond loopback unless [Options.Token] or [Options.Insecure] is set.
func (s *Server) Serve(ctx context.Context, l Listeners) error {
	defer s.close()
	if l.GRPC != nil {
		defer l.GRPC.Close()
	}
	if l.HTTP != nil {
		defer l.HTTP.Close()
	}
	if err := cmp.Or(s.checkListener(l.HTTP), s.checkListener(l.GRPC)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if l.GRPC != nil {
		group.Go(func() error { return s.runGRPC(netutil.LimitListener(l.GRPC, maxConnections), l.TLS) })
	}
	if l.HTTP != nil {
		group.Go(func() error { return s.runHTTP(netutil.LimitListener(l.HTTP, maxConnections), l.TLS) })
	}
	select {
	case <-ctx.Done():
	case <-s.lifetime.Done():
	}
	s.close()
	return group.Wait()
}

// checkListener refuses a listener on which the guard would let nobody in. The listener may be nil.
func (s *Server) checkListener(ln net.Listener) error {
	if ln == nil || isLoopback(ln.Addr()) || s.guard.hasToken() || s.guard.insecure {
		return nil
	}
	return limit.Refuse(fmt.Sprintf("serve on %v: other machines can reach that; "+
		"set Options.Token, or Options.Insecure", ln.Addr()))
}

// runUntilClosed calls serve, and calls shutdown once s is closed. It returns when both have returned.
// If serve ends by itself, that is an error, and closes s.
func (s *Server) runUntilClosed(protocol string, serve func() error, shutdown func()) error {
	var stopping sync.WaitGroup
	stopping.Go(func() {
		<-s.lifetime.Done()
		shutdown()
	})
	err := serve()
	wasClosed := s.lifetime.Err() != nil
	s.close()
	stopping.Wait()
	if wasClosed {
		return nil //nolint:nilerr // The error only says that the server was shut down.
	}
	return fmt.Errorf("serve %s: %w", protocol, err)
}

func (s *Server) runGRPC(ln net.Listener, tlsConfig *tls.Config) error {
	options := append(s.GRPCOptions(), grpc.InTapHandle(s.admitByHeaders(ln)))
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	g := grpc.NewServer(options...)
	s.Register(g)
	s.registerHealth(g)
	described := reflection.ServerOptions{Services: g, DescriptorResolver: pb.Files}
	grpc_reflection_v1.RegisterServerReflectionServer(g, reflection.NewServerV1(described))
	// Older tools know only the alpha version.
	grpc_reflection_v1alpha.RegisterServerReflectionServer(g, reflection.NewServer(described))

	serve := func() error { return g.Serve(ln) }
	shutdown := func() {
		forceStop := time.AfterFunc(shutdownTime, g.Stop)
		defer forceStop.Stop()
		g.GracefulStop()
	}
	return s.runUntilClosed("gRPC", serve, shutdown)
}

// admitByHeaders refuses a gRPC call before its message is read. It is also what guards the reflection service.
func (s *Server) admitByHeaders(ln net.Listener) tap.ServerInHandle {
	return func(ctx context.Context, info *tap.Info) (context.Context, error) {
		isFor := func(service string) bool { return strings.HasPrefix(info.FullMethodName, "/"+service+"/") }
		needsNoToken := isFor(health.Health_ServiceDesc.ServiceName)
		hasTokenInMessage := s.isScaler && isFor(s.serviceName())
		if needsNoToken || hasTokenInMessage {
			return ctx, nil
		}
		from := origin{exposed: !isLoopback(ln.Addr()), proxied: hasProxyHeader(info.Header)}
		if err := s.guard.admit(from, bearerTokens(info.Header.Get("authorization"))...); err != nil {
			s.logRefusal(peerOf(ctx), err)
			return ctx, s.grpcError(err)
		}
		return ctx, nil
	}
}

func (s *Server) runHTTP(ln net.Listener, tlsConfig *tls.Config) error {
	debugLog, _ := zap.NewStdLogAt(s.log, zap.DebugLevel) // The level is valid.
	h := &http.Server{
		Handler:           s,
		TLSConfig:         tlsConfig.Clone(),
		ErrorLog:          debugLog,
		MaxHeaderBytes:    headerBytes,
		ReadHeaderTimeout: headerTime,
		ReadTimeout:       transferTime,
		IdleTimeout:       transferTime,
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.Background(), listenerKey{}, ln.Addr())
		},
	}
	serve := func() error {
		if tlsConfig != nil {
			return h.ServeTLS(ln, "", "")
		}
		return h.Serve(ln)
	}
	shutdown := func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTime)
		defer cancel()
		if err := h.Shutdown(ctx); err != nil {
			_ = h.Close() // Close can only fail on the listener, which is closed already.
		}
	}
	return s.runUntilClosed("HTTP", serve, shutdown)
}
