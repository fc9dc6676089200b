package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/server/internal/dashboard"
	"github.com/taskhub-go/durable/taskhub"
)

// basePaths are the two paths under which the management API answers.
var basePaths = []string{"runtime/webhooks/durabletask", "admin/extensions/DurableTaskExtension"}

// route is one operation of the management API. A * in its path is an argument.
type route struct {
	method, path string
	// serve either replies or returns an error.
	serve func(*Server, *exchange) error
}

var routes = []route{
	{http.MethodPost, "orchestrators/*", (*Server).startInstance},
	{http.MethodPost, "orchestrators/*/*", (*Server).startInstance},
	{http.MethodGet, "instances", (*Server).listInstances},
	{http.MethodDelete, "instances", (*Server).purgeMany},
	{http.MethodGet, "instances/*", (*Server).showInstance},
	{http.MethodDelete, "instances/*", (*Server).purgeOne},
	{http.MethodPost, "instances/*/raiseEvent/*", (*Server).raise},
	{http.MethodPost, "instances/*/ask/*", (*Server).ask},
	{http.MethodGet, "instances/*/streams/*", (*Server).readStream},
	{http.MethodPost, "instances/*/terminate", (*Server).terminate},
	{http.MethodPost, "instances/*/cancel", (*Server).cancel},
	{http.MethodPost, "instances/*/suspend", (*Server).suspend},
	{http.MethodPost, "instances/*/resume", (*Server).resume},
	{http.MethodPost, "instances/*/rewind", (*Server).rewind},
	{http.MethodPost, "instances/*/reset", (*Server).reset},
	{http.MethodPost, "instances/*/restart", (*Server).restartInstance},
	{http.MethodGet, "entities", (*Server).listEntities},
	{http.MethodGet, "entities/*", (*Server).listEntities},
	{http.MethodGet, "entities/*/*", (*Server).showEntity},
	{http.MethodPost, "entities/*/*", (*Server).signal},
	{http.MethodDelete, "entities/*/*", (*Server).deleteEntity},
	{http.MethodGet, "causes", (*Server).listCauses},
	{http.MethodPost, "bulk", (*Server).bulk},
	{http.MethodGet, "maintenance", (*Server).listJobs},
	{http.MethodGet, "maintenance/*", (*Server).showJob},
	{http.MethodPost, "maintenance/*", (*Server).runJob},
	{http.MethodGet, "limits", (*Server).listLimits},
	{http.MethodPut, "limits/*", (*Server).setLimit},
	{http.MethodDelete, "limits/*", (*Server).clearLimit},
	{http.MethodGet, "schedules", (*Server).listSchedules},
	{http.MethodGet, "schedules/*", (*Server).showSchedule},
	{http.MethodPut, "schedules/*", (*Server).setSchedule},
	{http.MethodDelete, "schedules/*", (*Server).deleteSchedule},
	{http.MethodPost, "schedules/*/pause", (*Server).pauseSchedule},
	{http.MethodPost, "schedules/*/resume", (*Server).resumeSchedule},
	{http.MethodPost, "schedules/*/trigger", (*Server).triggerSchedule},
	{http.MethodPost, "schedules/*/backfill", (*Server).backfillSchedule},
	{http.MethodGet, "scale", (*Server).scale},
}

// ServeHTTP serves the dashboard, the management API, /healthz, /readyz and /metrics. To mount it below a path, use
// [http.StripPrefix]. The time that a client may take to send a request is for the [http.Server] to bound.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	x := &exchange{Request: r, w: w}
	if err := s.dispatch(x); err != nil {
		s.replyError(x, err)
	}
}

