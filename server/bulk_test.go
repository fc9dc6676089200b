package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestQueriesShareOneStream(t *testing.T) {
	s := newSite(t, Options{})
	for _, id := range []string{"g1", "g2"} {
		must(taskhub.Start(s.ctx, s.hub, Greet, id, &taskhub.StartOptions{ID: id}))(s)
		s.finished(id)
	}
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "r"}))(s)
	got, header := s.request("POST bulk", `{"queries": [
		{"id": "list", "op": "list", "filter": {"runtimeStatus": ["Completed"]}},
		{"id": "export", "op": "export", "history": true, "filter": {"instanceIdPrefix": "g2"}},
		{"id": "count", "op": "purge", "all": true, "dryRun": true},
		{"id": "bad", "op": "list", "token": "nonsense"}]}`, 200,
		`{"query":"list","row":{"instanceId":"g1","name":"Greet","runtimeStatus":"Completed","input":null`,
		`{"query":"list","done":{"count":2}}`,
		`{"query":"export","row":{"instanceId":"g2"`, `"output":"Hello, g2"`, `"history":[{`,
		`{"query":"export","done":{"count":1}}`,
		`{"query":"count","done":{"count":2}}`, `{"query":"bad","error":{"message":"the page token is invalid`)
	same(s, "rows", strings.Count(got, `"row":`), 5)
	same(s, "type", header.Get("Content-Type"), "application/x-ndjson")

	s.exactly("POST bulk", `{"queries": [{"id": "t", "op": "terminate", "all": true, "reason": "why"}]}`, 200,
		`{"query":"t","row":{"instanceId":"r"}}`+"\n"+`{"query":"t","done":{"count":1}}`)
	same(s, "reason", s.finished("r").Output.Text(), "why")

	const purge = `{"id": "p", "op": "purge", "all": true}, `
	for query, mention := range map[string]string{
		`{"id": "p", "op": "list"}`:                                   "two queries",
		`{"id": "a", "op": "purge"}`:                                  "say what to purge",
		`{"id": "a", "op": "purge", "filter": {"name": ["a", "b"]}}`:  "several values",
		`{"id": "a", "op": "list", "filter": {"top": 1}}`:             "is no filter",
		`{"id": "a", "op": "drop"}`:                                   "use list, export",
		`{"id": "a", "op": "purge", "filter": {"status": "x"}}`:       "status",
		`{"id": "a", "op": "purge", "filter": {"name": ""}}`:          "is empty",
		`{"id": "a", "op": "purge", "filter": {"stalled": false}}`:    "say what to purge",
		`{"id": "a", "op": "purge", "filter": {"runtimeStatus": []}}`: "is empty",
		`{"id": "a", "op": "purge", "all": true, "dry_run": true}`:    "dry_run",
	} {
		s.request("POST bulk", `{"queries": [`+purge+query+`]}`, 400, mention)
	}
	const list = `{"id": "l", "op": "list", "filter": {"name": "none"}}`
	s.request("POST bulk", `{"queries": [`+purge+list+`]}`, 200, `{"query":"p","done":{"count":3}}`)
}

func TestEveryVerbChangesManyOverHTTP(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "r"}))(s)
	query := func(fields string) string { return `{"queries": [{"id": "q", ` + fields + `}]}` }
	const one = `{"query":"q","row":{"instanceId":"r"}}` + "\n" + `{"query":"q","done":{"count":1}}`
	s.exactly("POST bulk", query(`"op": "suspend", "all": true`), 200, one)
	s.exactly("POST bulk", query(`"op": "resume", "all": true`), 200, one)
	s.exactly("POST bulk", query(`"op": "cancel", "all": true, "reason": "why"`), 200, one)
	status := s.finished("r").Status

	restart := query(fmt.Sprintf(`"op": "restart", "filter": {"runtimeStatus": %q}`, status))
	s.request("POST bulk", restart, 200, `"row":{"instanceId":"r","newInstanceId":"r-restart-`, `"done":{"count":1}`)
	s.request("POST bulk", restart, 200, `"done":{"count":0}`)
	s.request("POST bulk", strings.Replace(restart, `"op"`, `"replace": true, "op"`, 1), 200,
		`{"query":"q","refused":{"instanceId":"r","message":"it has been restarted already`,
		`{"query":"q","error":{"message":"1 instance could not be restarted`)
	s.request("POST bulk", query(`"op": "rewind", "all": true, "dryRun": true`), 200, `"done":{"count":0}`)
	s.request("POST bulk", query(`"op": "rewind"`), 400, "say what to rewind")
	s.request("POST bulk", query(`"op": "restart", "all": true, "force": true`), 400, "force goes with rewind")

	must(taskhub.Start(s.ctx, s.hub, task.Orchestration[int, int]("Unknown"), 0, &taskhub.StartOptions{ID: "u"}))(s)
	var causes causesReply
	s.until("the stall is grouped", func() bool {
		body, _ := s.request("GET causes", "", 200)
		s.ok(json.Unmarshal([]byte(body), &causes))
		return len(causes.Groups) == 1
	})
	s.request("GET instances?cause="+causes.Groups[0].Cause, "", 200, `[{"instanceId":"u"`)
	s.request("GET instances?cause=unknown", "", 400, "not the ID of a cause")
}

func TestReaderThatHangsUpCancelsItsQueryAndCanGoOn(t *testing.T) {
	s := newSite(t, Options{})
	const n = 40
	for i := range n { // more than the sockets' buffers hold
		o := taskhub.StartOptions{ID: fmt.Sprint(i), At: time.Now().Add(time.Hour)}
		must(taskhub.Start(s.ctx, s.hub, Greet, strings.Repeat("x", 300_000), &o))(s)
	}
	body := strings.NewReader(`{"queries": [{"id": "a", "op": "export"}]}`)
	r := must(http.NewRequestWithContext(s.ctx, http.MethodPost, "http://"+s.http+api+"bulk", body))(s)
	r.Header.Set("Content-Type", "application/json")
	reply, err := plainClient.Do(r)
	s.ok(err)
	lines := json.NewDecoder(bufio.NewReader(reply.Body))
	rows := 0
	var l controlLine
	for {
		s.ok(lines.Decode(&l))
		if l.Token != "" {
			break
		}
		rows++
	}
	s.request("GET instances/0?showInput=false", "", 202)
	same(s, "queries in progress", len(s.server.bulkQueries.taken), 1)
	s.ok(reply.Body.Close())
	s.until("the query has ended", func() bool { return len(s.server.bulkQueries.taken) == 0 })
	rest := fmt.Sprintf(`{"queries": [{"id": "a", "op": "list", "token": %q}]}`, l.Token)
	s.request("POST bulk", rest, 200, fmt.Sprintf(`"done":{"count":%d}`, n-rows))
}

func TestJobsAndAdviceOverHTTP(t *testing.T) {
	s := newSite(t, Options{})
	const retention = `{"name":"retention","queued":false,"running":null,"last":null}`
	s.request("GET maintenance", "", 200, retention, `"name":"compact"`)
	s.request("POST maintenance/retention", "", 400, "retention is off")
	s.request("POST maintenance/nothing", "", 400, "use one of")
	s.request("GET maintenance/nothing", "", 404)
	_, header := s.request("POST maintenance/repair", "", 202)
	s.until("it has run", func() bool {
		got, _ := s.request("GET "+header.Get("Location"), "", 200)
		return strings.Contains(got, `"summary":"live instances checked: 0`)
	})
	s.request("GET scale?workers=3", "", 200, `"advice":"remove"`, `{"name":"workitems","backlog":0`)
}
