package server

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const asForm = " Content-Type:application/x-www-form-urlencoded"

// goesTo checks that a request is sent on to an address.
func (s *site) goesTo(line, body, want string) http.Header {
	s.Helper()
	_, header := s.request(line, body, 303)
	same(s, line, header.Get("Location"), want)
	return header
}

func TestTokenBuysAPassForTheDashboardAlone(t *testing.T) {
	s := newSite(t, Options{Token: "secret"})
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "hidden"}))(s)
	for _, page := range []string{
		"GET /",
		"GET /hub",
		"GET /payload?id=x&part=input&download=1",
		"GET /?code=wrong",
		"POST /action?do=terminate&id=hidden",
	} {
		if got, _ := s.request(page, "", 401, "Sign in"); strings.Contains(got, ">hidden<") {
			t.Errorf("%s shows an instance", page)
		}
	}
	s.request("POST /sign-in"+asForm, "token=wrong", 401, "not this server&#39;s token")

	header := s.goesTo("GET /instance?id=hidden&code=secret", "", "instance?id=hidden")
	cookie := must(http.ParseSetCookie(header.Get("Set-Cookie")))(s)
	with := func(pass string) string { return " Cookie:" + cookie.Name + "=" + pass }
	_, header = s.request("GET /"+with(cookie.Value), "", 200, ">hidden</a>", "Sign out")
	policy := header.Get("Content-Security-Policy")
	s.mentions(policy, "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
	s.request("GET instances/hidden"+with(cookie.Value), "", 401)
	s.request("POST /action?do=terminate&id=hidden Sec-Fetch-Site:cross-site"+asForm+with(cookie.Value), "", 403)
	s.request("POST /action?do=terminate&id=hidden Origin:http://elsewhere.test"+asForm+with(cookie.Value), "", 403)

	_, idAndSignature, _ := strings.Cut(cookie.Value, ".")
	other := must(newGuard(Options{Token: "another"}))(s)
	expired := s.server.guard.newPass(s.hub.Name(), "id", time.Now().Add(-time.Second))
	ofOtherToken := other.newPass(s.hub.Name(), "id", time.Now().Add(time.Hour))
	ofOtherHub := s.server.guard.newPass("other", "id", time.Now().Add(time.Hour))
	withOtherID := strings.Replace(cookie.Value, ".", ".0", 1)
	prolonged := "99999999999." + idAndSignature
	for _, pass := range []string{expired, ofOtherToken, ofOtherHub, withOtherID, prolonged, "secret"} {
		s.request("GET /"+with(pass), "", 401)
	}
	outside := []string{
		"https://elsewhere.test/", "//elsewhere.test", `/\elsewhere.test`, "../..", "javascript:alert(1)",
	}
	for _, next := range outside {
		s.goesTo("POST /sign-in"+asForm, "token=secret&next="+url.QueryEscape(next), "./")
	}
	same(s, "still live", s.status("hidden").Status.Live(), true)
}

func TestDashboardWorksBelowAnyPath(t *testing.T) {
	s := newSite(t, Options{})
	front := httptest.NewServer(http.StripPrefix("/a/b", s.server))
	defer front.Close()
	absolute := regexp.MustCompile(`(href|src|action)="(/|http)`)
	s.goesTo("GET "+front.URL+"/a/b?status=failed", "", "./b/?status=failed")
	s.goesTo("GET "+front.URL+"/a/b/?name=&status=Failed&tag=", "", "./?status=failed")
	for _, page := range []string{"", "hub", "entities", "dead-letters", "action?do=start"} {
		if got, _ := s.request("GET "+front.URL+"/a/b/"+page, "", 200); absolute.MatchString(got) {
			t.Errorf("the page %q has a link that is not relative", page)
		}
	}
	s.request("GET /?since=soon", "", 400, "since is &#34;soon&#34;")
	s.request("GET /?page=nonsense", "", 400, "token")
	s.request("GET /instance?id=none", "", 404, "may have been purged")
}