// dispatch passes a request to the part of the server that it is for.
func (s *Server) dispatch(x *exchange) error {
	if err := s.checkSite(x.Request); err != nil {
		return err
	}
	if err := x.parseURL(); err != nil {
		return err
	}
	isRead := x.Method == http.MethodGet || x.Method == http.MethodHead
	page, isDashboard := dashboard.PageOf(x.Request)
	switch {
	case isRead && slices.Equal(x.path, []string{"healthz"}):
		replyHealth(x.w, s.alive())
	case isRead && slices.Equal(x.path, []string{"readyz"}):
		replyHealth(x.w, s.ready())
	case isDashboard && !s.isScaler:
		s.serveDashboard(x, page)
	default:
		return s.serveAPI(x)
	}
	return nil
}

var crossOrigin = http.NewCrossOriginProtection()

// checkSite keeps the pages of other sites from using a browser's access to this one.
func (s *Server) checkSite(r *http.Request) error {
	if cameToLoopback(r) && !s.guard.allowsHost(r.Host) {
		return httpErrorf(http.StatusForbidden,
			"the Host %.60q is not this machine; use localhost, or have the server allow it with --allow-host", r.Host)
	}
	if crossOrigin.Check(r) != nil {
		return httpErrorf(http.StatusForbidden,
			"a page of another site may not change anything here; make the call from a server")
	}
	return nil
}

// serveAPI serves the management API and /metrics, to callers that the guard lets in.
func (s *Server) serveAPI(x *exchange) error {
	if err := s.guard.admit(x.origin(), x.tokens()...); err != nil {
		s.logRefusal(x.RemoteAddr, err)
		return err
	}
	if err := s.takeCallSlot(); err != nil {
		return err
	}
	defer s.calls.free()
	if hub := x.text("taskHub"); hub != "" && !strings.EqualFold(hub, s.hub.Name()) {
		return httpErrorf(http.StatusNotFound, "this server has the hub %s, not %.60q; "+
			"leave taskHub out, or start the server with --hub", s.hub.Name(), hub)
	}
	_, isMetrics := matchPath("metrics", x.path)
	if isMetrics && x.Method == http.MethodGet && s.metrics != nil {
		s.metrics.ServeHTTP(x.w, x.Request)
		return nil
	}
	if s.isScaler {
		return httpErrorf(http.StatusNotFound,
			"a scaler serves only /healthz, /readyz and /metrics; the API is a worker's")
	}
	for _, base := range basePaths {
		for _, r := range routes {
			args, matches := matchPath(base+"/"+r.path, x.path)
			if matches && r.method == x.Method {
				x.args = args
				return s.serveRoute(x, r)
			}
		}
	}
	return httpErrorf(http.StatusNotFound,
		"there is no such route, or not with this method; the dashboard is at /, and the API under /%s", basePaths[0])
}

// matchPath returns the arguments of a path that fits a pattern. The fixed segments match in any case.
func matchPath(pattern string, path []string) (args []string, ok bool) {
	segments := strings.Split(pattern, "/")
	if len(segments) != len(path) {
		return nil, false
	}
	for i, want := range segments {
		if want == "*" && path[i] != "" {
			args = append(args, path[i])
		} else if !strings.EqualFold(want, path[i]) {
			return nil, false
		}
	}
	return args, true
}

func (s *Server) serveRoute(x *exchange, r route) error {
	// Whether a bulk request changes anything depends on its queries, so that route checks for itself.
	if r.method == http.MethodGet || r.path == "bulk" {
		return r.serve(s, x)
	}
	if s.readOnly {
		return errReadOnly
	}
	err := r.serve(s, x)
	if errors.Is(err, taskhub.ErrClosed) || errors.Is(err, context.Canceled) {
		// These would be a 503, on which clients and proxies send the request again.
		return httpError{http.StatusInternalServerError, unknownOutcome(err)}
	}
	return err
}

// takeCallSlot takes one of s.calls for an HTTP request, unless the server is closed. The caller must free the slot.
func (s *Server) takeCallSlot() error {
	if s.lifetime.Err() != nil {
		return errClosed
	}
	return s.calls.take()
}
