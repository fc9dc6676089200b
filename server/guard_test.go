package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
)

const token = "hunter2+/="

func (s *site) signed(token string) context.Context {
	return metadata.AppendToOutgoingContext(s.ctx, "authorization", "Bearer "+token)
}

func TestTokenGuardsAllButHealth(t *testing.T) {
	s := newSite(t, Options{Token: token})
	for _, wrong := range []string{
		"",
		"?code=hunter2",
		" Authorization:" + token,
		" Authorization:Bearer" + token + "x",
		" x-functions-key:x",
	} {
		s.request("POST orchestrators/Relay/a"+wrong, "", 401, "Bearer")
	}
	s.request("GET /other", "", 401)
	s.request("GET /healthz", "", 200)
	s.request("GET instances/a x-functions-key:"+token, "", 404)
	links := s.links("POST orchestrators/Relay Authorization:Bearer"+token, "")
	same(s, "a link has the token", strings.Contains(fmt.Sprint(links), "hunter2"), false)
	s.request("GET "+s.links("POST orchestrators/Relay?CODE="+token, "")["statusQueryGetUri"], "", 202)

	s.code(errOf(s.Hello(s.signed("wrong"), nil)), codes.Unauthenticated)
	s.ok(errOf(s.Hello(s.signed(token), nil)))
	conn := s.dial()
	described := must(reflection.NewServerReflectionClient(conn).ServerReflectionInfo(s.ctx))(s)
	s.code(errOf(described.Recv()), codes.Unauthenticated)
	huge := &health.HealthCheckRequest{Service: strings.Repeat("unread", 1<<20)}
	s.ok(errOf(health.NewHealthClient(conn).Check(s.ctx, huge)))
	same(s, "refusals in the log", s.logs.FilterMessage("a caller was refused").Len() > 0, true)
	same(s, "the log has the token", strings.Contains(fmt.Sprint(s.logs.All()), "hunter2"), false)
}

func TestOtherSitesGetNothingFromABrowser(t *testing.T) {
	s := newSite(t, Options{AllowedHosts: []string{"Hub.example"}})
	for host, status := range map[string]int{
		"rebound.example:80": 403,
		"localhost.example":  403,
		"LOCALHOST:1":        200,
		"[::1]:1":            200,
		"hub.example:443":    200,
	} {
		s.request("GET instances Host:"+host, "", status)
	}
	for _, header := range []string{
		"Sec-Fetch-Site:cross-site",
		"Sec-Fetch-Site:same-site",
		"Origin:http://other.example",
		"Origin:null",
	} {
		s.request("POST orchestrators/Relay "+header, "", 403, "another site")
	}
	s.exactly("GET instances", "", 200, "[]")
	s.request("POST orchestrators/Relay Origin:http://"+s.http, "", 202)
}

// exposed is a listener on loopback that claims to be elsewhere, as do its connections.
type exposed struct{ net.Listener }

type exposedConn struct{ net.Conn }

var elsewhere = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 80}

func (exposed) Addr() net.Addr          { return elsewhere }
func (exposedConn) LocalAddr() net.Addr { return elsewhere }

func (l exposed) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return exposedConn{c}, err
}

func TestMountedServerIsAsClosedAsItsOwn(t *testing.T) {
	for _, c := range []struct {
		options       Options
		without, with int
		code          codes.Code
	}{
		{Options{}, 403, 403, codes.PermissionDenied},
		{Options{Token: token}, 401, 202, codes.Unauthenticated},
		{Options{Insecure: true}, 202, 202, codes.OK},
	} {
		s := unserved(t, c.options)
		mux := http.NewServeMux()
		mux.Handle("/hub/", http.StripPrefix("/hub", s.server))
		web := httptest.NewUnstartedServer(mux)
		s.http = web.Listener.Addr().String()
		web.Listener = exposed{web.Listener}
		web.Start()
		t.Cleanup(web.Close)
		s.request("POST /hub"+api+"orchestrators/Relay", "", c.without)
		const headers = " Host:hub.example X-Forwarded-Proto:https Authorization:Bearer" + token
		body, _ := s.request("POST /hub"+api+"orchestrators/Relay/a"+headers, "", c.with)
		if c.with == 202 {
			s.mentions(body, `"https://hub.example/hub`+api+"instances/a?")
		}

		seen := make(chan error, 1)
		watch := func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, do grpc.UnaryHandler) (any, error) {
			reply, err := do(ctx, r)
			seen <- err
			return reply, err
		}
		g := grpc.NewServer(append(s.server.GRPCOptions(), grpc.UnaryInterceptor(watch))...)
		ln := s.listen()
		s.server.Register(g)
		go func() { _ = g.Serve(exposed{ln}) }()
		t.Cleanup(g.Stop)
		s.grpc = ln.Addr().String()
		s.TaskHubSidecarServiceClient = pb.NewTaskHubSidecarServiceClient(s.dial())
		if c.code != codes.OK {
			s.code(errOf(s.Hello(s.ctx, nil)), c.code)
			s.code(errOf(must(s.GetWorkItems(s.ctx, nil))(s).Recv()), c.code)
		}
		if c.with == 202 {
			_, err := s.RewindInstance(s.signed(token), &pb.RewindInstanceRequest{InstanceId: "none"})
			s.code(err, codes.NotFound)
			s.code(<-seen, codes.NotFound)
		}
	}
}

func TestSetUpIsChecked(t *testing.T) {
	s := unserved(t, Options{})
	for text, err := range map[string]error{
		"has one already": errOf(New(s.hub, &Options{Worker: s.worker})),
		"a line end":      errOf(New(s.hub, &Options{Token: "secret\n"})),
		"no host name":    errOf(New(s.hub, &Options{AllowedHosts: []string{"https://a"}})),
		"Options.Token":   s.server.Serve(s.ctx, Listeners{HTTP: exposed{s.listen()}}),
	} {
		same(s, text, errors.Is(err, taskhub.ErrInvalid), true)
		s.mentions(err.Error(), text)
	}
	s.server = must(New(s.hub, nil))(s)
	ln := s.listen()
	s.serve(Listeners{GRPC: ln})
	s.grpc = ln.Addr().String()
	work := must(pb.NewTaskHubSidecarServiceClient(s.dial()).GetWorkItems(s.ctx, nil))(s)
	s.code(errOf(work.Recv()), codes.FailedPrecondition, "clients only")
}
