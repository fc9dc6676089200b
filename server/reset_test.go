package server

import (
	"html"
	"regexp"
	"testing"

	"github.com/taskhub-go/durable/taskhub"
)

func TestResetOverHTTP(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "g"}))(s)
	must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: "no-step"}))(s)
	first := s.finished("g").ExecutionID
	s.request("POST instances/none/reset?to=0", "", 404)
	s.request("POST instances/no-step/reset?to=0", "", 412, "has taken no step")
	s.request("POST instances/g/reset", "", 400, "to is missing")
	s.request("POST instances/g/reset?to=0&dry_run=true", "", 400, "no parameter")
	s.request("POST instances/g/reset?to=0&dryRun=yes", "", 400, "use true or false")
	s.request("POST instances/g/reset?to=0&as=", "", 400, "as is empty")
	s.request("POST instances/g/reset?to=0&as=no-step", "", 409)
	plan, _ := s.request("POST instances/g/reset?to=Hello&dryRun=true", "", 200, `"action":"runs again"`)
	same(s, "execution", s.status("g").ExecutionID, first)

	confirmed := "POST instances/g/reset?to=Hello&reason=again&planToken=" + submatch(`"planToken":"(\w+)"`, plan)
	s.request(confirmed, "", 202)
	same(s, "it has the first execution", s.finished("g").ExecutionID == first, false)
	s.request(confirmed, "", 400, "no longer do what you were shown")
	s.request("GET instances/g?showHistory=true", "", 200, "ExecutionReset", `"Reason":"again"`)
	s.request("POST instances/g/reset?to=0&as=copy", "", 202)
	same(s, "output of the copy", s.finished("copy").Output.Text(), `"Hello, Ada"`)
}

func submatch(pattern, text string) string {
	return html.UnescapeString(regexp.MustCompile(pattern).FindStringSubmatch(text)[1])
}

func TestResetFormShowsThePlanAndActsOnce(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "g"}))(s)
	first := s.finished("g").ExecutionID
	s.request("GET /history?id=g", "", 200, "step 0")
	page, _ := s.request("GET /instance?id=g", "", 200)
	choose := "POST /" + submatch(`(action\?do=reset[^"]*)`, page) + asForm
	s.request(choose, "to=<b>", 400, "no step named &#34;&lt;b&gt;")
	_, header := s.request(choose, "to=Hello", 303)
	page, _ = s.request("GET /"+header.Get("Location"), "", 200, "<strong>1 step</strong>", "Hello", "runs again")
	same(s, "execution", s.status("g").ExecutionID, first)

	confirm := "POST /" + submatch(`action="(action\?[^"]*)`, page) + asForm
	s.request(confirm, "reason=again", 400, "which plan")
	body := "reason=again&plan=" + submatch(`name="plan" value="(\w+)"`, page)
	s.goesTo(confirm, body, "instance?id=g")
	second := s.finished("g").ExecutionID
	same(s, "it has the first execution", second == first, false)
	s.request(confirm, body, 400, "no longer do what you were shown")
	same(s, "execution", s.status("g").ExecutionID, second)
}
