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

// The guard's refusals.
var (
	errNoToken  = errors.New("the token is missing or wrong; send it in the header 'Authorization: Bearer TOKEN'")
	errExposed  = errors.New("this server has no token, so it answers only on a loopback address; give it one")
	errProxied  = errors.New("this server has no token, so it refuses a call that has come through a proxy; give it one")
	errReadOnly = errors.New("this server is read-only; make the change through another, or on the command line")
)

// guard decides who is let in.
type guard struct {
	digest   []byte // of the token, so that a comparison does not show its length; nil without one
	insecure bool
	hosts    []string
}

func newGuard(o Options) (guard, error) {
	g := guard{insecure: o.Insecure}
	if o.Token != "" {
		g.digest = digest(o.Token)
	}
	for _, host := range o.AllowedHosts {
		g.hosts = append(g.hosts, hostName(host))
	}
	return g, errors.Join(limit.CheckToken(o.Token), limit.CheckHosts(o.AllowedHosts))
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

// proxyHeaders are those that proxies add, beside any that starts with X-Forwarded.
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

// admit judges a call by its origin and the tokens that it has brought.
func (g guard) admit(from origin, tokens ...string) error {
	switch {
	case g.digest != nil && !slices.ContainsFunc(tokens, g.accepts):
		return errNoToken
	case g.digest != nil || g.insecure:
		return nil
	case from.exposed:
		return errExposed
	case from.proxied:
		return errProxied
	default:
		return nil
	}
}

func (g guard) accepts(token string) bool {
	return subtle.ConstantTimeCompare(digest(token), g.digest) == 1
}

// refusalEvery keeps strangers from filling the log.
const refusalEvery = 10 // seconds

// refused logs the guard's refusal, if there is one, and returns it.
func (s *Server) refused(peer string, err error) error {
	if now, last := time.Now().Unix(), s.lastRefusal.Load(); err != nil && now-last >= refusalEvery && s.lastRefusal.CompareAndSwap(last, now) {
		s.log.Warn("a caller was refused", zap.String("peer", peer), zap.Error(err))
	}
	return err
}

// bearer returns the tokens in Authorization headers.
func bearer(headers []string) (tokens []string) {
	for _, h := range headers {
		if scheme, token, _ := strings.Cut(h, " "); strings.EqualFold(scheme, "Bearer") {
			tokens = append(tokens, strings.TrimSpace(token))
		}
	}
	return tokens
}

// knows reports whether a Host is one that no other site can have a browser send.
func (g guard) knows(host string) bool {
	name := hostName(host)
	ip, err := netip.ParseAddr(name)
	return name == "localhost" || (err == nil && ip.IsLoopback()) || slices.Contains(g.hosts, name)
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

// isLoopback also holds for what is no network at all, such as a Unix socket.
func isLoopback(a net.Addr) bool {
	if a == nil {
		return false
	}
	if at, err := netip.ParseAddrPort(a.String()); err == nil {
		return at.Addr().IsLoopback()
	}
	return slices.Contains([]string{"unix", "pipe", "bufconn"}, a.Network())
}
