package server

import (
	"errors"
	"fmt"
	"html"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

var hiddenField = regexp.MustCompile(`<input type="hidden" name="([^"]*)" value="([^"]*)"`)

// changeForm returns the address and the body with which a browser sends the form of a change of many instances.
func changeForm(page string) (address, body string) {
	_, form, _ := strings.Cut(page, `<form id="change"`)
	form, _, _ = strings.Cut(form, "</form>")
	fields := url.Values{}
	for _, match := range hiddenField.FindAllStringSubmatch(form, -1) {
		fields.Add(match[1], html.UnescapeString(match[2]))
	}
	return "/" + submatch(`action="([^"]*)`, form), fields.Encode()
}

// startRelays returns once the instances wait for their event.
func (s *site) startRelays(ids ...string) {
	s.Helper()
	for _, id := range ids {
		must(taskhub.Start(s.ctx, s.hub, Relay, 0, &taskhub.StartOptions{ID: id}))(s)
	}
	for _, id := range ids {
		must(s.hub.Wait(s.ctx, id, &taskhub.WaitOptions{Started: true}))(s)
	}
}

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

func (s *site) untilCounted(status history.Status, n int) {
	s.Helper()
	q := tracking.Query{Statuses: []history.Status{status}}
	s.until(fmt.Sprint(n, " are ", status), func() bool {
		return len(must(s.hub.ListPage(s.ctx, q, &taskhub.ListOptions{PageSize: 1000}))(s).Instances) == n
	})
}

func TestChangeOfManyTakesOnlyWhatWasCounted(t *testing.T) {
	s := newSite(t, Options{})
	s.startRelays("a-kept", `a/b c+%41<i>"é`, "a-replaced", "other")
	page, _ := s.request("GET /bulk?do=terminate&prefix=a", "", 200, "Terminate 3 instances", "ID starts with")
	address, body := changeForm(page)

	s.startRelays("a-late")
	s.ok(s.hub.Terminate(s.ctx, "a-replaced", "", nil))
	s.finished("a-replaced")
	s.ok(s.hub.Restart(s.ctx, "a-replaced", nil))
	for range 2 {
		s.request("POST "+address+asForm, body, 200, "<strong>2</strong> of 3 terminated", "restarted or replaced")
	}
	same(s, "the ID with signs", s.finished(`a/b c+%41<i>"é`).Status, history.Terminated)
	for _, id := range []string{"a-late", "a-replaced", "other"} {
		same(s, id+" is live", s.status(id).Status.Live(), true)
	}
}

func TestChangeOfManyGoesOnAfterTheStoreHasFailed(t *testing.T) {
	s := newSite(t, Options{})
	const n = 120
	for _, id := range numbered("g", n) {
		must(taskhub.Start(s.ctx, s.hub, Greet, "nobody", &taskhub.StartOptions{ID: id}))(s)
	}
	s.untilCounted(history.Failed, n)

	// One commit takes effect, and its answer is lost.
	var commits atomic.Int64
	loseOneAnswer := func(c faulty.Call, do func() error) error {
		err := do()
		if c.Op == "Commit" && commits.Add(1) == 70 {
			return errors.New("the disk has gone")
		}
		return err
	}
	hub := must(taskhub.Open(s.ctx, faulty.Store(sqlite.File(s.file), loseOneAnswer), nil))(s)
	defer func() { s.ok(hub.Close()) }()
	failing := must(New(hub, nil))(s)
	defer func() { s.ok(failing.Close()) }()
	front := httptest.NewServer(failing)
	defer front.Close()

	page, _ := s.request("GET /bulk?do=restart&status=failed", "", 200, "Restart 120 instances")
	address, body := changeForm(page)
	page, _ = s.request("POST "+front.URL+address+asForm, body, 500, "the disk has gone", "Go on")
	address, body = changeForm(page)
	s.request("POST "+address+asForm, body, 200, "<strong>120</strong> of 120 restarted.")
	s.untilCounted(history.Failed, 2*n)
	all := must(s.hub.ListPage(s.ctx, tracking.Query{}, &taskhub.ListOptions{PageSize: 1000}))(s)
	same(s, "instances", len(all.Instances), 2*n)
}

func TestRestartOfOneAndOfManyKnowOfEachOther(t *testing.T) {
	s := newSite(t, Options{})
	for _, id := range []string{"first", "second"} {
		must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: id}))(s)
		s.finished(id)
	}
	page, _ := s.request("GET /bulk?do=restart&status=completed", "", 200, "Restart 2 instances")
	address, body := changeForm(page)
	s.submit(s.buttonOf("first", "restart"), "copy=1")
	s.request("POST "+address+asForm, body, 200, "<strong>2</strong> of 2 restarted.")
	s.untilCounted(history.Completed, 4)
	_, notice := s.submit(s.buttonOf("second", "restart"), "copy=1")
	s.mentions(notice, "already restarted")

	must(taskhub.Start(s.ctx, s.hub, Greet, "nobody", &taskhub.StartOptions{ID: "failed"}))(s)
	s.finished("failed")
	s.ok(s.hub.Restart(s.ctx, "failed", &taskhub.RestartOptions{ID: "by-hand"}))
	s.request("POST /bulk?do=rewind"+asForm, "run=failed/"+s.status("failed").Incarnation+"/", 200,
		"There is nothing to rewind", "restarted already")
	s.request("GET /"+s.buttonOf("failed", "rewind"), "", 200, "already restarted as", "by-hand", "Rewind all the same")
}

