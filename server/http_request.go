package server

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/telemetry"
)

// exchange is one HTTP request and its reply.
type exchange struct {
	*http.Request
	// parameters holds the query.
	parameters
	w http.ResponseWriter
	// path holds the segments of the path, unescaped.
	path []string
	// args holds the segments that are the route's arguments.
	args []string
}

// parseURL fills in the path and the parameters.
func (x *exchange) parseURL() error {
	escaped := strings.TrimSuffix(strings.TrimPrefix(x.URL.EscapedPath(), "/"), "/")
	for segment := range strings.SplitSeq(escaped, "/") {
		text, _ := url.PathUnescape(segment) // EscapedPath is always valid.
		x.path = append(x.path, text)
	}
	// A query that parses only in part is refused, since a dropped filter would widen a purge.
	query, err := url.ParseQuery(x.URL.RawQuery)
	if err != nil {
		// The parser's error is left out, since it may quote the token.
		return httpError{http.StatusBadRequest, "the query cannot be parsed; write % as %25 and ; as %3B"}
	}
	x.parameters = parameters{}
	for name, values := range query {
		x.add(name, values)
	}
	return nil
}

// listenerKey is the key, in a request's context, of the address on which [Server.Serve] listens.
type listenerKey struct{}

// cameToLoopback goes by the listener's address if that is known, and otherwise by the connection's.
func cameToLoopback(r *http.Request) bool {
	if listener, known := r.Context().Value(listenerKey{}).(net.Addr); known {
		return isLoopback(listener)
	}
	if local, known := r.Context().Value(http.LocalAddrContextKey).(net.Addr); known {
		return isLoopback(local)
	}
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // An error gives the zero address, which is not loopback.
	return remote.Addr().IsLoopback()
}

func (x *exchange) origin() origin {
	return origin{exposed: !cameToLoopback(x.Request), proxied: hasProxyHeader(x.Header)}
}

// tokens returns all the tokens that the request has brought.
func (x *exchange) tokens() []string {
	return append(bearerTokens(x.Header.Values("Authorization")), x.Header.Get("X-Functions-Key"), x.queryToken())
}

// queryToken returns the token in the query. A + that is pasted there arrives as a space, which no token has.
func (x *exchange) queryToken() string { return strings.ReplaceAll(x.text("code"), " ", "+") }

// idempotencyKey makes a start, a restart, an event or a signal that is sent again count once. It may be empty.
func (x *exchange) idempotencyKey() string { return x.Header.Get("Idempotency-Key") }

// tracedContext returns the request's context, with the span that its headers name.
func (x *exchange) tracedContext() context.Context {
	trace := &history.Trace{Parent: x.Header.Get("Traceparent"), State: x.Header.Get("Tracestate")}
	return telemetry.WithStoredSpan(x.Context(), trace)
}

func (x *exchange) isHTTPS() bool {
	return x.TLS != nil || x.Header.Get("X-Forwarded-Proto") == "https"
}

// sentPath returns the path as it was before any prefix was stripped.
func (x *exchange) sentPath() string {
	if sent, err := url.ParseRequestURI(x.RequestURI); err == nil {
		return sent.EscapedPath()
	}
	return cmp.Or(x.URL.EscapedPath(), "/")
}

// absoluteURL returns the URL at which the caller reaches a path of this server.
func (x *exchange) absoluteURL(path string) string {
	scheme := "http://"
	if x.isHTTPS() {
		scheme = "https://"
	}
	mountPath := ""
	if before, found := strings.CutSuffix(x.sentPath(), x.URL.EscapedPath()); found {
		mountPath = strings.TrimSuffix(before, "/")
	}
	return scheme + x.Host + mountPath + "/" + strings.TrimPrefix(path, "/")
}

// withQuery adds the request's own query, if it has one, to an address.
func (x *exchange) withQuery(address string) string {
	return strings.TrimSuffix(address+"?"+x.URL.RawQuery, "?")
}
