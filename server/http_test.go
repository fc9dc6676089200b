package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
)

const api = "/runtime/webhooks/durabletask/"

var plainClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// request checks the status, and that the body mentions each text. The line is a method, a path or
// URL, and any headers as NAME:VALUE, split at spaces. A path without a slash in front is the API's.
func (s *site) request(line, body string, status int, mentions ...string) (string, http.Header) {
	s.Helper()
	words := strings.Fields(line)
	target := words[1]
	if !strings.HasPrefix(target, "http") {
		if !strings.HasPrefix(target, "/") {
			target = api + target
		}
		target = "http://" + s.http + target
	}
	// Without its length, so that the server has to count.
	r := must(http.NewRequestWithContext(s.ctx, words[0], target, io.MultiReader(strings.NewReader(body))))(s)
	r.Header.Set("Content-Type", "application/json; charset=utf-8")
	for _, h := range words[2:] {
		name, value, _ := strings.Cut(h, ":")
		r.Header.Set(name, strings.Replace(value, "Bearer", "Bearer ", 1))
		if name == "Host" {
			r.Host = value
		}
	}
	reply, err := plainClient.Do(r)
	s.ok(err)
	defer reply.Body.Close()
	got := string(must(io.ReadAll(reply.Body))(s))
	if reply.StatusCode != status {
		s.Fatalf("%s: status %d, want %d: %.500s", line, reply.StatusCode, status, got)
	}
	s.mentions(got, mentions...)
	return strings.TrimSpace(got), reply.Header
}

var anyTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)

// exactly is request for the whole body, with each time as T.
func (s *site) exactly(line, body string, status int, want string) {
	s.Helper()
	got, _ := s.request(line, body, status)
	same(s, line, anyTime.ReplaceAllString(got, "T"), want)
}

func (s *site) links(line, body string) (l map[string]string) {
	s.Helper()
	got, header := s.request(line, body, 202)
	s.ok(json.Unmarshal([]byte(got), &l))
	same(s, "headers", header.Get("Location")+" "+header.Get("Retry-After"), l["statusQueryGetUri"]+" 10")
	return l
}

func TestScriptFollowsTheLinksOfAStart(t *testing.T) {
	s := newSite(t, Options{})
	const id = "a b&é%"
	l := s.links("POST orchestrators/Relay/a%20b&%C3%A9%25", "\uFEFF 7\r\n")
	instance := "http://" + s.http + api + "instances/a%20b&%C3%A9%25"
	same(s, "link", l["terminatePostUri"], instance+"/terminate?reason={text}&taskHub=taskhub&connection=Storage")
	post := func(link string) string {
		return "POST " + strings.NewReplacer("{text}", "why", "{eventName}", "value").Replace(l[link])
	}
	must(s.hub.Wait(s.ctx, id, &taskhub.WaitOptions{Started: true}))(s)
	s.request("POST orchestrators/Relay/a%20b&%C3%A9%25", "", 409, "already exists")
	const waitingFor = `"waitingFor":[{"for":"event","name":"Value"}]`
	body, header := s.request("GET "+l["statusQueryGetUri"]+"&showWaitingFor=true", "", 202, waitingFor)
	same(s, "headers", header.Get("Location")+header.Get("Retry-After"), l["statusQueryGetUri"]+"&showWaitingFor=true5")
	wholeSeconds := regexp.MustCompile(`"createdTime":"[^.]+Z","lastUpdatedTime":"[^.]+Z"`)
	same(s, "whole seconds", wholeSeconds.MatchString(body), true)
	s.request("DELETE "+l["purgeHistoryDeleteUri"], "", 412, `"purge`)
	s.request(post("rewindPostUri"), "", 412)
	s.request(post("restartPostUri")+"&restartWithNewInstanceId=False", "", 409)
	s.exactly(post("suspendPostUri"), "", 202, "")
	s.request("GET "+l["statusQueryGetUri"], "", 202, `"Suspended"`)
	s.request(post("resumePostUri"), "", 202)
	s.request(post("sendEventPostUri")+" Content-Type:text/plain", "1", 400, "Content-Type")
	s.request(post("sendEventPostUri"), "", 400)
	s.request(post("sendEventPostUri"), "{1", 400, "not JSON")
	s.request(post("sendEventPostUri"), "42", 202)
	s.finished(id)
	s.exactly("GET "+l["statusQueryGetUri"], "", 200,
		`{"instanceId":"a b&é%","name":"Relay","runtimeStatus":"Completed","input":7,"customStatus":null,"output":42,`+
			`"createdTime":"T","lastUpdatedTime":"T","completedTime":"T"}`)
	changes := []string{"sendEventPostUri", "terminatePostUri", "suspendPostUri", "resumePostUri", "cancelPostUri"}
	for _, link := range changes {
		s.exactly(post(link), "{", 410, "")
	}

	again := s.links(post("restartPostUri"), "")
	same(s, "new ID", len(again["id"]), 32)
	s.request("POST instances/"+again["id"]+"/terminate?reason=too+late", "", 202)
	s.finished(again["id"])
	s.request("GET instances/"+again["id"]+"?showInput=false", "", 200,
		`"Terminated","input":null`, `"output":"too late"`)
	s.links(post("restartPostUri")+"&restartWithNewInstanceId=false", "")
	s.request(post("cancelPostUri"), "", 202)
	same(s, "status", s.finished(id).Status, history.Canceled)

	s.exactly("DELETE "+l["purgeHistoryDeleteUri"], "", 200, `{"instancesDeleted":1}`)
	s.exactly("DELETE "+l["purgeHistoryDeleteUri"], "", 404, "")
	s.exactly("GET "+l["statusQueryGetUri"], "", 404, "")
	s.exactly(post("sendEventPostUri"), "", 404, "")
	s.request(post("rewindPostUri"), "", 404, `"rewind`)
	s.request(post("restartPostUri"), "", 400, `{"Message":`)
}

