package server

import (
	"context"
	"crypto/tls"
	"errors"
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
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/tap"

	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

const (
	// maxConnections is for each listener. Further ones wait in the system's queue.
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
	// TLS, if set, secures both.
	TLS *tls.Config
}

// Serve answers on the listeners until ctx ends, s is closed or one fails. It then
// closes them and s. Beside gRPC it serves the standard health and reflection services.
//
// It refuses a listener beyond loopback unless [Options.Token] or [Options.Insecure] is set.
func (s *Server) Serve(ctx context.Context, l Listeners) error {
	defer s.close()
	var err error
	for _, ln := range []net.Listener{l.GRPC, l.HTTP} {
		if ln == nil {
			continue
		}
		defer ln.Close()
		if errors.Is(s.guard.admit(origin{exposed: !isLoopback(ln.Addr())}), errExposed) {
			err = limit.Refuse(fmt.Sprintf("serve on %v: other machines can reach that; set Options.Token, or Options.Insecure", ln.Addr()))
		}
	}
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if l.GRPC != nil {
		group.Go(func() error { return s.serveGRPC(netutil.LimitListener(l.GRPC, maxConnections), l.TLS) })
	}
	if l.HTTP != nil {
		group.Go(func() error { return s.serveHTTP(netutil.LimitListener(l.HTTP, maxConnections), l.TLS) })
	}
	select {
	case <-ctx.Done():
	case <-s.life.Done():
	}
	s.close()
	return group.Wait()
}

// untilShutdown runs serve, and shutdown once s is closed. It returns when both have.
func (s *Server) untilShutdown(what string, serve func() error, shutdown func()) error {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(func() {
		<-s.life.Done()
		shutdown()
	})
	defer s.close()
	if err := serve(); s.life.Err() == nil {
		return fmt.Errorf("serve %s: %w", what, err)
	}
	return nil
}

func (s *Server) serveGRPC(ln net.Listener, secure *tls.Config) error {
	options := append(s.GRPCOptions(),
		// This covers reflection too, and refuses a call before its message is read. KEDA's has its token in that.
		grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
			if isHealthCheck(info.FullMethodName) || (s.scales && strings.HasPrefix(info.FullMethodName, "/"+s.service()+"/")) {
				return ctx, nil
			}
			from := origin{exposed: !isLoopback(ln.Addr()), proxied: hasProxyHeader(info.Header)}
			err := s.guard.admit(from, bearer(info.Header.Get("authorization"))...)
			return ctx, s.status(s.refused(peerOf(ctx), err))
		}),
	)
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	g := grpc.NewServer(options...)
	s.Register(g)
	s.registerHealth(g)
	described := reflection.ServerOptions{Services: g, DescriptorResolver: pb.Files}
	grpc_reflection_v1.RegisterServerReflectionServer(g, reflection.NewServerV1(described))
	grpc_reflection_v1alpha.RegisterServerReflectionServer(g, reflection.NewServer(described)) // older tools know no other
	return s.untilShutdown("gRPC", func() error { return g.Serve(ln) }, func() {
		defer time.AfterFunc(shutdownTime, g.Stop).Stop()
		g.GracefulStop()
	})
}

func (s *Server) serveHTTP(ln net.Listener, secure *tls.Config) error {
	quiet, _ := zap.NewStdLogAt(s.log, zap.DebugLevel) // the level is valid
	h := &http.Server{
		Handler: s, TLSConfig: secure.Clone(), ErrorLog: quiet,
		MaxHeaderBytes: headerBytes, ReadHeaderTimeout: headerTime, ReadTimeout: transferTime, IdleTimeout: transferTime,
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.Background(), listenerKey{}, ln.Addr())
		},
	}
	return s.untilShutdown("HTTP", func() error {
		if secure != nil {
			return h.ServeTLS(ln, "", "")
		}
		return h.Serve(ln)
	}, func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTime)
		defer cancel()
		if h.Shutdown(ctx) != nil {
			_ = h.Close() // the listener is closed already
		}
	})
}