func TestChangeOfManyRefusesABadForm(t *testing.T) {
	s := newSite(t, Options{})
	s.startRelays("r")
	s.request("GET /bulk?do=explode", "", 400, "names no action")
	s.goesTo("GET /bulk?status=running", "", "./?status=running")
	s.request("GET /bulk?do=purge&since=soon", "", 400, "Since is")
	s.request("GET /bulk?do=purge&status=running", "", 400, "nothing that can be purged")
	s.request("POST /bulk-apply?do=terminate"+asForm, "run=r", 400, "open the list again")
	s.request("POST /bulk-apply?do=terminate"+asForm, "run=r/%25zz/", 400, "open the list again")
	s.request("POST /bulk?do=terminate"+asForm, "run="+strings.Repeat("r//+", 20_001), 400, "up to 20,000 instances")
	s.request("POST /bulk-apply?do=terminate Sec-Fetch-Site:cross-site"+asForm, "run=r//", 403)

	// A form without runs changes nothing, whatever its filter selects.
	s.request("POST /bulk-apply?do=terminate&status=running"+asForm, "", 200, "There is nothing to terminate")
	s.goesTo("GET /bulk-apply?do=terminate&status=running&run=r//", "", "./?status=running")
	same(s, "still live", s.status("r").Status.Live(), true)
}

func TestProblemsLeadFromFailedChildrenToTheirParents(t *testing.T) {
	s := newSite(t, Options{})
	must(taskhub.Start(s.ctx, s.hub, Parent, "nobody", nil))(s)
	s.untilCounted(history.Failed, 2)
	page, _ := s.request("GET /causes", "", 200, "These are children.")
	same(s, "the first name", submatch(`causes" data-key="(\w+)`, page), "Parent")
	same(s, "buttons to rewind", strings.Count(page, "do=rewind"), 1)
}

func TestListOfACausePagesThroughItsInstancesAlone(t *testing.T) {
	s := newSite(t, Options{})
	for _, id := range numbered("failed-", 60) {
		must(taskhub.Start(s.ctx, s.hub, Greet, "nobody", &taskhub.StartOptions{ID: id}))(s)
		must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", &taskhub.StartOptions{ID: "not-" + id}))(s)
	}
	s.untilCounted(history.Failed, 60)
	page, _ := s.request("GET /causes", "", 200, "60 failed</a>", "nobody is there")
	first := submatch(`class="lead" href="\./([^"]*)`, page)
	page, _ = s.request("GET /"+first, "", 200, "Cause: <bdi>activity Hello: nobody is there")
	second := submatch(`href="([^"]*)"[^>]*>Next`, page)

	seen := map[string]bool{}
	for id := range strings.SplitSeq(s.listed(first)+"|"+s.listed(second), "|") {
		same(s, "status of "+id, s.status(id).Status, history.Failed)
		seen[id] = true
	}
	same(s, "instances", len(seen), 60)
}