func TestStartCanWaitAndHistoryIsFolded(t *testing.T) {
	s := newSite(t, Options{})
	const wait = "?timeout=60&pollingInterval=0.5"
	s.exactly("POST orchestrators/Greet/a"+wait, `"<Ada>"`, 200, `"Hello, <Ada>"`)
	s.request("POST orchestrators/Greet/b"+wait, `"nobody"`, 200, `"runtimeStatus":"Failed"`)
	s.request("POST orchestrators/Relay?timeout=0.05&pollingInterval=0.05", "", 202, "statusQueryGetUri")
	s.request("POST orchestrators/Greet/c?timeout=1&pollingInterval=2", "", 400)
	s.request("GET instances/c", "", 404)
	s.request("GET instances/b?returnInternalServerErrorOnFailure=true", "", 500, "nobody is there")

	events := func(query, want string) {
		s.Helper()
		body, _ := s.request("GET instances/"+query, "", 200)
		_, got, _ := strings.Cut(anyTime.ReplaceAllString(body, "T"), `"historyEvents":`)
		same(s, query, got, want)
	}
	events("a", "")
	events("a?SHOWHISTORY=True&showHistoryOutput=true&showInput=maybe",
		`[{"EventType":"ExecutionStarted","Timestamp":"T","FunctionName":"Greet",`+
			`"ScheduledStartTime":null,"Input":"\"<Ada>\""},`+
			`{"EventType":"TaskCompleted","Timestamp":"T","FunctionName":"Hello",`+
			`"ScheduledTime":"T","Input":"\"<Ada>\"","Result":"Hello, <Ada>"},`+
			`{"EventType":"ExecutionCompleted","Timestamp":"T","OrchestrationStatus":"Completed",`+
			`"Result":"Hello, <Ada>","FailureDetails":null}]}`)
	s.request("GET instances/b?showHistory=true&showInput=false", "", 200,
		`"Reason":"nobody is there","Details":null,"FailureDetails":{"ErrorType":"error",`+
			`"ErrorMessage":"nobody is there","StackTrace":null,"InnerFailure":null,"IsNonRetriable":false}`)
	s.request("POST instances/b/rewind", "", 202)
	s.finished("b")
	s.request("GET instances/b?showHistory=true", "", 200, "ExecutionRewound")
	const otherBase = "/Admin/Extensions/durabletaskextension/"
	s.exactly("POST "+otherBase+"ORCHESTRATORS/Greet/a/"+wait, `"again"`, 200, `"Hello, again"`)
}

