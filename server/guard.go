package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
)

// These are the errors with which a server refuses a caller.
var (
	errNoToken = errors.New("the token is missing or wrong; send it in the header 'Authorization: Bearer TOKEN'")
	errExposed = errors.New("this server has no token, so it answers only on a loopback address; give it one")
	errProxied = errors.New("this server has no token, so it refuses a call that has come through a proxy; " +
		"give it one")
	errReadOnly = errors.New("this server is read-only; make the change through another, or on the command line")
)

// guard decides who is let in.
type guard struct {
	// tokenDigest is nil if there is no token. Digests are compared, so that timing does not show the token's length.
	tokenDigest  []byte
	insecure     bool
	allowedHosts []string
}

func newGuard(o Options) (guard, error) {
	if err := errors.Join(limit.CheckToken(o.Token), limit.CheckHosts(o.AllowedHosts)); err != nil {
		return guard{}, err
	}
	g := guard{insecure: o.Insecure}
	if o.Token != "" {
		g.tokenDigest = digest(o.Token)
	}
	for _, host := range o.AllowedHosts {
		g.allowedHosts = append(g.allowedHosts, hostName(host))
	}
	return g, nil
}

func digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

// origin is what a server knows of where a call comes from. The zero value is this machine.
type origin struct {
	// exposed says that the call has come to an address that other machines can reach.
	exposed bool
	// proxied says that a proxy has passed the call on, so that its sender can be anywhere.
	proxied bool
}

// proxyHeaders are the headers that proxies add, beside any that starts with X-Forwarded.
var proxyHeaders = []string{
	"forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip",
	"x-original-forwarded-for", "x-envoy-external-address",
}

// hasProxyHeader looks at the headers of an HTTP request, or the metadata of a gRPC call.
func hasProxyHeader(headers map[string][]string) bool {
	for name := range headers {
		name = strings.ToLower(name)
		if strings.HasPrefix(name, "x-forwarded") || slices.Contains(proxyHeaders, name) {
			return true
		}
	}
	return false
}

// admit judges a call. With a token, only the tokens that the call has brought count. Without one, its origin does.
func (g guard) admit(from origin, tokens ...string) error {
	if g.hasToken() {
		if !slices.ContainsFunc(tokens, g.isToken) {
			return errNoToken
		}
		return nil
	}
	switch {
	case g.insecure:
		return nil
	case from.exposed:
		return errExposed
	case from.proxied:
		return errProxied
	default:
		return nil
	}
}

func (g guard) hasToken() bool { return g.tokenDigest != nil }

func (g guard) isToken(text string) bool {
	return subtle.ConstantTimeCompare(digest(text), g.tokenDigest) == 1
}

// refusalLogSeconds is the least time between two refusals in the log. It keeps strangers from filling the log.
const refusalLogSeconds = 10

// logRefusal logs that a caller was refused, unless another refusal has just been logged.
func (s *Server) logRefusal(peer string, err error) {
	now := time.Now().Unix()
	last := s.lastRefusalLog.Load()
	if now-last < refusalLogSeconds {
		return
	}
	isFirst := s.lastRefusalLog.CompareAndSwap(last, now)
	if isFirst {
		s.log.Warn("a caller was refused", zap.String("peer", peer), zap.Error(err))
	}
}

// bearerTokens returns the tokens in Authorization headers.
func bearerTokens(headers []string) (tokens []string) {
	for _, h := range headers {
		scheme, token, _ := strings.Cut(h, " ")
		if strings.EqualFold(scheme, "Bearer") {
			tokens = append(tokens, strings.TrimSpace(token))
		}
	}
	return tokens
}

// allowsHost reports whether a Host header names this machine or an allowed host. Another site can have a browser
// reach this machine under that site's own name, but under none of these.
func (g guard) allowsHost(host string) bool {
	name := hostName(host)
	ip, err := netip.ParseAddr(name)
	isThisMachine := name == "localhost" || (err == nil && ip.IsLoopback())
	return isThisMachine || slices.Contains(g.allowedHosts, name)
}

// hostName returns a host in lower case, and without a port, brackets or a final dot.
func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

// isLoopback reports whether only this machine can reach an address. That includes a Unix socket and the like.
func isLoopback(a net.Addr) bool {
	if a == nil {
		return false
	}
	if at, err := netip.ParseAddrPort(a.String()); err == nil {
		return at.Addr().IsLoopback()
	}
	return slices.Contains([]string{"unix", "pipe", "bufconn"}, a.Network())
}