func TestReadOnlyServerChangesNothing(t *testing.T) {
	s := newSite(t, Options{ReadOnly: true})
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "r"}))(s)
	if got, _ := s.request("GET /instance?id=r", "", 200, "Read-only"); strings.Contains(got, "action?") {
		t.Error("the page offers an action")
	}
	s.request("GET /action?do=terminate&id=r", "", 403, "read-only")
	s.request("POST /action?do=terminate&id=r"+asForm, "", 403, "read-only")
	for _, r := range routes {
		if path := strings.ReplaceAll(r.path, "*", "r"); r.method != http.MethodGet && path != "bulk" {
			s.request(r.method+" "+path, "1", 403, "read-only")
		}
	}
	const terminate = `{"id": "t", "op": "terminate", "all": true}`
	const dryRun = `{"id": "t", "op": "terminate", "all": true, "dryRun": true}`
	s.request("POST bulk", `{"queries": [{"id": "l", "op": "list"}, `+terminate+`]}`, 403, "read-only")
	s.request("POST bulk", `{"queries": [`+dryRun+`]}`, 200, `"count":1`)

	var served []string
	conn := s.dial()
	service := pb.TaskHubSidecarService_ServiceDesc
	for _, m := range service.Methods {
		err := conn.Invoke(s.ctx, "/"+service.ServiceName+"/"+m.MethodName, new(emptypb.Empty), new(emptypb.Empty))
		if status.Code(err) != codes.PermissionDenied {
			served = append(served, m.MethodName)
		}
	}
	slices.Sort(served)
	same(s, "calls that are served", strings.Join(served, " "), "GetEntity GetInstance Hello ListInstanceIds "+
		"QueryEntities QueryInstances WaitForInstanceCompletion WaitForInstanceStart")
	s.code(errOf(must(s.GetWorkItems(s.ctx, nil))(s).Recv()), codes.PermissionDenied, "read-only")
	same(s, "still live", s.status("r").Status.Live(), true)
}

func TestFormSentTwiceActsOnceAndNeverOnALaterInstance(t *testing.T) {
	s := newSite(t, Options{})
	const start = "name=Relay&input=1&nonce=0123456789abcdef"
	_, header := s.request("POST /action?do=start"+asForm, start, 303)
	s.goesTo("POST /action?do=start"+asForm, start, header.Get("Location"))
	same(s, "instances", len(must(s.hub.ListPage(s.ctx, tracking.Query{}, nil))(s).Instances), 1)
	for range 2 {
		s.goesTo("POST /action?do=start"+asForm, start+"&new=named", "instance?id=named")
	}
	const notJSON = "name=Relay&input=%7B%0Aa:1}&new=kept"
	s.request("POST /action?do=start"+asForm, notJSON, 400, "line 2, column 1", `value="kept"`)

	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "g"}))(s)
	purge := fmt.Sprintf("POST /action?do=purge&id=g&run=%s%s", s.finished("g").Incarnation, asForm)
	s.goesTo("POST /action?do=restart&id=g"+asForm, "replace=on", "instance?id=g")
	s.finished("g")
	s.request(purge, "", 400, "another instance has taken this ID")
	s.request("GET /action?do=purge&id=g", "", 200, "deleted for good")
	same(s, "status", s.status("g").Status, history.Completed)
}

func TestRewindFormSentAgainAfterAnotherFailureDoesNothing(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "nobody", &taskhub.StartOptions{ID: "g"}))(s)
	s.finished("g")
	page, _ := s.request("GET /instance?id=g", "", 200)
	rewind := "POST /" + html.UnescapeString(regexp.MustCompile(`action\?do=rewind[^"]*`).FindString(page)) + asForm
	s.request(rewind, "", 303)
	again := s.finished("g")
	s.request(rewind, "", 400, "rewound since")
	same(s, "execution", s.status("g").ExecutionID, again.ExecutionID)
}

func TestRacingRestartFormsReplaceOnlyTheRunThatTheyShowed(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "g"}))(s)
	shown := taskhub.Expected{Incarnation: s.finished("g").Incarnation}
	s.ok(s.hub.Restart(s.ctx, "g", &taskhub.RestartOptions{Expect: shown}))
	later := s.finished("g")
	// The loser of a race has read the first run, and only now comes to write.
	o := taskhub.StartOptions{ID: "g", IfExists: taskhub.Replace, Expect: shown}
	_, err := taskhub.Start(s.ctx, s.hub, Greet, "Ada", &o)
	same(s, "refused", errors.Is(err, taskhub.ErrInvalid), true)
	same(s, "incarnation", s.status("g").Incarnation, later.Incarnation)
}

func TestEventFormSentTwiceRaisesOnceUnderTheExactName(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "r"}))(s)
	for range 2 {
		s.request("POST /action?do=raise&id=r&name=ok%20"+asForm, "name=ok+&input=1&nonce=0123456789abcdef", 303)
	}
	s.request("POST /action?do=raise&id=r"+asForm, "name=+Value+&input=1", 303)
	s.finished("r")
	var raised []string
	for e, err := range s.hub.History(s.ctx, "r", nil) {
		s.ok(err)
		if e.Kind == history.EventRaised {
			raised = append(raised, e.Name)
		}
	}
	same(s, "events", raised, []string{"ok ", "Value"})
}
