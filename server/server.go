// Package server makes a hub a Durable Task back end. It serves the gRPC protocol of
// Microsoft's SDKs, for their clients and their workers, the HTTP management API
// of Durable Functions, and a dashboard at its root.
//
//	w, err := hub.StartWorker(ctx, reg, nil)
//	srv, err := server.New(hub, &server.Options{Worker: w})
//	defer srv.Close()
//
//	mux.Handle("/hub/", http.StripPrefix("/hub", srv))
//	g := grpc.NewServer(srv.GRPCOptions()...)
//	srv.Register(g)
//
// Or let [Server.Serve] run both on listeners of yours. [NewScaler] makes a server for KEDA.
//
// A server is closed by default: without [Options.Token] or [Options.Insecure] it
// answers only what reaches it on a loopback address, and not through a proxy.
// Whoever it lets in can read every payload, and unless [Options.ReadOnly] is set,
// change or delete every instance.
//
// A server stores only the dashboard's sign-outs, and reports a change only once the hub has stored it.
// If its process crashes, whatever the SDKs' workers were running is delivered again.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/completions"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/server/internal/dashboard"
	"github.com/taskhub-go/durable/server/internal/remote"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/worker"
)

// Options configures [New].
type Options struct {
	// Worker is the worker, of the same hub, that hands the SDKs' workers whatever it has
	// no code for itself. Its limits bound them all. Without one, only clients are served.
	Worker *taskhub.Worker
	// Token is the secret that every call must bring, but for health checks.
	Token string
	// Insecure answers calls from other machines, and through proxies, although there is no token.
	Insecure bool
	// ReadOnly refuses every change that a client asks for: in the dashboard, over HTTP
	// and over gRPC. It also refuses the SDKs' workers, since their answers change instances.
	ReadOnly bool
	// AllowDeleteHub lets a gRPC client terminate and purge every instance and entity, with
	// DeleteTaskHub, or with CreateTaskHub and recreateIfExists. Both are refused by default.
	AllowDeleteHub bool
	// AllowedHosts are further names that an HTTP request to a loopback address may
	// have as its Host, such as the one that a reverse proxy passes on.
	AllowedHosts []string
	// Metrics, if set, answers GET /metrics, for those who are let in.
	Metrics http.Handler

	// Logger gets the server's logs. The default is the hub's logger.
	Logger *zap.Logger

	_ struct{} // fields may be added, so a literal must name them
}

// Server serves one hub. It is a [net/http.Handler], and is safe for concurrent use.
type Server struct {
	hub *taskhub.Hub
	// worker is nil if the options have none.
	worker *worker.Worker
	// pool holds the SDKs' workers. It is nil if only clients are served.
	pool *remote.Pool
	// completions answers ListInstanceIds.
	completions *completions.Lister
	// dashboard is nil for a scaler.
	dashboard *dashboard.Dashboard
	metrics   http.Handler
	guard     guard
	probe     storeProbe
	log       *zap.Logger

	// isScaler says that the server answers KEDA, and neither the SDKs nor the management API.
	isScaler       bool
	readOnly       bool
	allowDeleteHub bool

	calls, waits, uploads, watches, bulkQueries slots
	// endless holds the waits that give way when the server has its limit of waits.
	endless endlessWaits
	// lastRefusalLog is the time at which a refused caller was last logged, in Unix seconds.
	lastRefusalLog atomic.Int64

	// lifetime ends when the server is closed, with errClosed as its cause.
	lifetime context.Context
	// close may be called more than once.
	close func()
}

var errClosed = errors.New("the server is shutting down; try again")

// New returns a server for a hub. It listens nowhere yet.
func New(hub *taskhub.Hub, options *Options) (*Server, error) { return newServer(hub, options, false) }

func newServer(hub *taskhub.Hub, options *Options, isScaler bool) (*Server, error) {
	if hub == nil {
		return nil, limit.Refuse("make a server: the hub is nil; open one with taskhub.Open")
	}
	o := *cmp.Or(options, new(Options))
	g, err := newGuard(o)
	if err != nil {
		return nil, fmt.Errorf("make a server: %w", err)
	}
	engine := *inside.Of(hub)
	s := &Server{
		hub:            hub,
		completions:    completions.NewLister(engine.Hub),
		metrics:        o.Metrics,
		guard:          g,
		log:            cmp.Or(o.Logger, engine.Queues.Log).Named("server"),
		isScaler:       isScaler,
		readOnly:       o.ReadOnly,
		allowDeleteHub: o.AllowDeleteHub,
		calls:          newSlots(maxCalls, "calls"),
		waits:          newSlots(maxWaits, "waits"),
		uploads:        newSlots(maxUploads, "large uploads"),
		watches:        newSlots(maxWatches, "watches"),
		bulkQueries:    newSlots(maxBulkQueries, "bulk queries"),
	}
	if o.Worker != nil {
		s.worker = *inside.Of(o.Worker)
	}
	detachPool, err := s.attachPool()
	if err != nil {
		return nil, err
	}

	lifetime, endLifetime := context.WithCancelCause(context.Background())
	s.lifetime = lifetime
	var background sync.WaitGroup
	if !isScaler {
		s.dashboard = s.newDashboard()
		background.Go(func() { s.dashboard.Run(lifetime) })
	}
	s.close = sync.OnceFunc(func() {
		endLifetime(errClosed)
		detachPool()
		background.Wait()
	})
	return s, nil
}

// attachPool lets the worker run the code of the SDKs' workers, if the server serves those.
func (s *Server) attachPool() (detach func(), _ error) {
	if s.worker == nil || s.readOnly {
		return func() {}, nil
	}
	detach, ok := s.worker.Extend(func(own executor.Code, changed func()) executor.Code {
		s.pool = remote.New(own, changed, s.log)
		return s.pool
	})
	if !ok {
		return nil, limit.Refuse("make a server: the worker has one already; close that, or use it for every listener")
	}
	return detach, nil
}

// Close ends the streams and waits in progress, and refuses further calls. What the
// SDKs' workers were running is delivered again, so stop the worker first to let that
// finish. The hub and the worker stay open. Closing twice does no harm.
func (s *Server) Close() error {
	s.close()
	return nil
}

// untilClosed returns a context that also ends when the server is closed, with errClosed as its cause.
func (s *Server) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.lifetime, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// withCause replaces the error of a call that was cut short by the reason for which its context has ended.
func withCause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
