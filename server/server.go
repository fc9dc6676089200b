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
	hub       *taskhub.Hub
	worker    *worker.Worker // nil if there is none
	pool      *remote.Pool   // nil if only clients are served
	guard     guard
	log       *zap.Logger
	health    probe
	metrics   http.Handler
	dashboard *dashboard.Dashboard // nil if it scales
	readOnly  error                // the answer to a change, or nil
	scales    bool                 // it serves KEDA, and no more
	// allowDeleteHub is [Options.AllowDeleteHub].
	allowDeleteHub bool
	// endless holds the waits that give way when the server has its limit of them.
	endless endlessWaits
	// lastRefusal is when one was last logged, in Unix seconds.
	lastRefusal atomic.Int64

	calls, waits, uploads, watches, streamed slots

	life  context.Context // ends with errClosed
	close func()
}

// The bounds on what is in progress at once.
const (
	maxCalls = 16_384
	// maxWaits leaves room for other calls.
	maxWaits = 10_000
	// maxUploads is for HTTP bodies over smallBody.
	maxUploads = 8
	// maxWatches is for KEDA's streams and for watchers of health, who need no token and so must not use up the rest.
	maxWatches = 1024
)

var errClosed = errors.New("the server is shutting down; try again")

// New returns a server for a hub. It listens nowhere yet.
func New(hub *taskhub.Hub, options *Options) (*Server, error) { return newServer(hub, options, false) }

func newServer(hub *taskhub.Hub, options *Options, scales bool) (*Server, error) {
	o := *cmp.Or(options, new(Options))
	g, err := newGuard(o)
	if hub == nil {
		err = limit.Refuse("the hub is nil; open one with taskhub.Open")
	}
	if err != nil {
		return nil, fmt.Errorf("make a server: %w", err)
	}
	log := cmp.Or(o.Logger, (*inside.Of(hub)).Queues.Log)
	s := &Server{
		hub: hub, guard: g, log: log.Named("server"),
		calls: newSlots(maxCalls, "calls"), waits: newSlots(maxWaits, "waits"), uploads: newSlots(maxUploads, "large uploads"),
		watches: newSlots(maxWatches, "watches"), streamed: newSlots(maxStreamed, "bulk queries"), metrics: o.Metrics, scales: scales,
		allowDeleteHub: o.AllowDeleteHub,
	}
	if o.ReadOnly {
		s.readOnly = errReadOnly
	}
	detach, free := func() {}, true
	if o.Worker != nil {
		s.worker = *inside.Of(o.Worker)
	}
	if o.Worker != nil && !o.ReadOnly {
		detach, free = s.worker.Extend(func(own executor.Executor, changed func()) executor.Executor {
			s.pool = remote.New(own, changed, s.log)
			return s.pool
		})
	}
	if !free {
		return nil, limit.Refuse("make a server: the worker has one already; close that, or use it for every listener")
	}
	life, end := context.WithCancelCause(context.Background())
	var recording sync.WaitGroup
	if !scales {
		s.dashboard = dashboard.New(dashboard.Config{Hub: hub, Worker: s.worker, Refusal: s.readOnly, Status: s.statusOf})
		recording.Go(func() { s.dashboard.Run(life) })
	}
	s.life, s.close = life, sync.OnceFunc(func() {
		end(errClosed)
		detach()
		recording.Wait()
	})
	return s, nil
}

// Close ends the streams and waits in progress, and refuses further calls. What the
// SDKs' workers were running is delivered again, so stop the worker first to let that
// finish. The hub and the worker stay open. Closing twice does no harm.
func (s *Server) Close() error {
	s.close()
	return nil
}

// untilClosed returns a context that also ends, with errClosed as its cause, when the server does.
func (s *Server) untilClosed(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