func TestListAndPurgeByFilter(t *testing.T) {
	s := newSite(t, Options{})
	for i := range 5 {
		start := fmt.Sprintf("POST orchestrators/Greet/g%d?tag=odd=%v&timeout=60&pollingInterval=1", i, i%2 == 1)
		s.request(start, `"x"`, 200)
	}
	s.request("POST orchestrators/Unknown/live", "", 202)
	s.untilStalled("live", "not registered")
	list := func(query, want string) {
		s.Helper()
		got := ""
		for header := ""; ; {
			body, h := s.request("GET instances?"+query+header, "", 200)
			var page []struct{ InstanceID string }
			s.ok(json.Unmarshal([]byte(body), &page))
			got += fmt.Sprint(page)
			if h.Get(pageTokenHeader) == "" {
				break
			}
			header = " " + pageTokenHeader + ":" + h.Get(pageTokenHeader)
		}
		same(s, query, got, want)
	}
	list("instanceIdPrefix=g&top=2", "[{g0} {g1}][{g2} {g3}][{g4}]")
	list("tag=odd=true&name=Greet&top=99999", "[{g3} {g1}]")
	const wideRange = "&createdTimeFrom=2020-01-01T00:00:00+01:00&createdTimeTo=9999-12-31T23:59:59.9999999"
	list("runtimeStatus=Pending,Running&runtimeStatus=Failed"+wideRange, "[{live}]")
	created := s.status("live").CreatedAt.Format(time.RFC3339)
	list("name=Unknown&createdTimeFrom="+created+"&createdTimeTo="+created, "[{live}]")
	list("stalled=true", "[{live}]")
	list("runtimeStatus=ContinuedAsNew", "[]")
	list("createdTimeTo=2020-01-01", "[]")
	s.request("GET instances "+pageTokenHeader+":junk", "", 400, "token")

	const since = "instances?createdTimeFrom=0001-01-01T00:00:00Z"
	for _, bad := range []string{
		"createdTimeTo=yesterday", "runtimeStatus=Done", "tag=odd", "stalled=yes", "name=a;b", "name=%zz",
	} {
		s.request("GET "+since+"&"+bad, "", 400, "Message")
		s.request("DELETE "+since+"&"+bad, "", 400, "Message")
	}
	s.request("DELETE "+since+"&runtimeStatus=", "", 400, "is empty")
	s.request("DELETE "+since+"&instanceIdPrefx=g0", "", 400, "no filter")
	s.request("DELETE instances", "", 400, `"createdTimeFrom is missing`)
	s.exactly("DELETE "+since+"&runtimeStatus=Pending", "", 404, "")
	s.exactly("DELETE "+since+"&tag=odd=true", "", 200, `{"instancesDeleted":2}`)
	s.exactly("DELETE "+since, "", 200, `{"instancesDeleted":3}`)
	list("", "[{live}]")
}

func TestEntityRoutes(t *testing.T) {
	s := newSite(t, Options{})
	has := func(key, want string) {
		s.until(key+" has "+want, func() bool {
			e, _ := taskhub.GetEntity(s.ctx, s.hub, Note.Key(key), nil)
			return e.State == want
		})
	}
	s.exactly("GET entities/note/K", "", 404, "")
	for range 2 {
		s.exactly("POST entities/Note/K?op=append Idempotency-Key:1", `"a"`, 202, "")
	}
	s.request("POST entities/Note/K?op=append Content-Type:text/plain", `"b`, 202)
	s.request("POST entities/Note/$?op=append", `"c"`, 202)
	s.request("POST entities/Note/K?op=append", `"b`, 400)
	s.request("POST entities/Note/a%2Fb?op=append", "", 400)
	has("K", `a"b`)
	has("", "c")
	s.exactly("GET entities/NOTE/K", "", 200, `"a\"b"`)
	s.exactly("GET entities/note?fetchState=true&top=1", "", 200,
		`[{"entityId":{"name":"note","key":""},"lastOperationTime":"T","state":"c"}]`)
	s.exactly("GET entities/not", "", 200, "[]")
	s.exactly("GET entities?lastOperationTimeTo=2020-01-01", "", 200, "[]")
	s.request("GET entities?lastOperationTimeFrom=soon", "", 400)
	s.request("DELETE entities/note/$", "", 202)
	has("", "")
	s.exactly("GET entities", "", 200, `[{"entityId":{"name":"note","key":"K"},"lastOperationTime":"T","state":null}]`)
	s.exactly("DELETE instances/@note@K", "", 200, `{"instancesDeleted":1}`)
	s.exactly("DELETE instances/@note@K", "", 200, `{"instancesDeleted":0}`)
}

func TestBadRequestsSayWhy(t *testing.T) {
	s := newSite(t, Options{})
	const start = "POST orchestrators/Relay"
	s.request("PUT instances/a", "", 404, "no such route")
	s.request("GET instances?taskHub=other", "", 404, "--hub")
	s.request(start+"/a%23b", "", 400, "choose another")
	s.request(start+"/@a", "", 400, "entities")
	s.request(start, "\xff\xfe1\x00", 400, "not UTF-8")
	s.request(start, strings.Repeat("[", 1<<20), 400, "nested")
	s.request(start, strings.Repeat(" ", limit.PayloadBytes+1), 413, "32 MiB")
	// By hand, since the server hangs up on a request that it has not read.
	conn := must(new(net.Dialer).DialContext(s.ctx, "tcp", s.http))(s)
	defer conn.Close()
	must(fmt.Fprintf(conn, "GET / HTTP/1.1\r\nLong: %s", strings.Repeat("x", headerBytes+8<<10)))(s)
	s.mentions(must(bufio.NewReader(conn).ReadString('\n'))(s), " 431 ")
	for range maxUploads {
		s.ok(s.server.uploads.take())
	}
	s.request(start, strings.Repeat(" ", smallBody), 503, "large uploads")
	s.exactly("GET instances", "", 200, "[]")
	s.request(start, `"\"`+strings.Repeat("[", 1000)+`"`, 202)
}
