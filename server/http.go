package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/server/internal/dashboard"
	"github.com/taskhub-go/durable/taskhub"
)

// The API answers under either base path.
var bases = []string{"runtime/webhooks/durabletask", "admin/extensions/DurableTaskExtension"}

// route is one operation. A * in its path is an argument.
type route struct {
	method, path string
	serve        func(*Server, *exchange) error
}

var routes = []route{
	{http.MethodPost, "orchestrators/*", (*Server).start},
	{http.MethodPost, "orchestrators/*/*", (*Server).start},
	{http.MethodGet, "instances", (*Server).list},
	{http.MethodDelete, "instances", (*Server).purgeMany},
	{http.MethodGet, "instances/*", (*Server).show},
	{http.MethodDelete, "instances/*", (*Server).purgeOne},
	{http.MethodPost, "instances/*/raiseEvent/*", (*Server).raise},
	{http.MethodPost, "instances/*/terminate", (*Server).terminate},
	{http.MethodPost, "instances/*/cancel", (*Server).cancel},
	{http.MethodPost, "instances/*/suspend", (*Server).suspend},
	{http.MethodPost, "instances/*/resume", (*Server).resume},
	{http.MethodPost, "instances/*/rewind", (*Server).rewind},
	{http.MethodPost, "instances/*/restart", (*Server).startAgain},
	{http.MethodGet, "entities", (*Server).listEntities},
	{http.MethodGet, "entities/*", (*Server).listEntities},
	{http.MethodGet, "entities/*/*", (*Server).showEntity},
	{http.MethodPost, "entities/*/*", (*Server).signal},
	{http.MethodDelete, "entities/*/*", (*Server).deleteEntity},
	{http.MethodPost, "bulk", (*Server).bulk},
	{http.MethodGet, "maintenance", (*Server).listJobs},
	{http.MethodGet, "maintenance/*", (*Server).showJob},
	{http.MethodPost, "maintenance/*", (*Server).runJob},
	{http.MethodGet, "scale", (*Server).scale},
}

// match returns the arguments of a path that fits a pattern. Its fixed segments have no case.
func match(pattern string, path []string) (args []string, ok bool) {
	ok = slices.EqualFunc(strings.Split(pattern, "/"), path, func(want, got string) bool {
		if want == "*" {
			args = append(args, got)
			return got != ""
		}
		return strings.EqualFold(want, got)
	})
	return args, ok
}

// listenerKey has the address that [Server.Serve] listens on in a request's context.
type listenerKey struct{}

// onLoopback goes by the listener if that is known, and otherwise by the connection.
func onLoopback(r *http.Request) bool {
	for _, a := range []any{r.Context().Value(listenerKey{}), r.Context().Value(http.LocalAddrContextKey)} {
		if a, known := a.(net.Addr); known {
			return isLoopback(a)
		}
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not loopback
	return from.Addr().IsLoopback()
}

func originOf(r *http.Request) origin {
	return origin{exposed: !onLoopback(r), proxied: hasProxyHeader(r.Header)}
}

var crossOrigin = http.NewCrossOriginProtection()

// ServeHTTP serves the dashboard, the management API, /healthz, /readyz and /metrics. To mount it below a path, use
// [http.StripPrefix]. The time that a client may take to send a request is for the [http.Server] to bound.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	x, err := newExchange(w, r)
	if err = cmp.Or(s.checkSite(r), err); err == nil {
		err = s.dispatch(x)
	}
	if err != nil {
		s.refuse(x, err)
	}
}

// checkSite keeps the pages of other sites from using a browser's access to this one.
func (s *Server) checkSite(r *http.Request) error {
	if onLoopback(r) && !s.guard.knows(r.Host) {
		return refusal{http.StatusForbidden, fmt.Sprintf("the Host %.60q is not this machine; use localhost, or have the server allow it with --allow-host", r.Host)}
	}
	if crossOrigin.Check(r) != nil {
		return refusal{http.StatusForbidden, "a page of another site may not change anything here; make the call from a server"}
	}
	return nil
}

func (s *Server) dispatch(x *exchange) error {
	if reading := x.Method == http.MethodGet || x.Method == http.MethodHead; reading && len(x.path) == 1 {
		if check := map[string]func() error{"healthz": s.alive, "readyz": s.ready}[x.path[0]]; check != nil {
			reportHealth(x.w, check())
			return nil
		}
	}
	if page, ok := dashboard.PageOf(x.Request); ok && !s.scales {
		s.serveDashboard(x, page)
		return nil
	}
	if err := s.guard.admit(originOf(x.Request), x.tokens()...); err != nil {
		return s.refused(x.RemoteAddr, err)
	} else if code := x.codeGiven(); s.guard.accepts(code) {
		x.code = code
	}
	if err := s.enter(); err != nil {
		return err
	}
	defer s.calls.free()
	if hub := x.text("taskHub"); hub != "" && !strings.EqualFold(hub, s.hub.Name()) {
		return refusal{http.StatusNotFound, fmt.Sprintf("this server has the hub %s, not %.60q; leave taskHub out, or start the server with --hub", s.hub.Name(), hub)}
	}
	if _, ok := match("metrics", x.path); ok && x.Method == http.MethodGet && s.metrics != nil {
		s.metrics.ServeHTTP(x.w, x.Request)
		return nil
	} else if s.scales {
		return refusal{http.StatusNotFound, "a scaler serves only /healthz, /readyz and /metrics; the API is a worker's"}
	}
	for _, base := range bases {
		for _, r := range routes {
			if args, ok := match(base+"/"+r.path, x.path); ok && r.method == x.Method {
				x.args = args
				return s.serveRoute(x, r)
			}
		}
	}
	return refusal{http.StatusNotFound, "there is no such route, or not with this method; the dashboard is at /, and the API under /" + bases[0]}
}

func (s *Server) serveRoute(x *exchange, r route) error {
	// A bulk request is judged by its queries.
	if r.method == http.MethodGet || r.path == "bulk" {
		return r.serve(s, x)
	}
	if s.readOnly != nil {
		return s.readOnly
	}
	err := r.serve(s, x)
	if errors.Is(err, taskhub.ErrClosed) || errors.Is(err, context.Canceled) {
		// These would be a 503, which clients and proxies take as leave to send the request again.
		return refusal{http.StatusInternalServerError, unknownOutcome(err)}
	}
	return err
}

// enter takes one of the calls, which the caller frees.
func (s *Server) enter() error {
	if s.life.Err() != nil {
		return errClosed
	}
	return s.calls.take()
}
